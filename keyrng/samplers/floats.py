"""Uniform and normal floats."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._arguments import (
    COMPLEX,
    FLOATS,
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
from keyrng.laws.normal import NORMAL
from keyrng.laws.uniform import UNIFORM, round_down
from keyrng.samplers.compiled import OutSharding, compiled, start_at
from keyrng.source import Source
from keyrng.workarounds.rounding import widened_exactly

PRECISION_MODES = (None, "low", "high", "highest")
"""Values of JAX's `mode=` switches, which keyrng accepts and has no need of."""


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
    """Floats in [minval, maxval). `maxval` is never returned, unless it equals `minval`.

    The bounds are rounded to the dtype. Half precision is computed in float32 and rounded down.
    Traced bounds that are reversed or not finite give NaN.
    """
    dtype = as_float_dtype(dtype)
    if type(minval) in (int, float) and type(maxval) in (int, float) and (minval, maxval) == (0, 1):
        shape, bounds = as_shape(shape), []
    else:
        low, high = bounds = [
            as_floats(minval, "minval", dtype),
            as_floats(maxval, "maxval", dtype),
        ]
        shape = result_shape(shape, minval=low, maxval=high)
        require(np.isfinite, f"minval must be finite in {dtype}", minval=low)
        require(np.isfinite, f"maxval must be finite in {dtype}", maxval=high)
        require(np.less_equal, "minval must not exceed maxval", minval=low, maxval=high)
    start = start_at(offset, shape)
    return _uniform(key, *bounds, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _uniform(source: Source, *bounds: jax.Array, shape: Shape, dtype: np.dtype) -> jax.Array:
    if not bounds:
        return source.draw(UNIFORM, shape, dtype)
    work = working_dtype(dtype)
    low, high = (jax.lax.broadcast_to_rank(widened_exactly(b, work), len(shape)) for b in bounds)
    unit = source.draw(UNIFORM, shape, work)
    # Powers of two keep the width of [-3e38, 3e38) finite, and the steps of [0, 1e-35) normal.
    is_tiny = jnp.maximum(abs(low), abs(high)) < 2.0**-40
    zoom = jnp.where(is_tiny, 2.0**60, jnp.where(jnp.isfinite(high - low), work.type(1), 0.5))
    value = (unit * (high * zoom - low * zoom) + low * zoom) * (1 / zoom)
    return _confined(value, low, high, dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(3,))
def _confined(value: jax.Array, low: jax.Array, high: jax.Array, dtype: np.dtype) -> jax.Array:
    """The value rounded into [low, high). Derivatives pass through unchanged."""
    # Subnormals may be flushed, so the number below 0 is taken to be the first normal one.
    tiny = jnp.finfo(value.dtype).tiny
    below_high = jnp.minimum(jnp.nextafter(high, -np.inf), high - tiny)
    inside = jnp.maximum(jnp.minimum(value, below_high), low)
    rounded = inside if dtype == value.dtype else round_down(inside, dtype)
    return jnp.where(jnp.isfinite(low) & jnp.isfinite(high) & (low <= high), rounded, np.nan)


@_confined.defjvp
def _confined_jvp(dtype: np.dtype, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    return _confined(*primals, dtype), tangents[0].astype(dtype)


def normal(
    key: jax.Array,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    mode: str | None = None,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Standard normal values, real or complex.

    Like JAX's, float32 values end near 5.4 and float64 values near 8.3, whatever the `mode`.
    Half precision is computed in float32 and rounded to nearest.
    """
    require_choice(mode, "mode", PRECISION_MODES)
    shape, dtype = as_shape(shape), as_dtype(dtype, FLOATS + COMPLEX, float)
    start = start_at(offset, shape)
    return _normal(key, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding)


@compiled
def _normal(source: Source, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    if dtype not in COMPLEX:
        return source.draw(NORMAL, shape, dtype)
    real, imaginary = (source.part(i).draw(NORMAL, shape, np.finfo(dtype).dtype) for i in range(2))
    return jax.lax.complex(real, imaginary) * math.sqrt(0.5)
