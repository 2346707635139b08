"""The generalized normal distribution."""

import jax
import numpy as np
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
from keyrng._src.keys.source import Source
from keyrng._src.laws.uniform import SIGNED
from keyrng._src.numerics.elementary import times_exp
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.continuous.gamma_draws import draw_log_gamma


def generalized_normal(
    key: jax.Array,
    p: Parameter,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Values with density proportional to exp(-|x|**p).

    The method combines `gamma` draws in logarithms.

    Args:
        key: A random key.
        p: The power, above 0. Infinity gives uniform values on [-1, 1].
        shape: The shape of the result, to which `p` broadcasts.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `p` is not positive.

    Examples:
        >>> round(float(keyrng.generalized_normal(keyrng.key(0), 2, (100_000,)).var()), 1)
        0.5
    """
    dtype = as_float_dtype(dtype)
    p = ABOVE_ZERO.checked(p, "p", dtype)
    shape = result_shape(shape, p=p)
    start = start_at(offset, shape)
    return _generalized_normal(
        key, p, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


@compiled
def _generalized_normal(
    source: Source, p: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    p = ABOVE_ZERO.or_nan(p, shape)
    uniform, log_gamma = draw_power_factors(source, p, shape)
    # XLA would make a division into this product in long draws only, and so round them differently.
    return narrowed(times_exp(uniform, log_gamma * (1 / p)), dtype)


def draw_power_factors(source: Source, p: jax.Array, shape: Shape) -> tuple[jax.Array, jax.Array]:
    """U on [-1, 1] and log G of shape 1 + 1/p, for which U G**(1/p) is a generalized normal."""
    uniform = 2 * source.part(0).draw(SIGNED, shape, p.dtype)
    return uniform, draw_log_gamma(source.part(1), 1 + 1 / p, shape)
