"""Small operations on tensors that both devices share."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import working_dtype

Places = slice | np.ndarray
"""Elements of a flat tensor: `EVERYWHERE`, or their sorted indices.

Given places, a generator advances by the whole tensor, but need fill only those.
"""
EVERYWHERE = slice(None)


def rounded(values: Any, dtype: np.dtype) -> np.ndarray:
    """Convert as PyTorch does, whose 16-bit floats are made from float32 only."""
    return np.asarray(values, working_dtype(dtype)).astype(dtype, copy=False)


def spread(parameter: Any, shape: tuple[int, ...]) -> Any:
    """A scalar as it is, and an array in the shape of the tensor that it serves."""
    if not parameter.ndim:
        return parameter
    return (jnp if isinstance(parameter, jax.Array) else np).broadcast_to(parameter, shape)
