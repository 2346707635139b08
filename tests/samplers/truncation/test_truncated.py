"""The interface of `truncated`, and counts that float32 cannot hold."""

import inspect
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import AxisType, PartitionSpec
from scipy import stats

import keyrng
from keyrng import truncated
from tests.samplers.cases.truncation import SAMPLERS, Restricted
from tests.samplers.contract import Projection, as_arrays
from tests.samplers.fit import SIGNIFICANCE, assert_fits
from tests.support import assert_same, host

KEY = keyrng.key(30)
thorough = pytest.mark.thorough


def test_the_normal_is_truncated_normal():
    drawn = truncated(keyrng.normal, upper=[-15, 2])(KEY, (9, 2), offset=3)
    assert_same(drawn, keyrng.truncated_normal(KEY, -np.inf, [-15, 2], (9, 2), offset=3))


@pytest.mark.parametrize("sampler", [keyrng.wald, jax.random.gamma, "gamma", None])
def test_other_samplers_are_refused_with_the_list(sampler):
    with pytest.raises(ValueError, match=r"keyrng's beta, binomial, .*, t, weibull_min; got"):
        truncated(sampler, 1)


def test_the_result_takes_the_samplers_arguments_and_pickles():
    draw = pickle.loads(pickle.dumps(truncated(keyrng.gamma, [[1], [2]])))
    assert inspect.signature(draw) == inspect.signature(keyrng.gamma)
    drawn = jax.eval_shape(lambda: draw(key=KEY, a=[1, 2, 3], dtype="float16", method="exact"))
    assert (drawn.shape, drawn.dtype) == ((2, 3), np.float16)
    assert jax.eval_shape(truncated(keyrng.cauchy, [1, 2]), KEY).shape == (2,)
    with pytest.raises(TypeError, match="scale"):
        draw(KEY, 1, scale=2)
    with pytest.raises(ValueError, match=r"broadcast lower of shape \(2, 1\)"):
        draw(KEY, 1, (3, 3))


@pytest.mark.parametrize(
    "name, lower, upper, parameters",
    [
        ("gamma", 2, 2, [1]),
        ("gamma", None, 0, [1]),
        ("beta", 1, None, [2, 3]),
        ("beta", 0.1, 0.9, [0, 3]),
        ("pareto", 0, 1, [2]),
        ("t", np.nan, None, [3]),
        ("poisson", 1, None, [0]),
        ("poisson", 1.2, 1.8, [3]),
        ("poisson", None, -1, [3]),
        ("poisson", 2**31, None, [3]),
        ("binomial", 11, None, [10, 0.5]),
        ("binomial", None, 9, [10, 1]),
        ("negative_binomial", 1, None, [3, 1]),
        ("geometric", None, 0, [0.5]),
    ],
)
def test_an_interval_with_no_mass_is_refused(name, lower, upper, parameters):
    with pytest.raises(ValueError, match="lower"):
        truncated(getattr(keyrng, name), lower, upper)(KEY, *parameters)


@jax.jit
def gammas_and_counts(lower, upper, a):
    return (
        truncated(keyrng.gamma, lower, upper)(KEY, a, (99,)),
        truncated(keyrng.poisson, lower, upper)(KEY, a, (99,)),
    )


@given(st.floats(-30, 9), st.floats(-6, 9), st.floats(-30, 12))
def test_draws_lie_within_any_bounds(start, width, concentration):
    lower, upper, a = np.float32([10**start, 10**start * (1 + 10**width), 10**concentration])
    floats, counts = map(np.float64, gammas_and_counts(lower, upper, a))
    assert ((lower < floats) & (floats < upper)).all()
    has_count = np.ceil(lower) <= upper
    assert ((lower <= counts) & (counts <= upper) if has_count else counts == -1).all()


def nearly_poisson(rate):
    """SciPy's own Poisson tail is wrong at large rates, from 4.5 standard deviations on."""
    return stats.binom(2**52, rate / 2**52)


