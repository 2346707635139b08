"""Zipf and logarithmic counts, by rejection from octaves. csrc/laws/dyadic_rejection.h is the twin.

Octave j holds the counts from 2**j up to 2**(j + 1), and the envelope is flat on each. Floats only
pick the octave and decide whether to keep a proposal. Its digits are random bits, so every integer
gets its share, far beyond where float32 can tell them apart.

A cell is the counts that share their leading 1 and the next `CELL_DIGITS` binary digits. Their
chances differ by about 2**-16, so the test is made at the cell's middle, and spare bits pick one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.exponential import exponential_quantile
from keyrng._src.laws.law import Kernels, Law
from keyrng._src.laws.rejection import first_accepted
from keyrng._src.laws.uniform import signed_float
from keyrng._src.numerics.exponents import power_of_two

CELL_DIGITS = 16
_HALF_CELL = 2 ** (22 - CELL_DIGITS)
"""In the bits of a float32."""
LAST_OCTAVE = 100
"""It stands for all later ones too, whose counts no dtype holds."""
ATTEMPTS = 64
"""Each fails at most 45 % of the time, so all fail for under 1e-22 of draws."""


class Envelope(Protocol):
    """Steps above a distribution, one for each octave."""

    def octave(self, word: jax.Array) -> jax.Array:
        """The int32 octave that a word picks."""

    def chance(self, octave: jax.Array, significand: jax.Array) -> jax.Array:
        """The chance to keep the count `significand` * 2**`octave`."""


class ZipfEnvelope(NamedTuple):
    """The steps 2**(-j a), whose masses are geometric. At least ln 2 of the proposals are kept."""

    excess: jax.Array
    """a - 1."""

    @classmethod
    def of(cls, excess: jax.Array) -> "ZipfEnvelope":
        """Beyond the clipping, every count is 1 or too large for any dtype."""
        return cls(jnp.where(excess > 2.0**-60, jnp.minimum(excess, 64), 2.0**-60))

    def octave(self, word: jax.Array) -> jax.Array:
        """The int32 octave that a word picks."""
        place = exponential_quantile(signed_float(word)) * (1 / (self.excess * math.log(2)))
        return jnp.minimum(place, LAST_OCTAVE).astype(np.int32)

    def chance(self, octave: jax.Array, significand: jax.Array) -> jax.Array:
        """The chance to keep the count `significand` * 2**`octave`."""
        return accuracy.exp((-1 - self.excess) * accuracy.log(significand))


class LogSeriesEnvelope(NamedTuple):
    """Above exp(-rate (k - 1)) / k: octaves of mass 1 up to a knee, and geometric from there on."""

    rate: jax.Array
    """-log(p)."""
    knee: jax.Array
    """The octave that starts nearest to 1 / rate, or 0."""
    decay: jax.Array
    """The logarithm of a mass over the next, from the knee on."""
    tail: jax.Array
    """The mass from the knee on."""

    @classmethod
    def of(cls, rate: jax.Array) -> "LogSeriesEnvelope":
        """The clipping leaves room for every float64 p below 1."""
        rate = jnp.where(rate > 2.0**-60, jnp.minimum(rate, 64), 2.0**-60)
        knee = jnp.maximum(127 - ((lax.bitcast_convert_type(rate, np.int32) + 2**22) >> 23), 0)
        decay = rate * power_of_two(knee)
        return cls(rate, knee, decay, accuracy.exp(rate - decay) / (1 - accuracy.exp(-decay)))

    def octave(self, word: jax.Array) -> jax.Array:
        """The int32 octave that a word picks."""
        # The tail takes the small uniforms, which floats resolve best. The unit is its mass.
        uniform = ((word >> 1).astype(np.int32).astype(np.float32) + 0.5) * 2.0**-31
        place = uniform * (1 + self.knee.astype(np.float32) / self.tail)
        beyond = (accuracy.log(place) * (-1 / self.decay)).astype(np.int32)
        before = jnp.minimum(((place - 1) * self.tail).astype(np.int32), self.knee - 1)
        return jnp.where(place <= 1, self.knee + beyond, before)

    def chance(self, octave: jax.Array, significand: jax.Array) -> jax.Array:
        """The chance to keep the count `significand` * 2**`octave`."""
        steps = (octave - self.knee + 1).astype(np.float32)
        allowed = jnp.where(steps > 0, steps * self.decay, self.rate)
        return accuracy.exp(allowed - self.rate * power_of_two(octave) * significand) / significand


def propose_in(octave: jax.Array, word: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A cell's middle as a significand, from the word's first bits; a uniform from the rest."""
    digits = jnp.minimum(octave, CELL_DIGITS).astype(np.uint32)
    fraction = (word >> 9) & ~(np.uint32(0x7FFFFF) >> digits)
    fraction |= jnp.where(octave > CELL_DIGITS, np.uint32(_HALF_CELL), 0)
    significand = lax.bitcast_convert_type(fraction | 0x3F800000, np.float32)
    return significand, 2 * abs(signed_float(word << digits))


def _count_in(cell: jax.Array, spare: jax.Array) -> jax.Array:
    """The count that has a cell's digits and then spare bits, or else their dtype's maximum."""
    width, bits = 8 * spare.dtype.itemsize, lax.bitcast_convert_type(cell, np.uint32)
    octave = ((bits >> 23) - 127).astype(spare.dtype)
    leading = ((bits & ~np.uint32(_HALF_CELL)) << 8 | np.uint32(2**31)).astype(spare.dtype) << (
        width - 32
    )
    count = (leading | (spare >> (CELL_DIGITS + 1))) >> ((width - 1 - octave) & (width - 1))
    return jnp.where(octave < width, count, ~jnp.zeros_like(count))


def _draw(stream: Stream, dtype: np.dtype, envelope: Envelope) -> jax.Array:
    def attempt(streams: Sequence[Stream], is_pending: jax.Array) -> jax.Array:
        high, low = streams[0].wide_words()
        octave = envelope.octave(high)
        significand, uniform = propose_in(octave, low)
        is_kept = uniform <= envelope.chance(octave, significand)
        return jnp.where(is_kept, significand * power_of_two(octave), np.nan)

    cell = first_accepted(stream, attempt, np.float32, most_attempts=ATTEMPTS)
    return _count_in(cell, stream.long_words() if dtype == np.uint64 else stream.wide_words()[0])


def _zipf(stream: Stream, dtype: np.dtype, excess: jax.Array) -> jax.Array:
    return _draw(stream, dtype, ZipfEnvelope.of(excess))


def _log_series(stream: Stream, dtype: np.dtype, rate: jax.Array) -> jax.Array:
    return _draw(stream, dtype, LogSeriesEnvelope.of(rate))


_KERNELS = Kernels(
    ("uint32", "uint64"),
    lambda unit, dtype: [(1e-2 * 1e3**unit).astype(np.float32)],
    borderline=2e-5,
)
ZIPF = Law("zipf", _zipf, _KERNELS)
"""Takes a - 1, which float32 holds well where it cannot hold a."""
LOG_SERIES = Law("log_series", _log_series, _KERNELS)
"""Takes -log(p), for the same reason."""
