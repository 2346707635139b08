"""Uniform points in the unit ball of a p-norm."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from keyrng._src.arguments import (
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_shape,
    narrowed,
    result_shape,
)
from keyrng._src.arguments.domains import ABOVE_ZERO
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.keys.source import Source
from keyrng._src.laws.exponential import EXPONENTIAL
from keyrng._src.samplers.compiled import OutSharding, compiled
from keyrng._src.samplers.continuous.generalized_normal import draw_power_factors


def ball(
    key: jax.Array,
    d: int,
    p: Parameter = 2,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Uniform points in the unit ball of a `p`-norm.

    The method combines `gamma` draws in logarithms.

    Args:
        key: A random key.
        d: The number of dimensions.
        p: The norm's power, above 0. Infinity gives the cube. It broadcasts to `shape`.
        shape: The batch shape.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        out_sharding: How to shard the result.

    Returns:
        An array of shape `(*shape, d)`, with NaN where a traced `p` is not positive.

    Examples:
        >>> points = keyrng.ball(keyrng.key(0), 3, shape=(100,))
        >>> points.shape, bool((jnp.linalg.norm(points, axis=-1) <= 1).all())
        ((100, 3), True)
    """
    dtype = as_float_dtype(dtype)
    p = ABOVE_ZERO.checked(p, "p", dtype)
    dimensions = as_shape(d, "d")
    if len(dimensions) != 1:
        raise TypeError(f"d must be one integer, got {d!r}")
    shape = as_shape(result_shape(shape, p=p) + dimensions)
    return _ball(key, p, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _ball(source: Source, p: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    # Generalized normals g over (sum |g|**p + E)**(1/p): Barthe, Guedon, Mendelson and Naor, 2005.
    p = ABOVE_ZERO.or_nan(p[..., None], shape)
    uniform, log_gamma = draw_power_factors(source, p, shape)
    powers = accuracy.exp(
        log_gamma + jnp.minimum(p, jnp.finfo(p.dtype).max) * accuracy.log(abs(uniform))
    )
    slack = source.part(2).draw(EXPONENTIAL, (*shape[:-1], 1), p.dtype)
    total = powers.sum(-1, keepdims=True) + slack
    return narrowed(uniform * accuracy.exp((log_gamma - accuracy.log(total)) / p), dtype)
