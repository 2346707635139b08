"""Normal floats."""

import math

import jax
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    COMPLEX,
    EVERY_FLOAT,
    SMALL_FLOATS,
    Precision,
    Shape,
    ShapeLike,
    as_dtype,
    as_shape,
    require_choice,
    working_dtype,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import BITS
from keyrng._src.laws.normal import NORMAL, full_tailed_normal
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at

"""The values of JAX's `mode=` switches."""


def normal(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    mode: Precision = None,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard normal values, real or complex.

    The method is inversion, within 3 ulp in float32 and 6 in float64. Off the CPU, float32 takes a
    polynomial with no table, within 2.6 eps (|x| + 1). `t`, `multivariate_normal` and `orthogonal`
    build on the default mode, and inherit its tails.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: A float or complex dtype. The default is JAX's default float. Dtypes narrower than
            float32 are computed in float32 and rounded to nearest.
        mode: With `None` or `"low"`, values end near 5.4 in float32 and 8.3 in float64, as JAX's
            do. `"high"` and `"highest"` are one slower draw from 64 bits, which is exactly
            symmetric and reaches 9.15.
        offset: Give the elements from this index on, in row-major order, of a longer draw.
        out_sharding: How to shard the result.

    Returns:
        An array of this shape and dtype. A complex value has a variance of 1/2 in each part.

    Examples:
        >>> [round(x, 3) for x in keyrng.normal(keyrng.key(0), 3, "float32").tolist()]
        [1.623, 2.025, -0.434]
    """
    require_choice(mode, "mode", Precision)
    shape, dtype = as_shape(shape), as_dtype(dtype, EVERY_FLOAT + COMPLEX, float)
    static = {"shape": shape, "dtype": dtype, "full_tails": mode in ("high", "highest")}
    return _normal(key, **static, start=start_at(offset, shape), out_sharding=out_sharding)


@compiled
def _normal(source: Source, *, shape: Shape, dtype: np.dtype, full_tails: bool) -> jax.Array:
    if dtype not in COMPLEX:
        return _real_normal(source, shape, dtype, full_tails)
    half = np.finfo(dtype).dtype
    real, imaginary = (_real_normal(source.part(i), shape, half, full_tails) for i in range(2))
    return lax.complex(real, imaginary) * math.sqrt(0.5)


def _real_normal(source: Source, shape: Shape, dtype: np.dtype, full_tails: bool) -> jax.Array:
    if full_tails:
        high, low = (part.draw(BITS, shape, np.uint32) for part in (source, source.part(0)))
        return full_tailed_normal(high, low, working_dtype(dtype)).astype(dtype)
    return source.draw(NORMAL, shape, np.float32 if dtype in SMALL_FLOATS else dtype).astype(dtype)


def draw_complex_normal(source: Source, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Complex values whose real and imaginary parts are standard normal."""
    return lax.complex(
        *(source.part(i).draw(NORMAL, shape, np.finfo(dtype).dtype) for i in range(2))
    )
