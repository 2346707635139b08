"""Uniform floats."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    SMALL_FLOATS,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_floats,
    as_real,
    as_shape,
    cached_for_numbers,
    extremes,
    is_known_below,
    require,
    result_shape,
    working_dtype,
)
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.workarounds.rounding import widened_exactly
from keyrng._src.keys.source import Source
from keyrng._src.laws.uniform import UNIFORM, round_down
from keyrng._src.samplers.compiled import OutSharding, compiled, is_zero, start_at

_ZERO = np.zeros((), np.float32)


def uniform(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    minval: Parameter = 0.0,
    maxval: Parameter = 1.0,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Uniform floats in [minval, maxval). `maxval` is never returned, unless it equals `minval`.

    Dtypes narrower than float32 are computed in float32 and rounded down. Bounds that are reversed
    or not finite raise an error, or give NaN if they are traced.

    Each value takes the top bits of one random word.

    Args:
        key: A random key.
        shape: The shape of the result.
        dtype: A float dtype. The default is JAX's default float.
        minval: The lower bound, which is rounded to the dtype and broadcasts to `shape`.
        maxval: The upper bound, likewise.
        offset: Give the elements from this index on, in row-major order, of a longer draw.
        out_sharding: How to shard the result.

    Returns:
        An array of this shape and dtype, differentiable in the bounds.

    Examples:
        >>> draws = keyrng.uniform(keyrng.key(0), 3, "float32", -1, 1)
        >>> [round(x, 3) for x in draws.tolist()]
        [0.895, 0.957, -0.335]
    """
    dtype = as_float_dtype(dtype)
    # Each array sent costs an eager call a transfer, so the bounds travel in as few as they can.
    if type(minval) in (int, float) and type(maxval) in (int, float):
        shape, bounds = as_shape(shape), _number_bounds(minval, maxval, dtype)
        start = start_at(offset, shape)
        return _uniform(
            key, *bounds, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
        )
    low = None if is_zero(minval) else _as_bound(minval, "minval", dtype)
    high = _as_bound(maxval, "maxval", dtype)
    shape = _shape_with_bounds(as_shape(shape), _ZERO if low is None else low, high)
    start = start_at(offset, shape)
    _check_bounds(_ZERO if low is None else low, high, dtype)
    return _uniform(
        key, low, high, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


@cached_for_numbers
def _number_bounds(minval: float, maxval: float, dtype: np.dtype) -> tuple[Numbers, ...]:
    """Nothing for the unit interval, and otherwise both bounds in one array."""
    if (minval, maxval) == (0, 1):
        return ()
    low, high = as_floats(minval, "minval", dtype), as_floats(maxval, "maxval", dtype)
    _check_bounds(low, high, dtype)
    return (np.array([low, high]),)


def _shape_with_bounds(shape: Shape, low: Numbers, high: Numbers) -> Shape:
    """As in JAX, a single value takes on the axes of bounds that hold one number each."""
    is_single = not shape and low.size == high.size == 1
    return result_shape(None if is_single else shape, minval=low, maxval=high)


def _as_bound(value: Parameter, name: str, dtype: np.dtype) -> Numbers:
    """A JAX array is converted in the body, which saves a dispatch."""
    return as_real(value, name) if isinstance(value, jax.Array) else as_floats(value, name, dtype)


@functools.cache
def _largest(dtype: np.dtype) -> float:
    return float(jnp.finfo(dtype).max)


def _check_bounds(low: Numbers, high: Numbers, dtype: np.dtype) -> None:
    low_ends, high_ends, largest = extremes(low), extremes(high), _largest(dtype)
    if (
        low_ends
        and high_ends
        and -largest <= low_ends[0]
        and low_ends[1] <= high_ends[0]
        and high_ends[1] <= largest
    ):
        return
    for name, ends in (("minval", low_ends), ("maxval", high_ends)):
        for end in ends or ():
            if not (abs(end) <= largest or np.isfinite(as_floats(end, name, dtype))):
                raise ValueError(f"{name} must be finite in {dtype}; got {name}={end}")

    def in_order(*bounds: np.ndarray) -> np.ndarray:
        work = working_dtype(dtype)
        return _in_order(*(b.astype(dtype, copy=False).astype(work, copy=False) for b in bounds))

    if low_ends and high_ends and low_ends[1] > high_ends[0] and not is_known_below(low, high):
        require(in_order, "minval must not exceed maxval", minval=low, maxval=high)


def _in_order(low: Any, high: Any) -> Any:
    """Whether low <= high, but for the rounding errors of a few operations."""
    return low - high <= 4 * float(np.finfo(low.dtype).eps) * abs(high)


def _is_finite(x: jax.Array) -> jax.Array:
    # Pallas has no `isfinite` on GPUs.
    return abs(x) < np.inf


def _rounded_bound(bound: Any, dtype: np.dtype, rank: int) -> jax.Array:
    """The bound rounded to the dtype, and held in the working dtype. None stands for 0."""
    work = working_dtype(dtype)
    if bound is None:
        return jnp.zeros((), work)
    bound = jnp.asarray(bound).astype(dtype)
    bound = bound.astype(work) if in_pallas() else widened_exactly(bound, work)
    return lax.broadcast_to_rank(bound, rank) if bound.ndim else bound


@compiled
def _uniform(source: Source, *bounds: Any, shape: Shape, dtype: np.dtype) -> jax.Array:
    work = working_dtype(dtype)
    if not bounds and dtype in SMALL_FLOATS:
        return round_down(source.draw(UNIFORM, shape, work), dtype)
    if not bounds:
        return source.draw(UNIFORM, shape, dtype)
    given = bounds if len(bounds) == 2 else bounds[0]
    low, high = (_rounded_bound(bound, dtype, len(shape)) for bound in given)
    unit = source.draw(UNIFORM, shape, work)
    # Powers of two keep the width of [-3e38, 3e38) finite, and the steps of [0, 1e-35) normal.
    is_tiny = jnp.maximum(abs(low), abs(high)) < 2.0**-40
    zoom = jnp.where(is_tiny, 2.0**60, jnp.where(_is_finite(high - low), work.type(1), 0.5))
    value = (unit * (high * zoom - low * zoom) + low * zoom) * (1 / zoom)
    # Not every Pallas compiler knows `custom_jvp`.
    return (_confined.fun if in_pallas() else _confined)(value, low, high, dtype)


def _float_below(x: jax.Array) -> jax.Array:
    """The next float towards -inf (Rump, Zimmermann, Boldo and Melquiond, 2009).

    Subnormals may be flushed, so the step is at least the smallest normal number.
    """
    limits = jnp.finfo(x.dtype)
    eps = float(limits.eps)
    return x - jnp.maximum(abs(x) * (eps / 2 * (1 + eps)), limits.tiny)


@functools.partial(jax.custom_jvp, nondiff_argnums=(3,))
def _confined(value: jax.Array, low: jax.Array, high: jax.Array, dtype: np.dtype) -> jax.Array:
    """The value rounded into [low, high). Derivatives pass through unchanged."""
    inside = jnp.maximum(jnp.minimum(value, _float_below(high)), low)
    rounded = inside if dtype == value.dtype else round_down(inside, dtype)
    is_valid = _is_finite(low) & _is_finite(high) & _in_order(low, high)
    return jnp.where(jnp.broadcast_to(is_valid, rounded.shape), rounded, np.nan)


@_confined.defjvp
def _confined_jvp(dtype: np.dtype, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    return _confined(*primals, dtype), tangents[0].astype(dtype)
