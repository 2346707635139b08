"""Samplers that invert a distribution function.

Each takes the uniform that JAX takes, but with all of its 32 or 64 bits in both tails. Narrower
floats are computed in float32 and rounded to nearest.
"""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    Numbers,
    Parameter,
    Precision,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_floats,
    as_shape,
    cached_for_numbers,
    is_known_below,
    lies_between,
    narrowed,
    require,
    require_choice,
    result_shape,
    working_dtype,
)
from keyrng._src.arguments.domains import ZERO_TO_INFINITY
from keyrng._src.arguments.shapes import common_shape
from keyrng._src.jax_support.workarounds.sharding import sharded_like
from keyrng._src.keys.source import Source
from keyrng._src.laws.exponential import EXPONENTIAL, GUMBEL
from keyrng._src.laws.law import Law
from keyrng._src.laws.quantiles import LAPLACE, LOGISTIC, PARETO, RAYLEIGH, WEIBULL
from keyrng._src.laws.uniform import SIGNED
from keyrng._src.numerics.elementary import sin_pi
from keyrng._src.numerics.triangle import is_triangle, triangular_quantile
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at


def draw_signed(source: Source, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Uniforms of the law `SIGNED`, in the precision that `dtype` is computed in."""
    return source.draw(SIGNED, shape, working_dtype(dtype))


def draw_exponential(source: Source, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Positive, finite exponential values, in the precision that `dtype` is computed in."""
    return source.draw(EXPONENTIAL, shape, working_dtype(dtype))


def draw_gumbel(source: Source, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Finite Gumbel values, in the precision that `dtype` is computed in."""
    return source.draw(GUMBEL, shape, working_dtype(dtype))


@compiled
def inverted(
    source: Source, *parameters: jax.Array, law: Law, shape: Shape, dtype: np.dtype
) -> jax.Array:
    """Draws a law in any float dtype. One with parameters must be an `Inversion`."""
    values = source.draw(law, shape, working_dtype(dtype), *parameters)
    if parameters:
        inversion: Any = law.define
        fixed = map(values.dtype.type, inversion.base_parameters)
        # Unless a derivative needs these, they are never computed.
        standard = source.draw(inversion.base, shape, values.dtype, *fixed)
        values = _following(inversion, values, standard, *parameters)
    return narrowed(values, dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _following(
    inversion: Any, values: jax.Array, standard: jax.Array, *parameters: jax.Array
) -> jax.Array:
    """The values, with the derivatives of their quantile function."""
    return values


@_following.defjvp
def _following_jvp(inversion: Any, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    def quantile(*parameters: jax.Array) -> jax.Array:
        standard = primals[1]
        return inversion.quantile(
            standard, *(lax.broadcast_to_rank(p, standard.ndim) for p in parameters)
        )

    # The quantile gives the values too, so the law itself need not be drawn.
    return jax.jvp(quantile, primals[2:], tangents[2:])


def _standard(
    law: Law,
    key: jax.Array,
    shape: ShapeLike,
    dtype: Any,
    offset: ArrayLike,
    out_sharding: OutSharding,
) -> jax.Array:
    """Values of a law without parameters."""
    shape, dtype = as_shape(shape), as_float_dtype(dtype)
    start = start_at(offset, shape)
    return inverted(key, law=law, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


def cauchy(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard Cauchy values, with density 1 / (pi (1 + x**2)).

    The method is inversion, from the nearer tail and with the whole random word.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        An array of that shape and dtype.

    Examples:
        >>> values = keyrng.cauchy(keyrng.key(0), (100_000,))
        >>> round(float((abs(values) < 1).mean()), 1)
        0.5
    """
    shape, dtype = as_shape(shape), as_float_dtype(dtype)
    start = start_at(offset, shape)
    return _cauchy(key, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _cauchy(source: Source, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return narrowed(_cauchy_quantile(draw_signed(source, shape, dtype)), dtype)


def _cauchy_quantile(signed: jax.Array) -> jax.Array:
    return sin_pi(abs(signed) - 0.5) / sin_pi(signed)


def exponential(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Exponential values of mean 1. In float32 they run from 1.2e-10 to 22.9.

    The method is inversion, from the nearer tail and with the whole random word.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        An array of that shape and dtype.

    Examples:
        >>> values = keyrng.exponential(keyrng.key(0), (100_000,))
        >>> round(float(values.mean()), 1)
        1.0
    """
    return _standard(EXPONENTIAL, key, shape, dtype, offset, out_sharding)


def gumbel(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    mode: Precision = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard Gumbel values, with distribution function exp(-exp(-x)).

    The method is inversion, from the nearer tail and with the whole random word.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        mode: JAX's precision switch. With any value of it, float32 values reach 22.9.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        An array of that shape and dtype.

    Examples:
        >>> values = keyrng.gumbel(keyrng.key(0), (100_000,))
        >>> round(float(values.mean()), 1)
        0.6
    """
    require_choice(mode, "mode", Precision)
    return _standard(GUMBEL, key, shape, dtype, offset, out_sharding)


def laplace(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard Laplace values, with density exp(-|x|) / 2.

    The method is inversion, from the nearer tail and with the whole random word.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        An array of that shape and dtype.

    Examples:
        >>> values = keyrng.laplace(keyrng.key(0), (100_000,))
        >>> round(float(abs(values).mean()), 1)
        1.0
    """
    return _standard(LAPLACE, key, shape, dtype, offset, out_sharding)


def logistic(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard logistic values, with distribution function 1 / (1 + exp(-x)).

    The method is inversion, from the nearer tail and with the whole random word.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        An array of that shape and dtype.

    Examples:
        >>> values = keyrng.logistic(keyrng.key(0), (100_000,))
        >>> round(float(values.std()), 1)
        1.8
    """
    return _standard(LOGISTIC, key, shape, dtype, offset, out_sharding)


def pareto(
    key: jax.Array,
    b: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Pareto values, from 1 up, that exceed x with probability x**-b.

    The method is inversion, from the nearer tail and with the whole random word.

    Args:
        key: A random key.
        b: The tail's power, from 0 (which gives infinity) to infinity (which gives 1).
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `b` is negative.

    Examples:
        >>> round(float(keyrng.pareto(keyrng.key(0), 3, (100_000,)).mean()), 1)
        1.5
    """
    dtype = as_float_dtype(dtype)
    b = ZERO_TO_INFINITY.checked(b, "b", dtype)
    shape = result_shape(shape, b=b)
    start = start_at(offset, shape)
    return inverted(
        key, b, law=PARETO, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


def rayleigh(
    key: jax.Array,
    scale: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Rayleigh values: the lengths of normal vectors in two dimensions.

    The method is inversion, from the nearer tail and with the whole random word.

    Args:
        key: A random key.
        scale: The standard deviation of each coordinate, at least 0.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where a traced `scale` is negative.

    Examples:
        >>> round(float(keyrng.rayleigh(keyrng.key(0), 2, (100_000,)).mean()), 1)
        2.5
    """
    dtype = as_float_dtype(dtype)
    scale = ZERO_TO_INFINITY.checked(scale, "scale", dtype)
    shape = result_shape(shape, scale=scale)
    start = start_at(offset, shape)
    return inverted(
        key, scale, law=RAYLEIGH, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


def weibull_min(
    key: jax.Array,
    scale: Parameter,
    concentration: Parameter,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
) -> jax.Array:
    """Weibull values, which exceed x with probability exp(-(x / scale)**concentration).

    The method is inversion, from the nearer tail and with the whole random word.

    Args:
        key: A random key.
        scale: The scale, at least 0.
        concentration: The power, from 0 to infinity.
        shape: The shape of the draw. It and the parameters broadcast together.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.

    Returns:
        Independent values, with NaN where a traced parameter is negative.

    Examples:
        >>> round(float(keyrng.weibull_min(keyrng.key(0), 2, 1.5, (100_000,)).mean()), 1)
        1.8
    """
    dtype = as_float_dtype(dtype)
    scale = ZERO_TO_INFINITY.checked(scale, "scale", dtype)
    concentration = ZERO_TO_INFINITY.checked(concentration, "concentration", dtype)
    shape = common_shape(as_shape(shape), scale=scale, concentration=concentration)
    start = start_at(offset, shape)
    return inverted(key, scale, concentration, law=WEIBULL, shape=shape, dtype=dtype, start=start)


def triangular(
    key: jax.Array,
    left: Parameter,
    mode: Parameter,
    right: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Values whose density rises linearly from `left` to `mode`, and falls to 0 at `right`.

    The method is inversion, from the nearer tail and with the whole random word.

    Args:
        key: A random key.
        left: The lower end.
        mode: The peak. One that rounding has put just beyond an end counts as that end.
        right: The upper end.
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The values, with NaN where traced corners are out of order or not finite.

    Examples:
        >>> round(float(keyrng.triangular(keyrng.key(0), 0, 1, 5, (100_000,)).mean()), 1)
        2.0
    """
    dtype = as_float_dtype(dtype)
    corners = _checked_corners(left, mode, right, working_dtype(dtype))
    shape = result_shape(shape, **corners)
    start = start_at(offset, shape)
    return _triangular(
        key, *corners.values(), shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


@cached_for_numbers
def _checked_corners(
    left: Parameter, mode: Parameter, right: Parameter, work: np.dtype
) -> dict[str, Numbers]:
    low, peak = as_floats(left, "left", work), as_floats(mode, "mode", work)
    high = as_floats(right, "right", work)
    corners = {"left": low, "mode": peak, "right": high}
    is_finite = lies_between(-np.inf, np.inf, low) and lies_between(-np.inf, np.inf, high)
    if (
        is_finite
        and is_known_below(low, peak, operator.le)
        and is_known_below(peak, high, operator.le)
    ):
        return corners
    result_shape(None, **corners)
    require(is_triangle, "left, mode and right must be finite and in that order", **corners)
    return corners


@compiled
def _triangular(source: Source, *corners: jax.Array, shape: Shape, dtype: np.dtype) -> jax.Array:
    left, mode, right = jnp.broadcast_arrays(
        *(lax.broadcast_to_rank(c, len(shape)) for c in corners)
    )
    signed = sharded_like(draw_signed(source, shape, dtype), left)
    return narrowed(triangular_quantile(signed, left, mode, right), dtype)
