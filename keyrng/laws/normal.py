"""The standard normal, as sqrt(2) * erfinv(u) of the u that JAX takes from the same word.

The approximations are keyrng's own, because `lax.erf_inv` changes between JAX versions.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng.generators.stream import Stream
from keyrng.laws.law import ALL_FLOATS, Kernels, Law
from keyrng.laws.normal_tables import CENTRE_POLYNOMIAL, OCTAVE_POLYNOMIALS, TAIL_POLYNOMIAL
from keyrng.numerics.elementary import polynomial
from keyrng.workarounds.rounding import scaled_integer


def quantile_ratio(distance: jax.Array) -> jax.Array:
    """The normal over 2**31 u, from 2**31 (1 - |u|), with the kernels' polynomial per octave."""
    bits = lax.bitcast_convert_type(distance, np.uint32)
    octave = np.uint32(157) - (bits >> 23)
    place = lax.bitcast_convert_type((bits & 0x007FFFFF) | 0x3F800000, np.float32) - 1.5
    rows = (jnp.asarray(np.array(row, np.float32)) for row in OCTAVE_POLYNOMIALS)
    return polynomial([row.at[octave].get(mode="promise_in_bounds") for row in rows], place)


def normal_float(word: jax.Array) -> jax.Array:
    """From the word's 23 high bits."""
    centred = (word & np.uint32(0xFFFFFE00)) ^ np.uint32(0x80000080)
    scaled_u = centred.astype(np.int32).astype(np.float32)
    return scaled_u * quantile_ratio(2.0**31 - abs(scaled_u))


def normal_double(word: jax.Array) -> jax.Array:
    """Polynomials in -log(1 - u**2) and, for the tails, in its root."""
    u = scaled_integer((word >> 12).astype(np.int64) * 4 + (1 - 2**53), 2.0**-53)
    depth = -jnp.log((1 - u) * (1 + u))
    tail = polynomial(TAIL_POLYNOMIAL, jnp.sqrt(depth) - 4.25)
    return u * jnp.where(depth > 6.25, tail, polynomial(CENTRE_POLYNOMIAL, depth - 3.125))


def _normal(stream: Stream, dtype: np.dtype) -> jax.Array:
    if dtype == np.float64:
        return normal_double(stream.long_words())
    return normal_float(stream.words()).astype(dtype)


NORMAL = Law("normal", _normal, Kernels(ALL_FLOATS, drift=8), tiny=16)
