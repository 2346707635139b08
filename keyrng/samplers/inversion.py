"""Samplers that invert a distribution function.

Each takes the uniform that JAX takes, but with all of its 32 or 64 bits in both tails. Narrower
floats are computed in float32 and rounded to nearest.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._arguments import (
    COMPLEX,
    EVERY_FLOAT,
    EVERY_INTEGER,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    as_float_dtype,
    as_floats,
    as_shape,
    cached_for_numbers,
    narrowed,
    require,
    require_choice,
    result_shape,
    working_dtype,
)
from keyrng.laws.exponential import EXPONENTIAL, GUMBEL, exponential_quantile
from keyrng.laws.integers import BERNOULLI, BITS
from keyrng.laws.law import Law
from keyrng.laws.uniform import SIGNED
from keyrng.numerics.elementary import sin_pi
from keyrng.numerics.triangle import is_triangle, triangular_quantile
from keyrng.samplers.compiled import OutSharding, compiled, start_at
from keyrng.samplers.domains import CHANCE, ZERO_TO_INFINITY, at_least_tiny
from keyrng.samplers.floats import PRECISION_MODES
from keyrng.source import Source
from keyrng.workarounds.sharding import sharded_like

_SIGNED_NUMBERS = (*(d for d in EVERY_INTEGER if jnp.iinfo(d).min < 0), *EVERY_FLOAT, *COMPLEX)


def draw_signed(source: Source, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Uniforms of the law `SIGNED`, in the precision that `dtype` is computed in."""
    return source.draw(SIGNED, shape, working_dtype(dtype))


