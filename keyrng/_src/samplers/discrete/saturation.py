"""Counts in the integer dtype that was asked for."""

import jax
import jax.numpy as jnp
import numpy as np


def saturated(counts: jax.Array, is_valid: jax.Array, dtype: np.dtype) -> jax.Array:
    """The counts, stopped at the dtype's maximum. Invalid ones are -1, or else that maximum."""
    most = min(np.iinfo(dtype).max, np.iinfo(counts.dtype).max)
    held = jnp.minimum(counts, counts.dtype.type(most)).astype(dtype)
    return jnp.where(is_valid, held, ~dtype.type(0))
