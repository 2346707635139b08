"""Sobol' points, for quasi-Monte Carlo."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    FLOATS,
    Shape,
    ShapeLike,
    as_dtype,
    as_integer,
    as_shape,
    as_wide,
    static_size,
    working_dtype,
)
from keyrng._src.keys.source import Source
from keyrng._src.numerics.wide import add_wide
from keyrng._src.quasirandom.directions import INDEX_BITS, MAX_DIMENSIONS, direction_numbers
from keyrng._src.quasirandom.scrambling import scrambled_points
from keyrng._src.quasirandom.sequence import digital_points
from keyrng._src.samplers.compiled import OutSharding, compiled


def sobol(
    key: jax.Array,
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    *,
    scramble: bool = True,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Sobol' points, which cover the unit cube far more evenly than independent draws.

    Each scrambled point is uniform, so a mean over the points is unbiased. The points of one key
    are not independent: for an error bar, `jax.vmap` over keys and take the spread of the means.
    They are most even when their number is a power of two, and `offset` is a multiple of it.

    A value depends only on the key, its point's index and its dimension, so `offset` continues a
    draw, and further dimensions leave the earlier ones as they are. In an export, the number of
    points may be symbolic. Under `out_sharding`, devices may exchange points unless 8 divides their
    number.

    Scrambled values are the centres of 2**23 equal cells in float32, 2**52 in float64, 2**10 in
    float16 and 2**7 in bfloat16; a narrower dtype gives the cell that holds the float64 value.
    Unscrambled values are cut off at the dtype's precision, in float32 from point 2**24 on.

    The scramble takes 45 random words per dimension: a random linear scramble and digital shift
    (Matousek, 1998), then three rounds of a keyed hash in which digits affect only later ones
    (after Laine and Karras, 2011). SciPy takes the first step alone, whose variance comes from rare
    large errors that a few replicates miss. The points remain a (t, m, d)-net. Any three have
    exactly the joint distribution of Owen's scramble in their first 32 digits, so every estimate
    has the same variance; float64's further digits are a keyed hash of those. Four or more points
    are an approximation, in which the tests find no difference.

    Args:
        key: Chooses the scrambling.
        shape: `(n, d)`, for n points in d dimensions. d may be up to 21201.
        dtype: A float dtype of 16 to 64 bits.
        scramble: Whether to apply a nested scramble in the manner of Owen. Without it the key has
            no effect, and the points are those of `scipy.stats.qmc.Sobol`, from the origin on.
        offset: The number of points to skip. It may be traced. The sequence has 2**32 points, and
            those that a traced offset puts outside it are NaN.
        out_sharding: How to shard the result.

    Returns:
        An array with one point in each row. Scrambled values lie strictly between 0 and 1.

    Examples:
        >>> points = keyrng.sobol(keyrng.key(0), (8, 2))
        >>> sorted((8 * points[:, 0]).astype(int).tolist())
        [0, 1, 2, 3, 4, 5, 6, 7]
        >>> keyrng.sobol(keyrng.key(0), (3, 2), scramble=False).tolist()
        [[0.0, 0.0], [0.5, 0.5], [0.75, 0.25]]
    """
    shape, dtype = _as_points_shape(shape), as_dtype(dtype, FLOATS, float)
    if not (isinstance(scramble, int | np.bool_) and scramble in (0, 1)):
        raise TypeError(f"scramble must be True or False, known at trace time; got {scramble!r}")
    first = _as_first_index(offset, static_size(shape[:1]) or 0)
    return _sobol(
        key, first, shape=shape, dtype=dtype, scramble=bool(scramble), out_sharding=out_sharding
    )


def _as_points_shape(shape: ShapeLike) -> Shape:
    shape = as_shape(shape)
    if len(shape) != 2:
        raise ValueError(
            f"shape must be (points, dimensions), got {shape}; "
            "for a batch of point sets, use jax.vmap over keys"
        )
    if static_size(shape[1:]) is None or shape[1] > MAX_DIMENSIONS:
        raise ValueError(
            f"shape must be (points, dimensions), with a fixed number of at most {MAX_DIMENSIONS} "
            f"dimensions, got {shape}; fill any further dimensions with keyrng.uniform"
        )
    return shape


def _as_first_index(offset: Any, count: int) -> Any:
    """The offset as a high and a low word, or None for 0, which saves a transfer."""
    offset = as_integer(offset, "offset")
    known = offset if isinstance(offset, int) else 0
    if known < 0 or known + count > 2**INDEX_BITS:
        raise ValueError(
            f"offset and shape must select points from 0 to 2**{INDEX_BITS} - 1, got {count} "
            f"points from offset {offset}; use further keys for more"
        )
    return None if isinstance(offset, int) and offset == 0 else as_wide(offset, "offset")


@compiled
def _sobol(
    source: Source, first: jax.Array | None, *, shape: Shape, dtype: np.dtype, scramble: bool
) -> jax.Array:
    count, dimensions = shape
    high, low = jnp.zeros(2, np.uint32) if first is None else first
    directions = jnp.asarray(direction_numbers(dimensions))
    precision = jnp.finfo(dtype).nmant + 1
    if not scramble:
        points = _fraction(digital_points(directions, low, count), min(precision, 32), dtype)
    else:
        head, tail = scrambled_points(source, directions, low, count)
        points = _fraction(head, min(precision - 1, 32), dtype)
        if dtype == np.float64:
            points += _fraction(tail, precision - 33, dtype) * 2.0**-32
        # A last digit of 1 centres each value in its cell: unbiased, and never 0 or 1.
        points += 2.0**-precision
    steps = jax.lax.broadcasted_iota(np.uint32, (count, 1), 0)
    exists = add_wide((jnp.zeros_like(steps), steps), (high, low))[0] == 0
    return jnp.where(exists, points, np.nan).astype(dtype)


def _fraction(words: jax.Array, digits: int, dtype: np.dtype) -> jax.Array:
    """The leading digits of words, as exact floats in [0, 1)."""
    return (words >> (32 - digits)).astype(working_dtype(dtype)) * 2.0**-digits
