"""Samplers that invert a distribution function.

Each takes the uniform that JAX takes, but with all of its 32 or 64 bits in both tails. Half
precision is computed in float32 and rounded to nearest, so what it cannot hold becomes infinite.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng._arguments import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    UNSIGNED,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    as_float_dtype,
    as_floats,
    as_shape,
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
from keyrng.samplers.compiled import OutSharding, compiled
from keyrng.samplers.domains import NON_NEGATIVE, POSITIVE, Domain, cached_for_numbers
from keyrng.samplers.floats import PRECISION_MODES
from keyrng.source import Source
from keyrng.workarounds.sharding import sharded_like

_SIGNED_NUMBERS = (*(dtype for dtype in INTEGERS if dtype not in UNSIGNED), *FLOATS, *COMPLEX)
_CHANCE = Domain("in (0, 1] and not subnormal", lambda p: POSITIVE.contains(p) & (p <= 1))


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
        return source.draw(law, shape, working_dtype(dtype)).astype(dtype)
    return law(draw_signed(source, shape, dtype)).astype(dtype)


def _standard(
    law: Law | Callable, key: jax.Array, shape: ShapeLike, dtype: Any, out_sharding: OutSharding
) -> jax.Array:
    """Values of a law without parameters, or of a quantile function of `SIGNED` uniforms."""
    shape, dtype = as_shape(shape), as_float_dtype(dtype)
    return _inverted(key, law=law, shape=shape, dtype=dtype, out_sharding=out_sharding)


def cauchy(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard Cauchy values, with density 1 / (pi (1 + x**2))."""
    return _standard(_cauchy_quantile, key, shape, dtype, out_sharding)


