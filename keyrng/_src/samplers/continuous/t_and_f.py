"""Student's t and Fisher's F distributions."""

import jax
import jax.numpy as jnp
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
from keyrng._src.arguments.domains import ABOVE_ZERO
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.keys.source import Source
from keyrng._src.laws.normal import NORMAL
from keyrng._src.numerics.elementary import times_exp
from keyrng._src.numerics.ranges import lifted
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.continuous.gamma_draws import draw_log_variance


def t(
    key: jax.Array,
    df: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Student's t values.

    Values beyond the dtype's range, which a tiny `df` makes common, are infinite.

    The method combines a `normal`, whose tails it inherits, with a `gamma` draw in logarithms.

    Args:
        key: A random key.
        df: The degrees of freedom, above 0. Infinity gives normal values.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `df` is not positive.

    Examples:
        >>> round(float(keyrng.t(keyrng.key(0), 12, (100_000,)).var()), 1)
        1.2
    """
    dtype = as_float_dtype(dtype)
    df = ABOVE_ZERO.checked(df, "df", dtype)
    shape = result_shape(shape, df=df)
    start = start_at(offset, shape)
    return _t(key, df, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _t(source: Source, df: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    normal = source.part(0).draw(NORMAL, shape, df.dtype)
    return narrowed(times_exp(normal, -draw_log_variance(source.part(1), df, shape) / 2), dtype)


def f(
    key: jax.Array,
    dfnum: Parameter,
    dfden: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """F values: the ratio of two chi-squared values, each over its degrees of freedom.

    Values beyond the dtype's range are 0 or infinite.

    The method combines `gamma` draws in logarithms.

    Args:
        key: A random key.
        dfnum: The numerator's degrees of freedom, above 0 and possibly infinite.
        dfden: The denominator's.
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where traced degrees of freedom are not positive.

    Examples:
        >>> round(float(keyrng.f(keyrng.key(0), 5, 12, (100_000,)).mean()), 1)
        1.2
    """
    dtype = as_float_dtype(dtype)
    dfnum = ABOVE_ZERO.checked(dfnum, "dfnum", dtype)
    dfden = ABOVE_ZERO.checked(dfden, "dfden", dtype)
    shape = result_shape(shape, dfnum=dfnum, dfden=dfden)
    start = start_at(offset, shape)
    return _f(key, dfnum, dfden, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _f(source: Source, *dfs: jax.Array, shape: Shape, dtype: np.dtype) -> jax.Array:
    aligned = [lax.broadcast_to_rank(df, len(shape)) for df in dfs]
    above, below = (
        draw_log_variance(source.part(i), lifted(df, jnp.maximum(*aligned)), shape)
        for i, df in enumerate(aligned)
    )
    return narrowed(accuracy.exp(above - below), dtype)
