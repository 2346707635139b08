"""Samplers built from normal values. Narrower floats are computed in float32."""

import math
import weakref
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AbstractMesh
from jax.typing import ArrayLike, DTypeLike

from keyrng._arguments import (
    COMPLEX,
    EVERY_FLOAT,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    as_float_dtype,
    as_floats,
    as_real,
    as_shape,
    cached_for_numbers,
    checks_values,
    extremes,
    is_on_host,
    is_traced,
    lies_between,
    narrowed,
    require,
    require_choice,
    result_shape,
    working_dtype,
)
from keyrng.laws.normal import NORMAL
from keyrng.laws.quantiles import LOGNORMAL
from keyrng.laws.wald import WALD, wald_slope
from keyrng.numerics.covariance import covariance_root, is_symmetric
from keyrng.samplers.compiled import OutSharding, compiled, start_at
from keyrng.samplers.domains import (
    ANY_NUMBER,
    FINITE,
    ZERO_TO_INFINITY,
    of_shape,
)
from keyrng.samplers.inversion import draw_exponential, inverted
from keyrng.source import Source

# JAX arrays cannot change. So a covariance that has given draws needs no check again, which spares
# later eager calls the wait for their result.
_FACTORISED: weakref.WeakValueDictionary[tuple, jax.Array] = weakref.WeakValueDictionary()


