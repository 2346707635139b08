"""Wishart matrices."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng._src.arguments import (
    Factorisation,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_floats,
    as_shape,
    has_known_nan,
    is_traced,
    narrowed,
    require,
    require_choice,
    result_shape,
    working_dtype,
)
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.jax_support.workarounds.products import full_precision_einsum
from keyrng._src.keys.source import Source
from keyrng._src.laws.normal import NORMAL
from keyrng._src.numerics.covariance import covariance_root
from keyrng._src.numerics.gamma_slope import scale_of
from keyrng._src.samplers.compiled import OutSharding, compiled
from keyrng._src.samplers.continuous.gamma_draws import draw_relative_log
from keyrng._src.samplers.multivariate.normal import check_covariance, refuse_triangle


def wishart(
    key: jax.Array,
    df: Parameter,
    scale: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: Factorisation = "cholesky",
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Wishart matrices: sums of the outer products of `df` normal vectors of covariance `scale`.

    They are differentiable in both parameters.

    The method is Bartlett's decomposition.

    Args:
        key: A random key.
        df: The degrees of freedom: any finite number above n - 1, or a whole number from 0 to
            n - 1, which gives matrices of that rank.
        scale: Covariances of shape (..., n, n), as for `multivariate_normal`.
        shape: The batch shape, to which `df` and `scale.shape[:-2]` broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        method: How to take the root of `scale`. `"cholesky"` needs it to be positive definite.
            `"eigh"` and `"svd"` also take a singular one.
        out_sharding: How to shard the result.

    Returns:
        Symmetric matrices, of shape `(*shape, n, n)`. Invalid traced parameters give NaN.

    Examples:
        >>> draws = keyrng.wishart(keyrng.key(0), 4, [[1.0, 0.5], [0.5, 2.0]], (100_000,))
        >>> draws.mean(0).round().tolist()
        [[4.0, 2.0], [2.0, 8.0]]
    """
    require_choice(method, "method", Factorisation)
    dtype = as_float_dtype(dtype)
    work = working_dtype(dtype)
    df, scale = as_floats(df, "df", work), as_floats(scale, "scale", work)
    if scale.ndim < 2 or scale.shape[-1] != scale.shape[-2]:
        raise ValueError(f"scale must have shape (..., n, n), got {scale.shape}")
    n = scale.shape[-1]
    rule = f"df must be finite and above {n - 1}, or a whole number of at least 0"
    require(lambda known: _is_valid(known, n), rule, df=df)
    refuse_triangle(scale, "scale")
    matrices = jax.ShapeDtypeStruct(scale.shape[:-2], work)
    shape = as_shape((*result_shape(shape, df=df, **{"scale's matrices": matrices}), n, n))
    draws = _wishart(
        key, df, scale, shape=shape, dtype=dtype, method=method, out_sharding=out_sharding
    )
    # The check factorises `scale` again, so it is left out where the draws show that all is well.
    if is_traced(draws) or has_known_nan(draws):
        check_covariance(scale, method, "scale")
    return draws


def _is_valid(df: Numbers, n: int) -> Numbers:
    return (df >= 0) & (df < np.inf) & ((df > n - 1) | (df == df.round()))


@compiled
def _wishart(
    source: Source,
    df: jax.Array,
    scale: jax.Array,
    *,
    shape: Shape,
    dtype: np.dtype,
    method: Factorisation,
) -> jax.Array:
    """Bartlett's decomposition (1933): a triangle of normals, with chi values on its diagonal."""
    *batch, n, _ = shape
    df = lax.broadcast_to_rank(df[..., None, None], len(shape))
    column = lax.broadcast_to_rank(lax.iota(df.dtype, n), len(shape))
    row, half = column.mT, (df - column) / 2
    is_used = half > 0
    half = jnp.where(is_used, half, 1)
    # Through the logarithm, whose derivative stays finite where a gamma value underflows.
    logs = draw_relative_log(source, half, (*batch, 1, n))
    chi = jnp.sqrt(2 * scale_of(half)) * accuracy.exp(logs / 2)
    normal = source.part(0).draw(NORMAL, shape, df.dtype)
    triangle = jnp.where(is_used & (row >= column), jnp.where(row == column, chi, normal), 0)

    root = lax.broadcast_to_rank(covariance_root(scale, method), len(shape))
    factor = full_precision_einsum("...ij,...jk->...ik", root, triangle)
    product = full_precision_einsum("...ij,...kj->...ik", factor, factor)
    symmetric = jnp.where(row >= column, product, product.mT)
    return narrowed(jnp.where(_is_valid(df, n), symmetric, np.nan), dtype)
