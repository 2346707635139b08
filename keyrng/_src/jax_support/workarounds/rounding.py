"""Tricks that keep XLA from rewriting float arithmetic in ways that change its rounding."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def sum_where(
    condition: jax.Array, a: jax.Array, b: jax.Array, *, otherwise: jax.Array
) -> jax.Array:
    """`jnp.where(condition, a + b, otherwise)`.

    If `a` is a constant and `b` ends in adding one, XLA would add the two constants first. Needed
    on JAX 0.10.2, and not on 0.12.2.
    """
    return jnp.where(condition, a, 0) + jnp.where(condition, b, otherwise)


def scaled_integer(integer: jax.Array, step: float) -> jax.Array:
    """A float64 multiple of a power of two, whose sums were done exactly, in integers.

    In a float expression, XLA would merge the constants, and round a small one away. Needed on JAX
    0.10.2, and not on 0.12.2.
    """
    return integer.astype(np.float64) * step


def rounded_to_float32(x: jax.Array) -> jax.Array:
    """The nearest float32, still as float64.

    XLA's GPU compiler skips a conversion there and back. Needed on JAX 0.12.1, and not on a CPU.
    """
    return lax.reduce_precision(x, 8, 23)


def widened_exactly(x: jax.Array, work: np.dtype) -> jax.Array:
    """A float in the working dtype, after a rounding to its own that XLA cannot skip.

    XLA's GPU compiler skips a conversion to half precision and back. Needed on JAX 0.12.1, and not
    on a CPU.
    """
    if x.dtype == jnp.bfloat16:
        own = jnp.finfo(x.dtype)
        return lax.reduce_precision(x.astype(work), own.nexp, own.nmant)
    return (settled(x) if x.dtype.itemsize <= 2 else x).astype(work)


def settled(x: jax.Array) -> jax.Array:
    """A value that all of its readers see alike, since it is computed once and stored.

    XLA may otherwise compute it again for each, and round it differently: on a GPU it drops a
    rounding to half precision along one path and keeps it along another. Needed on JAX 0.12.1.
    """
    return lax.optimization_barrier(x)


def divide_by_shared(x: jax.Array, divisor: jax.Array) -> jax.Array:
    """x / divisor, for a divisor that is broadcast and may be near the largest float.

    XLA multiplies by the reciprocal, which would be subnormal and so flushed to 0. Needed on JAX
    0.10.2, and not on 0.12.2.
    """
    shrink = jnp.where(divisor > 2.0**64, x.dtype.type(2.0**-64), 1)
    return x * shrink / (divisor * shrink)
