"""The kernels against jnp, on every instruction set, where vectors, tiles and threads end."""

import dataclasses
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import keyrng
from keyrng._src.backends.inventory import listed_kernels
from keyrng._src.backends.library import TARGET, load_library
from keyrng._src.backends.verification import Comparison
from keyrng._src.generators import PHILOX
from keyrng._src.keys.source import open_key
from keyrng._src.laws.integers import BITS
from keyrng._src.laws.normal import NORMAL
from tests.backends.kernels import assert_holds_what_is_declared, comparison, every_kernel
from tests.support import assert_same, each_isa, host, use_backend

SIZES = (0, 1, 3, 15, 16, 17, 65, 127, 129, 1023, 1024, 1025, 2**17 - 1, 2**17 + 1025)
# Philox's block index crosses 2**32 at element 2**34, or 2**33 for 64-bit elements.
OFFSETS = (0, 1, 2**32 - 7, 2**33 - 5, 2**34 - 1030, 2**63 - 2**18)
NATIVE = ("native", pytest.param("gpu-native", marks=pytest.mark.gpu))


def bits(dtype):
    return lambda key, shape, offset: keyrng.bits(key, shape, dtype, offset=offset)


DRAWS = {
    **{f"bits{width}": bits(f"uint{width}") for width in (8, 32, 64)},
    "randint-int32": lambda key, shape, offset: keyrng.randint(
        key, shape, -7, 10**9, "int32", offset=offset
    ),
}


def on_jnp(function, *arguments):
    with keyrng.backend("jnp"):
        return function(*arguments)


def test_library_holds_what_the_laws_declare():
    assert_holds_what_is_declared(listed_kernels(load_library("cpu").handle), "cpu")


@pytest.mark.parametrize("setting", ["auto", "native"])
def test_a_declared_kernel_that_is_missing_is_an_error(setting):
    renamed = dataclasses.replace(BITS, name="renamed")
    with (
        keyrng.backend(setting),
        pytest.raises(RuntimeError, match="renamed declares a cpu kernel"),
    ):
        open_key(keyrng.key(0)).draw(renamed, (1000,), np.uint32)


@every_kernel("cpu")
def test_every_kernel_matches_jnp(law, dtype, generator):
    for _ in each_isa():
        assert comparison(law, dtype, generator).mismatch() is None


@pytest.mark.parametrize(
    ("law", "dtype", "error"), [(BITS, "uint32", 1), (NORMAL, "float32", 1e-4)]
)
def test_the_comparison_finds_one_wrong_value(law, dtype, error):
    def spoiled(stream, dtype):
        return law.define(stream, dtype).at[-1].add(error)

    draws = Comparison(dataclasses.replace(law, define=spoiled), np.dtype(dtype), PHILOX)
    assert draws.mismatch().startswith("1 of ")
    assert draws.mismatch().endswith(f"shape (1,) and offsets [{2**32 - 1}]")


@pytest.mark.thorough
@pytest.mark.parametrize("native", NATIVE)
@pytest.mark.parametrize("name", ["bits8", "bits32", "bits64"])
def test_short_draws_are_prefixes(key, name, native, x64):
    draw = jax.jit(lambda key, offset: [DRAWS[name](key, (size,), offset) for size in SIZES])
    longest = jax.jit(lambda key, offset: DRAWS[name](key, (SIZES[-1],), offset))
    for offset in map(np.uint64, OFFSETS):
        expected = host(on_jnp(longest, key, offset))
        with use_backend(native):
            for _ in each_isa():
                for values in draw(key, offset):
                    assert_same(values, expected[: values.size])


@pytest.mark.parametrize("native", NATIVE)
@pytest.mark.parametrize("name", ["bits32", "randint-int32"])
def test_many_rows_with_their_own_offsets(key, name, native, x64):
    lengths = (1, 2, 5, 16, 64, 100, 256, 300, 1025)
    keys = keyrng.split(key, 263)

    def rows(lengths):
        one = lambda key, offset: [DRAWS[name](key, (n,), offset) for n in lengths]  # noqa: E731
        return jax.jit(jax.vmap(one))

    draw, longest = rows(lengths), rows(lengths[-1:])
    for offsets in ([0], [3], [0, 1, 2, 7], OFFSETS):
        offsets = np.resize(np.array(offsets, np.uint64), len(keys))
        expected = host(on_jnp(longest, keys, offsets)[0])
        with use_backend(native):
            for _ in each_isa():
                for values in draw(keys, offsets):
                    assert_same(values, expected[:, : values.shape[1]])


@pytest.mark.parametrize("native", NATIVE)
def test_keys_match_jnp(key, native):
    @jax.jit
    def derive(key):
        keys = keyrng.split(key, 1031)
        fold_in = jax.vmap(keyrng.fold_in)
        return keys, jax.vmap(keyrng.split)(keys), fold_in(keys, jnp.arange(1031) * 2_000_003)

    expected = on_jnp(derive, key)
    with use_backend(native):
        for _ in each_isa():
            jax.tree.map(assert_same, derive(key), expected)