@thorough
@pytest.mark.parametrize(
    "name, whole, parameters, lower, upper, dtype",
    [
        ("poisson", nearly_poisson, [2e9 + 0.5], 2_000_100_001, 2**31 - 1, "int32"),
        ("poisson", stats.poisson, [2e9], 1_999_999_997, 2_000_000_003, "int32"),
        ("poisson", stats.poisson, [1e12], 10**12 + 1, np.inf, "int64"),
        ("poisson", stats.poisson, [300], 250, 255, "uint8"),
        ("binomial", stats.binom, [3e9, 1 - 1e-9], 0, 2_999_999_999, "uint32"),
        ("binomial", stats.binom, [4000, 0.5], 2001, 2101, "float32"),
        ("negative_binomial", stats.nbinom, [0.3, 1e-8], 10**6, 10**9, "int32"),
    ],
)
def test_large_counts_are_exact(name, whole, parameters, lower, upper, dtype):
    with jax.enable_x64(dtype == "int64"):
        draws = host(truncated(getattr(keyrng, name), lower, upper)(KEY, *parameters, 2**18, dtype))
    assert_fits(draws, Projection(None, Restricted(whole(*parameters), lower, upper)))
    if np.ptp(draws) > 10**4:
        assert stats.chisquare(np.bincount(draws % 16)).pvalue > SIGNIFICANCE


@thorough
def test_counts_that_are_rounded_stay_within_their_bounds():
    draws = truncated(keyrng.binomial, 257, 263)(KEY, 500, 0.5, (999,), "bfloat16")
    assert set(host(draws).tolist()) == {258, 260, 262}


@thorough
@pytest.mark.parametrize("name, parameter", [("t", 3.0), ("poisson", 0.5)])
def test_sharded_bounds_give_the_same_draws(name, parameter):
    lower = np.arange(64, dtype=np.float32)
    expected = truncated(getattr(keyrng, name), lower)(KEY, parameter)
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Explicit,), devices=jax.devices("cpu")[:4])
    with jax.set_mesh(mesh):
        draw = truncated(getattr(keyrng, name), jax.device_put(lower, PartitionSpec("x")))
        results = draw(KEY, parameter), draw(KEY, parameter, out_sharding=PartitionSpec("x"))
    for drawn in results:
        assert drawn.sharding.shard_shape(drawn.shape) == (16,)
        np.testing.assert_allclose(drawn, expected, rtol=1e-5)


@thorough
@pytest.mark.parametrize(
    "name, parameters, score, bounds",
    [
        ("logistic", (), lambda x: -np.tanh(x / 2), (-0.5, 0.0, 2.0)),
        ("gamma", (3.0,), lambda x: 2 / x - 1, (0.5, 3.0, 9.0)),
    ],
)
def test_second_derivatives_in_a_bound(name, parameters, score, bounds):
    """At a fixed quantile x' is in proportion to the density at the bound over that at x."""

    def draw(bound):
        return truncated(getattr(keyrng, name), bound)(KEY, *parameters, (9,))

    orders = jax.jit(lambda b: (draw(b), jax.jacfwd(draw)(b), jax.jacfwd(jax.jacfwd(draw))(b)))
    for bound in bounds:
        x, slope, curvature = jax.device_get(orders(bound))
        expected = slope * (score(bound) - score(x) * slope)
        np.testing.assert_allclose(curvature, expected, rtol=1e-3, atol=1e-4)


@thorough
@pytest.mark.parametrize(
    "sampler", [s for s in SAMPLERS if s.limits and not s.is_transformed], ids=str
)
def test_limits_give_their_one_value(sampler):
    dtype = sampler.dtypes[0]
    for change, value in sampler.limits:
        parameters = as_arrays(sampler.cases[0].parameters | change, dtype)
        assert (sampler.draw(KEY, parameters, (9,), dtype) == jnp.array(value, dtype)).all(), change
