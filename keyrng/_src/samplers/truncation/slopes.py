"""The derivatives that keep a truncated draw's quantile fixed.

A bound pulls the draw by its density over the draw's, times the share of the mass on the draw's
far side. A parameter also moves mass past the draw. Where the distribution function has no closed
form, shares and masses come from Gauss-Legendre quadrature, relative to the density at the draw.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.log_concave import Bent
from keyrng._src.numerics.ranges import at_least_tiny, made_finite
from keyrng._src.samplers.truncation.frames import Frame


class Position(NamedTuple):
    """Where a draw lies in its law."""

    offset: jax.Array
    under: jax.Array
    """The share of the mass at smaller offsets."""
    over: jax.Array
    by_slope: jax.Array | float = 0.0
    """The offset's derivative in the slope of a `Bent` density."""
    by_weight: jax.Array | float = 0.0


def slopes(frame: Frame, position: Position) -> list[jax.Array]:
    """The value's derivatives in the lower bound, the upper bound and each parameter."""
    here, level = frame.place(position.offset), frame.density.log_density(position.offset)
    by_ends, velocities = [], list(here.velocities)
    for end, far_share in (-frame.below, position.over), (frame.above, position.under):
        # An infinite end pulls nothing. The anchor stands in for it, to keep the rest finite.
        is_finite = jnp.isfinite(end)
        end = jnp.where(is_finite, end, 0)
        share = jnp.where(is_finite, far_share, 0)
        pull = share * accuracy.exp(jnp.minimum(frame.density.log_density(end) - level, 80))
        there = frame.place(end)
        stretch = jnp.where(there.stretch == 0, 1, there.stretch)
        by_ends.append(made_finite(pull * here.stretch / stretch))
        velocities = [
            own - pull * made_finite(other + jnp.zeros_like(end))
            for own, other in zip(velocities, there.velocities, strict=True)
        ]
    for number, (on_slope, on_weight) in enumerate(frame.loadings):
        velocities[number] += on_slope * position.by_slope + on_weight * position.by_weight
    first, last = by_ends
    by_bounds = jnp.where(frame.is_mirrored, last, first), jnp.where(frame.is_mirrored, first, last)
    return [
        *by_bounds,
        *(made_finite(here.stretch * made_finite(jnp.asarray(each))) for each in velocities),
    ]


class _Stretch(NamedTuple):
    """The mass from a point outwards, over the density there, and its means of y and the bend."""

    mass: jax.Array
    offset: jax.Array
    bend: jax.Array


def _outwards(density: Bent, start: jax.Array, sign: jax.Array | int, reach: jax.Array) -> _Stretch:
    """The stretch that ends after `reach`, or sooner where the density no longer counts."""
    level = density.log_density(start)

    def halve(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        length, step = state
        fall = level - density.log_density(start + sign * (length - step))
        return jnp.where(fall > _depth(start), length - step, length), step / 2

    reach += jnp.zeros_like(level)
    length = lax.fori_loop(0, 5, halve, (reach, reach / 2))[0]

    def add(sums: _Stretch, rule: jax.Array) -> tuple[_Stretch, None]:
        y = start + sign * length * rule[0]
        mass = rule[1] * accuracy.exp(density.log_density(y) - level)
        return jax.tree.map(
            jnp.add, sums, _Stretch(mass, mass * y, mass * density.bend(y)[0])
        ), None

    nodes, weights = np.polynomial.legendre.leggauss(8 * start.dtype.itemsize)
    rule = jnp.asarray(np.stack([(nodes + 1) / 2, weights / 2], 1), start.dtype)
    zero = jnp.zeros_like(length)
    (height, offset, bend), _ = lax.scan(add, _Stretch(zero, zero, zero), rule)
    height = at_least_tiny(height)
    return _Stretch(height * length, offset / height, bend / height)


def _depth(like: jax.Array) -> float:
    """A log density that has fallen so far leaves less mass than rounding does."""
    return 3 - float(np.log(jnp.finfo(like.dtype).eps))


def position_by_quadrature(
    density: Bent, below: jax.Array, above: jax.Array, y: jax.Array
) -> Position:
    """The position of a draw of offsets from `-below` to `above`."""
    # By concavity the density falls no slower from any later point than its envelope does.
    reaches = [
        side.flat + _depth(y) * side.tail
        for side in (density.side(-1, below), density.side(1, above))
    ]
    zero = jnp.zeros_like(below)
    left = _outwards(density, zero, -1, jnp.minimum(reaches[0], below))
    right = _outwards(density, zero, 1, jnp.minimum(reaches[1], above))
    is_above = (y > 0) | (below == 0)
    sign = jnp.where(is_above, y.dtype.type(1), -1)
    room = jnp.maximum(jnp.where(is_above, above - y, below + y), 0)
    tail = _outwards(
        density, y, sign, jnp.minimum(jnp.where(is_above, reaches[1], reaches[0]), room)
    )

    total = at_least_tiny(left.mass + right.mass)
    on_left, on_right = left.mass / total, right.mass / total
    outer = jnp.minimum(tail.mass / total * accuracy.exp(density.log_density(y)), 1)
    under, over = jnp.where(is_above, 1 - outer, outer), jnp.where(is_above, outer, 1 - outer)
    by_slope = sign * tail.mass * (tail.offset - (on_left * left.offset + on_right * right.offset))
    by_weight = -sign * tail.mass * (tail.bend - (on_left * left.bend + on_right * right.bend))
    # These overflow at minute concentrations.
    return Position(y, under, over, made_finite(by_slope), made_finite(by_weight))
