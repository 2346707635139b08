"""The multivariate normal distribution."""

import math
import weakref

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AbstractMesh
from jax.typing import DTypeLike

from keyrng._src.arguments import (
    Factorisation,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_floats,
    as_real,
    checks_values,
    extremes,
    has_known_nan,
    is_on_host,
    is_traced,
    known_value,
    narrowed,
    require,
    require_choice,
    result_shape,
    working_dtype,
)
from keyrng._src.arguments.domains import ANY_NUMBER, FINITE, of_shape
from keyrng._src.jax_support.workarounds.products import full_precision_einsum
from keyrng._src.jax_support.workarounds.sharding import sharded_like
from keyrng._src.keys.source import Source
from keyrng._src.laws.normal import NORMAL
from keyrng._src.numerics.covariance import covariance_root, is_triangle
from keyrng._src.samplers.compiled import OutSharding, compiled

# JAX arrays cannot change. So a covariance that has given draws needs no check again, which spares
# later eager calls the wait for their result.
_FACTORISED: weakref.WeakValueDictionary[tuple, jax.Array] = weakref.WeakValueDictionary()


def multivariate_normal(
    key: jax.Array,
    mean: Parameter,
    cov: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    method: Factorisation = "cholesky",
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Normal vectors with a given mean and covariance.

    The method multiplies normals by a root of `cov`. Where coordinates differ so much in scale that
    `"eigh"` or `"svd"` would miss a variance by more than 0.1 %, they factorise the correlations
    instead.

    Args:
        key: A random key.
        mean: The means, of shape (..., n).
        cov: The covariances, of shape (..., n, n). The symmetric part of each is used. It must be
            positive semi-definite up to rounding, which is taken to be under 1 % of the largest
            variance. A known triangular matrix is refused.
        shape: The batch shape, to which those of `mean` and `cov` broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or with x64 on float64 unless `mean` and `cov`
            are float32.
        method: How to take the root of `cov`. `"cholesky"` is fastest, but needs a `cov` that is
            positive definite after rounding. `"eigh"` and `"svd"` also take a singular one.
        out_sharding: How to shard the result.

    Returns:
        An array of shape `(*shape, n)`. A traced `cov` that the method cannot take gives NaN.

    Examples:
        >>> cov = [[2.0, 0.8], [0.8, 1.0]]
        >>> x = keyrng.multivariate_normal(keyrng.key(0), [0, 0], cov, (100_000,))
        >>> np.cov(x.T).round(1).tolist()
        [[2.0, 0.8], [0.8, 1.0]]
    """
    require_choice(method, "method", Factorisation)
    mean, cov, asked = as_real(mean, "mean"), as_real(cov, "cov"), as_float_dtype(dtype)
    work = working_dtype(asked)
    if dtype is None and work == np.float64 and _promotes_to_float32(mean, cov):
        asked = np.dtype(np.float32)
    shape = _batch_shape(shape, mean, cov)
    mean, matrices = ANY_NUMBER.checked(mean, "mean", work), as_floats(cov, "cov", work)
    draws = _multivariate_normal(
        key, mean, matrices, shape=shape, dtype=asked, method=method, out_sharding=out_sharding
    )
    # Only the factorisation itself can tell whether it succeeds, so this check follows the draw.
    if (id(cov), method, work) not in _FACTORISED and not is_traced(cov):
        refuse_triangle(matrices)
        ends = extremes(draws)
        if is_traced(draws) or (ends and math.isnan(ends[0])):
            check_covariance(matrices, method)
        elif ends and isinstance(cov, jax.Array):
            _FACTORISED[id(cov), method, work] = cov
    return draws


def _promotes_to_float32(*arrays: Numbers) -> bool:
    dtypes = [x.dtype for x in arrays if not getattr(x, "weak_type", False)]
    return np.float32 in dtypes and np.float64 not in dtypes


def _batch_shape(shape: ShapeLike | None, mean: Numbers, cov: Numbers) -> Shape:
    if mean.ndim < 1 or cov.shape[-2:] != mean.shape[-1:] * 2:
        raise ValueError(
            f"mean must have shape (..., n) and cov (..., n, n); got {mean.shape} and {cov.shape}"
        )
    shapes = {"a batch of means": mean.shape[:-1], "a batch of covariances": cov.shape[:-2]}
    batches = {name: of_shape(s) for name, s in shapes.items() if s}
    return result_shape(shape, **batches)


def refuse_triangle(cov: Numbers, name: str = "cov") -> None:
    """Raise if `cov` is known to be triangular, as a Cholesky factor is."""
    if (known := known_value(cov)) is not None and is_triangle(known):
        raise ValueError(f"{name} must be symmetric; pass the whole matrix, not a triangle")


def check_covariance(cov: Numbers, method: Factorisation, name: str = "cov") -> None:
    """Raise if `cov` is known and has no root. This also works while a program is being traced."""
    if not (checks_values() and is_on_host(cov)):
        return
    require(FINITE.contains, f"{name} must be finite in {cov.dtype}", **{name: cov})
    with jax.sharding.use_abstract_mesh(AbstractMesh((), ())), jax.ensure_compile_time_eval():
        known = jnp.asarray(np.asarray(cov))
        if not has_known_nan(covariance_root(known, method)):
            return
    if method != "cholesky":
        raise ValueError(f"{name} must be positive semi-definite")
    raise ValueError(
        f'{name} must be positive definite in {cov.dtype}; for a singular one pass method="eigh"'
    )


@compiled
def _multivariate_normal(
    source: Source,
    mean: jax.Array,
    cov: jax.Array,
    *,
    shape: Shape,
    dtype: np.dtype,
    method: Factorisation,
) -> jax.Array:
    normal = source.draw(NORMAL, (*shape, mean.shape[-1]), mean.dtype)
    root = covariance_root(cov, method)
    if root.ndim > 2:
        normal = sharded_like(normal, lax.broadcast_to_rank(root[..., 0], normal.ndim))
    centred = full_precision_einsum("...ij,...j->...i", root, normal)
    return narrowed(lax.broadcast_to_rank(mean, normal.ndim) + centred, dtype)
