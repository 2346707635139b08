"""Each continuous law on an interval, as a standard density of offsets and the way back to values.

Every function here takes bounds within its law's support, and positive, finite parameters.
Offsets count from the interval's likeliest point, so they keep their digits on the narrowest
intervals and in the farthest tails.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.log_concave import Bent, LogGamma, LogitBeta
from keyrng._src.numerics.elementary import times_exp
from keyrng._src.numerics.ranges import at_least_tiny, lifted, made_finite
from keyrng._src.numerics.remainders import exp_series, grown, log_ratio
from keyrng._src.samplers.truncation.closed_forms import (
    Cauchy,
    Invertible,
    Laplace,
    LogExponential,
    Logistic,
    Normal,
)


class Place(NamedTuple):
    """What an offset stands for."""

    value: jax.Array
    stretch: jax.Array
    """The value's derivative in the offset."""
    velocities: tuple[jax.Array | float, ...] = ()
    """Its derivative in each parameter, over the stretch, if the standard value stays put."""


class Frame(NamedTuple):
    """A law on an interval."""

    density: Bent | Invertible
    below: jax.Array
    """How far offsets may go below 0."""
    above: jax.Array
    place: Callable[[jax.Array], Place]
    is_mirrored: jax.Array | bool = False
    """Whether values fall as offsets grow."""
    loadings: tuple[tuple[jax.Array | float, jax.Array | float], ...] = ()
    """For a `Bent` density, the derivatives of its slope and its weight in each parameter."""


def _nearest(mode: jax.Array | float, lower: jax.Array, upper: jax.Array) -> jax.Array:
    return jnp.where(lower >= mode, lower, jnp.where(upper <= mode, upper, mode))


def _signs(is_negative: jax.Array, dtype: np.dtype) -> jax.Array:
    return jnp.where(is_negative, dtype.type(-1), 1)


def _not_minute(concentration: jax.Array) -> jax.Array:
    """Smaller ones would overflow the envelope's tails."""
    return jnp.maximum(concentration, jnp.finfo(concentration.dtype).tiny * 2.0**26)


def _linear(
    density: Invertible, anchor: jax.Array, lower: jax.Array, upper: jax.Array, unit: jax.Array
) -> Frame:
    """The value is anchor + unit * offset."""

    def room(gap: jax.Array) -> jax.Array:
        return jnp.where(gap == np.inf, np.inf, made_finite(gap) / unit)

    def place(y: jax.Array) -> Place:
        return Place(anchor + unit * y, unit)

    return Frame(density, room(anchor - lower), room(upper - anchor), place)


def _log_rooms(anchor: jax.Array, lower: jax.Array, upper: jax.Array) -> list[jax.Array]:
    return [-log_ratio(lower, anchor, lower - anchor), log_ratio(upper, anchor, upper - anchor)]


def _power(
    density: Invertible,
    anchor: jax.Array,
    bounds: tuple[jax.Array, jax.Array],
    power: jax.Array,
    velocities: Callable[[jax.Array], tuple[jax.Array, ...]],
) -> Frame:
    """The value is anchor * exp(offset / power)."""

    def place(y: jax.Array) -> Place:
        value = made_finite(grown(anchor, y / power))
        return Place(value, made_finite(value / power), velocities(y))

    below, above = (
        jnp.where(room == np.inf, np.inf, power * made_finite(room))
        for room in _log_rooms(anchor, *bounds)
    )
    return Frame(density, below, above, place)


def _exp_in_range(x: jax.Array) -> jax.Array:
    """Past these limits a `LogExponential` no longer changes by more than rounding."""
    return accuracy.exp(jnp.clip(x, -42, 42))


def laplace(lower: jax.Array, upper: jax.Array) -> Frame:
    return _linear(Laplace(), _nearest(0, lower, upper), lower, upper, jnp.ones_like(lower))


def logistic(lower: jax.Array, upper: jax.Array) -> Frame:
    anchor = _nearest(0, lower, upper)
    odds = accuracy.exp(jnp.where(lower >= 0, -anchor, anchor))
    return _linear(Logistic(odds), anchor, lower, upper, jnp.ones_like(lower))


def cauchy(lower: jax.Array, upper: jax.Array) -> Frame:
    anchor = _nearest(0, lower, upper)
    size = jnp.where(lower >= 0, anchor, -anchor)
    unit = jnp.where(size < 2.0**30, jnp.sqrt(1 + jnp.minimum(size, 2.0**30) ** 2), size)
    return _linear(Cauchy(1 / unit, size / unit), anchor, lower, upper, unit)


def gumbel(lower: jax.Array, upper: jax.Array) -> Frame:
    anchor = _nearest(0, lower, upper)
    return Frame(
        LogExponential(_exp_in_range(-anchor)),
        upper - anchor,
        anchor - lower,
        lambda y: Place(anchor - y, -jnp.ones_like(y)),
        is_mirrored=True,
    )


def pareto(lower: jax.Array, upper: jax.Array, b: jax.Array) -> Frame:
    # Above any bound the law starts afresh, so the standard value may count from there.
    return _power(Laplace(), lower, (lower, upper), b, lambda y: (-y / b,))


def weibull(lower: jax.Array, upper: jax.Array, scale: jax.Array, power: jax.Array) -> Frame:
    anchor = _nearest(scale, lower, upper)
    start = power * log_ratio(anchor, scale, anchor - scale)
    density = LogExponential(_exp_in_range(start))
    return _power(
        density, anchor, (lower, upper), power, lambda y: (power / scale, -(start + y) / power)
    )


