"""Kinds of silent bias that the core samplers must not have."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import keyrng
from keyrng._src.laws.normal import normal_double, normal_float
from tests.support import host

pytestmark = pytest.mark.last_bits

MILLION = (10**6,)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("float32", 1000, 1001),
        ("float32", -3e38, 3e38),
        ("float32", -1e-37, 0),
        ("float64", 2.0**50, 2.0**50 + 1),
        ("bfloat16", 10, 11),
        ("bfloat16", -11, -10),
        ("bfloat16", 0, 1),
        ("float16", -1, 0),
        ("float16", 0, 1),
    ],
)
def test_uniform_never_returns_its_upper_bound(dtype, low, high, backend, x64):
    values = host(keyrng.uniform(keyrng.key(0), MILLION, dtype, low, high)).astype(np.float64)
    low, high = np.array([low, high], jnp.dtype(dtype)).astype(np.float64)
    assert 0 <= values.min() - low < (high - low) / 1000
    assert 0 < high - values.max() < (high - low) / 3


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_normals_are_rounded_floats(key, dtype, backend):
    values = host(keyrng.normal(key, MILLION, dtype))
    np.testing.assert_array_equal(values, host(keyrng.normal(key, MILLION)).astype(values.dtype))
    assert values.max() > 4.3
    assert abs(values.astype(np.float64).mean()) < 0.004


def test_every_float32_normal_is_within_3_ulp():
    steps = np.arange(2**23, dtype=np.uint32)
    u = steps * 2.0**-22 - 1 + 2.0**-24
    exact = np.sqrt(2) * special.erfinv(u)
    error = abs(host(jax.jit(normal_float)(steps << 9)) - exact)
    assert (error / np.spacing(abs(exact).astype(np.float32))).max() < 3


def test_float64_normals_are_within_6_ulp(x64):
    depths = np.random.default_rng(0).uniform(0, 51, 300)
    steps = np.r_[0, 2**51, 2**52 - 1, 2.0**depths, 2**52 - 2.0**depths].astype(np.uint64)
    with mpmath.workdps(40):
        units = [mpmath.mpf(4 * int(step) + 1) / 2**53 - 1 for step in steps]
        exact = np.array([float(mpmath.sqrt(2) * mpmath.erfinv(u)) for u in units])
    np.testing.assert_array_max_ulp(host(jax.jit(normal_double)(steps << np.uint64(12))), exact, 6)


def test_bernoulli_of_a_half_precision_p(key, backend):
    p = jnp.bfloat16(0.001)
    assert host(keyrng.bernoulli(key, p, MILLION)).mean() == pytest.approx(0.001, abs=1.3e-4)


def test_bernoulli_of_a_rare_event(key):
    assert not keyrng.bernoulli(key, 1e-10, (10**8,)).any()


@given(p=st.floats(0, 1, width=32))
def test_bernoulli_compares_a_whole_word(key, backend, p):
    words = host(keyrng.bits(key, (1000,))).astype(np.int64)
    np.testing.assert_array_equal(keyrng.bernoulli(key, p, (1000,)), words < int(p * 2**32))


def test_randint_has_no_range_bias(key, backend):
    share = (host(keyrng.randint(key, MILLION, 0, 10**9)) < 294_967_296).mean()
    assert share == pytest.approx(0.295, abs=0.002)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])
@given(data=st.data())
def test_randint_scales_a_64_bit_fraction(dtype, backend, x64, data):
    limits, key = np.iinfo(dtype), keyrng.key(1)
    low = data.draw(st.integers(limits.min, limits.max))
    high = data.draw(st.integers(low + 1, limits.max + 1))
    values = host(keyrng.randint(key, (50,), low, high, dtype)).astype(object)
    expected = low + (host(keyrng.bits(key, (50,), "uint64")).astype(object) * (high - low) >> 64)
    # 64-bit dtypes add a further 64 bits to the fraction, which can carry one.
    assert set(values - expected) <= ({0, 1} if limits.bits == 64 else {0})
    assert low <= values.min() <= values.max() < high
