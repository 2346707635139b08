"""The CUDA streams of PyTorch and ONNX Runtime, with no GPU.

They are compared with published outputs, and with loops that follow each kernel thread by thread
over the Philox of `randomgen`.
"""

import json
import math
import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import randomgen
from hypothesis import example, given, settings
from hypothesis import strategies as st

from keyrng.compat import ort, pytorch
from tests.compat.support import assert_same_bits

VECTORS = pathlib.Path(__file__).parent / "vectors" / "pytorch_cuda_published.json"
PUBLISHED = json.loads(VECTORS.read_text())["cases"]


def key_at(seed, offset, **gpu):
    return pytorch.key_from_state(np.uint64([seed, offset]).tobytes(), **gpu)


@pytest.mark.parametrize("case", PUBLISHED, ids=lambda case: case["op"])
def test_published_outputs(case):
    op, shape, gpu = case["op"], case["shape"], case.get("gpu_stated")
    key = pytorch.key(case["seed"], "cuda", gpu=gpu)
    if gpu:
        assert key.resident_threads == math.prod(case["sm_count_and_threads_per_sm"])
    if case["offset"]:
        _, key = pytorch.rand(key, 1)
    if op == "randint_gather":
        x, key = pytorch.randint(key, 0, 100, shape)
        y = np.asarray(x)[[[0], [1]], pytorch.randint(key, 0, 3, (2, 3))[0]]
    elif op == "dropout_zero_positions":
        dropped = np.asarray(pytorch.dropout(key, np.ones(shape, "f4"), case["p"])[0]) == 0
        y = np.flatnonzero(dropped)[[0, 1, 2, -3, -2, -1]]
    elif op == "dropout_sum_of_ones":  # from a release that laid dropout out like Bernoulli
        y = 2 * np.sum(np.asarray(pytorch.bernoulli(key, 1 - case["p"], shape)[0]))
    else:
        parameters = {name: case[name] for name in ("low", "high", "mean", "std") if name in case}
        y, _ = getattr(pytorch, op)(key, shape, **parameters)
    got = np.ravel(y)[case.get("flat_indices", slice(len(case["values"])))]
    assert np.abs(got - case["values"]).max() <= 0.5 * 10.0 ** -case["decimals"] + 1e-6


