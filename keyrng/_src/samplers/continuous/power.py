"""The power distribution."""

import jax
import jax.numpy as jnp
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
from keyrng._src.arguments.domains import ZERO_TO_INFINITY
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.keys.source import Source
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.continuous.inversion import draw_exponential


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

    The method is inversion. Values below about twice the smallest normal float are 0.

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
    return narrowed(accuracy.exp(draw_exponential(source, shape, dtype) * (-1 / a)), dtype)
