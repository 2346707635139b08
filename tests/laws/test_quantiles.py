"""Samplers that invert, value by value against mpmath and jax.random, out to the last word."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keyrng
from keyrng._src.keys.source import open_key
from keyrng._src.laws import exponential, quantiles, truncated
from keyrng._src.laws.uniform import SIGNED
from keyrng._src.numerics import triangle as triangle_numerics
from keyrng._src.samplers.continuous import inversion
from tests.samplers.contract import precision_for
from tests.support import each_isa, use_backend

pytestmark = pytest.mark.last_bits

both_widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def signed_uniforms(dtype):
    """From the outermost that a word can give to the middle, in both tails."""
    sizes = np.geomspace(2.0 ** -(8 * np.dtype(dtype).itemsize + 1), 0.1, 12)
    sizes = np.concatenate([sizes, [0.2, 0.31, 0.43, 0.4999, 0.5]]).astype(dtype)
    return np.concatenate([sizes, -sizes])


def unit(signed):
    return mp.mpf(float(signed)) % 1


def assert_within(actual, exact, scale, epsilons=4):
    """Half the promise, so that any two backends or JAX versions agree within the whole of it."""
    errors = [abs(float(a) - e) / (abs(e) + scale) for a, e in zip(actual, exact, strict=True)]
    assert float(max(errors)) / np.finfo(actual.dtype).eps <= epsilons


def triangle(u):
    return mp.sqrt(4 * u) if u < 0.25 else 4 - mp.sqrt(12 * (1 - u))


def triangular_quantile(signed):
    return triangle_numerics.triangular_quantile(signed, *jnp.array([0, 1, 4], signed.dtype))


QUANTILES = {
    "exponential": (exponential.exponential_quantile, lambda u: -mp.log(1 - u), 0),
    "gumbel": (exponential.gumbel_quantile, lambda u: -mp.log(-mp.log(u)), 1),
    "cauchy": (inversion._cauchy_quantile, lambda u: -mp.cot(mp.pi * u), 1e-30),
    "logistic": (quantiles.LOGISTIC.define.quantile, lambda u: mp.log(u / (1 - u)), 1),
    "laplace": (
        quantiles.LAPLACE.define.quantile,
        lambda u: mp.sign(u - 0.5) * mp.log(1 - abs(2 * u - 1)),
        1e-30,
    ),
    "triangular": (triangular_quantile, triangle, 0),
}


@both_widths
@mp.workdps(60)
def test_closed_forms_are_accurate_to_the_last_word(dtype):
    signed = signed_uniforms(dtype)
    with precision_for(dtype):
        values = jax.jit(lambda s: {name: row[0](s) for name, row in QUANTILES.items()})(signed)
    for name, (_, exact, scale) in QUANTILES.items():
        assert_within(np.asarray(values[name]), [exact(unit(s)) for s in signed], scale)


@mp.workdps(60)
def exact_truncated(signed, lower, upper, guess):
    """The quantile by Newton's method on the log of a tail, and its derivatives in the bounds."""
    side = 1 if guess > 0 else -1
    u, a, b, x = unit(signed), mp.mpf(float(lower)), mp.mpf(float(upper)), mp.mpf(float(guess))
    tail = (1 - u) * mp.ncdf(-side * a) + u * mp.ncdf(-side * b)
    for _ in range(3):
        found = mp.ncdf(-side * x)
        x += side * mp.log(found / tail) * found / mp.npdf(x)
    return x, (1 - u) * mp.npdf(a) / mp.npdf(x), u * mp.npdf(b) / mp.npdf(x)


@jax.jit
def truncated_with_slopes(signed, lower, upper):
    interval = truncated.interval_between(lower, upper)
    value = truncated.quantile(signed, interval)
    return value, *truncated.slopes(value, signed, interval)


def check_truncated(dtype, lower, upper, signed):
    lower, upper = dtype(lower), dtype(upper)
    with precision_for(dtype):
        value, *slopes = jax.device_get(truncated_with_slopes(signed, lower, upper))
    exact, *exact_slopes = zip(
        *(exact_truncated(s, lower, upper, x) for s, x in zip(signed, value, strict=True)),
        strict=True,
    )
    assert_within(value, exact, min(1, 32 * float(upper - lower)))
    for slope, exact_slope in zip(slopes, exact_slopes, strict=True):
        assert_within(slope, exact_slope, 1, epsilons=32)


INTERVALS = [
    (-np.inf, np.inf),
    (-2, 2),
    (0, np.inf),
    (-0.01, 7),
    (-3, -1),
    (1, 30),
    (5.5, 1e6),
    (15, np.inf),
    (-np.inf, -1e4),
    (1e-20, 2e-20),
    (0, 0.031),
    (0, 0.032),
    (40, 40.0005),
    (2, 2.00005),
]


@both_widths
@pytest.mark.parametrize(("lower", "upper"), INTERVALS)
def test_truncated_normal_and_its_slopes_are_accurate_to_the_last_word(dtype, lower, upper):
    check_truncated(dtype, lower, upper, signed_uniforms(dtype))


@given(st.floats(-12, 12), st.floats(-5, 2), st.floats(2.0**-33, 0.5))
def test_truncated_normal_is_accurate_on_any_interval(lower, log_width, size):
    check_truncated(np.float32, lower, lower + 10**log_width, np.float32([size, -size]))


def test_the_kernels_are_accurate_on_the_outermost_draws():
    key, shape, lower, upper = keyrng.key(3), (2**22,), np.float32(-np.inf), np.float32(np.inf)
    with use_backend("native"):
        signed = np.asarray(open_key(key).draw(SIGNED, shape, np.float32))
        outermost = np.argpartition(abs(signed), 8)[:8]
        for _ in each_isa():
            values = np.asarray(keyrng.truncated_normal(key, lower, upper, shape))[outermost]
            pairs = zip(signed[outermost], values, strict=True)
            assert_within(values, [exact_truncated(s, lower, upper, x)[0] for s, x in pairs], 1)


AS_IN_JAX = {
    "cauchy": (),
    "exponential": (),
    "geometric": (0.3,),
    "gumbel": (),
    "laplace": (),
    "logistic": (),
    "lognormal": (0.5,),
    "multivariate_normal": (np.float32([1, 2]), np.float32([[2, 1], [1, 3]])),
    "orthogonal": (3,),
    "pareto": (3.0,),
    "rademacher": (),
    "rayleigh": (2.0,),
    "triangular": (0.0, 1.0, 4.0),
    "truncated_normal": (-1.0, 2.0),
    "weibull_min": (2.0, 1.5),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", AS_IN_JAX)
def test_ordinary_draws_are_those_of_jax_random_to_its_precision(name):
    ours, theirs = (
        getattr(module, name)(keyrng.key(1), *AS_IN_JAX[name], shape=(100,))
        for module in (keyrng, jax.random)
    )
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
