"""Shares between 0 and 1: the power distribution, and the logarithms of Dirichlet vectors."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._arguments import (
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_floats,
    narrowed,
    result_shape,
    working_dtype,
)
from keyrng.numerics.gamma_slope import scale_of
from keyrng.numerics.ranges import ROUNDING, is_positive, lifted
from keyrng.samplers.compiled import OutSharding, compiled, start_at
from keyrng.samplers.domains import ZERO_TO_INFINITY
from keyrng.samplers.gamma import checked_concentrations
from keyrng.samplers.gamma_draws import draw_relative_log
from keyrng.samplers.inversion import draw_exponential
from keyrng.source import Source
from keyrng.workarounds.row_sums import row_sums


def power(
    key: jax.Array,
    a: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Values in [0, 1] with density a x**(a - 1). They are differentiable in `a`.

    Args:
        key: A random key.
        a: The exponent, from 0 (which gives 0) to infinity (which gives 1).
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `a` is negative.

    Examples:
        >>> round(float(keyrng.power(keyrng.key(0), 3, (100_000,)).mean()), 2)
        0.75
    """
    dtype = as_float_dtype(dtype)
    a = ZERO_TO_INFINITY.checked(a, "a", dtype)
    shape = result_shape(shape, a=a)
    start = start_at(offset, shape)
    return _power(key, a, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _power(source: Source, a: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    # Below this floor every value is 0 anyway, and the derivative of 1 / a would overflow.
    a = jnp.maximum(ZERO_TO_INFINITY.or_nan(a, shape), float(np.finfo(a.dtype).tiny) ** 0.5)
    return narrowed(jnp.exp(draw_exponential(source, shape, dtype) * (-1 / a)), dtype)


def logdirichlet(
    key: jax.Array,
    alpha: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The logarithms of the shares that `dirichlet` draws, also where those underflow to 0.

    They are differentiable in `alpha`.

    Args:
        key: A random key.
        alpha: The finite concentrations, along the last axis. Each vector needs a positive one.
            A concentration of 0, or one just below 0 by rounding, gives -inf.
        shape: The batch shape, to which `alpha.shape[:-1]` broadcasts. By default that shape.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        out_sharding: How to shard the result.

    Returns:
        An array of shape `(*shape, alpha.shape[-1])`. An invalid traced vector gives NaNs.

    Examples:
        >>> logs = keyrng.logdirichlet(keyrng.key(0), [1e-4, 1e-4, 1e-4], (1000,))
        >>> bool(jnp.isfinite(logs).all()), bool((jnp.exp(logs) == 0).any())
        (True, True)
    """
    dtype = as_float_dtype(dtype)
    # Rounded first, or tiny float64 values would be rescaled, which changes the logarithms.
    alpha = as_floats(alpha, "alpha", working_dtype(dtype))
    alpha, shape = checked_concentrations(alpha, shape, dtype)
    return _logdirichlet(key, alpha, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _logdirichlet(source: Source, alpha: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    """The log-softmax of the logarithms of gamma values."""
    alpha = lax.broadcast_to_rank(alpha, len(shape))
    largest = lax.stop_gradient(alpha).max(-1, keepdims=True)
    is_absent = (alpha <= 0) & (alpha >= -ROUNDING * largest) & ~is_positive(alpha)
    alpha = jnp.where(is_absent, 0, lifted(alpha, largest))
    # Scales relative to the largest keep the digits of huge concentrations.
    unit = jnp.where(largest < np.inf, jnp.clip(largest, 1, 2.0**100), np.nan)
    logs = draw_relative_log(source, alpha, shape) + jnp.log(scale_of(alpha) / unit)
    # At tiny concentrations the logarithms go as 1 / alpha, so lifting those has shrunk them.
    logs = (logs - logs.max(-1, keepdims=True)) * lifted(jnp.ones_like(largest), largest)
    # The leading share is often within rounding of 1, so the others are summed without it.
    leads = logs == 0
    others = row_sums(jnp.where(leads, 0, jnp.exp(logs)))
    logs -= jnp.log1p(others + (row_sums(leads.astype(logs.dtype)) - 1))
    lowest = float(jnp.finfo(dtype).min)
    return narrowed(jnp.where(is_absent | ~(logs < lowest), logs, lowest), dtype)
