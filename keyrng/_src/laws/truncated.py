"""The truncated normal, by inversion. csrc/laws/truncated.h is its twin.

Chances are upper tails Q(|x|), taken relative to that of the `anchor`, the interval's least |x|.
The quantile is found as a distance from the anchor, so nothing underflows or cancels far out.
The first guess is refined by Halley's method on log Q, with the hazard (the inverse Mills ratio)
from a polynomial. Of JAX it needs only `exp` and `log`, since its error functions change
between versions.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.law import WIDE_FLOATS, Kernels, Law
from keyrng._src.laws.tables.hazard import DOUBLE_EXCESS, SINGLE_EXCESS
from keyrng._src.laws.uniform import SIGNED, round_down, shares
from keyrng._src.numerics.elementary import polynomial


def hazard_excess(x: jax.Array) -> jax.Array:
    """The hazard, density / Q, less x, for x >= 0. The hazard's derivative is their product."""
    y = 4 / (4 + x)
    return y * polynomial(DOUBLE_EXCESS if x.dtype == np.float64 else SINGLE_EXCESS, y - 0.5)


def hazard(x: jax.Array) -> jax.Array:
    """The normal's density over its upper tail, for x >= 0."""
    return x + hazard_excess(x)


class Interval(NamedTuple):
    """What depends on the bounds alone. Densities and chances are in units of Q(anchor)."""

    lower: jax.Array
    upper: jax.Array
    anchor: jax.Array
    anchor_excess: jax.Array
    densities: tuple[jax.Array, jax.Array]
    tails: tuple[jax.Array, jax.Array]
    mass: jax.Array


def interval_between(lower: jax.Array, upper: jax.Array) -> Interval:
    """The interval, with infinite bounds made finite."""
    limit = jnp.finfo(lower.dtype).max / 4
    lower, upper = lower.clip(-limit, limit), upper.clip(-limit, limit)
    anchor = jnp.maximum(jnp.maximum(lower, -upper), 0)
    excess = hazard_excess(anchor)

    def density(x: jax.Array) -> jax.Array:
        return (anchor + excess) * accuracy.exp((anchor - x) * (anchor + x) / 2)

    densities = density(lower), density(upper)
    low, high = densities[0] / hazard(abs(lower)), densities[1] / hazard(abs(upper))
    mass = jnp.where((lower < 0) & (upper > 0), (1 - low) + (1 - high), abs(low - high))
    return Interval(lower, upper, anchor, excess, densities, (low, high), mass)


def _tails(signed: jax.Array, interval: Interval) -> tuple[jax.Array, jax.Array]:
    """The quantile's tail if it is negative, and if it is positive. The smaller is the true one."""
    below, above = shares(signed)
    return interval.tails[0] + below * interval.mass, interval.tails[1] + above * interval.mass


def distance_beyond(anchor: jax.Array, anchor_excess: jax.Array, depth: jax.Array) -> jax.Array:
    """How far beyond the anchor log Q has fallen by `depth`."""
    rate = anchor + anchor_excess
    # A parabola, whose curvature rises from the anchor's towards 1, comes within 1 %.
    curvature = 1 - (1 - rate * anchor_excess) * (4.3 + 0.27 * depth) / (4.3 + depth)
    distance = 2 * depth / (rate + jnp.sqrt(rate * rate + 2 * curvature * depth))
    # Each of Halley's steps cubes the error.
    for _ in range(2 if depth.dtype == np.float64 else 1):
        excess = hazard_excess(anchor + distance)
        slope = anchor + distance + excess
        miss = distance * (anchor + distance / 2) + accuracy.log(slope / rate) - depth
        distance -= miss / (slope - miss * excess / 2)
    return distance


def quantile(signed: jax.Array, interval: Interval) -> jax.Array:
    """The value at a `SIGNED` uniform. Rounding may put it just outside the interval."""
    if_negative, if_positive = _tails(signed, interval)
    depth = -accuracy.log(jnp.minimum(if_negative, if_positive))
    size = interval.anchor + distance_beyond(interval.anchor, interval.anchor_excess, depth)
    is_negative = (interval.upper <= 0) | ((interval.lower < 0) & (if_negative < if_positive))

    # Where the density hardly changes, the tails cancel. There a series bends the uniform instead.
    width, (below, above) = interval.upper - interval.lower, shares(signed)
    tilt = width * (interval.lower + width / 2)
    bend = (above - below) * (tilt * tilt + width * width / 2) / 6 - tilt / 2
    end = jnp.where(signed > 0, interval.lower, interval.upper)
    is_narrow = jnp.maximum(width, abs(tilt)) <= (
        2.0**-13 if width.dtype == np.float64 else 2.0**-5
    )
    narrow = end + width * (signed + below * above * bend)
    return jnp.where(is_narrow, narrow, jnp.where(is_negative, -size, size))


def long_normal(signed: jax.Array) -> jax.Array:
    """The quantile on the whole line: a normal with the whole word in its tails."""
    infinity = jnp.full((1,) * signed.ndim, np.inf, signed.dtype)
    return quantile(signed, interval_between(-infinity, infinity))


def slopes(value: jax.Array, signed: jax.Array, interval: Interval) -> tuple[jax.Array, jax.Array]:
    """The derivatives of the quantile in the lower and the upper bound."""
    below, above = shares(signed)
    density = hazard(abs(value.clip(interval.lower, interval.upper))) * jnp.minimum(
        *_tails(signed, interval)
    )
    return above * interval.densities[0] / density, below * interval.densities[1] / density


def is_interval(lower: Any, upper: Any) -> Any:
    """Whether the bounds are in order, with a finite number from one to the other."""
    return (lower <= upper) & (lower < np.inf) & (upper > -np.inf)


def _next_below(bound: jax.Array, dtype: np.dtype) -> jax.Array:
    """The largest number of the dtype that is below the bound, and is not flushed to zero."""
    below = jnp.minimum(jnp.nextafter(bound, -np.inf), bound - jnp.finfo(bound.dtype).tiny)
    if dtype.itemsize == 1:
        # Some float8 types have no infinity to round to.
        below = jnp.minimum(below, float(jnp.finfo(dtype).max))
    return below if dtype == bound.dtype else round_down(below, dtype).astype(bound.dtype)


def confined(value: jax.Array, lower: jax.Array, upper: jax.Array, dtype: np.dtype) -> jax.Array:
    """The value, moved so that it is inside the interval even when rounded to the dtype."""
    first, last = -_next_below(-lower, dtype), _next_below(upper, dtype)
    has_inside = first <= last
    inside = value.clip(jnp.where(has_inside, first, lower), jnp.where(has_inside, last, upper))
    return jnp.where(is_interval(lower, upper), inside, np.nan)


def _truncated(stream: Stream, dtype: np.dtype, lower: jax.Array, upper: jax.Array) -> jax.Array:
    value = quantile(SIGNED.define(stream, dtype), interval_between(lower, upper))
    return confined(value, lower, upper, dtype)


def _bounds(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    lower = 16 * unit - 8
    return [lower.astype(dtype), (lower + 1e-3 * 1e4 ** (1000 * unit % 1)).astype(dtype)]


TRUNCATED_NORMAL = Law("truncated_normal", _truncated, Kernels(WIDE_FLOATS, _bounds, drift=8))
"""In float32 or float64, with parameters `lower` and `upper` of the same dtype."""
