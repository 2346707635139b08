"""Standard densities whose distribution functions invert, in the offset from an anchor.

The anchor is the interval's highest point, so the density falls from it to either side. A quantile
is found as an offset within its side, where chances are ratios that cannot underflow.
"""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.truncated import distance_beyond, hazard, hazard_excess
from keyrng._src.laws.uniform import shares
from keyrng._src.numerics.elementary import log_one_plus, shifted_log, sin_pi
from keyrng._src.numerics.ranges import at_least_tiny, made_finite

Side = tuple[jax.Array, ...]
"""What depends on one bound alone. It starts with the side's mass, times any constant."""


class Invertible:
    """A density with a closed form."""

    def log_density(self, y: jax.Array) -> jax.Array:
        """It is 0 at the anchor."""
        raise NotImplementedError

    def side(self, sign: int, room: jax.Array) -> Side:
        """The side in this direction, whose bound lies so far from the anchor."""
        raise NotImplementedError

    def distance(self, inner: jax.Array, outer: jax.Array, side: Side) -> jax.Array:
        """The distance from the anchor that cuts a side into an inner and an outer share."""
        raise NotImplementedError

    def quantile(self, signed: jax.Array, below: jax.Array, above: jax.Array) -> jax.Array:
        """The offset from `-below` to `above` at a `SIGNED` uniform."""
        sides = self.side(-1, made_finite(below)), self.side(1, made_finite(above))
        left = jnp.where(below > 0, at_least_tiny(sides[0][0]), 0)
        right = jnp.where((above > 0) | (below <= 0), at_least_tiny(sides[1][0]), 0)
        left, right = left / (left + right), right / (left + right)
        under, over = shares(signed)
        past = under * right - over * left
        is_above = past > 0
        scale = jnp.where(is_above, 1 / at_least_tiny(right), 1 / at_least_tiny(left))
        inner, outer = jnp.where(is_above, past, -past), jnp.where(is_above, over, under)
        side = tuple(jnp.where(is_above, high, low) for low, high in zip(*sides, strict=True))
        distance = self.distance(inner * scale, outer * scale, side)
        return jnp.where(is_above, distance, -distance)


def _exponential_side(room: jax.Array) -> Side:
    """A standard exponential's chances to end before and after `room`."""
    return -accuracy.expm1(-room), accuracy.exp(-room)


def _exponential_distance(inner: jax.Array, outer: jax.Array, side: Side) -> jax.Array:
    lost = inner * side[0]
    return -shifted_log(jnp.where(lost < 0.5, -lost, outer + inner * side[1]), lost < 0.5)


class Laplace(Invertible):
    def log_density(self, y: jax.Array) -> jax.Array:
        return -abs(y)

    def side(self, sign: int, room: jax.Array) -> Side:
        return _exponential_side(room)

    def distance(self, inner: jax.Array, outer: jax.Array, side: Side) -> jax.Array:
        return _exponential_distance(inner, outer, side)


@dataclass(frozen=True)
class Logistic(Invertible):
    odds: jax.Array
    """exp(-|anchor|)."""

    def _gain(self, decay: jax.Array) -> jax.Array:
        """The distribution function's factor over a distance of -log(decay)."""
        return (1 + self.odds) / (1 + self.odds * decay)

    def log_density(self, y: jax.Array) -> jax.Array:
        return 2 * accuracy.log(self._gain(accuracy.exp(-abs(y)))) - abs(y)

    def side(self, sign: int, room: jax.Array) -> Side:
        before, after = _exponential_side(room)
        return before * self._gain(after), after * self._gain(after)

    def distance(self, inner: jax.Array, outer: jax.Array, side: Side) -> jax.Array:
        return log_one_plus(inner * side[0] / (outer + inner * side[1]))


@dataclass(frozen=True)
class Cauchy(Invertible):
    """Offsets are in units of hypot(1, anchor), whose angle has this cosine and sine."""

    cosine: jax.Array
    sine: jax.Array

    def log_density(self, y: jax.Array) -> jax.Array:
        return -2 * accuracy.log(jnp.hypot(self.cosine, self.sine + abs(y)))

    def side(self, sign: int, room: jax.Array) -> Side:
        """The half turns from the anchor to the bound and on to infinity, as seen from (0, 1)."""
        # Far out all angles shrink with the cosine alike, so it is kept from underflowing.
        cosine, room = jnp.maximum(self.cosine, 2.0**-30), jnp.minimum(room, 2.0**90)
        tangents = room * cosine / (1 + room * self.sine), cosine / at_least_tiny(self.sine + room)
        return tuple(jnp.arctan(tangent) / math.pi for tangent in tangents)

    def distance(self, inner: jax.Array, outer: jax.Array, side: Side) -> jax.Array:
        """By the law of sines."""
        return sin_pi(inner * side[0]) / sin_pi(side[1] + outer * side[0])


def _is_short(distance: jax.Array) -> jax.Array:
    """Whether a normal's hazard at the middle stands for its mean over the distance."""
    return distance < float(np.cbrt(jnp.finfo(distance.dtype).eps))


@dataclass(frozen=True)
class Normal(Invertible):
    """The fall of the tail's logarithm, its depth, is an exponential value."""

    start: jax.Array
    """|anchor|."""

    def log_density(self, y: jax.Array) -> jax.Array:
        return -abs(y) * (self.start + abs(y) / 2)

    def side(self, sign: int, room: jax.Array) -> Side:
        room = jnp.minimum(room, 64)
        rate = hazard(self.start + jnp.where(_is_short(room), room / 2, room))
        depth = accuracy.log(rate / hazard(self.start)) - self.log_density(room)
        return _exponential_side(jnp.where(_is_short(room), room * rate, depth))

    def distance(self, inner: jax.Array, outer: jax.Array, side: Side) -> jax.Array:
        depth, excess = _exponential_distance(inner, outer, side), hazard_excess(self.start)
        rough = depth / (self.start + excess)
        short = rough / (1 + rough * excess / 2)
        return jnp.where(_is_short(rough), short, distance_beyond(self.start, excess, depth))


@dataclass(frozen=True)
class LogExponential(Invertible):
    """The logarithm of a standard exponential value, which is `start` at the anchor."""

    start: jax.Array

    def log_density(self, y: jax.Array) -> jax.Array:
        return y - self.start * accuracy.expm1(y)

    def side(self, sign: int, room: jax.Array) -> Side:
        """The mass, the exponential's side, its value at the bound over `start`, and the sign."""
        growth = accuracy.expm1(sign * jnp.minimum(room, 8 if sign > 0 else np.inf))
        before, after = _exponential_side(sign * self.start * growth)
        mass = before if sign > 0 else before / at_least_tiny(after)
        return mass, before, after, accuracy.exp(-room), jnp.full_like(mass, sign)

    def distance(self, inner: jax.Array, outer: jax.Array, side: Side) -> jax.Array:
        mass, _, after, end, sign = side
        # Downwards the exponential's density grows. Near 0, its value is counted from the bound.
        is_down = sign < 0
        is_from_bound = is_down & (inner * mass > accuracy.expm1(jnp.minimum(self.start, 1) / 2))
        lost = jnp.where(is_from_bound, outer * side[1], sign * inner * mass)
        kept = jnp.where(is_from_bound, inner + outer * after, outer + inner * after)
        is_near = lost < 0.5
        change = -shifted_log(jnp.where(is_near, -lost, kept), is_near) / self.start
        is_small = ~is_from_bound & (change < 1)
        ratio = jnp.where(is_from_bound, end, 1) + change
        return sign * shifted_log(jnp.where(is_small, change, ratio), is_small)
