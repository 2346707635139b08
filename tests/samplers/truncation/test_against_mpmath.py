"""Truncated floats and their derivatives, against mpmath's integrals of the densities."""

import functools
import itertools

import jax
import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import keyrng
from tests.samplers.contract import precision_for
from tests.samplers.fit import SIGNIFICANCE

pytestmark = pytest.mark.thorough

INF, SIZE = np.inf, 2**15
RANKS = [SIZE // 1000, SIZE // 5, SIZE // 2, SIZE - SIZE // 1000]
# A coordinate in which a density has no pole: the way there, and the slope of the way back.
LOG, ASINH, LINE = (mp.log, mp.exp), (mp.asinh, mp.cosh), (mp.mpf, lambda v: 1)
LOGIT = lambda x: mp.log(x) - mp.log(1 - x), lambda v: 1 / (2 + 2 * mp.cosh(v))

# Each law's coordinate, its log density there but for a constant, and its bounds and parameters.
# Tails reach a mass of 1e-100, or the end of float32.
LAWS = {
    "gamma": (
        LOG,
        lambda v, a: a * v - mp.exp(v),
        [
            (1, 4, 2.5),
            (240, INF, 2.5),
            (0, 27, 200),
            (1e-30, INF, 1e-3),
            (0, INF, 0.3),
            (1.022e6, INF, 1e6),
        ],
    ),
    "chisquare": (LOG, lambda v, df: (df * v - mp.exp(v)) / 2, [(0.5, 9, 3)]),
    "beta": (
        LOGIT,
        lambda v, a, b: -a * mp.log1p(mp.exp(-v)) - b * mp.log1p(mp.exp(v)),
        [
            (0.2, 0.9, 5, 2),
            (0.9, 1, 3, 100),
            (0, 1e-20, 5, 2),
            (1e-30, 0.9, 1e-3, 2e-3),
            (1e-9, 1, 1e-3, 1e6),
            (0.4, 0.499, 1e6, 1e6),
        ],
    ),
    "t": (
        ASINH,
        lambda v, df: mp.log(mp.cosh(v)) - (df + 1) / 2 * mp.log1p(mp.sinh(v) ** 2 / df),
        [(-1, 2.5, 4), (1e25, INF, 4), (-INF, -300, 4), (-1e30, 1e20, 1e-3), (21, INF, 1e6)],
    ),
    "exponential": (LINE, lambda v: -v, [(0, 2), (230, INF)]),
    "laplace": (LINE, lambda v: -abs(v), [(-1, 2.5), (-INF, -230), (-1e-20, 3e-20)]),
    "logistic": (
        LINE,
        lambda v: -2 * mp.log(mp.cosh(v / 2)),
        [(-1, 2.5), (0, INF), (-232, -230), (-1e-20, 3e-20)],
    ),
    "cauchy": (
        ASINH,
        lambda v: -mp.log(mp.cosh(v)),
        [(-1, 2.5), (0, INF), (-INF, -1e30), (2, 3), (-1e-20, 3e-20)],
    ),
    "gumbel": (
        LINE,
        lambda v: -v - mp.exp(-v),
        [(-1, 2.5), (-INF, INF), (230, INF), (-INF, -5.4), (0.1, 9), (-1e-20, 3e-20)],
    ),
    "pareto": (LOG, lambda v, b: -b * v, [(1.5, 5, 2), (1e20, INF, 5), (2, 1e30, 1e-3)]),
    "lognormal": (
        LOG,
        lambda v, sigma: -((v / sigma) ** 2) / 2,
        [(0.5, 5, 1), (1e9, INF, 1), (0, 1e-9, 1), (1.5, INF, 0.02), (1, 2, 1e3)],
    ),
    "weibull_min": (
        LOG,
        lambda v, scale, power: power * v - (mp.exp(v) / scale) ** power,
        [(0.5, 3, 2, 1.5), (75, INF, 2, 1.5), (0, 1e-20, 2, 5), (1e-15, 1e15, 2, 1e-3)],
    ),
}
REJECT = {"gamma", "chisquare", "beta", "t"}
DERIVATIVE_ERROR = {"float32": 1e-3, "float64": 1e-8}


@functools.cache
def differentiated(name, dtype):
    def draw(row):
        sampler = keyrng.truncated(getattr(keyrng, name), row[0], row[1])
        return (sampler(keyrng.key(1), *row[2:], (SIZE,), dtype),) * 2

    return jax.jit(jax.jacfwd(draw, has_aux=True))


def exact_at(name, row, points):
    """For each point its level, its density, and its derivatives at a fixed level."""
    (there, slope), log_density, _ = LAWS[name]
    lower, upper, *parameters = (mp.mpf(float(x)) for x in row)
    ends, inner = (there(lower), there(upper)), [there(mp.mpf(float(x))) for x in points]
    spread, peak = inner[-1] - inner[0], log_density(inner[1], *parameters)
    # This far out every case's density is negligible.
    knots = [max(ends[0], inner[0] - 8 * spread), *inner, min(ends[1], inner[-1] + 8 * spread)]
    cuts = sorted(
        {
            *knots,
            *(
                x
                for x in (-8, -1, -0.1, 0, 0.1, 1, 8, inner[0] - spread, inner[-1] + spread)
                if knots[0] < x < knots[-1]
            ),
        }
    )

    nodes, weights = np.polynomial.legendre.leggauss(6 * row.itemsize)

    @functools.cache
    def height(v):
        return mp.exp(log_density(v, *parameters) - peak) if mp.isfinite(v) else 0

    def score(number, v):
        step = [1e-12 * p * (i == number) for i, p in enumerate(parameters)]
        up, down = (
            [p + sign * s for p, s in zip(parameters, step, strict=True)] for sign in (1, -1)
        )
        return (log_density(v, *up) - log_density(v, *down)) / (2 * step[number])

    def integrals(weight):
        """Up to each point, and then over the whole interval."""
        totals = {cuts[0]: 0}
        for start, end in itertools.pairwise(cuts):
            half = (end - start) / 2
            places = [start + half * (1 + mp.mpf(node)) for node in nodes]
            totals[end] = totals[start] + half * mp.fdot(
                weights, [height(v) * weight(v) for v in places]
            )
        return [totals[v] for v in knots[1:]]

    *masses, total = integrals(lambda v: 1)
    scores = [integrals(functools.partial(score, i)) for i in range(len(parameters))]
    at_ends = [height(v) / slope(v) if height(v) else 0 for v in ends]
    for i, v in enumerate(inner):
        level, density = masses[i] / total, height(v) / slope(v)
        moved = [
            (1 - level) * at_ends[0],
            level * at_ends[1],
            *(level * s[-1] - s[i] for s in scores),
        ]
        yield float(level), float(density / total), [float(x / density) for x in moved]


@pytest.mark.parametrize(
    "name, dtype",
    [*((name, "float32") for name in LAWS), ("beta", "float64"), ("gumbel", "float64")],
)
def test_quantiles_and_their_derivatives(name, dtype):
    """A law that inverts gives its uniform's quantile. One that rejects gives the right ranks."""
    eps = float(np.finfo(dtype).eps)
    with precision_for(dtype):
        words = np.asarray(keyrng.bits(keyrng.key(1), (SIZE,), f"uint{dtype[-2:]}"))
        rows = np.array(LAWS[name][2], dtype)
        results = jax.device_get([differentiated(name, dtype)(row) for row in rows])
    for row, (slopes, draws) in zip(rows, results, strict=True):
        assert np.isfinite(slopes).all() and (row[0] < draws).all() and (draws < row[1]).all(), row
        chosen = np.argsort(draws)[RANKS]
        with mp.workdps(40):
            levels, densities, exact = map(
                np.array, zip(*exact_at(name, row, draws[chosen]), strict=True)
            )
        x = abs(draws[chosen].astype(float))
        if name in REJECT:
            law = stats.binom(SIZE, levels)
            assert (
                np.minimum(law.cdf(np.add(RANKS, 1)), law.sf(np.subtract(RANKS, 1))).min()
                > SIGNIFICANCE
            ), row
        else:
            uniforms = (words[chosen] + 0.5) / 2.0 ** (8 * words.itemsize)
            rounding = (
                8 * eps * (np.minimum(levels, 1 - levels) + x * densities * (1 + abs(np.log(x))))
            )
            assert (abs(levels - uniforms) <= rounding + 1e-15).all(), row
        # A derivative is not resolved below the rounding of the draw, over that of its argument.
        floor = 8 * eps * (x * (1 + abs(np.log(x))))[:, None] / np.where(row == 0, INF, abs(row))
        # The exact ones are those at the rounded draws.
        floor += eps * x[:, None] / np.ptp(draws[chosen]) * abs(exact).max(0)
        size = abs(exact) + 1e-2 * abs(exact).max(0)
        assert (abs(slopes[chosen] - exact) <= DERIVATIVE_ERROR[dtype] * size + floor).all(), (
            row,
            slopes[chosen],
            exact,
        )


@pytest.mark.parametrize("name", LAWS)
def test_an_interval_of_a_few_floats_is_shared_out_evenly(name):
    """Its density is flat to 1e-4. The floats next to the bounds take those bounds' shares too."""
    for lower in np.float32([0.3, 0.9] if name == "beta" else [1.3, 40]):
        floats = (lower.view(np.int32) + np.arange(7, dtype=np.int32)).view(np.float32)
        row = np.float32([lower, floats[-1], *LAWS[name][2][0][2:]])
        slopes, draws = jax.device_get(differentiated(name, "float32")(row))
        counts = (draws[:, None] == floats[1:-1]).sum(0)
        assert counts.sum() == SIZE
        assert stats.chisquare(counts, np.array([3, 2, 2, 2, 3]) / 12 * SIZE).pvalue > SIGNIFICANCE
        np.testing.assert_allclose(slopes[:, :2].sum(1), 1, 1e-3)
