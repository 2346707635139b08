"""The beta distribution, as a ratio of gamma values."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    Exactness,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_floats,
    as_real,
    cached_for_numbers,
    lies_between,
    narrowed,
    require,
    require_choice,
    result_shape,
    working_dtype,
)
from keyrng._src.arguments.domains import ZERO_TO_INFINITY
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.keys.source import Source
from keyrng._src.numerics.gamma_slope import scale_of
from keyrng._src.numerics.ranges import lifted, within_float32
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.continuous.gamma_draws import (
    draw_relative_log,
)


def beta(
    key: jax.Array,
    a: Parameter,
    b: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: Exactness = "exact",
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Beta values in [0, 1], with density proportional to x**(a - 1) (1 - x)**(b - 1).

    At tiny concentrations most values round to 0 or 1, in the right proportion.

    The method combines two `gamma` draws in logarithms.

    Args:
        key: A random key.
        a: The first concentration, from 0 to infinity.
        b: The second. The two must not both be 0, nor both be infinite.
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        method: `"exact"` or `"approximate"`, as in JAX. Both give the exact distribution.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where traced concentrations are invalid.

    Examples:
        >>> round(float(keyrng.beta(keyrng.key(0), 2, 3, (100_000,)).mean()), 2)
        0.4
    """
    require_choice(method, "method", Exactness)
    dtype = as_float_dtype(dtype)
    a, b = _checked_beta_shapes(a, b, dtype)
    shape = result_shape(shape, a=a, b=b)
    start = start_at(offset, shape)
    return _beta(key, a, b, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@cached_for_numbers
def _checked_beta_shapes(a: Any, b: Any, dtype: np.dtype) -> tuple[Numbers, Numbers]:
    a, b = as_real(a, "a"), as_real(b, "b")
    if lies_between(1e-25, 1e38, a) and lies_between(1e-25, 1e38, b):
        return as_floats(a, "a", working_dtype(dtype)), as_floats(b, "b", working_dtype(dtype))
    result_shape(None, a=a, b=b)
    if may_leave_float32(dtype, a, b):
        a, b = (np.asarray(within_float32(x, np.maximum(a, b, dtype=float))) for x in (a, b))
    a, b = ZERO_TO_INFINITY.checked(a, "a", dtype), ZERO_TO_INFINITY.checked(b, "b", dtype)
    require(
        lambda a, b: (a != b) | ((a > 0) & (a < np.inf)),
        "a and b must not both be 0, nor both be infinite",
        a=a,
        b=b,
    )
    return a, b


def may_leave_float32(dtype: np.dtype, *shapes: Numbers) -> bool:
    """Whether float64 shapes on the host are about to be narrowed to float32."""
    is_numpy = all(isinstance(x, np.ndarray) for x in shapes)
    return dtype != np.float64 and is_numpy and any(x.dtype == np.float64 for x in shapes)


@compiled
def _beta(
    source: Source, a: jax.Array, b: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    """x / (x + y) for two gamma values, which are compared in logarithms."""
    a, b = (ZERO_TO_INFINITY.or_nan(parameter, shape) for parameter in (a, b))
    largest = jnp.maximum(a, b)
    # Shapes of inf and a finite one have the limit of 1 and 0. Two infinite ones have none.
    a, b = (
        jnp.where(largest == np.inf, (other < np.inf).astype(own.dtype), lifted(own, largest))
        for own, other in ((a, b), (b, a))
    )
    lead = draw_relative_log(source.part(0), a, shape) - draw_relative_log(source.part(1), b, shape)
    is_behind = lead < 0
    decay = accuracy.exp(jnp.where(is_behind, lead, -lead))
    unit = unit_for(largest)
    first = scale_of(a) * unit * jnp.where(is_behind, decay, 1)
    second = scale_of(b) * unit * jnp.where(is_behind, 1, decay)
    # Working out the smaller share keeps values and derivatives accurate near 1 too.
    is_low = first < second
    share = jnp.where(is_low, first, second) / (first + second)
    return narrowed(jnp.where(is_low, share, 1 - share), dtype)


def unit_for(largest: jax.Array) -> jax.Array:
    """A power of two that keeps a sum of draws finite, given their largest shape."""
    return jnp.where(largest > 2.0**64, largest.dtype.type(2.0**-64), 1)