def lognormal(lower: jax.Array, upper: jax.Array, sigma: jax.Array) -> Frame:
    anchor = _nearest(1, lower, upper)
    start = jnp.clip(
        log_ratio(anchor, jnp.ones_like(anchor), anchor - 1) / sigma, -(2.0**40), 2.0**40
    )
    density = Normal(jnp.where(lower >= 1, start, -start))
    return _power(density, anchor, (lower, upper), 1 / sigma, lambda y: ((start + y) / sigma,))


def gamma(lower: jax.Array, upper: jax.Array, mean: jax.Array, per_unit: float = 1.0) -> Frame:
    """The value times `per_unit` is a standard gamma value."""
    mean = _not_minute(mean)
    anchor = _nearest(mean, lower, upper)

    def place(y: jax.Array) -> Place:
        value = made_finite(grown(anchor, y))
        return Place(value, value, (0.0,))

    below, above = _log_rooms(anchor, lower, upper)
    density = LogGamma(per_unit * (mean - anchor), per_unit * anchor)
    return Frame(density, below, above, place, loadings=((per_unit, 0.0),))


def beta(lower: jax.Array, upper: jax.Array, a: jax.Array, b: jax.Array) -> Frame:
    """Above 1/2 it is mirrored, since floats are finer near 0."""
    a, b = (_not_minute(lifted(each, jnp.maximum(a, b))) for each in (a, b))
    total = made_finite(a + b)
    is_mirrored = (lower >= 0.5) | ((upper > 0.5) & (a > b))

    def mirrored(plain: jax.Array, other: jax.Array) -> jax.Array:
        return jnp.where(is_mirrored, other, plain)

    mode = at_least_tiny(mirrored(a, b) / total)
    share = _nearest(mode, mirrored(lower, 1 - upper), mirrored(upper, 1 - lower))
    rest, sign = 1 - share, _signs(is_mirrored, share.dtype)

    def end(bound: jax.Array) -> jax.Array:
        own, other = mirrored(bound, 1 - bound), mirrored(1 - bound, bound)
        return log_ratio(own * rest, share * other, own - share)

    def place(y: jax.Array) -> Place:
        odds = made_finite(times_exp(share / rest, y))
        other = 1 / (1 + odds)
        smaller = jnp.minimum(odds, 1) * other
        small = jnp.clip(y, -0.5, 0.5)
        excess = share * (small + exp_series(small))
        change = rest * excess / (1 + excess)
        near = mirrored(share + change, rest + (((1 - rest) - share) - change))
        far = jnp.where((odds < 1) != is_mirrored, smaller, 1 - smaller)
        value = jnp.where(abs(y) < 0.5, near, far)
        return Place(value, sign * smaller * (1 - smaller), (0.0, 0.0))

    loadings = (mirrored(rest, -share), 1.0), (mirrored(-share, rest), 1.0)
    density = LogitBeta(total * (mode - share), total, share)
    below, above = -end(mirrored(lower, upper)), end(mirrored(upper, lower))
    return Frame(density, below, above, place, is_mirrored, loadings)


def t(lower: jax.Array, upper: jax.Array, df: jax.Array) -> Frame:
    """2 asinh(t / sqrt(df)) is the logit of a beta value whose concentrations are df / 2.

    It is mirrored so that the anchor is not above 0.
    """
    df, anchor = _not_minute(df), _nearest(0, lower, upper)
    is_mirrored = lower >= 0
    sign = _signs(is_mirrored, anchor.dtype)
    size = -sign * anchor

    def half_radius(x: jax.Array) -> jax.Array:
        """hypot(sqrt(df), x) / 2. Halves keep the sums below finite."""
        most = 2.0 ** (jnp.finfo(x.dtype).maxexp // 2 - 1)
        return jnp.where(x < most, jnp.sqrt(df + jnp.minimum(x, most) ** 2), x) / 2

    radius = half_radius(size)
    centre = size / 2 + radius

    def room(bound: jax.Array) -> jax.Array:
        """Twice the difference of asinh(x / sqrt(df)) from the anchor to a bound of this size."""
        own = made_finite(bound)
        gap = (own - size) / 2 * (1 + (own / 2 + size / 2) / (half_radius(own) + radius))
        return 2 * log_ratio(jnp.where(bound == np.inf, np.inf, centre + gap), centre, gap)

    def place(y: jax.Array) -> Place:
        half = abs(y) / 2
        small = jnp.minimum(half, 0.5)
        growth = small + exp_series(small)
        near = size + growth / (1 + growth) * 2 * (radius + growth * centre / 2)
        root = accuracy.exp(half / 2)
        far = centre * root * root - df / 4 / (centre * root * root)
        own = made_finite(jnp.where(half < 0.5, near, far))
        value, stretch = jnp.where(y > 0, sign, -sign) * own, sign * half_radius(own)
        return Place(value, stretch, (value / stretch / (2 * df),))

    tilt = size / radius / 4
    density = LogitBeta(df * tilt, df, df / radius / centre / 8)
    below = room(jnp.where(is_mirrored, upper, -lower))
    above = room(jnp.where(is_mirrored | (upper <= 0), size, upper))
    return Frame(density, below, above, place, is_mirrored, ((tilt, 1.0),))
