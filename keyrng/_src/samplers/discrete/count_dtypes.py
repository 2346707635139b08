"""Which counts a dtype holds, and draws of counts in it."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from keyrng._src.arguments import (
    EVERY_FLOAT,
    EVERY_INTEGER,
    INTEGERS,
    Shape,
    as_dtype,
    narrowed,
    working_dtype,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.law import Law


def draw_counts(source: Source, law: Law, shape: Shape, dtype: np.dtype, *halves: Any) -> jax.Array:
    """Counts in any dtype, from a law that gives integers of whole bytes, or wide floats."""
    if dtype in INTEGERS:
        return source.draw(law, shape, dtype, *halves)
    if dtype in EVERY_FLOAT:
        return narrowed(source.draw(law, shape, working_dtype(dtype), *halves), dtype)
    return jnp.minimum(source.draw(law, shape, np.int8, *halves), count_capacity(dtype)).astype(
        dtype
    )


def as_count_dtype(dtype: DTypeLike | None) -> np.dtype:
    return as_dtype(dtype, EVERY_FLOAT + EVERY_INTEGER, float)


@functools.cache
def count_capacity(dtype: np.dtype) -> int:
    return int(jnp.finfo(dtype).max if dtype in EVERY_FLOAT else jnp.iinfo(dtype).max)


@functools.cache
def too_narrow_error(dtype: np.dtype) -> str:
    return f"n and p give counts that {dtype} cannot hold, so ask for a wider dtype"


def count_fits(dtype: np.dtype, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    return np.floor(n.astype(np.float64)) * np.minimum(p.astype(np.float64), 1) <= count_capacity(
        dtype
    )
