"""Zipf and logarithmic counts, whose tails reach past every integer dtype."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    INTEGERS,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    as_real,
    require_within,
    result_shape,
)
from keyrng._src.arguments.domains import PROBABILITY
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.keys.source import Source
from keyrng._src.laws.dyadic_rejection import LOG_SERIES, ZIPF
from keyrng._src.numerics.float_pairs import as_pair, unrounded
from keyrng._src.numerics.ranges import ROUNDING, at_least_tiny
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.discrete.saturation import saturated


def zipf(
    key: jax.Array,
    a: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Counts k >= 1, with probabilities proportional to k**-a, within 1e-4 in total variation.

    A count too large for the dtype gives the dtype's maximum, which is common as `a` nears 1.

    The method is rejection from an envelope that is flat between powers of two. A count's digits
    are random bits, so every integer has its probability, also above 2**24.

    Args:
        key: A random key.
        a: The exponent, from 1 (which gives the maximum) to infinity (which gives 1). A Python or
            NumPy float keeps its distance from 1, even with x64 off.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: An integer dtype. The default is int32, or int64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The counts, with -1 where a traced `a` is invalid. In an unsigned dtype that is the maximum.

    Examples:
        >>> round(float((keyrng.zipf(keyrng.key(0), 2.0, (100_000,)) == 1).mean()), 1)
        0.6
    """
    dtype, a = as_dtype(dtype, INTEGERS, int), as_real(a, "a")
    require_within(1 - ROUNDING, np.inf, "a must be at least 1", a=a)
    shape = result_shape(shape, a=a)
    start = start_at(offset, shape)
    return _zipf(
        key, unrounded(a), shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


@compiled
def _zipf(source: Source, a: Any, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    high, low = as_pair(a)
    excess = jnp.where(high < np.inf, (high - 1) + low, high)
    counts = source.draw(ZIPF, shape, _drawn_as(dtype), excess)
    return saturated(counts, lax.broadcast_to_rank(excess >= -ROUNDING, len(shape)), dtype)


def logseries(
    key: jax.Array,
    p: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Counts k >= 1, with probabilities proportional to p**k / k, within 1e-4 in total variation.

    A count too large for the dtype gives the dtype's maximum.

    The method is that of `zipf`. A `p` below 1e-38 counts as 0, with x64 on too.

    Args:
        key: A random key.
        p: From 0 (which gives 1) to 1 (which gives the maximum). A Python or NumPy float keeps its
            distance from 1, even with x64 off.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: An integer dtype. The default is int32, or int64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The counts, with -1 where a traced `p` is invalid. In an unsigned dtype that is the maximum.

    Examples:
        >>> round(float(keyrng.logseries(keyrng.key(0), 0.6, (100_000,)).mean()), 1)
        1.6
    """
    dtype, p = as_dtype(dtype, INTEGERS, int), as_real(p, "p")
    require_within(-ROUNDING, 1 + ROUNDING, "p must lie in [0, 1]", p=p)
    shape = result_shape(shape, p=p)
    start = start_at(offset, shape)
    return _logseries(
        key, unrounded(p), shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


@compiled
def _logseries(source: Source, p: Any, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    high, low = (lax.broadcast_to_rank(half, len(shape)) for half in as_pair(p))
    positive = at_least_tiny(high)
    rate = -accuracy.log(positive) - jnp.where(high > 0, low / positive, 0)
    counts = source.draw(LOG_SERIES, shape, _drawn_as(dtype), rate)
    return saturated(
        jnp.where(rate > 0, counts, ~counts.dtype.type(0)), PROBABILITY.contains(high), dtype
    )


def _drawn_as(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.uint64 if dtype.itemsize == 8 else np.uint32)
