"""The envelopes of truncated laws lie above their densities, and not far above.

The densities are checked against mpmath. Together that bounds each law's distance from the exact
one, and the time of a draw.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

from keyrng._src.laws.envelope import Envelope
from keyrng._src.numerics.float_pairs import Pair
from keyrng._src.samplers.truncation import counts, frames

pytestmark = pytest.mark.thorough

INF = np.inf
CONCENTRATIONS = [1e-3, 0.03, 0.5, 1, 1.01, 2, 7, 40, 1e3, 1e6]
CHANCES = [1e-6, 1e-3, 0.05, 0.3, 0.5, 0.9, 0.999]
LEAST_ACCEPTANCE = 0.45
DISTANCE = 1e-4


def intervals(points, least=-INF, most=INF):
    return list(itertools.combinations([least, *points, most], 2))


def rows_of(bounds, *parameters):
    rows = [(*ends, *rest) for ends in bounds for rest in itertools.product(*parameters)]
    return np.array(rows, np.float32)


def pair(x):
    return Pair(x, jnp.zeros_like(x))


def of_floats(frame):
    def build(*columns):
        made = frame(*columns)
        anchor = getattr(made.density, "share", made.density.weight)
        return Envelope(made.density, made.below, made.above), jnp.hstack(
            [anchor, made.density.slope]
        )

    return build


def of_counts(law):
    def build(*columns):
        anchor, (below, above, *own) = law.anchored(*map(pair, columns))
        return Envelope(law.offsets.define.density(*own), below, above), jnp.hstack(anchor)

    return build


def gamma_level(weight, slope, y, _, a):
    return (slope + weight) * y - weight * mpmath.expm1(y)


def beta_level(share, slope, y, _, *concentrations):
    total = sum(concentrations)
    return (slope + total * share) * y - total * mpmath.log1p(share * mpmath.expm1(y))


def poisson_level(high, low, y, offset, lam):
    k = high + low
    return offset * mpmath.log(lam) + mpmath.loggamma(k + 1) - mpmath.loggamma(k + offset + 1)


def binomial_level(high, low, y, offset, n, p):
    return poisson_level(high, low, y, offset, p) + poisson_level(n - high, -low, y, -offset, 1 - p)


def failures_level(high, low, y, offset, n, p):
    k = high + low
    rise = mpmath.loggamma(k + offset + n) - mpmath.loggamma(k + n)
    if n < 1 and y <= 0:
        return 0
    # Below n = 1, a unit of y covers more and more counts.
    stretch = (1 / n - 1) * mpmath.log1p(n * y / (k + 1)) if n < 1 else 0
    return poisson_level(high, low, y, offset, 1 - p) + rise + stretch


WHOLE = intervals([1, 2, 5, 30, 1000, 999_000, 2**22], 0, counts.BEYOND)
TRIALS = rows_of(WHOLE, [1, 2, 5, 40, 1e3, 1e6], CHANCES)
TRIALS[:, 1] = TRIALS[:, 1:3].min(1)
LAWS = {
    "gamma": (
        of_floats(frames.gamma),
        rows_of(intervals([1e-20, 1e-3, 0.4, 1, 3, 40, 999e3, 1e10], 0), CONCENTRATIONS),
        gamma_level,
    ),
    "beta": (
        of_floats(frames.beta),
        rows_of(intervals([1e-20, 1e-3, 0.3, 0.6, 0.999], 0, 1), CONCENTRATIONS, CONCENTRATIONS),
        beta_level,
    ),
    "t": (
        of_floats(frames.t),
        rows_of(intervals([-1e20, -30, -1, 0, 0.5, 300]), CONCENTRATIONS),
        beta_level,
    ),
    "poisson": (
        of_counts(counts.POISSON),
        rows_of(WHOLE, [*CONCENTRATIONS, 1e-20, 0.99, 1.99, 2.99, 3, 4.5]),
        poisson_level,
    ),
    "binomial": (of_counts(counts.BINOMIAL), TRIALS[TRIALS[:, 0] <= TRIALS[:, 1]], binomial_level),
    "negative_binomial": (
        of_counts(counts.NEGATIVE_BINOMIAL),
        rows_of(WHOLE, [*CONCENTRATIONS, 0.99], CHANCES),
        failures_level,
    ),
}
STEPS = 256


@functools.cache
def survey(name):
    """Points that share out each piece's area evenly, with their shares and chances to be kept."""

    build, rows, _ = LAWS[name]

    @jax.jit
    def evaluate(rows):
        envelope, anchor = build(*rows.T[:, :, None])
        left, right, unit = (
            envelope.left,
            envelope.right,
            (jnp.arange(STEPS, dtype="f4")[None] + 0.5) / STEPS,
        )
        depth, flat = -jnp.log(unit), left.flat + right.flat
        pieces = [
            (-left.flat - depth * left.tail, depth, left.tail),
            (unit * flat - left.flat, 0 * depth, flat),
            (right.flat + depth * right.tail, depth, right.tail),
        ]
        y, depth, area = (
            jnp.hstack(part)
            for part in zip(*(jnp.broadcast_arrays(*p) for p in pieces), strict=True)
        )
        value, level = envelope.density.at(y)
        is_inside = (value >= -envelope.below) & (value <= envelope.above) & (area > 0)
        kept = jnp.where(is_inside, jnp.exp(level + depth), 0)
        return anchor, y, value, level, area / area.sum(1, keepdims=True), kept

    return jax.device_get(evaluate(rows))


@pytest.mark.parametrize("name", LAWS)
def test_envelopes_cover_their_densities_and_keep_most_proposals(name):
    *_, share, kept = survey(name)
    assert kept.max() <= 1 + DISTANCE
    assert (share * kept).sum(1).min() >= LEAST_ACCEPTANCE


@pytest.mark.parametrize("name", LAWS)
def test_densities_are_those_of_mpmath(name):
    """A chance to be kept may be off by `DISTANCE`, at a seeded choice of the points."""
    rows, level_of = LAWS[name][1:]
    anchors, offsets, values, levels, _, kept = survey(name)
    places = np.argwhere(kept > 1e-6)
    for row, step in np.random.default_rng(0).choice(places, 1500):
        given = *anchors[row], offsets[row, step], values[row, step], *rows[row, 2:]
        with mpmath.workdps(40):
            exact = level_of(*(mpmath.mpf(float(x)) for x in given))
        assert kept[row, step] * abs(levels[row, step] - exact) <= DISTANCE, rows[row]
