"""What the contract suite does not cover of gamma: its error bound, derivatives and limits."""

import functools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import keyrng
from keyrng._src.keys.source import open_key
from keyrng._src.laws import gamma as law
from keyrng._src.laws.gamma_slope import RELATIVE_LOG_SLOPE, VALUE_SLOPE
from keyrng._src.laws.uniform import signed_float
from tests.laws.promise import PART_OF_NEGATIVE_BINOMIAL, TOTAL_VARIATION
from tests.support import assert_same, each_isa

EPS = float(np.finfo(np.float32).eps)
SHAPES = np.float32([1e-4, 0.01, 0.3, 0.999, 1, 2.5, 7, 100, 1e4, 1e6, 1.2e7, 1e9]).tolist()
KEY = keyrng.key(7)


@pytest.fixture(autouse=True)
def native():
    with keyrng.backend("native"):
        yield


@jax.jit
def attempt(a, word, shrinking_word):
    """One attempt of the float32 definition: its chance of acceptance, value and relative log."""
    z = law.fine_normal(word)
    y, exponent = law.spread(a) * z, law.log_shrinkage(a, signed_float(shrinking_word))
    value = law.times_exp(law.value_at(a, y), exponent)
    return jnp.exp(-law.penalty(z, y)), value, law.relative_log_at(a, y) + exponent


class Coupling:
    """The float32 sampler beside an exact one, on the same real numbers, spread over [0, 1)."""

    SIZE = 2**18

    def __init__(self, a):
        self.a = a
        normal_words, z, shrinking_words, exponential = self.inputs()
        self.chance, self.value, self.log = (
            np.asarray(result, np.float64)
            for result in attempt(np.float32(a), normal_words, shrinking_words)
        )
        # The exact chance is the target density over the proposal's, whatever the code computes.
        self.d = d = (a + 1 if a < 1 else a) - 1 / 3
        y = z / np.sqrt(9 * d)
        growth = 3 * np.log1p(np.maximum(y, -1 + 1e-15))
        self.exact_chance = np.where(y > -1, np.exp(d * (growth - np.expm1(growth)) + z**2 / 2), 0)
        self.exact_log = growth + np.log(d / max(a, 1)) - (exponential / a if a < 1 else 0)

    @classmethod
    @functools.cache
    def inputs(cls):
        generator = np.random.default_rng(1)
        first, second = (np.arange(cls.SIZE) + generator.random((2, cls.SIZE))) / cls.SIZE
        second = generator.permutation(second)
        normal_words = np.floor(first * 2**32).astype(np.uint32) ^ np.uint32(2**31)
        shrinking_words = np.floor(second * 2**32).astype(np.uint32)
        return normal_words, special.ndtri(first), shrinking_words, -np.log1p(-second)

    def distance(self, chance):
        """The least chance that the two accept different proposals, or differ beyond rounding."""
        ours, exact = chance / chance.sum(), self.exact_chance / self.exact_chance.sum()
        rounding = 8 * EPS * (abs(self.exact_log) + max(self.a, 1) ** -0.5)
        value = max(self.a, 1) * np.exp(self.exact_log)
        is_near = (abs(self.log - self.exact_log) <= rounding) & (
            abs(self.value - value) <= value * (rounding + EPS / 2) + np.finfo(np.float32).tiny
        )
        return 1 - np.minimum(ours, exact)[is_near].sum()


@pytest.mark.parametrize("a", SHAPES)
def test_total_variation_beyond_rounding_is_within_the_bound(a):
    coupling = Coupling(a)
    assert coupling.distance(coupling.chance) < PART_OF_NEGATIVE_BINOMIAL


def test_the_bound_refuses_the_textbook_test_at_a_huge_shape():
    coupling = Coupling(1e6)
    d, z = np.float32(coupling.d), coupling.inputs()[1].astype(np.float32)
    cube = (1 + z / np.sqrt(9 * d)) ** 3
    chance = np.exp(np.minimum(z * z / 2 + d - d * cube + d * np.log(cube), 0))
    assert coupling.distance(chance.astype(np.float64)) > 1e-3


