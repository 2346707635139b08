"""Tricks that steer what XLA fuses. They change time and memory, and no value."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

BARRIERS_HOLD = jax.__version_info__ >= (0, 12)
"""Whether XLA's CPU compiler keeps to `computed_once`."""


def computed_once(values: Any) -> Any:
    """The values, stored before any consumer reads them.

    XLA would otherwise repeat the generator in each consumer: a subkey for every element, and each
    link of a chain of splits in all later ones. Needed on JAX 0.12.2; on a CPU, 0.10.2 ignores it.
    """
    return lax.optimization_barrier(values)


def computed_once_in_pairs(words: Sequence[jax.Array]) -> list[jax.Array]:
    """`computed_once` for words that come from one computation.

    On a CPU a fusion has one result, so XLA would run the generator once for each word. As halves
    of one number, two share a run. Needed on JAX 0.12.2.
    """
    with jax.enable_x64(True):
        wide = [word.astype(np.uint64) for word in jnp.broadcast_arrays(*words)]
        pairs = [high << 32 | low for high, low in zip(wide[::2], wide[1::2], strict=True)]
        halves = [half for pair in computed_once(pairs) for half in (pair >> 32, pair)]
        return [half.astype(np.uint32) for half in halves]


def gathered_in_place(values: jax.Array) -> jax.Array:
    """The values, through a gather of each from its own place, which XLA never repeats.

    It does the work of `computed_once` for a small draw, where XLA fuses across a barrier. Needed
    on JAX 0.10.2, and not on 0.12.2.
    """
    positions = lax.iota(np.uint32, values.size).reshape(values.shape)
    return values.ravel().at[positions].get(mode="promise_in_bounds")


def in_own_branch(is_needed: jax.Array, work: Callable[[], Any], instead: Callable[[], Any]) -> Any:
    """The result of `work`, or that of `instead` if no element needs it.

    Besides saving time, a branch keeps XLA from copying the generator into each fused consumer.
    That is needed on JAX 0.10.2, and not on 0.12.2.
    """
    return lax.cond(is_needed, work, instead)


def top_k(values: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    """`lax.top_k`, for a caller who goes on to slice the results.

    XLA would merge that slice with its own, miss the pattern of its TopK call, and sort the whole
    row. Needed on JAX 0.10.2 and 0.12.2.
    """
    return lax.optimization_barrier(tuple(lax.top_k(values, k)))


def tied_to_loop(key: Sequence[jax.Array], counter: jax.Array) -> list[jax.Array]:
    """A key's words, made to seem to depend on a loop's counter, which must be below 2**31.

    XLA would otherwise hoist each step of the key schedule out of the loop, as a kernel of its own,
    which slows compiling. Needed on JAX 0.10.2 and 0.12.2.
    """
    return [word ^ (counter >> 31) for word in key]


def stack_by_selection(words: Sequence[jax.Array]) -> jax.Array:
    """`jnp.stack` along a new last axis, as a choice among the words by position.

    A concatenation of the generator's words takes about half as long again to compile. Needed on
    JAX 0.10.2 and 0.12.2.
    """
    position = lax.broadcasted_iota(np.uint32, (1,) * words[0].ndim + (len(words),), words[0].ndim)
    stacked = words[0][..., None]
    for i, word in enumerate(words[1:], 1):
        stacked = jnp.where(position == i, word[..., None], stacked)
    return stacked


def per_element(parameter: jax.Array, is_unused: jax.Array, stand_in: float) -> jax.Array:
    """A copy of the parameter for each element, with a harmless stand-in where it is unused.

    With a shared parameter, each term of a series in it would compile to a kernel of its own.
    Needed on JAX 0.10.2 and 0.12.2.
    """
    return jnp.where(is_unused, stand_in, parameter)


def row_at_hidden_index(table: jax.Array, corner: jax.Array) -> jax.Array:
    """The row of a matrix that starts at `corner`, which is (row, 0).

    XLA compiles a kernel for each slice whose start it can see. This gather is one kernel for all
    rows. Needed on JAX 0.10.2 and 0.12.2.
    """
    axes = lax.GatherDimensionNumbers((0,), collapsed_slice_dims=(0,), start_index_map=(0, 1))
    start, size = lax.optimization_barrier(corner), (1, table.shape[1])
    return lax.gather(table, start, axes, size, mode="promise_in_bounds")


def buffer_dtype_for_bits(bit_width: int, size: int) -> str:
    """The dtype in which to draw bits that `jax.random` will go on to convert.

    Most words become float32 values, which XLA makes in place only in a buffer of that dtype.
    Needed on JAX 0.10.2 and 0.12.2.
    """
    return "float32" if bit_width == 32 and size > 4096 else f"uint{bit_width}"
