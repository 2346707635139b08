"""Parameters at the edges of a float's range, and ones that rounding has moved past an edge."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

ROUNDING = 2.0**-17
"""How far a computed chance may lie outside [0, 1] and count as the nearer end: 64 float32 eps."""


def _bits(x: Any) -> Any:
    return x.view(f"int{8 * x.dtype.itemsize}")


def is_positive(x: Any) -> Any:
    """x > 0 for a NumPy or JAX array. It reads the bits, since XLA takes subnormals for 0."""
    return (_bits(x) > 0) & (x == x)


def at_least_tiny(x: jax.Array) -> jax.Array:
    """The values, with the smallest normal float for any below it, so that they can divide."""
    tiny = jnp.finfo(x.dtype).tiny
    return jnp.where(x < tiny, tiny, x)


def made_finite(x: jax.Array) -> jax.Array:
    """The values, with the largest float for an infinite one, so that a product with 0 is 0."""
    largest = jnp.finfo(x.dtype).max
    return jnp.where(x > largest, largest, jnp.where(x < -largest, -largest, x))


def lifted(x: jax.Array, largest: jax.Array) -> jax.Array:
    """Numbers whose ratios matter, times a power of two where even the largest is near underflow.

    Subnormal numbers become normal ones. All stay below 2**-40.
    """
    limits = jnp.finfo(x.dtype)
    lift, bits = 2.0 ** (limits.nmant + 27), _bits(lax.stop_gradient(x))
    # A subnormal's bits count multiples of the smallest one.
    from_bits = bits.astype(x.dtype) * (float(limits.smallest_subnormal) * lift)
    raised = jnp.where((bits >= 0) & (x < limits.tiny), from_bits, lax.stop_gradient(x) * lift)
    return jnp.where(largest < limits.tiny * 2.0**36, raised, x)


def within_float32(x: Any, largest: Any) -> Any:
    """Float64 numbers whose ratios matter, rescaled where float32 could not hold the largest.

    Tiny ones stay tiny and huge ones huge. The arrays are both NumPy's or both JAX's.
    """
    xp = jnp if isinstance(x, jax.Array) else np
    is_tiny, is_huge = (largest > 0) & (largest < 2.0**-90), (largest > 3e38) & (largest < np.inf)
    target = xp.where(is_tiny, 2.0**-60, xp.where(is_huge, 2.0**126, 1.0))
    return x / xp.where(is_tiny | is_huge, largest, 1.0) * target
