"""Rounding that a random word decides.

A value moves away from zero if its word is below its remainder: the share of the step between its
two neighbours that it has covered, as a 32-bit fraction.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.numerics.float_formats import FloatFormat, float_format


def round_to_integer(x: jax.Array, words: jax.Array, dtype: np.dtype) -> jax.Array:
    """A float32 or float64 as an integer. What is out of range saturates, and NaN gives 0."""
    least, most = jnp.iinfo(dtype).min, jnp.iinfo(dtype).max
    # Both bounds are exact as floats, which `most` itself need not be.
    x = jnp.where(jnp.isnan(x), 0, x).clip(float(least), float(most + 1))
    whole = jnp.floor(abs(x))
    remainder = ((abs(x) - whole) * 2.0**32).astype(np.uint32)
    rounded = jnp.copysign(jnp.where(words < remainder, whole + 1, whole), x)
    return jnp.where(rounded == float(most + 1), np.array(most, dtype), rounded.astype(dtype))


def round_to_float(x: jax.Array, words: jax.Array, dtype: np.dtype) -> jax.Array:
    """A float32 or float64 as a narrower float.

    This works on the bits, because XLA's arithmetic flushes subnormal numbers to zero.
    """
    source, target = float_format(x.dtype), float_format(dtype)
    bits = lax.bitcast_convert_type(x, f"uint{source.bits}")
    magnitude = bits & bits.dtype.type(source.sign - 1)
    is_negative = magnitude != bits
    infinity = bits.dtype.type(source.infinity)

    code, remainder = _truncated(magnitude, source, target)
    largest = np.uint32(target.largest)
    rounded = jnp.minimum(code + (words < remainder).astype(np.uint32), largest)
    if not target.sign:
        rounded = jnp.where(is_negative, 0, rounded)
    if target.infinity is not None:
        overflows = code + (remainder >> 31) > largest
        rounded = jnp.where(overflows, np.uint32(target.infinity), rounded)

    keeps_sign = is_negative if target.has_negative_zero else is_negative & (rounded != 0)
    rounded = jnp.where(keeps_sign, rounded | np.uint32(target.sign), rounded)
    is_lost = magnitude > infinity
    if target.infinity is None and target.nan is not None:
        is_lost = magnitude >= infinity
    rounded = jnp.where(is_lost, np.uint32(target.nan or 0), rounded)
    return lax.bitcast_convert_type(rounded.astype(f"uint{target.bits}"), dtype)


def _truncated(
    magnitude: jax.Array, source: FloatFormat, target: FloatFormat
) -> tuple[jax.Array, jax.Array]:
    """The target's code at or below a magnitude, and the remainder, both as uint32.

    A magnitude beyond the target's range gives a code above its largest.
    """
    dropped = jnp.asarray(source.mantissa_bits - target.mantissa_bits, magnitude.dtype)
    if source.bias != target.bias:
        # Below the target's least normal exponent, each halving drops one more bit.
        least_normal = source.bias - target.bias + 1
        exponent = (magnitude >> source.mantissa_bits).clip(1, least_normal)
        magnitude -= (exponent - 1) << source.mantissa_bits
        dropped += least_normal - exponent
    code = jnp.minimum(magnitude >> dropped, target.largest + 1).astype(np.uint32)
    # XLA defines a shift by the whole width or more as 0.
    remainder = jnp.where(
        dropped <= 32, magnitude << (32 - dropped), magnitude >> (dropped - 32)
    ).astype(np.uint32)
    if not target.has_zero:
        # Code 0 of float8_e8m0fnu is not zero, but half of code 1, so the first step is shorter.
        remainder = jnp.where(code == 0, (remainder << 1) * (remainder >> 31), remainder)
    return code, remainder
