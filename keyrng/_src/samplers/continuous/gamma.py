"""The gamma distribution, its logarithm, and chi-squared."""

import jax
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    Exactness,
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    narrowed,
    require_choice,
    result_shape,
)
from keyrng._src.arguments.domains import ZERO_TO_INFINITY
from keyrng._src.keys.source import Source
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.continuous.gamma_draws import (
    draw_gamma,
    draw_log_gamma,
)


def gamma(
    key: jax.Array,
    a: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: Exactness = "exact",
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Gamma values of concentration `a` and scale 1, with density proportional to x**(a - 1)
    exp(-x).

    Values below the smallest normal float are 0; `loggamma` holds them. Derivatives in `a` keep
    each value's quantile fixed, and are unbiased.

    The method is Marsaglia and Tsang's rejection, with no normal approximation. It is within 1e-4
    of the distribution in total variation, beyond a rounding of 8 eps (|L| + max(a, 1)**-0.5) in L
    = log(x / max(a, 1)). The derivative is within a relative 2e-5 in float32, and 1e-12 in float64.

    Args:
        key: A random key.
        a: The concentration, from 0 to infinity.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        method: `"exact"` or `"approximate"`, as in JAX. Both give the exact distribution.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `a` is negative.

    Examples:
        >>> round(float(keyrng.gamma(keyrng.key(0), 2.5, (100_000,)).mean()), 1)
        2.5
    """
    require_choice(method, "method", Exactness)
    dtype = as_float_dtype(dtype)
    a = ZERO_TO_INFINITY.checked(a, "a", dtype)
    shape = result_shape(shape, a=a)
    start = start_at(offset, shape)
    return _gamma(key, a, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _gamma(source: Source, a: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return narrowed(draw_gamma(source, a, shape), dtype)


def loggamma(
    key: jax.Array,
    a: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: Exactness = "exact",
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The logarithms of the values that `gamma` draws, also where those underflow.

    Args:
        key: A random key.
        a: The concentration, from 0 to infinity. 0 gives -inf.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        method: `"exact"` or `"approximate"`, as in JAX. Both give the exact distribution.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The logarithms, with NaN where a traced `a` is negative.

    Examples:
        >>> bool(jnp.isfinite(keyrng.loggamma(keyrng.key(0), 1e-6, (1000,))).all())
        True
    """
    require_choice(method, "method", Exactness)
    dtype = as_float_dtype(dtype)
    a = ZERO_TO_INFINITY.checked(a, "a", dtype)
    shape = result_shape(shape, a=a)
    start = start_at(offset, shape)
    return _loggamma(key, a, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _loggamma(source: Source, a: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return narrowed(draw_log_gamma(source, a, shape), dtype)


def chisquare(
    key: jax.Array,
    df: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: Exactness = "exact",
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Chi-squared values: twice `gamma` of concentration `df` / 2.

    Args:
        key: A random key.
        df: The degrees of freedom, from 0 to infinity.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        method: `"exact"` or `"approximate"`, as in JAX. Both give the exact distribution.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `df` is negative.

    Examples:
        >>> round(float(keyrng.chisquare(keyrng.key(0), 3, (100_000,)).mean()), 1)
        3.0
    """
    require_choice(method, "method", Exactness)
    dtype = as_float_dtype(dtype)
    df = ZERO_TO_INFINITY.checked(df, "df", dtype)
    shape = result_shape(shape, df=df)
    start = start_at(offset, shape)
    return _chisquare(key, df, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _chisquare(source: Source, df: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return narrowed(2 * draw_gamma(source, ZERO_TO_INFINITY.or_nan(df, shape) / 2, shape), dtype)
