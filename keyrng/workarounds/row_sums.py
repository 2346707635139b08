"""Sums that XLA cannot fuse into a wrong program."""

import jax
import jax.numpy as jnp
import numpy as np


def row_sums(values: jax.Array) -> jax.Array:
    """The sums along the last axis, which is kept.

    On a CPU, JAX 0.10.2 hands float32 sums to YNNPACK together with the arithmetic that uses them.
    Where such sums are broadcast back over their rows, the rows after the first tile can be wrong.
    A selection ends that fusion, which an optimisation barrier does not.
    """
    sums = values.sum(-1, keepdims=True)
    return jnp.where(jnp.isnan(sums), np.nan, sums)
