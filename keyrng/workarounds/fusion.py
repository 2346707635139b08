"""Tricks that steer what XLA fuses. They change time and memory, and no value."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def computed_once(values: Any) -> Any:
    """The values, stored before any consumer reads them."""
    return lax.optimization_barrier(values)


def gathered_in_place(values: jax.Array) -> jax.Array:
    """The values, through a gather of each from its own place, which XLA never repeats."""
    positions = lax.iota(np.uint32, values.size).reshape(values.shape)
    return values.ravel().at[positions].get(mode="promise_in_bounds")


def in_own_branch(is_needed: jax.Array, work: Callable[[], Any], instead: Callable[[], Any]) -> Any:
    """The result of `work`, or that of `instead` if no element needs it."""
    return lax.cond(is_needed, work, instead)


def tied_to_loop(key: Sequence[jax.Array], counter: jax.Array) -> list[jax.Array]:
    """A key's words, made to seem to depend on a loop's counter, which must be below 2**31."""
    return [word ^ (counter >> 31) for word in key]


def stack_by_selection(words: Sequence[jax.Array]) -> jax.Array:
    """`jnp.stack` along a new last axis, as a choice among the words by position."""
    position = lax.broadcasted_iota(np.uint32, (1,) * words[0].ndim + (len(words),), words[0].ndim)
    stacked = words[0][..., None]
    for i, word in enumerate(words[1:], 1):
        stacked = jnp.where(position == i, word[..., None], stacked)
    return stacked


def per_element(parameter: jax.Array, is_unused: jax.Array, stand_in: float) -> jax.Array:
    """A copy of the parameter for each element, with a harmless stand-in where it is unused."""
    return jnp.where(is_unused, stand_in, parameter)


def row_at_hidden_index(table: jax.Array, corner: jax.Array) -> jax.Array:
    """The row of a matrix that starts at `corner`, which is (row, 0)."""
    axes = lax.GatherDimensionNumbers((0,), collapsed_slice_dims=(0,), start_index_map=(0, 1))
    start, size = lax.optimization_barrier(corner), (1, table.shape[1])
    return lax.gather(table, start, axes, size, mode="promise_in_bounds")


def buffer_dtype_for_bits(bit_width: int, size: int) -> str:
    """The dtype in which to draw bits that `jax.random` will go on to convert."""
    return "float32" if bit_width == 32 and size > 4096 else f"uint{bit_width}"