def exponential(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Exponential values of mean 1. In float32 they run from 1.2e-10 to 22.9."""
    return _standard(EXPONENTIAL, key, shape, dtype, out_sharding)


def gumbel(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    mode: str | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard Gumbel values. In float32 they reach 22.9, whatever the `mode`."""
    require_choice(mode, "mode", PRECISION_MODES)
    return _standard(GUMBEL, key, shape, dtype, out_sharding)


def laplace(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard Laplace values, with density exp(-|x|) / 2."""
    return _standard(_mirrored_laplace_quantile, key, shape, dtype, out_sharding)


def logistic(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard logistic values, with distribution function 1 / (1 + exp(-x))."""
    return _standard(_logistic_quantile, key, shape, dtype, out_sharding)


def pareto(
    key: jax.Array,
    b: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Values from 1 up that exceed x with chance x**-b. A traced `b` <= 0 gives NaN."""
    dtype = as_float_dtype(dtype)
    b = POSITIVE.checked(b, "b", dtype)
    return _pareto(key, b, shape=result_shape(shape, b=b), dtype=dtype, out_sharding=out_sharding)


@compiled
def _pareto(source: Source, b: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    depth = draw_exponential(source, shape, dtype)
    return jnp.exp(depth / POSITIVE.or_nan(b, shape)).astype(dtype)


def rayleigh(
    key: jax.Array,
    scale: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Lengths of 2-d normal vectors of deviation `scale`. A traced `scale` < 0 gives NaN."""
    dtype = as_float_dtype(dtype)
    scale = NON_NEGATIVE.checked(scale, "scale", dtype)
    shape = result_shape(shape, scale=scale)
    return _rayleigh(key, scale, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _rayleigh(source: Source, scale: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    depth = exponential_quantile(-draw_signed(source, shape, dtype))
    return (NON_NEGATIVE.or_nan(scale, shape) * jnp.sqrt(2 * depth)).astype(dtype)


def weibull_min(
    key: jax.Array,
    scale: Parameter,
    concentration: Parameter,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
) -> jax.Array:
    """Values that exceed x with chance exp(-(x / scale)**concentration).

    `shape` and the parameters broadcast together, and every element is an independent draw.
    A traced `scale` < 0 or `concentration` <= 0 gives NaN.
    """
    dtype = as_float_dtype(dtype)
    scale = NON_NEGATIVE.checked(scale, "scale", dtype)
    concentration = POSITIVE.checked(concentration, "concentration", dtype)
    draws = jax.ShapeDtypeStruct(as_shape(shape), dtype)
    shape = result_shape(None, draws=draws, scale=scale, concentration=concentration)
    return _weibull_min(key, scale, concentration, shape=shape, dtype=dtype)


@compiled
def _weibull_min(
    source: Source, scale: jax.Array, concentration: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    depth = draw_exponential(source, shape, dtype)
    # The power is applied in two halves, since it may overflow where the result does not.
    root = jnp.exp(jnp.log(depth) / (2 * POSITIVE.or_nan(concentration, shape)))
    root = jnp.minimum(root, jnp.finfo(root.dtype).max)
    return (NON_NEGATIVE.or_nan(scale, shape) * root * root).astype(dtype)


def triangular(
    key: jax.Array,
    left: Parameter,
    mode: Parameter,
    right: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Values whose density rises linearly from `left` to `mode`, and falls to 0 at `right`.

    Traced corners that are out of order or not finite give NaN.
    """
    dtype = as_float_dtype(dtype)
    corners = _checked_corners(left, mode, right, working_dtype(dtype))
    shape = result_shape(shape, **corners)
    return _triangular(key, *corners.values(), shape=shape, dtype=dtype, out_sharding=out_sharding)


@cached_for_numbers
def _checked_corners(
    left: Parameter, mode: Parameter, right: Parameter, work: np.dtype
) -> dict[str, Numbers]:
    given = {"left": left, "mode": mode, "right": right}
    corners = {name: as_floats(value, name, work) for name, value in given.items()}
    result_shape(None, **corners)
    require(_is_triangle, "left, mode and right must be finite and in that order", **corners)
    return corners


def _is_triangle(left: Any, mode: Any, right: Any) -> Any:
    return (-np.inf < left) & (left <= mode) & (mode <= right) & (right < np.inf)


@compiled
def _triangular(source: Source, *corners: jax.Array, shape: Shape, dtype: np.dtype) -> jax.Array:
    left, mode, right = jnp.broadcast_arrays(
        *(lax.broadcast_to_rank(c, len(shape)) for c in corners)
    )
    signed = sharded_like(draw_signed(source, shape, dtype), left)
    return _triangular_quantile(signed, left, mode, right).astype(dtype)


def _locate_in_triangle(
    signed: jax.Array, left: jax.Array, mode: jax.Array, right: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    """The quantile, and its derivatives in the three corners."""
    # Halving keeps the width of a triangle from -3e38 to 3e38 finite.
    shrink = jnp.where(jnp.isfinite(right - left), 1, jnp.full_like(left, 0.5))
    shrink = jnp.where(_is_triangle(left, mode, right), shrink, np.nan)
    left, mode, right = left * shrink, mode * shrink, right * shrink

    # Everything is measured from the end whose tail the draw is in, as a share of the width.
    is_low = signed > 0
    end, width = jnp.where(is_low, left, right), jnp.where(is_low, right - left, left - right)
    tail, peak = abs(signed), (mode - end) / jnp.where(width == 0, 1, width)
    root = jnp.sqrt(jnp.where(tail < peak, tail * peak, (1 - tail) * (1 - peak)))
    share = jnp.where(tail < peak, root, (tail + (1 - tail) * peak) / (1 + root))

    by_mode = root / (2 * jnp.where(tail < peak, peak, 1 - peak))
    by_far_end = share - peak * by_mode
    by_right = jnp.where(is_low, by_far_end, 1 - by_mode - by_far_end)
    return (end + width * share) * (1 / shrink), (1 - by_mode - by_right, by_mode, by_right)


@jax.custom_jvp
def _triangular_quantile(signed: jax.Array, *corners: jax.Array) -> jax.Array:
    return _locate_in_triangle(signed, *corners)[0]


@_triangular_quantile.defjvp
def _triangular_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, Any]:
    """Automatic differentiation would square the width, which overflows or vanishes."""
    value, slopes = _locate_in_triangle(*primals)
    return value, sum(map(jnp.multiply, slopes, tangents[1:]))


def geometric(
    key: jax.Array,
    p: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The number of trials up to and including the first success, each with chance `p`.

    Counts beyond the dtype become its largest value. A traced `p` outside (0, 1] gives 0.
    """
    dtype = as_dtype(dtype, INTEGERS, int)
    p = _CHANCE.checked(p, "p", np.dtype(np.float64 if dtype.itemsize == 8 else np.float32))
    shape = result_shape(shape, p=p)
    return _geometric(key, p, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _geometric(source: Source, p: jax.Array, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    """A float cannot tell large counts apart, so it counts whole runs of 2**k failures.

    Runs are so short that the place in the last one is nearly uniform, and comes from fresh bits.
    """
    word, bits = np.dtype(f"uint{8 * p.dtype.itemsize}"), 8 * p.dtype.itemsize
    p = lax.broadcast_to_rank(lax.stop_gradient(p), len(shape))
    # The chance of a success within a run is below 2**-6 in float32 and 2**-16 in float64.
    exponent = lax.bitcast_convert_type(p, word) >> jnp.finfo(p.dtype).nmant
    unit_run = jnp.finfo(p.dtype).maxexp - 2 - (6 if bits == 32 else 16)
    length = word.type(1) << (unit_run - exponent.clip(unit_run - bits + 1, unit_run))
    rate = -jnp.log1p(-p)
    runs = exponential_quantile(-draw_signed(source, shape, p.dtype)) / (
        rate * length.astype(p.dtype)
    )

    place = source.part(0).draw(BITS, shape, word) & (length - 1)
    # Early places are slightly likelier. The unused fraction of `runs` moves that much chance over.
    mirrored = length - 1 - place
    surplus = rate * (place.astype(p.dtype) - mirrored.astype(p.dtype)) / 2
    place = jnp.where(runs - jnp.floor(runs) < surplus, mirrored, place)

    largest = word.type(np.iinfo(dtype).max)
    fits = runs * length.astype(p.dtype) < 2.0**bits
    failures = jnp.where(fits, runs.astype(word) * length + place, largest)
    return jnp.where(_CHANCE.contains(p), jnp.minimum(failures, largest - 1) + 1, 0).astype(dtype)


def rademacher(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """-1 or 1 with equal chances, in any dtype that has a sign."""
    shape, dtype = as_shape(shape), as_dtype(dtype, _SIGNED_NUMBERS, int)
    return _rademacher(key, shape=shape, dtype=dtype, out_sharding=out_sharding)


@compiled
def _rademacher(source: Source, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    heads = source.draw(BERNOULLI, shape, bool, jnp.uint32(2**31))
    return jnp.where(heads, dtype.type(1), dtype.type(-1))
