"""A draw in plain JAX operations: the definition that the kernels must match."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import Shape, static_size
from keyrng._src.backends.request import Request
from keyrng._src.generators.stream import Stream, unstack
from keyrng._src.numerics.wide import Wide, add_wide


def flat_index(shape: Shape, strides: Shape, limit: int | None) -> Wide:
    """The sum of position times stride over the last axes of `shape`, known to be below `limit`.

    One iota per axis lets each device of a mesh compute its own shard alone.
    """
    is_narrow = limit is not None and limit <= 2**32
    with jax.enable_x64(not is_narrow):
        dtype = np.uint32 if is_narrow else np.uint64
        index = jnp.zeros(shape, dtype)
        for axis, stride in enumerate(strides, len(shape) - len(strides)):
            step = np.uint32(stride % 2**32) if is_narrow else jnp.asarray(stride).astype(dtype)
            index += lax.broadcasted_iota(dtype, shape, axis) * step
        high = jnp.zeros(shape, np.uint32) if is_narrow else (index >> 32).astype(np.uint32)
        return high, index.astype(np.uint32)


def row_major_strides(shape: Shape) -> Shape:
    """How many elements one step along each axis skips."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def draw_with_jnp(
    request: Request, batch: Shape, keys: jax.Array, starts: jax.Array, *parameters: jax.Array
) -> jax.Array:
    """The values, of shape `batch + request.shape + request.element_shape`."""
    shape = request.shape
    sample_axes = tuple(range(len(batch), len(batch) + len(shape)))
    key, (high, low) = (unstack(lax.expand_dims(words, sample_axes)) for words in (keys, starts))
    positions = flat_index(batch + shape, row_major_strides(shape), static_size(shape))
    stream = Stream(request.generator, key, add_wide(positions, (high, low)))
    return request.law.define(stream, request.dtype, *parameters)


def draw_in_pallas(request: Request, keys: Any, starts: Any, *parameters: Any) -> jax.Array:
    """The draw as operations of the Pallas kernel being traced, with scalars kept as scalars."""
    batch = jnp.broadcast_shapes(keys.shape[:-1], starts.shape[:-1])
    if batch:
        return draw_with_jnp(request, batch, keys, starts, *parameters)
    shape = request.shape
    high, low = unstack(starts)
    positions = flat_index(shape, row_major_strides(shape), static_size(shape))
    stream = Stream(request.generator, unstack(keys), add_wide(positions, (high, low)))
    spread = (jnp.broadcast_to(p, shape) if np.ndim(p) else jnp.asarray(p) for p in parameters)
    return request.law.define(stream, request.dtype, *spread)
