"""The standard normal, as sqrt(2) * erfinv(u) of the u that JAX takes from the same word.

The approximations are keyrng's own, because `lax.erf_inv` changes between JAX versions. Each gives
the ratio of the normal to u, most of them from the depth -log(1 - u**2).
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import static_size
from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.jax_support.workarounds.fusion import computed_once
from keyrng._src.jax_support.workarounds.rounding import scaled_integer
from keyrng._src.laws.law import ALL_FLOATS, Kernels, Law
from keyrng._src.laws.platform import is_for_cpu
from keyrng._src.laws.tables.normal import CENTRE_POLYNOMIAL, OCTAVE_POLYNOMIALS, TAIL_POLYNOMIAL
from keyrng._src.laws.tables.normal_by_depth import (
    FAR_DOUBLE_POLYNOMIAL,
    FAR_POLYNOMIAL,
    LOG2_POLYNOMIAL,
    NEAR_POLYNOMIAL,
)
from keyrng._src.numerics.elementary import polynomial

_MOST_STORED = 2**14
"""So many words stay in the cache."""


def _exponent_and_place(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For a positive float32 2**e * m with m in [1, 2): e + 127, and m - 1.5."""
    bits = lax.bitcast_convert_type(x, np.uint32)
    return bits >> 23, lax.bitcast_convert_type((bits & 0x007FFFFF) | 0x3F800000, np.float32) - 1.5


def _depth_in_bits(x: jax.Array, centre: float) -> jax.Array:
    """-log2(x) - centre in plain arithmetic, since a TPU's logarithm is not accurate enough."""
    exponent, place = _exponent_and_place(x)
    whole = (127 - exponent.astype(np.int32)).astype(np.float32)
    # The centre goes into the polynomial, or else XLA could regroup the sum and lose digits.
    return whole - polynomial([*LOG2_POLYNOMIAL[:-1], LOG2_POLYNOMIAL[-1] + centre], place)


def _look_up(row: tuple[float, ...], index: jax.Array) -> jax.Array:
    if not in_pallas():
        return jnp.asarray(np.array(row, np.float32)).at[index].get(mode="promise_in_bounds")
    # A Pallas kernel can hold no table. On a CPU it is only interpreted, so speed is no concern.
    entry: Any = np.float32(row[0])
    for number in range(1, len(row)):
        entry = jnp.where(index == number, np.float32(row[number]), entry)
    return entry


def quantile_ratio(distance: jax.Array) -> jax.Array:
    """The normal over 2**31 u, from a distance 2**31 (1 - |u|) of at least 2**7.

    A CPU takes the kernels' polynomial for the distance's octave, and so gets their very bits.
    Accelerators gather slowly, so they take one longer polynomial.
    """
    if not is_for_cpu():
        gap = distance * 2.0**-31
        return polynomial(NEAR_POLYNOMIAL, _depth_in_bits(gap * (2 - gap), 11.5)) * 2.0**-31
    exponent, place = _exponent_and_place(distance)
    octave = np.uint32(157) - exponent
    return polynomial([_look_up(row, octave) for row in OCTAVE_POLYNOMIALS], place)


def normal_float(word: jax.Array) -> jax.Array:
    """From the word's 23 high bits."""
    centred = (word & np.uint32(0xFFFFFE00)) ^ np.uint32(0x80000080)
    scaled_u = centred.astype(np.int32).astype(np.float32)
    return scaled_u * quantile_ratio(2.0**31 - abs(scaled_u))


def _ratio_double(depth: jax.Array) -> jax.Array:
    """Polynomials in the depth and, for the tails up to a depth of 36.1, in its root."""
    tail = polynomial(TAIL_POLYNOMIAL, jnp.sqrt(depth) - 4.25)
    return jnp.where(depth > 6.25, tail, polynomial(CENTRE_POLYNOMIAL, depth - 3.125))


def normal_double(word: jax.Array) -> jax.Array:
    """From the word's 52 high bits."""
    u = scaled_integer((word >> 12).astype(np.int64) * 4 + (1 - 2**53), 2.0**-53)
    return u * _ratio_double(-accuracy.log((1 - u) * (1 + u)))


def full_tailed_normal(high: jax.Array, low: jax.Array, dtype: np.dtype) -> jax.Array:
    """A float32 or float64 from all 64 bits of two words. Complementing them flips its sign."""
    is_negative = high < np.uint32(2**31)
    high, low = (jnp.where(is_negative, word, ~word) for word in (high, low))

    def fraction(upper: jax.Array, lower: jax.Array) -> jax.Array:
        part = (lower.astype(dtype) + 0.5) * 2.0**-32
        return (upper.astype(np.int32).astype(dtype) + part) * 2.0**-31

    # |u| and 1 - |u| each come from the words, so that each is accurate where it is small.
    gap, size = fraction(high, low), fraction(high ^ np.uint32(2**31 - 1), ~low)
    complement = gap * (1 + size)
    if dtype == np.float64:
        depth = jnp.maximum(-accuracy.log(complement), 0)
        far = polynomial(FAR_DOUBLE_POLYNOMIAL, depth - 40)
        ratio = jnp.where(depth > 36, far, _ratio_double(depth))
    else:
        depth = _depth_in_bits(complement, 11.5)
        far = polynomial(FAR_POLYNOMIAL, depth - 31.5)
        ratio = jnp.where(depth > 11.5, far, polynomial(NEAR_POLYNOMIAL, depth))
    return jnp.where(is_negative, -size, size) * ratio


def _normal(stream: Stream, dtype: np.dtype) -> jax.Array:
    if dtype == np.float64:
        return normal_double(stream.long_words())
    words = stream.words()
    if is_for_cpu() and not in_pallas() and (static_size(words.shape) or 0) <= _MOST_STORED:
        # XLA does not vectorise a fusion that looks up a table, so the generator gets its own.
        words = computed_once(words)
    return normal_float(words).astype(dtype)


NORMAL = Law("normal", _normal, Kernels(ALL_FLOATS, drift=8))
