"""The noncentral chi-squared and F distributions.

A noncentral chi-squared value is a central one plus a surplus with no degrees of freedom, which is
the sum of two squared normals for each event of a Poisson process up to time nonc / 2. If the first
event comes too late, the surplus is 0. Otherwise it has that event's two degrees of freedom and the
time that is left as its noncentrality, and so is one shifted normal and one plain normal, squared.
That is exact for every `df` from 0 up, and draws no count.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    narrowed,
    result_shape,
)
from keyrng._src.arguments.domains import ABOVE_ZERO, NON_NEGATIVE, ZERO_TO_INFINITY
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.keys.source import Source
from keyrng._src.laws.normal import NORMAL
from keyrng._src.numerics.bessel_ratio import remainder
from keyrng._src.numerics.ranges import at_least_tiny
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.continuous.gamma_draws import draw_gamma, draw_log_variance
from keyrng._src.samplers.continuous.inversion import draw_exponential


def noncentral_chisquare(
    key: jax.Array,
    df: Parameter,
    nonc: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Noncentral chi-squared values: sums of `df` squared normals whose means need not be 0.

    They are differentiable in both parameters.

    The method adds two squared normals to a `gamma` draw if a Poisson process has an event in time.
    Derivatives keep each value's quantile fixed. Values below about twice the smallest normal float
    are 0.

    Args:
        key: A random key.
        df: The degrees of freedom: any number from 0 up.
        nonc: The noncentrality: the sum of the squared means. 0 gives `chisquare`'s values.
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced parameter is negative or `nonc` is not finite.

    Examples:
        >>> round(float(keyrng.noncentral_chisquare(keyrng.key(0), 0.5, 2.0, (100_000,)).mean()), 1)
        2.5
    """
    dtype = as_float_dtype(dtype)
    df, nonc = ZERO_TO_INFINITY.checked(df, "df", dtype), NON_NEGATIVE.checked(nonc, "nonc", dtype)
    shape = result_shape(shape, df=df, nonc=nonc)
    start = start_at(offset, shape)
    return _noncentral_chisquare(
        key, df, nonc, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


@compiled
def _noncentral_chisquare(
    source: Source, df: jax.Array, nonc: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    df, nonc = ZERO_TO_INFINITY.or_nan(df, shape), NON_NEGATIVE.or_nan(nonc, shape)
    surplus = _draw_surplus(source, nonc, shape)
    value = surplus.bulk + (surplus.rest + 2 * draw_gamma(source, df / 2, shape))
    return narrowed(value * _growth(value, df, nonc), dtype)


def noncentral_f(
    key: jax.Array,
    dfnum: Parameter,
    dfden: Parameter,
    nonc: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Noncentral F values: a noncentral over a central chi-squared value, each over its `df`.

    They are differentiable in all three parameters.

    The method is that of `noncentral_chisquare`, combined in logarithms.

    Args:
        key: A random key.
        dfnum: The numerator's degrees of freedom: any positive number, or infinity.
        dfden: The denominator's.
        nonc: The numerator's noncentrality, finite and at least 0. 0 gives the values of `f`.
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, which are 0 or infinite beyond the dtype's range, and NaN where a traced
        parameter is invalid.

    Examples:
        >>> round(float(keyrng.noncentral_f(keyrng.key(0), 4, 12, 6.0, (100_000,)).mean()), 1)
        3.0
    """
    dtype = as_float_dtype(dtype)
    dfnum = ABOVE_ZERO.checked(dfnum, "dfnum", dtype)
    dfden = ABOVE_ZERO.checked(dfden, "dfden", dtype)
    nonc = NON_NEGATIVE.checked(nonc, "nonc", dtype)
    shape = result_shape(shape, dfnum=dfnum, dfden=dfden, nonc=nonc)
    start = start_at(offset, shape)
    return _noncentral_f(
        key, dfnum, dfden, nonc, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


@compiled
def _noncentral_f(
    source: Source,
    dfnum: jax.Array,
    dfden: jax.Array,
    nonc: jax.Array,
    *,
    shape: Shape,
    dtype: np.dtype,
) -> jax.Array:
    # In logarithms, since at tiny degrees of freedom both central values underflow.
    above, below = (
        draw_log_variance(source.part(i), df, shape) for i, df in enumerate((dfnum, dfden))
    )
    dfnum, nonc = ABOVE_ZERO.or_nan(dfnum, shape), NON_NEGATIVE.or_nan(nonc, shape)
    bulk, rest = _draw_surplus(source, nonc, shape)
    surplus = bulk + rest
    log_share = accuracy.log(surplus) - accuracy.log(dfnum)
    value = accuracy.exp(above - below) + accuracy.exp(log_share - below)
    return narrowed(value * _growth(dfnum * accuracy.exp(above) + surplus, dfnum, nonc), dtype)


class _Surplus(NamedTuple):
    """Two terms to add up. Adding the bulk last keeps the digits of a large noncentrality."""

    bulk: jax.Array
    rest: jax.Array


def _draw_surplus(source: Source, nonc: jax.Array, shape: Shape) -> _Surplus:
    """Noncentral chi-squared values of no degrees of freedom, with no derivative."""
    nonc = lax.stop_gradient(nonc)
    wait = 2 * draw_exponential(source.part(2), shape, nonc.dtype)
    along, across = (source.part(i).draw(NORMAL, shape, nonc.dtype) for i in (3, 4))
    root, is_large = jnp.sqrt(jnp.maximum(nonc - wait, 0)), nonc > 256
    rest = jnp.where(is_large, along * (2 * root + along) - wait, (root + along) ** 2)
    return _Surplus(jnp.where(is_large, nonc, 0), jnp.where(nonc <= wait, 0, rest + across**2))


@jax.custom_jvp
def _growth(value: jax.Array, df: jax.Array, nonc: jax.Array) -> jax.Array:
    """A factor of 1, whose derivative in `nonc` keeps a value's quantile fixed.

    Following the surplus would miss that it jumps from 0.
    """
    return jnp.ones_like(value)


@_growth.defjvp
def _growth_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    # The value's derivative is the density for df + 2 over that for df, which is a Bessel ratio.
    growth, largest = _growth(*primals), float(np.finfo(primals[0].dtype).max) / 16
    value, df, nonc = (jnp.minimum(x, largest) for x in (primals[0] * growth, *primals[1:]))
    z = jnp.sqrt(at_least_tiny(value)) * jnp.sqrt(at_least_tiny(nonc))
    slope = 1 / at_least_tiny(df + z * (z / (z + remainder(df + 2, z))))
    return growth, growth * slope * tangents[2]
