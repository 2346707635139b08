"""The gamma distribution and its relatives."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._arguments import (
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_floats,
    as_real,
    as_shape,
    cached_for_numbers,
    lies_between,
    narrowed,
    require,
    require_choice,
    result_shape,
    working_dtype,
)
from keyrng.laws.exponential import EXPONENTIAL
from keyrng.laws.normal import NORMAL
from keyrng.laws.uniform import SIGNED
from keyrng.numerics.elementary import times_exp
from keyrng.numerics.gamma_slope import scale_of
from keyrng.numerics.ranges import ROUNDING, is_positive, lifted, within_float32
from keyrng.samplers.compiled import OutSharding, compiled, start_at
from keyrng.samplers.domains import (
    ABOVE_ZERO,
    ZERO_TO_INFINITY,
    of_shape,
)
from keyrng.samplers.gamma_draws import (
    draw_gamma,
    draw_log_gamma,
    draw_log_variance,
    draw_relative_log,
)
from keyrng.source import Source

_METHODS = ("exact", "approximate")


def gamma(
    key: jax.Array,
    a: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: str = "exact",
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Gamma values of shape `a` and scale 1, with density proportional to x**(a - 1) exp(-x).

    Values below the smallest normal float are 0; `loggamma` holds them. Derivatives in `a` keep
    each value's quantile fixed, and are unbiased.

    Args:
        key: A random key.
        a: The shape parameter, from 0 to infinity.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        method: `"exact"` or `"approximate"`, as in JAX. Both give the exact distribution.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `a` is negative.

    Examples:
        >>> round(float(keyrng.gamma(keyrng.key(0), 2.5, (100_000,)).mean()), 1)
        2.5
    """
    require_choice(method, "method", _METHODS)
    dtype = as_float_dtype(dtype)
    a = ZERO_TO_INFINITY.checked(a, "a", dtype)
    shape = result_shape(shape, a=a)
    start = start_at(offset, shape)
    return _gamma(key, a, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _gamma(source: Source, a: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return narrowed(draw_gamma(source, a, shape), dtype)


def loggamma(
    key: jax.Array,
    a: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: str = "exact",
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The logarithms of the values that `gamma` draws, also where those underflow.

    Args:
        key: A random key.
        a: The shape parameter, from 0 to infinity. 0 gives -inf.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        method: `"exact"` or `"approximate"`, as in JAX. Both give the exact distribution.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The logarithms, with NaN where a traced `a` is negative.

    Examples:
        >>> bool(jnp.isfinite(keyrng.loggamma(keyrng.key(0), 1e-6, (1000,))).all())
        True
    """
    require_choice(method, "method", _METHODS)
    dtype = as_float_dtype(dtype)
    a = ZERO_TO_INFINITY.checked(a, "a", dtype)
    shape = result_shape(shape, a=a)
    start = start_at(offset, shape)
    return _loggamma(key, a, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _loggamma(source: Source, a: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return narrowed(draw_log_gamma(source, a, shape), dtype)


def chisquare(
    key: jax.Array,
    df: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: str = "exact",
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Chi-squared values: twice `gamma` of shape `df` / 2.

    Args:
        key: A random key.
        df: The degrees of freedom, from 0 to infinity.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        method: `"exact"` or `"approximate"`, as in JAX. Both give the exact distribution.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `df` is negative.

    Examples:
        >>> round(float(keyrng.chisquare(keyrng.key(0), 3, (100_000,)).mean()), 1)
        3.0
    """
    require_choice(method, "method", _METHODS)
    dtype = as_float_dtype(dtype)
    df = ZERO_TO_INFINITY.checked(df, "df", dtype)
    shape = result_shape(shape, df=df)
    start = start_at(offset, shape)
    return _chisquare(key, df, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _chisquare(source: Source, df: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return narrowed(2 * draw_gamma(source, ZERO_TO_INFINITY.or_nan(df, shape) / 2, shape), dtype)


def beta(
    key: jax.Array,
    a: Parameter,
    b: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: str = "exact",
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Beta values in [0, 1], with density proportional to x**(a - 1) (1 - x)**(b - 1).

    At tiny shapes most values round to 0 or 1, in the right proportion.

    Args:
        key: A random key.
        a: The first shape parameter, from 0 to infinity.
        b: The second. The two must not both be 0, nor both be infinite.
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        method: `"exact"` or `"approximate"`, as in JAX. Both give the exact distribution.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where traced shapes are invalid.

    Examples:
        >>> round(float(keyrng.beta(keyrng.key(0), 2, 3, (100_000,)).mean()), 2)
        0.4
    """
    require_choice(method, "method", _METHODS)
    dtype = as_float_dtype(dtype)
    a, b = _checked_beta_shapes(a, b, dtype)
    shape = result_shape(shape, a=a, b=b)
    start = start_at(offset, shape)
    return _beta(key, a, b, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@cached_for_numbers
def _checked_beta_shapes(a: Any, b: Any, dtype: np.dtype) -> tuple[Numbers, Numbers]:
    a, b = as_real(a, "a"), as_real(b, "b")
    if lies_between(1e-25, 1e38, a) and lies_between(1e-25, 1e38, b):
        return as_floats(a, "a", working_dtype(dtype)), as_floats(b, "b", working_dtype(dtype))
    result_shape(None, a=a, b=b)
    if _may_leave_float32(dtype, a, b):
        a, b = (np.asarray(within_float32(x, np.maximum(a, b, dtype=float))) for x in (a, b))
    a, b = ZERO_TO_INFINITY.checked(a, "a", dtype), ZERO_TO_INFINITY.checked(b, "b", dtype)
    require(
        lambda a, b: (a != b) | ((a > 0) & (a < np.inf)),
        "a and b must not both be 0, nor both be infinite",
        a=a,
        b=b,
    )
    return a, b


def _may_leave_float32(dtype: np.dtype, *shapes: Numbers) -> bool:
    """Whether float64 shapes on the host are about to be narrowed to float32."""
    is_numpy = all(isinstance(x, np.ndarray) for x in shapes)
    return dtype != np.float64 and is_numpy and any(x.dtype == np.float64 for x in shapes)


@compiled
def _beta(
    source: Source, a: jax.Array, b: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    """x / (x + y) for two gamma values, which are compared in logarithms."""
    a, b = (ZERO_TO_INFINITY.or_nan(parameter, shape) for parameter in (a, b))
    largest = jnp.maximum(a, b)
    # Shapes of inf and a finite one have the limit of 1 and 0. Two infinite ones have none.
    a, b = (
        jnp.where(largest == np.inf, (other < np.inf).astype(own.dtype), lifted(own, largest))
        for own, other in ((a, b), (b, a))
    )
    lead = draw_relative_log(source.part(0), a, shape) - draw_relative_log(source.part(1), b, shape)
    is_behind = lead < 0
    decay = jnp.exp(jnp.where(is_behind, lead, -lead))
    unit = _unit_for(largest)
    first = scale_of(a) * unit * jnp.where(is_behind, decay, 1)
    second = scale_of(b) * unit * jnp.where(is_behind, 1, decay)
    # Working out the smaller share keeps values and derivatives accurate near 1 too.
    is_low = first < second
    share = jnp.where(is_low, first, second) / (first + second)
    return narrowed(jnp.where(is_low, share, 1 - share), dtype)


def dirichlet(
    key: jax.Array,
    alpha: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Dirichlet vectors: shares that sum to 1.

    Args:
        key: A random key.
        alpha: The finite concentrations, along the last axis. Each vector needs a positive one.
            A concentration of 0, or one just below 0 by rounding, gives a share of 0.
        shape: The batch shape, to which `alpha.shape[:-1]` broadcasts. By default that shape.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        out_sharding: How to shard the result.

    Returns:
        An array of shape `(*shape, alpha.shape[-1])`. An invalid traced vector gives NaN.

    Examples:
        >>> shares = keyrng.dirichlet(keyrng.key(0), [1, 2, 7], (100_000,))
        >>> [round(mean, 2) for mean in shares.mean(0).tolist()]
        [0.1, 0.2, 0.7]
    """
    dtype = as_float_dtype(dtype)
    alpha, shape = checked_concentrations(alpha, shape, dtype)
    return _dirichlet(key, alpha, shape=shape, dtype=dtype, out_sharding=out_sharding)


def checked_concentrations(
    alpha: Parameter, shape: ShapeLike | None, dtype: np.dtype
) -> tuple[Numbers, Shape]:
    """A Dirichlet distribution's `alpha` in the working dtype, and the shape of the result."""
    alpha = as_real(alpha, "alpha")
    if alpha.ndim == 0 or alpha.shape[-1] == 0:
        raise ValueError(
            f"alpha must have a last axis with an entry per component, got shape {alpha.shape}"
        )
    if _may_leave_float32(dtype, alpha):
        alpha = within_float32(alpha, alpha.max(-1, keepdims=True))
    alpha = as_floats(alpha, "alpha", working_dtype(dtype))
    _check_concentrations(alpha)
    vectors = of_shape(alpha.shape[:-1])
    shape = result_shape(shape, **{"alpha's vectors": vectors})
    return alpha, as_shape((*shape, alpha.shape[-1]))


def _check_concentrations(alpha: Numbers) -> None:
    if lies_between(0, np.inf, alpha):
        return
    require(
        lambda known: (known >= -ROUNDING * known.max(-1, keepdims=True)) & (known < np.inf),
        f"alpha must be at least 0 and finite in {alpha.dtype}",
        alpha=alpha,
    )
    rule = "alpha must have a positive entry in each vector"
    require(lambda known: is_positive(known).any(-1), rule, alpha=alpha)


@compiled
def _dirichlet(source: Source, alpha: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Gamma values over their sum, by a softmax of their logarithms."""
    alpha = lax.broadcast_to_rank(alpha, len(shape))
    largest = lax.stop_gradient(alpha).max(-1, keepdims=True)
    alpha = lifted(jnp.where((alpha < 0) & (alpha >= -ROUNDING * largest), 0, alpha), largest)
    logs = draw_relative_log(source, alpha, shape)
    scales = scale_of(alpha) * jnp.where(largest < np.inf, _unit_for(largest), np.nan)
    # The derivative goes through the maximum: at tiny shapes it cancels a huge term exactly.
    weights = scales * jnp.exp(logs - logs.max(-1, keepdims=True))
    return narrowed(weights / weights.sum(-1, keepdims=True), dtype)


def _unit_for(largest: jax.Array) -> jax.Array:
    """A power of two that keeps a sum of draws finite, given their largest shape."""
    return jnp.where(largest > 2.0**64, largest.dtype.type(2.0**-64), 1)


def t(
    key: jax.Array,
    df: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Student's t values.

    Values beyond the dtype's range, which a tiny `df` makes common, are infinite.

    Args:
        key: A random key.
        df: The degrees of freedom, above 0. Infinity gives normal values.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `df` is not positive.

    Examples:
        >>> round(float(keyrng.t(keyrng.key(0), 12, (100_000,)).var()), 1)
        1.2
    """
    dtype = as_float_dtype(dtype)
    df = ABOVE_ZERO.checked(df, "df", dtype)
    shape = result_shape(shape, df=df)
    start = start_at(offset, shape)
    return _t(key, df, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _t(source: Source, df: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    normal = source.part(0).draw(NORMAL, shape, df.dtype)
    return narrowed(times_exp(normal, -draw_log_variance(source.part(1), df, shape) / 2), dtype)


def f(
    key: jax.Array,
    dfnum: Parameter,
    dfden: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """F values: the ratio of two chi-squared values, each over its degrees of freedom.

    Values beyond the dtype's range are 0 or infinite.

    Args:
        key: A random key.
        dfnum: The numerator's degrees of freedom, above 0 and possibly infinite.
        dfden: The denominator's.
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where traced degrees of freedom are not positive.

    Examples:
        >>> round(float(keyrng.f(keyrng.key(0), 5, 12, (100_000,)).mean()), 1)
        1.2
    """
    dtype = as_float_dtype(dtype)
    dfnum = ABOVE_ZERO.checked(dfnum, "dfnum", dtype)
    dfden = ABOVE_ZERO.checked(dfden, "dfden", dtype)
    shape = result_shape(shape, dfnum=dfnum, dfden=dfden)
    start = start_at(offset, shape)
    return _f(key, dfnum, dfden, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _f(source: Source, *dfs: jax.Array, shape: Shape, dtype: np.dtype) -> jax.Array:
    aligned = [lax.broadcast_to_rank(df, len(shape)) for df in dfs]
    above, below = (
        draw_log_variance(source.part(i), lifted(df, jnp.maximum(*aligned)), shape)
        for i, df in enumerate(aligned)
    )
    return narrowed(jnp.exp(above - below), dtype)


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
    uniform, log_gamma = _draw_power_factors(source, p, shape)
    # XLA would make a division into this product in long draws only, and so round them differently.
    return narrowed(times_exp(uniform, log_gamma * (1 / p)), dtype)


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
    uniform, log_gamma = _draw_power_factors(source, p, shape)
    powers = jnp.exp(log_gamma + jnp.minimum(p, jnp.finfo(p.dtype).max) * jnp.log(abs(uniform)))
    slack = source.part(2).draw(EXPONENTIAL, (*shape[:-1], 1), p.dtype)
    total = powers.sum(-1, keepdims=True) + slack
    return narrowed(uniform * jnp.exp((log_gamma - jnp.log(total)) / p), dtype)


def _draw_power_factors(source: Source, p: jax.Array, shape: Shape) -> tuple[jax.Array, jax.Array]:
    """U on [-1, 1] and log G of shape 1 + 1/p, for which U G**(1/p) is a generalized normal."""
    uniform = 2 * source.part(0).draw(SIGNED, shape, p.dtype)
    return uniform, draw_log_gamma(source.part(1), 1 + 1 / p, shape)
