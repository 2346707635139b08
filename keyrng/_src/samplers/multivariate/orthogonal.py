"""Haar-distributed orthogonal and unitary matrices."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from keyrng._src.arguments import (
    COMPLEX,
    EVERY_FLOAT,
    Shape,
    ShapeLike,
    as_dtype,
    as_shape,
    working_dtype,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.normal import NORMAL
from keyrng._src.samplers.compiled import OutSharding, compiled
from keyrng._src.samplers.continuous.normal import draw_complex_normal


def orthogonal(
    key: jax.Array,
    n: int,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    m: int | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Uniformly random orthogonal matrices. Whichever are fewer, rows or columns, are orthonormal.

    The method is the QR decomposition of a matrix of normals.

    Args:
        key: A random key.
        n: The number of rows.
        shape: The batch shape.
        dtype: A float dtype, or a complex one for unitary matrices. The default is float32, or
            float64 with x64 on.
        m: The number of columns. By default `n`.
        out_sharding: How to shard the result.

    Returns:
        An array of shape `(*shape, n, m)`.

    Examples:
        >>> q = keyrng.orthogonal(keyrng.key(0), 3)
        >>> np.allclose(q @ q.T, np.eye(3), atol=1e-5)
        True
    """
    sides = as_shape((n,), "n") + as_shape((n if m is None else m,), "m")
    shape, dtype = as_shape(as_shape(shape) + sides), as_dtype(dtype, EVERY_FLOAT + COMPLEX, float)
    return _orthogonal(key, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _orthogonal(source: Source, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    is_wide = shape[-2] < shape[-1]
    tall = (*shape[:-2], shape[-1], shape[-2]) if is_wide else shape
    if dtype in COMPLEX:
        normal = draw_complex_normal(source, tall, dtype)
    else:
        normal = source.draw(NORMAL, tall, working_dtype(dtype))
    q, r = jnp.linalg.qr(normal)
    # QR is unique, and so unbiased, only once r's diagonal is positive (Mezzadri, 2007).
    diagonal = r.diagonal(0, -2, -1)[..., None, :]
    q *= jnp.where(diagonal == 0, 1, jnp.sign(diagonal))
    return (q.mT if is_wide else q).astype(dtype)
