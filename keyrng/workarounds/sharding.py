"""Tricks that give a value the sharded type that JAX will ask of it."""

import jax
import jax.numpy as jnp


def sharded_like(values: jax.Array, other: jax.Array) -> jax.Array:
    """The values, with the explicit sharding of another array that broadcasts with them."""
    return values + jnp.zeros_like(other, values.dtype)
