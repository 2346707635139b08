"""The truncated normal."""

import jax
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    Numbers,
    Parameter,
    Precision,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_floats,
    cached_for_numbers,
    is_known_below,
    narrowed,
    require,
    require_choice,
    result_shape,
    working_dtype,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.truncated import (
    TRUNCATED_NORMAL,
    confined,
    interval_between,
    is_interval,
    slopes,
)
from keyrng._src.laws.uniform import SIGNED
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at


def truncated_normal(
    key: jax.Array,
    lower: Parameter,
    upper: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    mode: Precision = "low",
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard normal values given that they lie in (lower, upper), however far out or narrow.

    A bound is returned only if the dtype has no number between the two. Derivatives in the bounds
    keep each value's quantile fixed.

    The method is inversion of the tail's logarithm, or a series on a narrow interval.

    Args:
        key: A random key.
        lower: The lower bound, which may be -inf.
        upper: The upper bound, which may be inf.
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        mode: JAX's precision switch. Every value of it gives the accurate result.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where traced bounds are reversed or NaN.

    Examples:
        >>> round(float(keyrng.truncated_normal(keyrng.key(0), 15, jnp.inf, (10_000,)).mean()), 1)
        15.1
    """
    require_choice(mode, "mode", Precision)
    dtype = as_float_dtype(dtype)
    low, high = _checked_bounds(lower, upper, working_dtype(dtype))
    shape = result_shape(shape, lower=low, upper=high)
    start = start_at(offset, shape)
    return _truncated_normal(
        key, low, high, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


@cached_for_numbers
def _checked_bounds(lower: Parameter, upper: Parameter, work: np.dtype) -> tuple[Numbers, Numbers]:
    low, high = as_floats(lower, "lower", work), as_floats(upper, "upper", work)
    if is_known_below(low, high):
        return low, high
    result_shape(None, lower=low, upper=high)
    rule = "lower must not exceed upper, and a finite number must lie from one to the other"
    require(is_interval, rule, lower=low, upper=high)
    return low, high


@compiled
def _truncated_normal(
    source: Source, *bounds: jax.Array, shape: Shape, dtype: np.dtype
) -> jax.Array:
    lower, upper = (jax.lax.broadcast_to_rank(bound, len(shape)) for bound in bounds)
    value = source.draw(TRUNCATED_NORMAL, shape, lower.dtype, lower, upper)
    if dtype != value.dtype:
        value = confined(value, jax.lax.stop_gradient(lower), jax.lax.stop_gradient(upper), dtype)
    # The same uniforms once more. Unless a derivative needs them, they are never computed.
    signed = source.draw(SIGNED, shape, lower.dtype)
    return narrowed(_following_bounds(value, signed, lower, upper), dtype)


@jax.custom_jvp
def _following_bounds(
    value: jax.Array, signed: jax.Array, lower: jax.Array, upper: jax.Array
) -> jax.Array:
    """The value, with the derivatives that keep its quantile fixed."""
    return value


@_following_bounds.defjvp
def _following_bounds_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    value, (_, signed, lower, upper) = _following_bounds(*primals), primals
    by_lower, by_upper = slopes(value, signed, interval_between(lower, upper))
    return value, by_lower * tangents[2] + by_upper * tangents[3]
