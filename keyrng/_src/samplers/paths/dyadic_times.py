"""Times as places in a dyadic tree over a span."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.numerics.float_pairs import dekker_product_less, two_sum


class Interval(NamedTuple):
    """The parameters of the Brownian laws."""

    depth: jax.Array
    first: jax.Array
    last: jax.Array
    start: jax.Array
    end: jax.Array


def levels_for(length: Any, tol: Any) -> Any:
    """The least n >= 0 with length / 2**n <= tol, for positive floats of NumPy or of JAX.

    Their bits give it exactly, where a quotient could round across a power of two.
    """
    integer, digits = f"i{length.dtype.itemsize}", jnp.finfo(length.dtype).nmant
    return (-((tol.view(integer) - length.view(integer)) >> digits)).clip(0)


def _place(t: jax.Array, span: tuple[jax.Array, ...], leaves: jax.Array) -> tuple[Any, jax.Array]:
    """The leaf that a time lies in, and the fraction in [0, 1) of it that lies before the time.

    The quotient is taken to twice a float's digits. Otherwise its rounding would be a large part
    of a short interval late in the span.
    """
    begin, end = span
    elapsed, length = two_sum(t, -begin), two_sum(end, -begin)
    inverse = 1 / length.high
    rough = elapsed.high * inverse
    rest = elapsed.low - dekker_product_less(rough, length.high, elapsed.high) - rough * length.low
    whole = jnp.round(rough * leaves)
    excess = (rough * leaves - whole) + rest * inverse * leaves
    # What is left of the rounding must not move a time off the edge of a leaf.
    excess = jnp.where(abs(excess) <= whole * (4 * jnp.finfo(t.dtype).eps ** 2), 0, excess)
    carry = jnp.floor(excess)
    is_over = excess - carry >= 1
    integer = f"i{t.dtype.itemsize}"
    leaf = whole.astype(integer) + carry.astype(integer) + is_over.astype(integer)
    return leaf, jnp.where(is_over, 0, excess - carry)


def interval_between(
    early: jax.Array,
    late: jax.Array,
    span: tuple[jax.Array, ...],
    depth: jax.Array,
    dtype: np.dtype,
) -> tuple[Interval, jax.Array]:
    """The interval between two times within the span, and whether it is empty."""
    leaves = 1 << depth
    (first, start), (after, end) = (_place(t, span, leaves.astype(t.dtype)) for t in (early, late))
    start, end = start.astype(dtype), end.astype(dtype)
    is_empty = (first > after) | ((first == after) & (start >= end))
    # Ends that both lie on a coarser grid stop there, so a finer tolerance changes no bit.
    edges = first | after | leaves
    skipped = jnp.where((start == 0) & (end == 0), lax.population_count((edges & -edges) - 1), 0)
    skipped = jnp.where(is_empty, depth, skipped)
    first, after = jnp.where(is_empty, 0, first), jnp.where(is_empty, leaves, after)
    start, end = jnp.where(is_empty, 0, start), jnp.where(is_empty, 0, end)
    last = after - (end == 0).astype(after.dtype)
    numbers = depth - skipped, (leaves + first) >> skipped, (leaves + last) >> skipped
    depth, first, last = (number.astype(f"u{dtype.itemsize}") for number in numbers)
    return Interval(depth, first, last, start, jnp.where(end == 0, 1, end)), is_empty
