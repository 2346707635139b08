"""Tricks that keep XLA from rewriting float arithmetic in ways that change its rounding."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def without_regrouping(parameters: Any) -> Any:
    """The parameters, hidden so that XLA cannot tell whether they are constants.

    XLA may regroup sums and products around constants, which would lose the low half of a pair.
    Neither JAX 0.10.2 nor 0.12.2 is seen to need this on a CPU; it guards other platforms.
    """
    return lax.optimization_barrier(parameters)


def uncancelled(q: jax.Array) -> jax.Array:
    """A q = 1 - p >= 0, for use in 1 - q.

    XLA may simplify 1 - (1 - p) to p, and so drop the rounding error that the caller is after.
    Neither JAX 0.10.2 nor 0.12.2 is seen to need this on a CPU; it guards other platforms.
    """
    return jnp.maximum(q, 0)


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

    XLA may skip a conversion there and back, where it allows excess precision. Neither JAX 0.10.2
    nor 0.12.2 is seen to need this on a CPU; it guards other platforms.
    """
    return lax.reduce_precision(x, 8, 23)


def widened_exactly(x: jax.Array, work: np.dtype) -> jax.Array:
    """A float in the working dtype, after a rounding to its own that XLA cannot skip.

    XLA may skip a conversion to half precision and back, where it allows excess precision. Neither
    JAX 0.10.2 nor 0.12.2 is seen to need this on a CPU; it guards other platforms.
    """
    own = jnp.finfo(x.dtype)
    if x.dtype == jnp.bfloat16:
        return lax.reduce_precision(x.astype(work), own.nexp, own.nmant)
    return lax.optimization_barrier(x).astype(work) if own.bits == 16 else x


def divide_by_shared(x: jax.Array, divisor: jax.Array) -> jax.Array:
    """x / divisor, for a divisor that is broadcast and may be near the largest float.

    XLA multiplies by the reciprocal, which would be subnormal and so flushed to 0. Needed on JAX
    0.10.2, and not on 0.12.2.
    """
    shrink = jnp.where(divisor > 2.0**64, x.dtype.type(2.0**-64), 1)
    return x * shrink / (divisor * shrink)
