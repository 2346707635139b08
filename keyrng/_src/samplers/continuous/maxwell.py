"""Maxwell's distribution, on one side of 0 or on both."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_floats,
    as_shape,
    cached_for_numbers,
    lies_between,
    narrowed,
    require,
    result_shape,
    working_dtype,
)
from keyrng._src.arguments.domains import ANY_NUMBER, FINITE
from keyrng._src.keys.source import Source
from keyrng._src.laws.normal import NORMAL
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.continuous.inversion import draw_exponential


def _draw_signed_maxwell(source: Source, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Two squared normals add up to twice an exponential. The third also gives the sign."""
    third = source.part(0).draw(NORMAL, shape, working_dtype(dtype))
    square = third * third + 2 * draw_exponential(source, shape, dtype)
    return jnp.copysign(jnp.sqrt(square), third)


def maxwell(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Maxwell values: the lengths of standard normal vectors in three dimensions.

    The method combines a normal and an exponential draw.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        An array of that shape and dtype.

    Examples:
        >>> round(float(keyrng.maxwell(keyrng.key(0), (100_000,)).mean()), 1)
        1.6
    """
    shape, dtype = as_shape(shape), as_float_dtype(dtype)
    start = start_at(offset, shape)
    return _maxwell(key, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _maxwell(source: Source, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return narrowed(abs(_draw_signed_maxwell(source, shape, dtype)), dtype)


def double_sided_maxwell(
    key: jax.Array,
    loc: Parameter,
    scale: Parameter,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
) -> jax.Array:
    """loc + scale * x, where x is a `maxwell` value with a random sign.

    Args:
        key: A random key.
        loc: The centre.
        scale: The scale. Its sign does not change the distribution.
        shape: The leading axes of the result. As in JAX, and unlike in other samplers, the
            parameters' common shape is appended.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.

    Returns:
        The values, with NaN where a traced parameter is NaN, or where both are infinite.

    Examples:
        >>> keyrng.double_sided_maxwell(keyrng.key(0), jnp.zeros(3), 2, (5,)).shape
        (5, 3)
    """
    dtype = as_float_dtype(dtype)
    loc, scale = _checked_loc_and_scale(loc, scale, working_dtype(dtype))
    shape = as_shape(shape) + result_shape(None, loc=loc, scale=scale)
    start = start_at(offset, shape)
    return _double_sided_maxwell(key, loc, scale, shape=shape, dtype=dtype, start=start)


@cached_for_numbers
def _checked_loc_and_scale(loc: Any, scale: Any, work: np.dtype) -> tuple[Numbers, Numbers]:
    loc, scale = ANY_NUMBER.checked(loc, "loc", work), as_floats(scale, "scale", work)
    if not lies_between(-np.inf, np.inf, scale):
        ANY_NUMBER.checked(scale, "scale", work)
        result_shape(None, loc=loc, scale=scale)
        require(_has_finite, "loc and scale must not both be infinite", loc=loc, scale=scale)
    return loc, scale


def _has_finite(loc: Any, scale: Any) -> Any:
    return FINITE.contains(loc) | FINITE.contains(scale)


@compiled
def _double_sided_maxwell(
    source: Source, *parameters: jax.Array, shape: Shape, dtype: np.dtype
) -> jax.Array:
    loc, scale = (lax.broadcast_to_rank(x, len(shape)) for x in parameters)
    values = loc + scale * _draw_signed_maxwell(source, shape, dtype)
    return narrowed(jnp.where(_has_finite(loc, scale), values, np.nan), dtype)
