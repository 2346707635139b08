"""Tricks that give a value the sharded type that JAX will ask of it."""

import jax
import jax.numpy as jnp


def sharded_like(values: jax.Array, other: jax.Array) -> jax.Array:
    """The values, with the explicit sharding of another array that broadcasts with them.

    JAX 0.10.2 to 0.12.2 refuse to combine an unsharded draw with a sharded operand in some
    operations, but an addition hands the sharding on.
    """
    return values + jnp.zeros_like(other, values.dtype)
