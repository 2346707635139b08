"""PyTorch's CPU streams against its recorded answers, and the arguments of every function."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from keyrng.compat import Seed, _fma, ort, pytorch
from keyrng.compat._float_mode import ieee_arithmetic
from keyrng.compat.pytorch import _cephes
from tests.compat import pytorch_programs as programs
from tests.compat.support import assert_same_bits, x64_for


@pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    "title",
    [
        pytest.param(title, marks=[programs.needs_glibc] * (title == "float64"))
        for title in programs.PROGRAMS
    ],
)
def test_recorded_answers(title, run):
    program = programs.PROGRAMS[title]

    def whole(seed):
        results = [(None, pytorch.key(seed))]
        for step in program:
            results.append(programs.ours(results[-1][1], *step))
        return results[1:]

    with x64_for(*(jnp.dtype(step[2]) for step in program)):
        results = run(whole)(Seed.of(programs.SEED))
    got = [programs.digest(y, pytorch.state(key)) for y, key in results]
    want = json.loads(programs.ANSWERS.read_text())[title].split()
    assert [
        step for step, *pair in zip(program, got, want, strict=True) if len(set(pair)) > 1
    ] == []


@pytest.mark.thorough
def test_rounding_twice_changes_no_float32_normal(monkeypatch):
    def fuse_exactly(total, factor, addend, _):
        total[...] = _fma._sum_rounded_to_odd(total.astype(np.float64) * factor, addend)

    def everything():
        for digits in np.arange(2**24, dtype=np.float32).reshape(-1, 2**14):
            units = digits * 2.0**-24
            yield programs.digest(_cephes.log(1 - units), *_cephes.sincos_of_turns(units))

    with ieee_arithmetic():
        quick = list(everything())
        monkeypatch.setattr(_cephes, "_fuse", fuse_exactly)
        assert quick == list(everything())


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("form", [np.asarray, bytes, bytearray, jnp.asarray])
def test_a_state_gives_its_key_back(device, form):
    _, key = pytorch.randn(pytorch.key(2**63 + 5, device), 3)
    assert_same_bits(pytorch.key_from_state(form(pytorch.state(key))), key)


def test_a_known_parameter_keeps_its_float64_value_beside_a_traced_one():
    def draw(mean):
        return pytorch.normal(pytorch.key(1), 15, mean=mean, std=0.1)[0]

    assert_same_bits(jax.jit(draw)(0.0), draw(0.0))
    assert (draw(0.0) != pytorch.normal(pytorch.key(1), 15, std=np.float32(0.1))[0]).any()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_gradients_hold_the_noise_fixed(device):
    key, x = pytorch.key(3, device), np.arange(1, 21, dtype=np.float32)

    def draws(a, b):
        return [
            pytorch.uniform(key, 20, low=a, high=b)[0],
            pytorch.normal(key, 20, mean=a, std=b)[0],
            pytorch.normal(key, mean=a * x, std=b * x)[0],
            pytorch.exponential(key, 20, lambd=b)[0],
            pytorch.dropout(key, b * x, a)[0],
            pytorch.dropout(key, b * x, 1.0)[0],
        ]

    u, z, e = (
        np.asarray(f(key, 20)[0]) for f in (pytorch.rand, pytorch.randn, pytorch.exponential)
    )
    kept, zero = np.asarray(pytorch.dropout(key, x, 0.5)[0]), 0 * x
    want = [(1 - u, u), (zero + 1, z), (x, x * z), (zero, -e / 4), (4 * kept, kept), (zero, zero)]
    np.testing.assert_allclose(jax.jit(jax.jacrev(draws, (0, 1)))(0.5, 2.0), want, 1e-6, 1e-7)


def test_loose_forms_equal_the_clean_one():
    key = pytorch.key(np.int64(7))
    assert_same_bits(
        pytorch.normal(key, [2], "f4", [1, 2], np.int8(2)),
        pytorch.normal(pytorch.key(7), mean=np.float32([1, 2]), std=2.0),
    )
    assert_same_bits(
        pytorch.multinomial(key, [1, 2, 3], np.int8(5), np.True_),
        pytorch.multinomial(key, np.float32([1, 2, 3]), 5, True),
    )
    assert_same_bits(
        pytorch.bernoulli(key, [0.2, 0.9], (9, 2)),
        pytorch.bernoulli(key, np.tile(np.float32([0.2, 0.9]), (9, 1))),
    )
    assert pytorch.multinomial(key, np.ones((0, 3)), 2)[0].shape == (0, 2)
    assert pytorch.key(0, "cuda", gpu="h100").resident_threads == 132 * 2048


def cuda(key):
    return pytorch.key(0, "cuda")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k: pytorch.key(0, "mps"), "device must be one of"),
        (lambda k: pytorch.key(2**64), "seed must be from"),
        (lambda k: pytorch.key(0, "cuda", gpu="B200"), "gpu must be one of.*resident_threads="),
        (lambda k: pytorch.key(0, "cuda", resident_threads=1000), "multiple of 256"),
        (lambda k: pytorch.key_from_state(bytes(100)), "the 5056 bytes"),
        (lambda k: pytorch.key_from_state(bytes(5056)), "no state of PyTorch's CPU"),
        (lambda k: pytorch.key_from_state(bytes([1] * 16)), "4 must divide"),
        (lambda k: pytorch.rand(jax.tree.map(np.zeros_like, k)), "no state of PyTorch's CPU"),
        (lambda k: pytorch.rand(jax.vmap(pytorch.key)(np.int32([1, 2]))), "single value"),
        (lambda k: pytorch.rand(k, 3, "float64"), "needs 64-bit mode"),
        (lambda k: pytorch.dropout(k, np.ones(3)), "needs 64-bit mode"),
        (lambda k: pytorch.uniform(k, 3, low=2), "low must not exceed high"),
        (lambda k: pytorch.uniform(k, 3, "float16", -4e4, 4e4), "must fit float16"),
        (lambda k: pytorch.normal(k, std=[1, -1]), "std must be at least 0"),
        (lambda k: pytorch.normal(k, 3, mean=[1, 2]), "cannot broadcast mean"),
        (lambda k: pytorch.exponential(k, lambd=0), "lambd must be above 0"),
        (lambda k: pytorch.trunc_normal(k, std=0), "std above 0"),
        (lambda k: pytorch.trunc_normal(k, a=3), "a must not exceed b"),
        (lambda k: pytorch.trunc_normal(k, a=3, b=np.inf), "move the far bound"),
        (lambda k: pytorch.randint(k, 3, 3), "low must be below high"),
        (lambda k: pytorch.randint(k, 0, 2**31 + 1), "do not fit int32"),
        (lambda k: pytorch.bernoulli(k, [0.5, np.nan]), "p must be from 0 to 1"),
        (lambda k: pytorch.dropout(k, [1.0], 1.1), "p must be from 0 to 1"),
        (lambda k: pytorch.multinomial(k, [1, -1]), "finite and at least 0"),
        (lambda k: pytorch.multinomial(k, [[1, 1], [0, 0]]), "above 0 in every row"),
        (lambda k: pytorch.multinomial(k, [3e38, 3e38], 2, True), "overflows"),
        (lambda k: pytorch.multinomial(k, [1, 1], 3), "replacement=True"),
        (lambda k: pytorch.multinomial(k, 1.0), "weights must have shape"),
        (lambda k: pytorch.randperm(k, 2**28), "n must be from 0"),
        (lambda k: pytorch.loader_order(k, 0), "n must be from 1"),
        (lambda k: pytorch.randperm(cuda(k), 3), "randperm on CUDA is not established"),
        (lambda k: pytorch.multinomial(cuda(k), [1]), "multinomial on CUDA is not established"),
        (lambda k: pytorch.loader_order(cuda(k), 3), "shuffles on the CPU"),
        (lambda k: pytorch.rand(pytorch.key(0, "cuda", gpu="T4"), 2**29), "several CUDA launches"),
    ],
)
def test_bad_values(call, message):
    with pytest.raises(ValueError, match=message):
        call(pytorch.key(0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k: pytorch.key(0, gpu="A100"), "describe a CUDA key"),
        (lambda k: pytorch.key(0, "cuda", gpu="T4", resident_threads=256), "not both"),
        (lambda k: pytorch.key_from_state(np.zeros(16)), "dtype uint8"),
        (lambda k: pytorch.rand(ort.key(1)), r"pytorch\.key, got a keyrng\.compat\.ort\.Key"),
        (lambda k: jax.jit(pytorch.state)(k), "return it from jit"),
        (lambda k: jax.jit(pytorch.randperm)(k, 3), "n must be known at trace time"),
        (lambda k: pytorch.multinomial(k, [1], 1, "no"), "replacement must be True or False"),
        (lambda k: pytorch.dropout(k, np.int32([1])), "dtype of x"),
    ],
)
def test_bad_types(call, message):
    with pytest.raises(TypeError, match=message):
        call(pytorch.key(0))


def test_traced_bad_values_are_refused_while_running():
    with pytest.raises(jax.errors.JaxRuntimeError, match="std must be at least 0"):
        jax.block_until_ready(jax.jit(lambda std: pytorch.normal(pytorch.key(0), std=std))(-1.0))
