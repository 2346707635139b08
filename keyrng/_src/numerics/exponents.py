"""The binary exponents of normal float32 numbers. csrc/math/exponents.h is the twin."""

import jax
import numpy as np
from jax import lax


def exponent_of(x: jax.Array) -> jax.Array:
    """floor(log2(x)) as int32, for x > 0."""
    return (lax.bitcast_convert_type(x, np.int32) >> 23) - 127


def power_of_two(exponent: jax.Array) -> jax.Array:
    """The inverse of `exponent_of`."""
    return lax.bitcast_convert_type((exponent + 127) << 23, np.float32)
