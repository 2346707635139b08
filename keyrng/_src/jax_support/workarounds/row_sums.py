"""Sums that XLA cannot fuse into a wrong program.

On a CPU, JAX 0.10.2 hands float32 sums to YNNPACK together with the arithmetic round them. If a sum
has a broadcast term and its result is used in that fusion, rows after the first tile can be wrong.
A selection ends the fusion, which an optimisation barrier does not.
"""

import jax
import jax.numpy as jnp
import numpy as np


def per_row(column: jax.Array) -> jax.Array:
    """Values that are about to be broadcast along rows, which reverse mode turns into a sum."""
    return jnp.where(jnp.isnan(column), np.nan, column)


def row_sums(values: jax.Array) -> jax.Array:
    """The sums along the last axis, which is kept."""
    return per_row(values.sum(-1, keepdims=True))
