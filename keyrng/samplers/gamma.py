"""The gamma distribution and its relatives."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng._arguments import (
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_shape,
    require,
    require_choice,
    result_shape,
)
from keyrng.laws.exponential import EXPONENTIAL
from keyrng.laws.gamma import GAMMA, RELATIVE_LOG
from keyrng.laws.normal import NORMAL
from keyrng.laws.uniform import SIGNED
from keyrng.numerics.elementary import times_exp
from keyrng.numerics.gamma_slope import relative_log_slope, scale_of
from keyrng.samplers.compiled import OutSharding, compiled
from keyrng.samplers.domains import NON_NEGATIVE, POSITIVE, Domain
from keyrng.source import Source

_METHODS = ("exact", "approximate")
_POWER = Domain("positive and not subnormal", lambda x: x >= np.finfo(x.dtype).tiny)


def gamma(
    key: jax.Array,
    a: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: str = "exact",
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Gamma values of shape `a` and scale 1, with density proportional to x**(a - 1) exp(-x).

    Values below the smallest normal float are 0, as is every value for `a` = 0; `loggamma` holds
    them. A traced `a` that is negative or not finite gives NaN. Derivatives in `a` keep each
    value's quantile fixed. Either `method` gives the exact law.
    """
    require_choice(method, "method", _METHODS)
    dtype = as_float_dtype(dtype)
    a = NON_NEGATIVE.checked(a, "a", dtype)
    return _gamma(key, a, shape=result_shape(shape, a=a), dtype=dtype, out_sharding=out_sharding)


