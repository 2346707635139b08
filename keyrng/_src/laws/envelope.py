"""Rejection from a log-concave density on an interval. csrc/laws/envelope.h is the twin.

The density is a function of the offset y from an anchor, which is its highest point in the
interval, and is 1 there. So no chance is ever computed, and none can underflow. The envelope is
flat near the anchor. On each side it then follows a tangent of the log density down, or else stays
flat up to the bound, whichever has less area (after Devroye, 1986, chapter VII).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.exponential import exponential_quantile
from keyrng._src.laws.law import Kernels, Law
from keyrng._src.laws.rejection import first_accepted
from keyrng._src.laws.uniform import SIGNED, shares, signed_float

ATTEMPTS = 64
"""Each fails at most 55 % of the time, so all fail for under 3e-17 of draws, which give 0."""


class Side(NamedTuple):
    """The envelope to one side of the anchor: the length of its flat part, and its tail's area."""

    flat: jax.Array
    tail: jax.Array


class Density(Protocol):
    """What the envelope needs to know of a law."""

    def side(self, sign: int, room: jax.Array) -> Side:
        """The envelope in this direction, where the bound lies so far from the anchor."""

    def at(self, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The value that an offset proposes, and its log density."""


def unit_fall(descent: jax.Array, curvature: jax.Array) -> jax.Array:
    """How far a parabola runs until it has fallen by 1. A tangent near there fits best."""
    return 2 / (descent + jnp.sqrt(descent * descent + 2 * curvature))


def side_along(distance: jax.Array, fall: jax.Array, rate: jax.Array, extent: jax.Array) -> Side:
    """The side under a line that has fallen so far at this distance, and goes on at this rate."""
    tail = 1 / rate
    flat = jnp.maximum(distance - fall * tail, 0)
    has_tail = (rate > 0) & (flat + tail < extent)
    return Side(jnp.where(has_tail, flat, extent), jnp.where(has_tail, tail, 0))


class Envelope:
    """The envelope of a density for values from `-below` to `above`."""

    def __init__(self, density: Density, below: jax.Array, above: jax.Array) -> None:
        self.density, self.below, self.above = density, below, above
        self.left, self.right = density.side(-1, below), density.side(1, above)

    def attempt(self, place: jax.Array, pick: jax.Array) -> jax.Array:
        """A value, or NaN if it is rejected, from two `SIGNED` uniforms.

        `pick` chooses one of the three pieces, and what is left of it decides on the proposal.
        """
        left, right = self.left, self.right
        flat = left.flat + right.flat
        under, over = (share * (left.tail + flat + right.tail) for share in shares(pick))
        is_left, is_right = under < left.tail, over < right.tail

        def by_piece(on_left: jax.Array, between: jax.Array, on_right: jax.Array) -> jax.Array:
            return jnp.where(is_left, on_left, jnp.where(is_right, on_right, between))

        depth = jnp.where(is_left | is_right, exponential_quantile(place), 0)
        on_flat = jnp.where(place > 0, -left.flat, right.flat) + place * flat
        y = by_piece(-left.flat - depth * left.tail, on_flat, right.flat + depth * right.tail)
        value, log_density = self.density.at(y)
        ceiling = by_piece(left.tail, flat, right.tail) * accuracy.exp(log_density + depth)
        is_kept = by_piece(under, under - left.tail, over) <= ceiling
        return jnp.where(is_kept & (value >= -self.below) & (value <= self.above), value, np.nan)


@dataclass(frozen=True)
class _UnderEnvelope:
    density: Callable[..., Density]

    def __call__(self, stream: Stream, dtype: np.dtype, *parameters: jax.Array) -> jax.Array:
        below, above, *own = parameters
        envelope = Envelope(self.density(*own), below, above)

        def attempt(streams: Sequence[Stream], is_pending: jax.Array) -> jax.Array:
            if dtype == np.float64:
                return envelope.attempt(*(SIGNED.define(each, dtype) for each in streams))
            return envelope.attempt(*map(signed_float, streams[0].wide_words()))

        streams = 2 if dtype == np.float64 else 1
        return first_accepted(
            stream, attempt, dtype, most_attempts=ATTEMPTS, streams_per_attempt=streams
        )


def enveloped_law(name: str, density: Callable[..., Density], kernels: Kernels) -> Law:
    """The law of offsets. Its parameters are the room below and above, and the density's own."""
    return Law(name, _UnderEnvelope(density), kernels)