def draw_exponential(source: Source, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Positive, finite exponential values, in the precision that `dtype` is computed in."""
    return source.draw(EXPONENTIAL, shape, working_dtype(dtype))


def draw_gumbel(source: Source, shape: Shape, dtype: np.dtype) -> jax.Array:
    """Finite Gumbel values, in the precision that `dtype` is computed in."""
    return source.draw(GUMBEL, shape, working_dtype(dtype))


def _cauchy_quantile(signed: jax.Array) -> jax.Array:
    return sin_pi(abs(signed) - 0.5) / sin_pi(signed)


def _mirrored_laplace_quantile(signed: jax.Array) -> jax.Array:
    return jnp.copysign(jnp.log(2 * abs(signed)), signed)


def _logistic_quantile(signed: jax.Array) -> jax.Array:
    return jnp.copysign(jnp.log(abs(signed) / (1 - abs(signed))), -signed)


@compiled
def _inverted(source: Source, *, law: Law | Callable, shape: Shape, dtype: np.dtype) -> jax.Array:
    if isinstance(law, Law):
        return narrowed(source.draw(law, shape, working_dtype(dtype)), dtype)
    return narrowed(law(draw_signed(source, shape, dtype)), dtype)


def _standard(
    law: Law | Callable,
    key: jax.Array,
    shape: ShapeLike,
    dtype: Any,
    offset: ArrayLike,
    out_sharding: OutSharding,
) -> jax.Array:
    """Values of a law without parameters, or of a quantile function of `SIGNED` uniforms."""
    shape, dtype = as_shape(shape), as_float_dtype(dtype)
    start = start_at(offset, shape)
    return _inverted(key, law=law, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


def cauchy(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard Cauchy values, with density 1 / (pi (1 + x**2)).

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
    return _standard(_cauchy_quantile, key, shape, dtype, offset, out_sharding)


def exponential(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Exponential values of mean 1. In float32 they run from 1.2e-10 to 22.9.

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
    mode: str | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard Gumbel values, with distribution function exp(-exp(-x)).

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
    require_choice(mode, "mode", PRECISION_MODES)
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
    return _standard(_mirrored_laplace_quantile, key, shape, dtype, offset, out_sharding)


def logistic(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard logistic values, with distribution function 1 / (1 + exp(-x)).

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
    return _standard(_logistic_quantile, key, shape, dtype, offset, out_sharding)


def pareto(
    key: jax.Array,
    b: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Pareto values, from 1 up, that exceed x with chance x**-b.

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
    return _pareto(key, b, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _pareto(source: Source, b: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    inverse = 1 / at_least_tiny(ZERO_TO_INFINITY.or_nan(b, shape))
    return narrowed(jnp.exp(draw_exponential(source, shape, dtype) * inverse), dtype)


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
    return _rayleigh(key, scale, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _rayleigh(source: Source, scale: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    depth = exponential_quantile(-draw_signed(source, shape, dtype))
    return narrowed(ZERO_TO_INFINITY.or_nan(scale, shape) * jnp.sqrt(2 * depth), dtype)


def weibull_min(
    key: jax.Array,
    scale: Parameter,
    concentration: Parameter,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
) -> jax.Array:
    """Weibull values, which exceed x with chance exp(-(x / scale)**concentration).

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
    draws = jax.ShapeDtypeStruct(as_shape(shape), dtype)
    shape = result_shape(None, draws=draws, scale=scale, concentration=concentration)
    start = start_at(offset, shape)
    return _weibull_min(key, scale, concentration, shape=shape, dtype=dtype, start=start)


@compiled
def _weibull_min(
    source: Source, *parameters: jax.Array, shape: Shape, dtype: np.dtype
) -> jax.Array:
    scale, concentration = (ZERO_TO_INFINITY.or_nan(x, shape) for x in parameters)
    depth = draw_exponential(source, shape, dtype)
    # The power is applied in two halves, since it may overflow where the result does not.
    root = jnp.exp(jnp.log(depth) * (0.5 / at_least_tiny(concentration)))
    # An infinite factor must not meet one of 0.
    root = jnp.where(
        (scale == np.inf) & (root == 0), 1, jnp.minimum(root, jnp.finfo(root.dtype).max)
    )
    return narrowed(scale * root * root, dtype)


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
    given = {"left": left, "mode": mode, "right": right}
    corners = {name: as_floats(value, name, work) for name, value in given.items()}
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


def geometric(
    key: jax.Array,
    p: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The number of trials up to and including the first success.

    Counts beyond the dtype become its largest value, and so does every count for `p` = 0.

    Args:
        key: A random key.
        p: Each trial's chance of success, in [0, 1] up to rounding.
        shape: The shape of the result, to which the parameter broadcasts. By default its own.
        dtype: An integer dtype. The default is int32, or int64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The counts, with 0 where a traced `p` is invalid.

    Examples:
        >>> round(float(keyrng.geometric(keyrng.key(0), 0.25, (100_000,)).mean()), 1)
        4.0
    """
    dtype = as_dtype(dtype, EVERY_INTEGER, int)
    p = CHANCE.checked(p, "p", np.dtype(np.float64 if dtype.itemsize == 8 else np.float32))
    shape = result_shape(shape, p=p)
    start = start_at(offset, shape)
    return _geometric(key, p, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _geometric(source: Source, p: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    """A float cannot tell large counts apart, so it counts whole runs of 2**k failures.

    Runs are so short that the place in the last one is nearly uniform, and comes from fresh bits.
    """
    word, bits = np.dtype(f"uint{8 * p.dtype.itemsize}"), 8 * p.dtype.itemsize
    p = at_least_tiny(CHANCE.or_nan(lax.stop_gradient(p), shape))
    # The chance of a success within a run is below 2**-6 in float32 and 2**-16 in float64.
    exponent = lax.bitcast_convert_type(p, word) >> jnp.finfo(p.dtype).nmant
    unit_run = jnp.finfo(p.dtype).maxexp - 2 - (6 if bits == 32 else 16)
    length = word.type(1) << (unit_run - exponent.clip(unit_run - bits + 1, unit_run))
    rate = jnp.minimum(-jnp.log1p(-p), 2.0**100)
    runs = exponential_quantile(-draw_signed(source, shape, p.dtype)) / (
        rate * length.astype(p.dtype)
    )

    place = source.part(0).draw(BITS, shape, word) & (length - 1)
    # Early places are slightly likelier. The unused fraction of `runs` moves that much chance over.
    mirrored = length - 1 - place
    surplus = rate * (place.astype(p.dtype) - mirrored.astype(p.dtype)) / 2
    place = jnp.where(runs - jnp.floor(runs) < surplus, mirrored, place)

    largest = word.type(jnp.iinfo(dtype).max)
    fits = runs * length.astype(p.dtype) < 2.0**bits
    failures = jnp.where(fits, runs.astype(word) * length + place, largest)
    return jnp.where(p > 0, jnp.minimum(failures, largest - 1) + 1, 0).astype(dtype)


def rademacher(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """-1 or 1 with equal chances.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: Any dtype that has a sign. The default is int32, or int64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        An array of that shape and dtype.

    Examples:
        >>> sorted(set(keyrng.rademacher(keyrng.key(0), (100,)).tolist()))
        [-1, 1]
    """
    shape, dtype = as_shape(shape), as_dtype(dtype, _SIGNED_NUMBERS, int)
    start = start_at(offset, shape)
    return _rademacher(key, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _rademacher(source: Source, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    heads = source.draw(BERNOULLI, shape, bool, jnp.uint32(2**31))
    return jnp.where(heads, dtype.type(1), dtype.type(-1))
