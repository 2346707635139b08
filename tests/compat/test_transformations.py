"""Every function gives its eager bits under JAX's transformations, with everything traced."""

import functools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

from keyrng.compat import Seed, burn, knok, migraphx, numpy, ort, pytorch, rlx
from tests.compat.support import assert_same_bits
from tests.support import run_python

SEEDS = [3, 2**32 + 3, 2**64 - 2]
# The last pair is subnormal, and XLA's threads flush those to zero.
FIRSTS, SECONDS = np.float32([-1.3, 0.25, -1e-40]), np.float32([2.9, 0.7, 3e-39])
X = np.float32([[0.1, 0.5, 0.9], [1e-40, 0.3, 0.6]])


def stack(trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def start(seed):
    """Something of each kind of key, made from one seed."""
    return {
        "ort": ort.key(global_seed=seed, node_index=1),
        "msvc": ort.key(global_seed=seed, node_index=1, stdlib="msvc"),
        "burn": burn.key(seed),
        "knok": knok.key(seed),
        "rlx": rlx.Options(seed),
        "ort-cuda": ort.key(global_seed=seed, provider="cuda"),
        "torch": pytorch.key(seed),
        "torch-cuda": pytorch.key(seed, "cuda"),
        "numpy": numpy.key(np.random.RandomState(1)),
        "seed": seed,
    }


def step(keys, parameters):
    """Call every drawing function once, in the widest dtypes that the mode allows."""
    keys, drawn = dict(keys), []
    a, b, count = parameters
    x = X.astype(jax.dtypes.canonicalize_dtype(float))
    for name, draw, *arguments in [
        ("ort", ort.uniform, 5, float, a, b),
        ("ort", ort.normal_like, x, None, a, b),
        ("ort", ort.bernoulli, b),
        ("ort", ort.multinomial, [[a, b, a]], 4, int),
        ("msvc", ort.normal, 5, float, a, b),
        ("msvc", ort.uniform_like, x, None, a, b),
        ("burn", burn.uniform, 5, a, b, count > 1),
        ("burn", burn.normal, 5, a, b),
        ("burn", burn.bernoulli, 5, b),
        ("knok", knok.uniform, 5, float, a, b),
        ("knok", knok.randint, 5, -count, count, int),
        ("ort-cuda", ort.uniform, 5, float, a, b),
        ("ort-cuda", ort.normal, 5, float, a, b),
        ("torch", pytorch.uniform, 5, float, a, b),
        ("torch", pytorch.normal, 5, float, a, b),
        ("torch", pytorch.normal, 17, float, a, b),
        ("torch", pytorch.trunc_normal, 5, float, a),
        ("torch", pytorch.exponential, 5, float, count),
        ("torch", pytorch.randint, -count, count, 5, int),
        ("torch", pytorch.multinomial, jnp.stack([count, 4 - count]), 4, True),
        ("torch", pytorch.loader_order, 5),
        ("torch-cuda", pytorch.bernoulli, x),
        ("torch-cuda", pytorch.dropout, x, 0.3),
        ("numpy", functools.partial(numpy.draw, as_dtype=float), "normal", a, b, 3),
    ]:
        y, keys[name] = draw(keys[name], *arguments)
        drawn.append(y)
    drawn += [
        ort.dropout(keys["seed"], x, 0.3, count),
        rlx.uniform_like(keys["rlx"], count, x, a, b),
        rlx.normal_like(keys["rlx"], keys["seed"], x, a, b),
        migraphx.generate(5, float, keys["seed"], "random"),
    ]
    return keys, drawn


@pytest.mark.thorough
@pytest.mark.parametrize("x64", [False, True])
def test_scan_inside_vmap_inside_jit_equals_eager_loops(x64):
    parameters = FIRSTS, SECONDS, np.int32([1, 2, 3])

    def loop(seed):
        keys, rows = start(seed), []
        for row in zip(*parameters, strict=True):
            keys, drawn = step(keys, row)
            rows.append(drawn)
        return keys, stack(rows)

    def scan(seed, parameters):
        return jax.lax.scan(step, start(seed), parameters)

    seeds = [Seed.of(seed) for seed in SEEDS]
    with jax.enable_x64(x64):
        got = jax.jit(jax.vmap(scan, (0, None)))(stack(seeds), parameters)
        assert_same_bits(got, stack(map(loop, seeds)))
    assert got[1][0].dtype == (np.float64 if x64 else np.float32)


def test_nested_vmap_over_seeds_and_parameters():
    def draw(seed, mean):
        return ort.normal(ort.key(seed), 3, mean=mean)

    seeds = np.float32([5, 6])
    grid = jax.vmap(jax.vmap(draw, (None, 0)), (0, None))
    want = stack(stack(draw(seed, mean) for mean in FIRSTS) for seed in seeds)
    assert_same_bits(grid(seeds, FIRSTS), want)


def test_empty_batches_and_shapes():
    draw = jax.vmap(lambda seed: burn.normal(burn.key(seed), 3)[0])
    assert draw(np.int32([])).shape == (0, 3)
    y, key = jax.jit(lambda key: ort.normal(key, (2, 0)))(ort.key(5))
    assert_same_bits((y, key), (np.empty((2, 0), np.float32), ort.key(5)))


def test_known_arguments_do_not_become_a_huge_constant():
    key = ort.key(1)
    program = jax.make_jaxpr(lambda: ort.uniform(key, 10**6))()
    assert sum(constant.size for constant in program.consts) < 10


def test_sharded_input():
    mesh = jax.make_mesh((4,), ("i",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu"))
    x = np.arange(8, dtype=np.float32)
    sharded = jax.device_put(x, NamedSharding(mesh, PartitionSpec("i")))
    assert_same_bits(jax.jit(ort.dropout)(7, sharded), ort.dropout(7, x))


@pytest.mark.parametrize("seed", [np.int32(-5), np.uint32(2**32 - 5), np.int8(-5), np.int64(-5)])
def test_traced_integer_seeds_keep_their_value(seed, x64):
    assert int(jax.jit(knok.key)(seed)) == int(seed)


def test_options_do_not_recompile():
    traces = []

    @jax.jit
    def fill(options):
        traces.append(options)
        return rlx.normal(options, 9, 4)

    for seed, backend in zip(SEEDS, ["philox", "ort", "zero"], strict=True):
        options = rlx.Options(seed, backend)
        assert repr(options) == f"Options(seed={seed}, backend={backend!r})"
        assert_same_bits(fill(options), rlx.normal(options, 9, 4))
    assert len(traces) == 1


def test_keys_are_immutable_and_can_be_pickled():
    keys = start(Seed.of(2**40))
    assert_same_bits(pickle.loads(pickle.dumps(keys)), keys)
    for key in keys.values():
        with pytest.raises(AttributeError):
            setattr(key, next(iter(vars(key))), 0)


def test_gradients_hold_the_noise_fixed():
    def draws(a, b):
        return [
            ort.normal(ort.key(1), 4, mean=a, scale=b)[0],
            burn.uniform(burn.key(1), 4, a, b)[0],
            rlx.normal(rlx.Options(1, "zero"), 0, 4, a, b),
        ]

    normal, unit, zeros = map(np.asarray, draws(0.0, 1.0))
    want = [(zeros + 1, normal), (1 - unit, unit), (zeros, zeros)]
    np.testing.assert_allclose(jax.jit(jax.jacrev(draws, (0, 1)))(0.5, 2.0), want, atol=1e-7)


def test_gradient_of_dropout():
    x = np.arange(8, dtype=np.float32)
    gradient = jax.jit(jax.grad(lambda x, ratio: ort.dropout(9, x, ratio)[0].sum(), (0, 1)))
    by_x, by_ratio = gradient(x, 0.5)
    mask = np.asarray(ort.dropout(9, x, 0.5)[1])
    assert 0 < mask.sum() < mask.size
    np.testing.assert_array_equal(by_x, 2 * mask)
    assert by_ratio == 4 * x[mask].sum()


@pytest.mark.parametrize("x64", [False, True])
def test_eager_gradients_at_a_python_float(x64):
    def outputs(t):
        return [
            knok.uniform(knok.key(1), high=t)[0],
            ort.dropout(1, t, 0.0)[0],
            ort.bernoulli(ort.key(1), t)[0],
        ]

    with jax.enable_x64(x64):
        values, linear = jax.linearize(outputs, 0.5)
        slopes = linear(1.0)
        assert_same_bits(values, outputs(0.5))
    assert list(map(float, slopes)) == [2 * float(values[0]), 1, 0]


def test_python_numbers_are_float32_but_weak_arrays_keep_their_dtype(x64):
    key = ort.key(1)
    assert_same_bits(jax.jit(ort.bernoulli)(key, 0.5), ort.bernoulli(key, np.float32(0.5)))
    assert_same_bits(ort.bernoulli(key, jnp.full(9, 0.5)), ort.bernoulli(key, np.full(9, 0.5)))


def test_compat_and_onnx_are_imported_only_on_request():
    script = """
import sys, keyrng
assert not {"keyrng.compat", "onnx"} & set(sys.modules)
sys.modules["onnx"] = None  # as if it were not installed
from keyrng.compat import burn, knok, migraphx, ort, rlx
ort.model_keys("model.onnx")
"""
    last_line = run_python("-c", script, check=False).stderr.splitlines()[-1]
    assert last_line.endswith("needs the onnx package: pip install 'keyrng[onnx]'")
