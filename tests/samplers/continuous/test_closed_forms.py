"""What is particular to the samplers that invert, or that build on normal values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import keyrng
from keyrng._src.keys.source import open_key
from keyrng._src.samplers.continuous.inversion import draw_gumbel
from tests.samplers.contract import Projection
from tests.samplers.fit import assert_fits

KEY = keyrng.key(11)
SIZE = (2**18,)


@pytest.mark.parametrize(("lower", "mean"), [(5.5, 5.671), (15, 15.066)])
def test_truncated_normal_has_the_right_mean_in_far_tails(lower, mean, backend):
    draws = np.asarray(keyrng.truncated_normal(KEY, lower, 1e6, SIZE), np.float64)
    assert draws.mean() == pytest.approx(mean, abs=2e-3)


def test_truncated_normal_keeps_to_intervals_at_the_limits_of_float32(backend):
    after_one, largest = np.nextafter(np.float32(1), 2), np.finfo(np.float32).max
    lower = np.float32([2, 1, 1e20, 3e38, -largest, 0, -1e-37])
    upper = np.float32([2, after_one, np.inf, np.inf, largest, 0, 1e-37])
    draws = np.asarray(keyrng.truncated_normal(KEY, lower, upper, (64, len(lower))))
    assert ((lower <= draws) & (draws <= upper)).all()
    np.testing.assert_array_equal(draws[:, 2:4], [np.nextafter(lower[2:4], np.inf)] * 64)
    assert 0.5 < draws[:, 4].std() < 1.5


@pytest.mark.thorough
def test_truncated_normal_has_second_derivatives():
    def draw(lower):
        return keyrng.truncated_normal(KEY, lower, np.inf, (4,))

    slope = jax.jit(jax.jacfwd(draw))
    difference = (slope(0.51) - slope(0.49)) / 0.02
    np.testing.assert_allclose(jax.jit(jax.jacrev(slope))(0.5), difference, rtol=1e-2)


def test_gumbel_noise_for_half_precision_stays_in_float32():
    noise = jax.jit(lambda key: draw_gumbel(open_key(key), (100,), np.dtype(jnp.bfloat16)))(KEY)
    np.testing.assert_array_equal(noise, keyrng.gumbel(KEY, (100,)), strict=True)


def test_geometric_favours_early_places_within_a_run():
    """At this chance a run has 4 trials, and uniform places would be off by 16 deviations."""
    p, size = 0.0039, 2**24
    late = ((np.asarray(keyrng.geometric(KEY, p, (size,))) - 1) & 2).mean() / 2
    assert late == pytest.approx((1 - p) ** 2 / (1 + (1 - p) ** 2), abs=4 * 0.5 / size**0.5)


@pytest.mark.parametrize(
    ("name", "arguments", "distribution"),
    [
        ("t", (np.inf,), stats.norm()),
        ("f", (4, np.inf), stats.chi2(4, scale=1 / 4)),
        ("wald", (np.inf,), stats.levy()),
        ("lognormal", (-0.5,), stats.lognorm(0.5)),
        ("triangular", (0, 1.000001, 1), stats.triang(1)),
    ],
)
def test_the_edge_of_a_domain_gives_the_limiting_distribution(name, arguments, distribution):
    draws = getattr(keyrng, name)(KEY, *arguments, (2**16,))
    assert_fits(np.asarray(draws), Projection(None, distribution))


def test_complex_lognormal_is_the_exponential_of_a_complex_normal():
    expected = np.exp(0.5 * np.asarray(keyrng.normal(KEY, (99,), "complex64")))
    np.testing.assert_allclose(keyrng.lognormal(KEY, 0.5, (99,), "complex64"), expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_float8_is_rounded_from_float32_and_never_nan(dtype):
    wide = np.asarray(keyrng.cauchy(KEY, SIZE))
    held = wide.clip(-448, 448) if dtype.endswith("fn") else wide
    expected = held.astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(np.float32(keyrng.cauchy(KEY, SIZE, dtype)), expected)
    inside = np.float32(keyrng.truncated_normal(KEY, [1, -np.inf], [np.inf, 0], (999, 2), dtype))
    assert inside[:, 0].min() > 1 and inside[:, 1].max() < 0


def test_weibull_min_draws_anew_for_each_parameter():
    assert len(np.unique(keyrng.weibull_min(KEY, np.ones(3), 2, (2, 1)))) == 6


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("double_sided_maxwell", ([0, 1, 2], 1, (2,)), (2, 3)),
        ("double_sided_maxwell", ([0, 1, 2], 1), (3,)),
        ("weibull_min", ([1, 2], np.int8(3)), (2,)),
        ("multivariate_normal", (np.zeros((5, 1, 2)), [np.eye(2)] * 4), (5, 4, 2)),
        ("orthogonal", (np.int64(2), 5, None, 3), (5, 2, 3)),
        ("orthogonal", (0,), (0, 0)),
        ("truncated_normal", (0, [[1], [2]], [2, 0]), (2, 0)),
    ],
)
def test_result_shapes(name, arguments, shape):
    assert jax.eval_shape(lambda: getattr(keyrng, name)(KEY, *arguments)).shape == shape


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("rademacher", ((), "uint8"), TypeError, "dtype"),
        ("geometric", (0.5, (), float), TypeError, "dtype"),
        ("gumbel", ((), None, "best"), ValueError, "mode"),
        ("orthogonal", (-1,), ValueError, "n must"),
        ("orthogonal", (2, (), None, 1.5), TypeError, "m must"),
        ("multivariate_normal", (0.0, 1.0), ValueError, "mean must have shape"),
        ("multivariate_normal", ([0, 0], np.eye(3)), ValueError, "mean must have shape"),
        ("multivariate_normal", ([0, 0], np.ones((2, 2))), ValueError, 'pass method="eigh"'),
        ("multivariate_normal", ([0], [[1]], (), None, "qr"), ValueError, "method"),
        ("multivariate_normal", ([[0]] * 2, [[1]], (3,)), ValueError, "broadcast a batch of means"),
        ("t", (1e-300,), ValueError, "df must .* in float32"),
    ],
)
def test_errors_name_the_argument(name, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(keyrng, name)(KEY, *arguments)


@pytest.mark.parametrize(("n", "m", "dtype"), [(5, 2, "float32"), (3, 3, "complex64")])
def test_orthogonal_has_orthonormal_columns_without_a_favoured_phase(n, m, dtype):
    q = np.asarray(keyrng.orthogonal(KEY, n, (2**12,), dtype, m))
    np.testing.assert_allclose(q.conj().mT @ q - np.eye(m), 0, atol=2e-6)
    # A complex unit vector is a real one of twice the dimension.
    half = (n * (2 if dtype == "complex64" else 1) - 1) / 2
    assert_fits(q[:, 1, 1].real, Projection(None, stats.beta(half, half, -1, 2)))