@pytest.mark.thorough
@pytest.mark.parametrize("native", NATIVE)
def test_array_parameters_match_jnp(key, native):
    rng = np.random.default_rng(0)
    shapes = [(7, 301), (7, 1), (301,)]
    chances = [rng.random(shape, np.float32) for shape in shapes]
    bounds = [rng.integers(1, 2**31, shape, np.int32) for shape in shapes]

    @jax.jit
    def draw(key, chances, bounds):
        flips = [keyrng.bernoulli(key, p, shapes[0]) for p in chances]
        per_row = jax.vmap(lambda p: keyrng.bernoulli(key, p, (5,)))(chances[2])
        return flips, per_row, [keyrng.randint(key, shapes[0], -n, n) for n in bounds]

    expected = on_jnp(draw, key, chances, bounds)
    with use_backend(native):
        for _ in each_isa():
            jax.tree.map(assert_same, draw(key, chances, bounds), expected)


WITH_A_PARAMETER = {
    "gamma": lambda key, x: keyrng.gamma(key, x, dtype=x.dtype),
    "loggamma": lambda key, x: keyrng.loggamma(key, x, dtype=x.dtype),
    "poisson": keyrng.poisson,
    "binomial": lambda key, x: keyrng.binomial(key, 20 * x, 1 / (1 + x)),
    "truncated_normal": lambda key, x: keyrng.truncated_normal(key, x, 2 * x, dtype=x.dtype),
    "permuted_index": jax.vmap(
        lambda key, x: keyrng.permuted_index(key, 0, (1 + 99 * x).astype(int)), (None, 0)
    ),
}


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", WITH_A_PARAMETER)
def test_wild_parameters_end_and_spare_their_neighbours(name, dtype):
    rng = np.random.default_rng(0)
    with jax.enable_x64(dtype == "float64"), use_backend("native"):
        for impl, rows, length in ("philox", 1, 2051), ("threefry2x32", 301, 7):
            draw = jax.jit(jax.vmap(WITH_A_PARAMETER[name]))
            keys = keyrng.split(keyrng.key(0, impl), rows)
            tame = np.exp(rng.uniform(-3, 6, (rows, length))).astype(dtype)
            wild = np.frombuffer(rng.bytes(tame.nbytes), dtype).reshape(tame.shape).copy()
            wild.flat[::9] = np.resize([np.nan, np.inf, -np.inf, 0, -0.0], wild.flat[::9].size)
            is_tame = rng.random(tame.shape) < 0.5
            for _ in each_isa():
                mixed = host(draw(keys, np.where(is_tame, tame, wild)))
                assert_same(mixed[is_tame], host(draw(keys, tame))[is_tame])


def test_calls_from_several_threads(key):
    keys = list(keyrng.split(key, 4))
    draw = jax.jit(lambda key: keyrng.uniform(key, (2**18,)))
    expected = [host(on_jnp(draw, key)) for key in keys]
    together = threading.Barrier(len(keys))

    def work(number):
        together.wait()
        with use_backend("native"):
            return all(np.array_equal(draw(keys[number]), expected[number]) for _ in range(30))

    with ThreadPoolExecutor(len(keys)) as pool:
        assert all(pool.map(work, range(len(keys))))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"law": "cauchy"}, "no kernel draws cauchy"),
        ({"dtype": np.int32}, "no kernel draws bits as int32"),
        ({"generator": "mt19937"}, "unknown generator"),
        ({"keys": (3,)}, "keys must end in an axis of 2"),
        ({"keys": (5, 2)}, "size does not fit"),
        ({"starts": (1,)}, "starts must end"),
        ({"shape": [3]}, "size does not fit `shape`"),
        ({"shape": [0]}, "size does not fit `shape`"),
        ({"shape": [4], "is_cut": True}, "larger than `shape`"),
        ({"shape": [8, 1], "is_cut": True}, "rank does not fit"),
        ({"parameters": [np.uint32(1)]}, "takes 0 parameters"),
        ({"law": "bernoulli", "dtype": bool, "parameters": [np.float32(1)]}, "must be uint32"),
        ({"law": "bernoulli", "dtype": bool, "parameters": [np.ones(3, "u4")]}, "does not fit"),
    ],
)
def test_handler_refuses_a_malformed_call(change, message):
    load_library("cpu")
    call = {"law": "bits", "generator": "threefry2x32", "shape": [8], "dtype": np.uint32}
    call |= {"keys": (2,), "starts": (2,), "parameters": [], "is_cut": False} | change
    draw = functools.partial(
        jax.ffi.ffi_call(TARGET, jax.ShapeDtypeStruct((1, 8), call["dtype"])),
        law=call["law"],
        generator=call["generator"],
        shape=np.array(call["shape"], np.int64),
        is_cut=call["is_cut"],
    )
    keys, starts = (np.zeros(call[name], np.uint32) for name in ("keys", "starts"))
    program = jax.jit(draw)
    # The first execution checks the call, so the second must not find it approved.
    for _ in range(2):
        with pytest.raises(Exception, match=message):
            program(keys, starts, *call["parameters"]).block_until_ready()


@pytest.mark.parametrize("size", [40, 2**17])
def test_each_execution_of_a_call_reads_its_own_buffers(size):
    """Threads make the first executions at once."""

    def draw(seed, p):
        key = jax.random.key(seed)
        return keyrng.bits(key, (size,)), keyrng.choice(key, 300, p=p)

    seeds, weights = np.arange(8), np.eye(8, 300, dtype=np.float32)
    with keyrng.backend("native"):
        program = jax.jit(draw).lower(seeds[0], weights[0]).compile()
    with ThreadPoolExecutor(4) as pool:
        for seed, (bits, pick) in enumerate(pool.map(program, seeds, weights)):
            assert_same(bits, jax.random.bits(jax.random.key(seed), (size,)))
            assert pick == seed