def test_single_floats_have_their_own_chances_at_a_billion():
    """Bisection finds the words that give each float; all but 1e-10 of proposals are accepted."""
    floats = 1e9 + 64 * np.arange(-2800, 2800)
    low, high = np.zeros(floats.size, np.int64), np.full(floats.size, 2**32)
    while (high - low > 1).any():
        middle = (low + high) // 2
        words = (middle ^ 2**31).astype(np.uint32)
        is_below = np.asarray(attempt(np.float32(1e9), words, words)[1]) <= floats
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    # Wilson and Hilferty's form is within 1e-11 here, which SciPy's tails are not.
    exact = special.ndtr((np.cbrt((floats + 32) / 1e9) - 1 + 1 / 9e9) * 9e9**0.5)
    assert abs(np.diff(high / 2**32 - exact, prepend=0, append=0)).sum() / 2 < TOTAL_VARIATION


def exact_slope(a, relative_log):
    """d log x / da at a fixed quantile, by differences of mpmath's distribution function."""
    with mp.workdps(40):
        a = mp.mpf(a)
        x, step = max(a, 1) * mp.exp(relative_log), a / 10**12
        ends = (0, x) if x < a else (x, mp.inf)
        change = mp.gammainc(a + step, *ends, True) - mp.gammainc(a - step, *ends, True)
        return float(abs(change) / (2 * step) / mp.exp(a * mp.log(x) - x - mp.loggamma(a)))


@functools.cache
def slope_table():
    """Shapes, relative logs and slopes, on both sides of every change of expansion."""
    points = [(2.0**-13, -1e4), (2.0**-13, -2e5)]
    for a in (2.0**-13, 2.0**-7, 0.875, 1, 2.5, 9.875):
        values = (1e-30, 0.1, a, a + 1, a + 1.99, a + 2.01, a + 40)
        points += [(a, np.log(x / max(a, 1))) for x in values]
    points += [(a, log) for a in (10, 30) for log in (-6, -1.01, -0.99, 0, 0.3, 0.99, 1.01, 2)]
    points += [(1000, -0.2), (1000, 0.2)]
    points = np.float32(points).tolist()
    return *np.transpose(points), np.array([exact_slope(*point) for point in points])