@compiled
def _gamma(source: Source, a: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return _draw_gamma(source, a, shape).astype(dtype)


def loggamma(
    key: jax.Array,
    a: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: str = "exact",
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The logarithms of the values that `gamma` draws, also where those underflow.

    `a` = 0 gives -inf. A traced `a` that is negative or not finite gives NaN.
    """
    require_choice(method, "method", _METHODS)
    dtype = as_float_dtype(dtype)
    a = NON_NEGATIVE.checked(a, "a", dtype)
    return _loggamma(key, a, shape=result_shape(shape, a=a), dtype=dtype, out_sharding=out_sharding)


@compiled
def _loggamma(source: Source, a: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return _draw_log(source, _aligned(a, shape), shape).astype(dtype)


def chisquare(
    key: jax.Array,
    df: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: str = "exact",
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Chi-squared values with `df` degrees of freedom: twice `gamma` of shape `df` / 2.

    A traced `df` that is not positive and finite gives NaN.
    """
    require_choice(method, "method", _METHODS)
    dtype = as_float_dtype(dtype)
    df = POSITIVE.checked(df, "df", dtype)
    shape = result_shape(shape, df=df)
    return _chisquare(key, df, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _chisquare(source: Source, df: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return (2 * _draw_gamma(source, _half(df), shape)).astype(dtype)


def beta(
    key: jax.Array,
    a: Parameter,
    b: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: str = "exact",
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Beta values in [0, 1], with density proportional to x**(a - 1) (1 - x)**(b - 1).

    At tiny shapes most values round to 0 or 1, in the right proportion. Traced shapes that are not
    positive and finite give NaN.
    """
    require_choice(method, "method", _METHODS)
    dtype = as_float_dtype(dtype)
    a, b = POSITIVE.checked(a, "a", dtype), POSITIVE.checked(b, "b", dtype)
    shape = result_shape(shape, a=a, b=b)
    return _beta(key, a, b, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _beta(
    source: Source, a: jax.Array, b: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    a, b = (POSITIVE.or_nan(parameter, shape) for parameter in (a, b))
    lead = _draw_relative_log(source.part(0), a, shape) - _draw_relative_log(
        source.part(1), b, shape
    )
    is_behind = lead < 0
    decay = jnp.exp(jnp.where(is_behind, lead, -lead))
    unit = _unit_for(jnp.maximum(a, b))
    first = scale_of(a) * unit * jnp.where(is_behind, decay, 1)
    second = scale_of(b) * unit * jnp.where(is_behind, 1, decay)
    # Working out the smaller share keeps values and derivatives accurate near 1 too.
    is_low = first < second
    share = jnp.where(is_low, first, second) / (first + second)
    return jnp.where(is_low, share, 1 - share).astype(dtype)


def dirichlet(
    key: jax.Array,
    alpha: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Dirichlet vectors of concentrations `alpha`, with shape `(*shape, alpha.shape[-1])`.

    A concentration of 0 gives a component of 0. A traced vector that is all zero, or has an entry
    that is negative or not finite, gives NaN throughout.
    """
    dtype = as_float_dtype(dtype)
    alpha = NON_NEGATIVE.checked(alpha, "alpha", dtype)
    if alpha.ndim == 0 or alpha.shape[-1] == 0:
        raise ValueError(
            f"alpha must have a last axis with an entry per component, got shape {alpha.shape}"
        )
    require(
        lambda known: POSITIVE.contains(known).any(-1),
        "alpha must have a positive entry in each vector",
        alpha=alpha,
    )
    vectors = jax.ShapeDtypeStruct(alpha.shape[:-1], alpha.dtype)
    shape = result_shape(shape, **{"alpha's vectors": vectors})
    shape = as_shape((*shape, alpha.shape[-1]))
    return _dirichlet(key, alpha, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _dirichlet(source: Source, alpha: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    alpha = _aligned(alpha, shape)
    logs = _draw_relative_log(source, alpha, shape)
    scales = scale_of(alpha) * _unit_for(alpha.max(-1, keepdims=True))
    # The derivative goes through the maximum: at tiny shapes it cancels a huge term exactly.
    weights = scales * jnp.exp(logs - logs.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True)).astype(dtype)


def t(
    key: jax.Array,
    df: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Student's t values with `df` degrees of freedom.

    Values beyond the dtype's range, which a tiny `df` makes common, are infinite. A traced `df`
    that is not positive and finite gives NaN.
    """
    dtype = as_float_dtype(dtype)
    df = POSITIVE.checked(df, "df", dtype)
    return _t(key, df, shape=result_shape(shape, df=df), dtype=dtype, out_sharding=out_sharding)


@compiled
def _t(source: Source, df: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    normal = source.part(0).draw(NORMAL, shape, df.dtype)
    return times_exp(normal, -_draw_log_variance(source.part(1), df, shape) / 2).astype(dtype)


def f(
    key: jax.Array,
    dfnum: Parameter,
    dfden: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """F values: the ratio of two chi-squared values, each over its degrees of freedom.

    Values beyond the dtype's range are 0 or infinite. Traced degrees of freedom that are not
    positive and finite give NaN.
    """
    dtype = as_float_dtype(dtype)
    dfnum, dfden = (
        POSITIVE.checked(dfnum, "dfnum", dtype),
        POSITIVE.checked(dfden, "dfden", dtype),
    )
    shape = result_shape(shape, dfnum=dfnum, dfden=dfden)
    return _f(key, dfnum, dfden, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _f(source: Source, *dfs: jax.Array, shape: Shape, dtype: np.dtype) -> jax.Array:
    above, below = (_draw_log_variance(source.part(i), df, shape) for i, df in enumerate(dfs))
    return jnp.exp(above - below).astype(dtype)


def generalized_normal(
    key: jax.Array,
    p: Parameter,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Values with density proportional to exp(-|x|**p). An infinite `p` gives uniforms on [-1, 1].

    A traced `p` that is not positive gives NaN.
    """
    dtype = as_float_dtype(dtype)
    p = _POWER.checked(p, "p", dtype)
    shape = result_shape(shape, p=p)
    return _generalized_normal(key, p, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _generalized_normal(
    source: Source, p: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    p = _POWER.or_nan(p, shape)
    uniform, log_gamma = _draw_power_factors(source, p, shape)
    return times_exp(uniform, log_gamma / p).astype(dtype)


def ball(
    key: jax.Array,
    d: int,
    p: Parameter = 2,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Uniform points in the unit ball of the `p`-norm in `d` dimensions, with shape `(*shape, d)`.

    `p` broadcasts to `shape`, and may be infinite. A traced `p` that is not positive gives NaN.
    """
    dtype = as_float_dtype(dtype)
    p = _POWER.checked(p, "p", dtype)
    dimensions = as_shape(d, "d")
    if len(dimensions) != 1:
        raise TypeError(f"d must be one integer, got {d!r}")
    shape = as_shape(result_shape(shape, p=p) + dimensions)
    return _ball(key, p, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _ball(source: Source, p: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    # Generalized normals g over (sum |g|**p + E)**(1/p): Barthe, Guedon, Mendelson and Naor, 2005.
    p = _POWER.or_nan(p[..., None], shape)
    uniform, log_gamma = _draw_power_factors(source, p, shape)
    powers = jnp.exp(log_gamma + jnp.minimum(p, jnp.finfo(p.dtype).max) * jnp.log(abs(uniform)))
    slack = source.part(2).draw(EXPONENTIAL, (*shape[:-1], 1), p.dtype)
    total = powers.sum(-1, keepdims=True) + slack
    return (uniform * jnp.exp((log_gamma - jnp.log(total)) / p)).astype(dtype)


def _half(df: jax.Array) -> jax.Array:
    """The gamma shape for so many degrees of freedom."""
    return jnp.maximum(POSITIVE.or_nan(df, df.shape) / 2, np.finfo(df.dtype).tiny)


def _unit_for(largest: jax.Array) -> jax.Array:
    """A power of two that keeps a sum of draws finite, given their largest shape."""
    return jnp.where(largest > 2.0**64, largest.dtype.type(2.0**-64), 1)


def _aligned(parameter: jax.Array, shape: Shape) -> jax.Array:
    return lax.broadcast_to_rank(parameter, len(shape))


def _draw_gamma(source: Source, a: jax.Array, shape: Shape) -> jax.Array:
    return _follow_gamma(_aligned(a, shape), source.draw(GAMMA, shape, a.dtype, a))


def _draw_relative_log(source: Source, a: jax.Array, shape: Shape) -> jax.Array:
    return _follow_relative_log(a, source.draw(RELATIVE_LOG, shape, a.dtype, a))


def _draw_log(source: Source, a: jax.Array, shape: Shape) -> jax.Array:
    return _draw_relative_log(source, a, shape) + jnp.log(scale_of(a))


def _draw_log_variance(source: Source, df: jax.Array, shape: Shape) -> jax.Array:
    """log(chi-squared / df)."""
    a = _aligned(_half(df), shape)
    return _log_over_mean(a, source.draw(RELATIVE_LOG, shape, a.dtype, a))


def _draw_power_factors(source: Source, p: jax.Array, shape: Shape) -> tuple[jax.Array, jax.Array]:
    """U on [-1, 1] and log G of shape 1 + 1/p, for which U G**(1/p) is a generalized normal."""
    uniform = 2 * source.part(0).draw(SIGNED, shape, p.dtype)
    return uniform, _draw_log(source.part(1), 1 + 1 / p, shape)


@jax.custom_jvp
def _follow_gamma(a: jax.Array, value: jax.Array) -> jax.Array:
    """A draw of `GAMMA`, with its derivative in the shape."""
    return value


@_follow_gamma.defjvp
def _follow_gamma_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    a, value, scale = primals[0], _follow_gamma(*primals), scale_of(primals[0])
    relative_log = jnp.where(value == 0, -np.inf, jnp.log(jnp.where(value == 0, 1, value / scale)))
    slope = relative_log_slope(a, relative_log) + jnp.where(a < 1, 0, 1 / scale)
    return value, value * slope * tangents[0]


@jax.custom_jvp
def _follow_relative_log(a: jax.Array, value: jax.Array) -> jax.Array:
    """A draw of `RELATIVE_LOG`, with its derivative in the shape."""
    return value


@_follow_relative_log.defjvp
def _follow_relative_log_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    value = _follow_relative_log(*primals)
    return value, relative_log_slope(primals[0], value) * tangents[0]


@jax.custom_jvp
def _log_over_mean(a: jax.Array, relative_log: jax.Array) -> jax.Array:
    """log(x / a) from a draw of `RELATIVE_LOG`, with its derivative in the shape."""
    return relative_log - jnp.log(jnp.minimum(a, 1))


@_log_over_mean.defjvp
def _log_over_mean_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    # As one factor: in reverse mode, two that overflow would meet as inf - inf.
    a = primals[0]
    slope = relative_log_slope(a, _follow_relative_log(*primals)) - jnp.where(a < 1, 1 / a, 0)
    return _log_over_mean(*primals), slope * tangents[0]
