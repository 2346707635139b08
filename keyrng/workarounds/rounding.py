"""Tricks that keep XLA from rewriting float arithmetic in ways that change its rounding."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def without_regrouping(parameters: Any) -> Any:
    """The parameters, hidden so that XLA cannot tell whether they are constants."""
    return lax.optimization_barrier(parameters)


def uncancelled(q: jax.Array) -> jax.Array:
    """A q = 1 - p >= 0, for use in 1 - q."""
    return jnp.maximum(q, 0)


def sum_where(
    condition: jax.Array, a: jax.Array, b: jax.Array, *, otherwise: jax.Array
) -> jax.Array:
    """`jnp.where(condition, a + b, otherwise)`."""
    return jnp.where(condition, a, 0) + jnp.where(condition, b, otherwise)


def scaled_integer(integer: jax.Array, step: float) -> jax.Array:
    """A float64 multiple of a power of two, whose sums were done exactly, in integers."""
    return integer.astype(np.float64) * step


def rounded_to_float32(x: jax.Array) -> jax.Array:
    """The nearest float32, still as float64."""
    return lax.reduce_precision(x, 8, 23)


def widened_exactly(x: jax.Array, work: np.dtype) -> jax.Array:
    """A float in the working dtype, after a rounding to its own that XLA cannot skip."""
    own = jnp.finfo(x.dtype)
    if x.dtype == jnp.bfloat16:
        return lax.reduce_precision(x.astype(work), own.nexp, own.nmant)
    return lax.optimization_barrier(x).astype(work) if own.bits == 16 else x


def divide_by_shared(x: jax.Array, divisor: jax.Array) -> jax.Array:
    """x / divisor, for a divisor that is broadcast and may be near the largest float."""
    shrink = jnp.where(divisor > 2.0**64, x.dtype.type(2.0**-64), 1)
    return x * shrink / (divisor * shrink)