@pytest.mark.parametrize(("dtype", "bound"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_slope_matches_mpmath(dtype, bound, x64, backend):
    a, logs, exact = slope_table()

    def slopes(law, draws):
        parameters = a.astype(dtype), draws.astype(dtype)
        return np.asarray(open_key(KEY).draw(law, a.shape, dtype, *parameters), np.float64)

    of_logs = slopes(RELATIVE_LOG_SLOPE, logs) + np.where(a < 1, 0, 1 / a)
    np.testing.assert_allclose(of_logs, exact, rtol=bound)
    x = np.maximum(a, 1) * np.exp(logs)
    np.testing.assert_allclose(slopes(VALUE_SLOPE, x), x * exact, rtol=bound)


def test_the_derivative_at_the_limits_of_the_shape(backend):
    slopes = jax.grad(lambda a: keyrng.gamma(KEY, a).sum())(np.float32([0, 1e-30, 3e38, np.inf]))
    np.testing.assert_allclose(slopes, [0, 0, 1, 1], rtol=1e-6)


@jax.jit
def gamma_with_slope(a):
    return jax.jvp(lambda a: keyrng.gamma(KEY, a, (2**12,)), (a,), (np.float32(1),))


@pytest.mark.parametrize("a", SHAPES)
def test_forward_derivative_keeps_the_quantile(a):
    x, slope = (np.asarray(array, np.float64) for array in gamma_with_slope(np.float32(a)))
    assert np.isfinite(slope).all() and not slope[x == 0].any()
    x, slope = x[x > 1e-30], slope[x > 1e-30]
    if a > 1e5:
        exact = 1 + (x - a) / (2 * a)  # the next terms are below 3e-6
    else:
        step = 1e-5 * min(a, a**0.5)
        lower, upper = (
            side(a + step, x) - side(a - step, x) for side in (special.gammainc, special.gammaincc)
        )
        exact = np.where(special.gammainc(a, x) < 0.5, -lower, upper) / 2 / step
        exact /= stats.gamma.pdf(x, a)
    assert x.size > 10
    np.testing.assert_allclose(slope, exact, rtol=2e-5)


def test_second_derivatives_are_unbiased():
    """The mean of log x is digamma(a)."""
    shapes = np.float32([0.3, 2.5, 50])
    ones = np.ones_like(shapes)

    def slope(a):
        return jax.jvp(lambda a: keyrng.loggamma(KEY, a, (2**16, 3)), (a,), (ones,))[1]

    curvature = np.asarray(jax.jit(lambda a: jax.jvp(slope, (a,), (ones,))[1])(shapes), np.float64)
    np.testing.assert_allclose(curvature.mean(0), special.polygamma(2, shapes), rtol=0.02)


@pytest.mark.thorough
def test_second_derivatives_of_values_match_differences():
    def slope(a):
        return jax.grad(lambda a: keyrng.gamma(KEY, a, (8,)).sum())(a)

    slope, curvature = jax.jit(slope), jax.jit(jax.grad(slope))
    with jax.enable_x64(True):
        # A redrawn value does not quite keep its quantile, so the two agree only roughly.
        np.testing.assert_allclose(curvature(30.0), (slope(30.1) - slope(29.9)) / 0.2, rtol=0.02)


def test_dirichlet_derivatives_follow_the_logs_at_tiny_shapes():
    """Slopes of the logs near 1e8 must not leave rounding noise where one component has it all."""
    alpha = np.tile(np.float32([1e-4, 3e-4, 0]), (2**14, 1))

    @jax.jit
    def derivatives(alpha):
        first = jax.grad(lambda alpha: keyrng.dirichlet(KEY, alpha)[:, 0].sum())(alpha)
        return first, *jax.jvp(lambda a: keyrng.loggamma(KEY, a), (alpha,), (jnp.ones_like(alpha),))

    first, logs, slopes = (np.asarray(array, np.float64) for array in derivatives(alpha))
    lead = logs[:, :1] - logs[:, 1:2]
    exact = special.expit(lead) * special.expit(-lead) * slopes * [1, -1, 0]
    assert (abs(exact) > 1).sum() > 10
    np.testing.assert_allclose(first, exact, rtol=1e-4, atol=1e-5)


@given(st.lists(st.floats(width=32), min_size=24, max_size=24))
def test_any_traced_shape_gives_a_gamma_value_or_nan(shapes):
    a = np.float32(shapes)
    a[:6] = [0, -0.0, 1e-45, 2e-38, 3.4e38, np.inf]
    # XLA may take a negative subnormal for zero.
    a[(a < 0) & (a > -2e-38)] = -1
    for _ in each_isa():
        values, logs = map(np.asarray, gamma_and_log(a))
        is_valid = a >= 0
        np.testing.assert_array_equal(np.isnan(values), ~is_valid)
        np.testing.assert_array_equal(np.isnan(logs), ~is_valid)
        assert (values[a == 0] == 0).all() and (logs[a == 0] == -np.inf).all()
        exact = np.exp(logs[is_valid].astype(np.float64))
        np.testing.assert_allclose(values[is_valid], exact, rtol=2e-5, atol=2e-38)


@jax.jit
def gamma_and_log(a):
    return keyrng.gamma(KEY, a), keyrng.loggamma(KEY, a)


def test_shares_survive_the_ends_of_the_float_range():
    a = np.float32([1e-30, 1e38])
    pairs = keyrng.dirichlet(KEY, np.stack([a, 3 * a], -1), (2**14, 2))
    for shares in (keyrng.beta(KEY, a, 3 * a, (2**14, 2)), pairs[..., 0]):
        np.testing.assert_allclose(np.asarray(shares).mean(0), 0.25, atol=0.015)


@pytest.mark.parametrize(
    "least", [np.float32(2e-38), np.float32(2.0**-145), 1e-300, 1e300], ids=str
)
def test_only_the_ratios_of_extreme_shapes_matter(least):
    alpha = np.array([least, 2 * least, 5 * least])
    shares = np.asarray(keyrng.dirichlet(KEY, alpha, (2**14,)))
    np.testing.assert_allclose(shares.mean(0), [1 / 8, 2 / 8, 5 / 8], atol=0.015)
    assert np.mean(keyrng.beta(KEY, *alpha[:2], (2**14,))) == pytest.approx(1 / 3, abs=0.015)
    if alpha.dtype == np.float32:
        ratios = np.asarray(keyrng.f(KEY, *alpha[:2], (2**14,)))
        assert np.mean(ratios > 1) == pytest.approx(1 / 3, abs=0.015)


def test_loggamma_has_no_floor_on_its_shape(backend):
    """Minus the logarithm times a tiny shape is exponential."""
    logs = np.asarray(keyrng.loggamma(KEY, 1e-37, (2**14,)), np.float64)
    assert stats.kstest(-1e-37 * logs, stats.expon.cdf).pvalue > 1e-3


def test_infinite_power_fills_the_cube():
    for points in (
        keyrng.ball(KEY, 4, np.inf, 2**12),
        keyrng.generalized_normal(KEY, np.inf, 2**14),
    ):
        assert stats.kstest(np.ravel(points), stats.uniform(-1, 2).cdf).pvalue > 1e-3


def test_gamma_needs_no_scratch_memory():
    for a in (np.float32(0.3), np.ones(10**6, np.float32)):
        compiled = jax.jit(lambda key, a: keyrng.gamma(key, a, 10**6)).lower(KEY, a).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < 1000


def test_half_precision_rounds_the_result_and_not_the_shape():
    expected = keyrng.gamma(KEY, 1.003, 999).astype(jnp.bfloat16)
    assert_same(keyrng.gamma(KEY, 1.003, 999, "bfloat16"), expected)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_relatives_give_the_dtype_and_shape_asked_for(dtype, x64):
    def draws():
        return [
            keyrng.beta(KEY, [1, 2], np.float16(3), dtype=dtype, method="approximate"),
            keyrng.chisquare(KEY, np.int64(3), 2, dtype),
            keyrng.dirichlet(KEY, [1, 2], dtype=dtype),
            keyrng.t(KEY, [3, 4], dtype=dtype),
            keyrng.f(KEY, 3, [3, 4], dtype=dtype),
            keyrng.generalized_normal(KEY, [1, 2], 2, dtype),
            keyrng.ball(KEY, np.int32(2), dtype=dtype),
        ]

    assert {(draw.shape, draw.dtype.name) for draw in jax.eval_shape(draws)} == {((2,), dtype)}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: keyrng.gamma(KEY, 1, method="fast"), ValueError, "method must be one of"),
        (lambda: keyrng.beta(KEY, 0, [1, 0]), ValueError, "a and b must not both be 0"),
        (lambda: keyrng.dirichlet(KEY, 1.0), ValueError, "alpha must have a last axis"),
        (lambda: keyrng.dirichlet(KEY, [[1, 1], [0, 0]]), ValueError, "positive entry"),
        (lambda: keyrng.dirichlet(KEY, np.ones((3, 2)), 4), ValueError, "cannot broadcast alpha"),
        (lambda: keyrng.ball(KEY, -1), ValueError, "d must not be negative"),
        (lambda: keyrng.ball(KEY, (2, 3)), TypeError, "d must be one integer"),
        (lambda: keyrng.ball(KEY, 2.5), TypeError, "d must be"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
