"""The Wald, or inverse Gaussian, distribution."""

import jax
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    narrowed,
    result_shape,
)
from keyrng._src.arguments.domains import ZERO_TO_INFINITY
from keyrng._src.keys.source import Source
from keyrng._src.laws.wald import WALD, wald_slope
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at


def wald(
    key: jax.Array,
    mean: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Wald values: inverse Gaussian values of shape parameter 1.

    Derivatives in `mean` keep each value's quantile fixed, and are unbiased.

    The method picks one of two roots, which it finds without cancellation.

    Args:
        key: A random key.
        mean: The mean, from 0 to infinity, which gives the Levy distribution.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `mean` is negative.

    Examples:
        >>> round(float(keyrng.wald(keyrng.key(0), 0.5, (100_000,)).mean()), 2)
        0.5
    """
    dtype = as_float_dtype(dtype)
    mean = ZERO_TO_INFINITY.checked(mean, "mean", dtype)
    shape = result_shape(shape, mean=mean)
    start = start_at(offset, shape)
    return _wald(key, mean, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _wald(source: Source, mean: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    mean = lax.broadcast_to_rank(mean, len(shape))
    return narrowed(_follow_wald(mean, source.draw(WALD, shape, mean.dtype, mean)), dtype)


@jax.custom_jvp
def _follow_wald(mean: jax.Array, value: jax.Array) -> jax.Array:
    """A draw of `WALD`, with its derivative in the mean."""
    return value


@_follow_wald.defjvp
def _follow_wald_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    value = _follow_wald(*primals)
    return value, wald_slope(value, primals[0]) * tangents[0]