def _draw_complex_normal(source: Source, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Complex values whose real and imaginary parts are standard normal."""
    return lax.complex(
        *(source.part(i).draw(NORMAL, shape, np.finfo(dtype).dtype) for i in range(2))
    )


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
    normal = _draw_complex_normal(source, shape, dtype) * math.sqrt(0.5)
    return jnp.exp(lax.broadcast_to_rank(sigma, len(shape)).astype(dtype) * normal)


def _draw_signed_maxwell(source: Source, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Two squared normals add up to twice an exponential. The third also gives the sign."""
    third = source.part(0).draw(NORMAL, shape, working_dtype(dtype))
    square = third * third + 2 * draw_exponential(source, shape, dtype)
    return jnp.copysign(jnp.sqrt(square), third)


def maxwell(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Maxwell values: the lengths of standard normal vectors in three dimensions.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        An array of that shape and dtype.

    Examples:
        >>> round(float(keyrng.maxwell(keyrng.key(0), (100_000,)).mean()), 1)
        1.6
    """
    shape, dtype = as_shape(shape), as_float_dtype(dtype)
    start = start_at(offset, shape)
    return _maxwell(key, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _maxwell(source: Source, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return narrowed(abs(_draw_signed_maxwell(source, shape, dtype)), dtype)


def double_sided_maxwell(
    key: jax.Array,
    loc: Parameter,
    scale: Parameter,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
) -> jax.Array:
    """loc + scale * x, where x is a `maxwell` value with a random sign.

    Args:
        key: A random key.
        loc: The centre.
        scale: The scale. Its sign does not change the distribution.
        shape: The leading axes of the result. As in JAX, and unlike in other samplers, the
            parameters' common shape is appended.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.

    Returns:
        The values, with NaN where a traced parameter is NaN, or where both are infinite.

    Examples:
        >>> keyrng.double_sided_maxwell(keyrng.key(0), jnp.zeros(3), 2, (5,)).shape
        (5, 3)
    """
    dtype = as_float_dtype(dtype)
    loc, scale = _checked_loc_and_scale(loc, scale, working_dtype(dtype))
    shape = as_shape(shape) + result_shape(None, loc=loc, scale=scale)
    start = start_at(offset, shape)
    return _double_sided_maxwell(key, loc, scale, shape=shape, dtype=dtype, start=start)


@cached_for_numbers
def _checked_loc_and_scale(loc: Any, scale: Any, work: np.dtype) -> tuple[Numbers, Numbers]:
    loc, scale = ANY_NUMBER.checked(loc, "loc", work), as_floats(scale, "scale", work)
    if not lies_between(-np.inf, np.inf, scale):
        ANY_NUMBER.checked(scale, "scale", work)
        result_shape(None, loc=loc, scale=scale)
        require(_has_finite, "loc and scale must not both be infinite", loc=loc, scale=scale)
    return loc, scale


def _has_finite(loc: Any, scale: Any) -> Any:
    return FINITE.contains(loc) | FINITE.contains(scale)


@compiled
def _double_sided_maxwell(
    source: Source, *parameters: jax.Array, shape: Shape, dtype: np.dtype
) -> jax.Array:
    loc, scale = (lax.broadcast_to_rank(x, len(shape)) for x in parameters)
    values = loc + scale * _draw_signed_maxwell(source, shape, dtype)
    return narrowed(jnp.where(_has_finite(loc, scale), values, np.nan), dtype)


def wald(
    key: jax.Array,
    mean: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Wald values: inverse Gaussian values of shape parameter 1.

    Derivatives in `mean` keep each value's quantile fixed, and are unbiased.

    Args:
        key: A random key.
        mean: The mean, from 0 to infinity, which gives the Levy distribution.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `mean` is negative.

    Examples:
        >>> round(float(keyrng.wald(keyrng.key(0), 0.5, (100_000,)).mean()), 2)
        0.5
    """
    dtype = as_float_dtype(dtype)
    mean = ZERO_TO_INFINITY.checked(mean, "mean", dtype)
    shape = result_shape(shape, mean=mean)
    start = start_at(offset, shape)
    return _wald(key, mean, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _wald(source: Source, mean: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    mean = lax.broadcast_to_rank(mean, len(shape))
    return narrowed(_follow_wald(mean, source.draw(WALD, shape, mean.dtype, mean)), dtype)


@jax.custom_jvp
def _follow_wald(mean: jax.Array, value: jax.Array) -> jax.Array:
    """A draw of `WALD`, with its derivative in the mean."""
    return value


@_follow_wald.defjvp
def _follow_wald_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    value = _follow_wald(*primals)
    return value, wald_slope(value, primals[0]) * tangents[0]


def multivariate_normal(
    key: jax.Array,
    mean: Parameter,
    cov: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    method: str = "cholesky",
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Normal vectors with a given mean and covariance.

    Args:
        key: A random key.
        mean: The means, of shape (..., n).
        cov: The covariances, of shape (..., n, n). They must be symmetric and positive
            semi-definite up to rounding, which is taken to be under 1 % of the largest variance.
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
    require_choice(method, "method", ("cholesky", "eigh", "svd"))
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


def check_covariance(cov: Numbers, method: str, name: str = "cov") -> None:
    """Raise if `cov` is known and has no root. This also works while a program is being traced."""
    if not (checks_values() and is_on_host(cov)):
        return
    require(FINITE.contains, f"{name} must be finite in {cov.dtype}", **{name: cov})
    with jax.sharding.use_abstract_mesh(AbstractMesh((), ())), jax.ensure_compile_time_eval():
        known = jnp.asarray(np.asarray(cov))
        if not any(map(math.isnan, extremes(covariance_root(known, method)) or ())):
            return
        if not is_symmetric(known).all():
            raise ValueError(f"{name} must be symmetric; pass the whole matrix, not a triangle")
    if method != "cholesky":
        raise ValueError(f"{name} must be positive semi-definite")
    raise ValueError(
        f'{name} must be positive definite in {cov.dtype}; for a singular one pass method="eigh"'
    )


@compiled
def _multivariate_normal(
    source: Source, mean: jax.Array, cov: jax.Array, *, shape: Shape, dtype: np.dtype, method: str
) -> jax.Array:
    normal = source.draw(NORMAL, (*shape, mean.shape[-1]), mean.dtype)
    # A GPU's default for float32 products keeps only ten bits.
    centred = jnp.einsum(
        "...j,...ij->...i", normal, covariance_root(cov, method), precision="highest"
    )
    return narrowed(lax.broadcast_to_rank(mean, normal.ndim) + centred, dtype)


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
        normal = _draw_complex_normal(source, tall, dtype)
    else:
        normal = source.draw(NORMAL, tall, working_dtype(dtype))
    q, r = jnp.linalg.qr(normal)
    # QR is unique, and so unbiased, only once r's diagonal is positive (Mezzadri, 2007).
    diagonal = r.diagonal(0, -2, -1)[..., None, :]
    q *= jnp.where(diagonal == 0, 1, jnp.sign(diagonal))
    return (q.mT if is_wide else q).astype(dtype)
