"""The log-normal distribution."""

import math
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    COMPLEX,
    EVERY_FLOAT,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    result_shape,
)
from keyrng._src.arguments.domains import ANY_NUMBER
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.keys.source import Source
from keyrng._src.laws.quantiles import LOGNORMAL
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.continuous.inversion import inverted
from keyrng._src.samplers.continuous.normal import draw_complex_normal


def lognormal(
    key: jax.Array,
    sigma: Parameter = 1.0,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Log-normal values: exp(sigma * z) for a standard normal z.

    The method is inversion, from the nearer tail and with the whole random word.

    Args:
        key: A random key.
        sigma: The standard deviation of the logarithm. Its sign does not change the distribution.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float or complex dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `sigma` is NaN.

    Examples:
        >>> round(float(jnp.log(keyrng.lognormal(keyrng.key(0), 0.5, (100_000,))).std()), 2)
        0.5
    """
    dtype = as_dtype(dtype, EVERY_FLOAT + COMPLEX, float)
    sigma = ANY_NUMBER.checked(
        sigma, "sigma", np.finfo(dtype).dtype if dtype.kind == "c" else dtype
    )
    shape = result_shape(shape, sigma=sigma)
    start = start_at(offset, shape)
    place: dict[str, Any] = {"shape": shape, "start": start, "out_sharding": out_sharding}
    if dtype.kind == "c":
        return _complex_lognormal(key, sigma, dtype=dtype, **place)
    return inverted(key, sigma, law=LOGNORMAL, dtype=dtype, **place)


@compiled
def _complex_lognormal(
    source: Source, sigma: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    normal = draw_complex_normal(source, shape, dtype) * math.sqrt(0.5)
    return accuracy.exp(lax.broadcast_to_rank(sigma, len(shape)).astype(dtype) * normal)
