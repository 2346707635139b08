"""Integer scalars, and arrays of 32-bit words."""

import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments.known import Numbers, require_within
from keyrng._src.arguments.values import as_real
from keyrng._src.jax_support.internals.types import is_traced
from keyrng._src.numerics.wide import to_wide


def as_integer(value: Any, name: str, expected: str = "an integer") -> int | jax.Array:
    """A Python int, or a traced integer scalar."""
    if type(value) is int:
        return value
    if getattr(value, "shape", ()) != () or isinstance(value, list | tuple):
        raise TypeError(f"{name} must be a scalar, not an array; use jax.vmap for a batch")
    if is_traced(value):
        if not jax.dtypes.issubdtype(value.dtype, np.integer):
            raise TypeError(f"{name} must be {expected}, got a value of dtype {value.dtype}")
        return value
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be {expected}, got {value!r}") from None


def as_counter(value: Any, name: str, expected: str = "an integer") -> int | jax.Array:
    """Like `as_integer`, but no JAX array is read back, and booleans count as 0 and 1."""
    if type(value) is int:
        return value
    if isinstance(value, jax.Array | np.generic | np.ndarray) and not value.shape:
        if value.dtype == np.bool_:
            value = value.astype(np.uint32)
        if jax.dtypes.issubdtype(value.dtype, np.integer):
            return value if isinstance(value, jax.Array) else int(value)
    if jax.export.is_symbolic_dim(value):
        return jnp.asarray(value)
    return as_integer(value, name, expected)


def as_wide(value: Any, name: str) -> Any:
    """The high and low words of an integer modulo 2**64, as an array of two."""
    return to_wide(as_counter(value, name))


def as_words(value: Any, name: str, width: int) -> Numbers:
    """A uint32 array whose last axis has `width` words."""
    words = as_real(value, name)
    if not jnp.issubdtype(words.dtype, np.integer) or (
        is_traced(words) and words.dtype != np.uint32
    ):
        raise TypeError(f"{name} must have dtype uint32, got {words.dtype}")
    if words.shape[-1:] != (width,):
        raise ValueError(f"{name} must end in an axis of {width} words, got shape {words.shape}")
    if words.dtype == np.uint32:
        return words
    require_within(0, 2**32 - 1, f"{name} must lie in [0, 2**32)", word=words)
    return words.astype(np.uint32)
