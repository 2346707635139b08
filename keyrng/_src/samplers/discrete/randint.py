"""Uniform integers."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    EVERY_INTEGER,
    INTEGERS,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    as_real,
    as_shape,
    require,
    require_within,
    result_shape,
    working_dtype,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import RANDINT
from keyrng._src.samplers.compiled import OutSharding, compiled, is_zero, start_at

_LIMITS = {dtype: (int(jnp.iinfo(dtype).min), int(jnp.iinfo(dtype).max)) for dtype in EVERY_INTEGER}


def is_literal(value: Any) -> bool:
    """Whether a parameter is made of Python's numbers, and so was not computed by array code."""
    if isinstance(value, list | tuple):
        return all(map(is_literal, value))
    return type(value) in (int, float, bool)


def randint(
    key: jax.Array,
    shape: ShapeLike,
    minval: Parameter,
    maxval: Parameter,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Uniform integers in [minval, maxval), equally likely to within a relative 2**-32.

    As in JAX, float bounds are truncated, the range is cut to what the dtype holds, and an empty
    range gives `minval`. Python numbers in the wrong order raise an error.

    The method multiplies the range by a random fraction of 64 or 128 bits.

    Args:
        key: A random key.
        shape: The shape of the result.
        minval: The least value, which broadcasts to `shape`.
        maxval: One more than the greatest value, likewise.
        dtype: An integer dtype. The default is JAX's default integer.
        offset: Give the elements from this index on, in row-major order, of a longer draw.
        out_sharding: How to shard the result.

    Returns:
        An array of this shape and dtype.

    Examples:
        >>> keyrng.randint(keyrng.key(0), 5, 1, 7, "int32").tolist()
        [3, 2, 6, 4, 4]
    """
    dtype = as_dtype(dtype, EVERY_INTEGER, int)
    least, most = _LIMITS[dtype]
    bounds: list[Numbers | None]
    if type(minval) is int and type(maxval) is int and least <= minval < maxval <= most + 1:
        shape, bounds = as_shape(shape), [np.array([minval, maxval - 1], _drawn_as(dtype))]
        unclipped = (False, False)
    else:
        low, high = _as_bound(minval, "minval"), _as_bound(maxval, "maxval")
        shape = result_shape(shape, minval=low, maxval=high)
        if is_literal(minval) and is_literal(maxval):
            require(np.less_equal, "minval must not exceed maxval", minval=low, maxval=high)
        # `jit` could narrow a NumPy bound, so that is clipped here, and a JAX array in the body.
        unclipped = isinstance(low, jax.Array), isinstance(high, jax.Array)
        bounds = [
            low if unclipped[0] else None if is_zero(minval) else _clipped(low, 0, dtype),
            high if unclipped[1] else _clipped(high, 1, dtype),
        ]
    static = {"shape": shape, "dtype": dtype, "unclipped": unclipped}
    return _randint(
        key, *bounds, **static, start=start_at(offset, shape), out_sharding=out_sharding
    )


def _drawn_as(dtype: np.dtype) -> np.dtype:
    """Integers of fewer than 8 bits are drawn as int8."""
    return dtype if dtype in INTEGERS else np.dtype(np.int8)


def _as_bound(value: Any, name: str) -> Numbers:
    """A real array. Python's integers stay as they are, since 2**64 is a valid bound."""
    if type(value) is int:
        return np.array(value, object)
    if isinstance(value, list | tuple) and is_literal(value):
        # NumPy would refuse integers beyond 2**64, and make floats of some beyond 2**63.
        exact = np.array(value, object)
        if all(type(number) is int for number in exact.flat):
            return exact
    bound = as_real(value, name)
    if jnp.issubdtype(bound.dtype, np.floating):
        require_within(-math.inf, math.inf, f"{name} must be a number", **{name: bound})
    return bound


def _clipped(bound: Any, less: int, dtype: np.dtype) -> Numbers:
    """trunc(bound) - less, as the nearest value of the dtype. NaN counts as 0."""
    (least, most), drawn = _LIMITS[dtype], _drawn_as(dtype)
    if bound.dtype == object:
        return np.array(
            np.frompyfunc(lambda n: min(max(n - less, least), most), 1, 1)(bound), drawn
        )
    if bound.dtype == np.bool_:
        bound = bound.astype(np.int32)
    if bound.dtype in INTEGERS:
        own_least, own_most = _LIMITS[bound.dtype]
        floor = bound.dtype.type(max(own_least, least) + less)
        ceiling = bound.dtype.type(min(own_most, most + less))
        return (bound.clip(floor, ceiling) - bound.dtype.type(less)).astype(drawn)
    # Both ends are 0 or powers of two, so a float holds them exactly.
    xp = jnp if isinstance(bound, jax.Array) else np
    x = bound.astype(working_dtype(bound.dtype))
    is_above, is_below = x >= float(most + 1), x <= float(least)
    whole = xp.where(is_above | is_below | (x != x), 0, x).astype(drawn)
    whole = xp.maximum(xp.where(is_below, drawn.type(least), whole), drawn.type(least + less))
    return xp.where(is_above, drawn.type(most), whole - drawn.type(less))


@compiled
def _randint(
    source: Source, *bounds: Any, shape: Shape, dtype: np.dtype, unclipped: tuple[bool, bool]
) -> jax.Array:
    # Each array costs an eager call a transfer, so two Python integers come as one, and 0 as None.
    low, high = bounds if len(bounds) == 2 else bounds[0]
    low = jnp.zeros((), _drawn_as(dtype)) if low is None else low
    lowest = _clipped(low, 0, dtype) if unclipped[0] else low
    highest = _clipped(high, 1, dtype) if unclipped[1] else high
    return draw_integers(source, shape, lowest, highest).astype(dtype)


def draw_integers(source: Source, shape: Shape, lowest: Any, highest: Any) -> jax.Array:
    """Integers from `lowest` to `highest`, both included, in their dtype."""
    word = np.uint64 if lowest.dtype.itemsize == 8 else np.uint32
    low, high = jnp.broadcast_arrays(lowest, highest)
    last = jnp.maximum(low, high).astype(word) - low.astype(word)
    return source.draw(RANDINT, shape, lowest.dtype, lowest.astype(word), last)