def thread_words(seed, offset, thread):
    """The endless words of one thread. randomgen counts up before it makes a block."""
    counter = ((thread << 64) + offset // 4 - 1) % 2**128
    engine = randomgen.Philox(key=seed, counter=counter, number=4, width=32)
    while True:
        yield engine.random_raw(4).tolist()


def unit(word):
    return np.float32(word) * np.float32(2**-32) + np.float32(2**-33)


def units(block):
    return [unit(word) for word in block]


def doubles(block):
    return [(block[i] ^ block[i + 1] << 21) * 2.0**-53 + 2.0**-54 for i in (0, 2)]


def box_muller(values):
    pairs = zip(values[0::2], values[1::2], strict=True)
    polar = [(math.sqrt(-2 * math.log(u)), 2 * math.pi * float(v)) for u, v in pairs]
    return [radius * f(angle) for radius, angle in polar for f in (math.sin, math.cos)]


def kernel(seed, offset, size, threads, convert, group=1):
    """A grid-stride loop. With a group of 1, a block's values lie a whole grid apart."""
    out = [None] * size
    for thread in range(threads):
        blocks, index = thread_words(seed, offset, thread), thread * group
        while index < size:
            values = convert(next(blocks))
            if group == 1:
                places = range(index, index + threads * len(values), threads)
                index = places.stop
            else:
                values += convert(next(blocks)) if group == 8 else []
                places = range(index, index + group)
                index += threads * group
            for place, value in zip(places, values, strict=False):
                if place < size:
                    out[place] = value
    return np.array(out)


seeds, offsets = st.integers(0, 2**64 - 1), st.integers(0, 2**40).map(lambda n: 4 * n)
sizes = st.integers(1, 40) | st.integers(41, 5000)
RESIDENT = 512
few = settings(max_examples=4)


@few
@given(seeds, offsets, sizes)
@example(2**64 - 1, 2**34 - 4, 4100)
def test_pytorch_tensors(x64, seed, offset, size):
    key, threads = key_at(seed, offset, resident_threads=RESIDENT), 256 if size <= 256 else RESIDENT
    words = kernel(seed, offset, size, threads, list)
    wide = kernel(
        seed, offset, size, threads, lambda b: [(b[i] << 32 | b[i + 1]) % 3**20 for i in (0, 2)]
    )
    u, d = unit(words), kernel(seed, offset, size, threads, doubles)
    z = kernel(seed, offset, size, threads, lambda block: box_muller(units(block)))
    wide_z = kernel(seed, offset, size, threads, lambda block: box_muller(doubles(block)))
    half = u.astype(jnp.bfloat16)
    for (y, later), want, per_block, tolerance in [
        (pytorch.rand(key, size), u % 1, 4, 0),
        (pytorch.rand(key, size, "bfloat16"), np.where(half == 1, 0, half), 4, 0),
        (pytorch.rand(key, size, "float64"), d, 2, 0),
        (pytorch.uniform(key, size, low=-1, high=2), np.float32(3 * np.float64(u) - 1), 4, 0),
        (pytorch.randint(key, -3, 1000, size), words % 1003 - 3, 4, 0),
        (pytorch.randint(key, 0, 3**20, size, "int64"), wide, 2, 0),
        (pytorch.bernoulli(key, 0.3, size), u < 0.3, 4, 0),
        (pytorch.bernoulli(key, 0.3, size, "float64"), d < 0.3, 2, 0),
        (pytorch.exponential(key, size, lambd=2), -np.log(np.float64(u)) / 2, 4, 1e-6),
        (pytorch.randn(key, size), z, 4, 4e-6),
        (pytorch.normal(key, size, "float64", 1, 3), 3 * wide_z + 1, 2, 1e-13),
    ]:
        np.testing.assert_allclose(np.asarray(y, "f8"), np.asarray(want, "f8"), 0, tolerance)
        steps = math.ceil(size / (threads * per_block))
        assert_same_bits(later, key_at(seed, offset + 4 * steps, resident_threads=RESIDENT))


@pytest.mark.parametrize(
    ("dtype", "size", "group"),
    [("f4", 4101, 1), ("f4", 4102, 2), ("f4", 4104, 4), ("f8", 4104, 2), ("f2", 8200, 8)],
)
def test_pytorch_dropout(x64, dtype, size, group):
    y, later = pytorch.dropout(key_at(9, 8, resident_threads=RESIDENT), np.ones(size, dtype), 0.75)
    assert_same_bits(y, (kernel(9, 8, size, RESIDENT, units, group) < 0.25).astype(dtype) * 4)
    offset = 8 + 4 * math.ceil(size / (4 * RESIDENT))
    assert_same_bits(later, key_at(9, offset, resident_threads=RESIDENT))


def test_pytorch_bernoulli_of_a_tensor():
    u = kernel(9, 8, 1001, 251, units, 4)
    y, later = pytorch.bernoulli(key_at(9, 8), np.where(np.arange(1001) % 2, u, np.nextafter(u, 0)))
    assert_same_bits((y, later), (np.arange(1001, dtype="f4") % 2, key_at(9, 20)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_pytorch_trunc_normal_redraws_whole_tensors(x64, dtype):
    start = pytorch.key(9, "cuda", resident_threads=RESIDENT)
    want, key = np.full(3001, np.inf, dtype), start
    while (is_outside := abs(want) > 1).any():
        fresh, key = pytorch.randn(key, want.shape, dtype)
        want = np.where(is_outside, fresh, want)
    assert_same_bits(pytorch.trunc_normal(start, want.shape, dtype, a=-1, b=1), (want, key))

    is_pending, key = np.ones(want.shape, bool), start
    while is_pending.any():
        x, key = pytorch.uniform(key, want.shape, dtype, 1, 2)
        v, key = pytorch.rand(key, want.shape, dtype)
        want = np.where(is_pending, x, want)
        is_pending &= np.log(v) > (1 - np.square(x)) / 2
    assert_same_bits(pytorch.trunc_normal(start, want.shape, dtype, a=1, b=2), (want, key))


@few
@given(seeds, sizes)
@example(7, 4099)
def test_ort_operators_share_one_offset(x64, seed, size):
    key = ort.key(global_seed=seed, provider="cuda", resident_threads=RESIDENT)
    threads = 256 if size <= 1024 else RESIDENT
    step, x = 4 * math.ceil(size / (4 * threads)), np.linspace(-1, 1, size)

    y, key = ort.uniform(key, size, "float64", -1, 2)
    u = kernel(seed, 0, size, threads, units, 4) % 1
    assert_same_bits(y, np.float32(3 * np.float64(u) - 1).astype("f8"))
    y, mask, key = ort.dropout(key, x, 0.0)  # draws nothing
    assert_same_bits((y, mask), (x, np.ones(size, bool)))
    y, key = ort.normal_like(key, x.astype("f4"))
    z = kernel(seed, step, size, threads, lambda block: box_muller(units(block)), 4)
    np.testing.assert_allclose(y, z, rtol=0, atol=4e-6)
    y, mask, key = jax.jit(ort.dropout)(key, x, 0.75)
    kept = kernel(seed, 2 * step, size, threads, units, 4) < 0.25
    assert_same_bits((y, mask), ((x.astype("f4") * kept * 4).astype("f8"), kept))


def test_ort_seeds_are_rounded_to_float32():
    for seed, want in (42.9, 42), (2**40 + 1, 2**40):
        assert_same_bits(ort.key(seed, provider="cuda"), ort.key(global_seed=want, provider="cuda"))


def ones(size, dtype="f4"):
    return np.ones(size, dtype)


@pytest.mark.parametrize(
    ("make_key", "draw", "most"),
    [
        (pytorch.key, pytorch.rand, 26_624),
        (pytorch.key, lambda key, n: pytorch.dropout(key, ones(n)), 4 * 26_624),
        (pytorch.key, lambda key, n: pytorch.dropout(key, ones(n, "f2")), 4 * 26_624),
        (pytorch.key, lambda key, n: pytorch.dropout(key, ones(n - 2)), 2 * 26_624),
        (ort.key, ort.uniform, 4 * 26_624),
        (ort.key, lambda key, n: ort.dropout(key, ones(n)), 4 * 26_624),
    ],
)
def test_without_a_gpu_only_the_sizes_that_all_share_are_served(make_key, draw, most):
    device = {"device" if make_key is pytorch.key else "provider": "cuda"}
    want = jax.tree.leaves(draw(make_key(1, **device), most))
    for gpu in "K80", "H100":
        assert_same_bits(jax.tree.leaves(draw(make_key(1, **device, gpu=gpu), most)), want)
    with pytest.raises(ValueError, match=f"above {most} they depend.*gpu="):
        draw(make_key(1, **device), most + 8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda k: ort.bernoulli(k, 0.5), ValueError, "no Bernoulli kernel"),
        (lambda k: ort.multinomial(k, [[0.0]]), ValueError, "no Multinomial kernel"),
        (lambda k: ort.key(-1.0, provider="cuda"), ValueError, "seed must be from 0"),
        (lambda k: ort.key(1, provider="rocm"), ValueError, "provider must be one of"),
        (lambda k: ort.key(global_seed=1, node_index=0, provider="cuda"), TypeError, "share one"),
        (lambda k: ort.dropout(k, [1.0], run=1), TypeError, "pass on the key"),
        (lambda k: ort.dropout(ort.key(1), [1.0]), TypeError, "one integer on the CPU"),
    ],
)
def test_what_ort_refuses(call, error, message):
    with pytest.raises(error, match=message):
        call(ort.key(1, provider="cuda"))
