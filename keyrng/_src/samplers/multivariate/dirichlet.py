"""Dirichlet vectors and their logarithms."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng._src.arguments import (
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_floats,
    as_real,
    as_shape,
    lies_between,
    narrowed,
    require,
    result_shape,
    working_dtype,
)
from keyrng._src.arguments.domains import of_shape
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.jax_support.workarounds.row_sums import row_sums
from keyrng._src.keys.source import Source
from keyrng._src.numerics.gamma_slope import scale_of
from keyrng._src.numerics.ranges import ROUNDING, is_positive, lifted, within_float32
from keyrng._src.samplers.compiled import OutSharding, compiled
from keyrng._src.samplers.continuous.beta import may_leave_float32, unit_for
from keyrng._src.samplers.continuous.gamma_draws import draw_relative_log


def dirichlet(
    key: jax.Array,
    alpha: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Dirichlet vectors: proportions that sum to 1.

    The method combines `gamma` draws in logarithms. `logdirichlet` holds the entries that
    underflow.

    Args:
        key: A random key.
        alpha: The finite concentrations, along the last axis. Each vector needs a positive one.
            A concentration of 0, or one just below 0 by rounding, gives a proportion of 0.
        shape: The batch shape, to which `alpha.shape[:-1]` broadcasts. By default that shape.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        out_sharding: How to shard the result.

    Returns:
        An array of shape `(*shape, alpha.shape[-1])`. An invalid traced vector gives NaN.

    Examples:
        >>> shares = keyrng.dirichlet(keyrng.key(0), [1, 2, 7], (100_000,))
        >>> [round(mean, 2) for mean in shares.mean(0).tolist()]
        [0.1, 0.2, 0.7]
    """
    dtype = as_float_dtype(dtype)
    alpha, shape = checked_concentrations(alpha, shape, dtype)
    return _dirichlet(key, alpha, shape=shape, dtype=dtype, out_sharding=out_sharding)


def checked_concentrations(
    alpha: Parameter, shape: ShapeLike | None, dtype: np.dtype
) -> tuple[Numbers, Shape]:
    """A Dirichlet distribution's `alpha` in the working dtype, and the shape of the result."""
    alpha = as_real(alpha, "alpha")
    if alpha.ndim == 0 or alpha.shape[-1] == 0:
        raise ValueError(
            f"alpha must have a last axis with an entry per component, got shape {alpha.shape}"
        )
    if may_leave_float32(dtype, alpha):
        alpha = within_float32(alpha, alpha.max(-1, keepdims=True))
    alpha = as_floats(alpha, "alpha", working_dtype(dtype))
    _check_concentrations(alpha)
    vectors = of_shape(alpha.shape[:-1])
    shape = result_shape(shape, **{"alpha's vectors": vectors})
    return alpha, as_shape((*shape, alpha.shape[-1]))


def _check_concentrations(alpha: Numbers) -> None:
    if lies_between(0, np.inf, alpha):
        return
    require(
        lambda known: (known >= -ROUNDING * known.max(-1, keepdims=True)) & (known < np.inf),
        f"alpha must be at least 0 and finite in {alpha.dtype}",
        alpha=alpha,
    )
    rule = "alpha must have a positive entry in each vector"
    require(lambda known: is_positive(known).any(-1), rule, alpha=alpha)


@compiled
def _dirichlet(source: Source, alpha: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Gamma values over their sum, by a softmax of their logarithms."""
    alpha = lax.broadcast_to_rank(alpha, len(shape))
    largest = lax.stop_gradient(alpha).max(-1, keepdims=True)
    alpha = lifted(jnp.where((alpha < 0) & (alpha >= -ROUNDING * largest), 0, alpha), largest)
    logs = draw_relative_log(source, alpha, shape)
    scales = scale_of(alpha) * jnp.where(largest < np.inf, unit_for(largest), np.nan)
    # The derivative goes through the maximum: at tiny shapes it cancels a huge term exactly.
    weights = scales * accuracy.exp(logs - logs.max(-1, keepdims=True))
    return narrowed(weights / weights.sum(-1, keepdims=True), dtype)


def logdirichlet(
    key: jax.Array,
    alpha: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The logarithms of the proportions that `dirichlet` draws, also where those underflow to 0.

    They are differentiable in `alpha`.

    They are the log-softmax of the same gamma draws, and stop at the dtype's lowest number.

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
    logs = draw_relative_log(source, alpha, shape) + accuracy.log(scale_of(alpha) / unit)
    # At tiny concentrations the logarithms go as 1 / alpha, so lifting those has shrunk them.
    logs = (logs - logs.max(-1, keepdims=True)) * lifted(jnp.ones_like(largest), largest)
    # The leading share is often within rounding of 1, so the others are summed without it.
    leads = logs == 0
    others = row_sums(jnp.where(leads, 0, accuracy.exp(logs)))
    logs -= accuracy.log1p(others + (row_sums(leads.astype(logs.dtype)) - 1))
    lowest = float(jnp.finfo(dtype).min)
    return narrowed(jnp.where(is_absent | ~(logs < lowest), logs, lowest), dtype)
