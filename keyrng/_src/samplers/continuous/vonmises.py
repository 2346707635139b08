"""Von Mises angles."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    narrowed,
    result_shape,
)
from keyrng._src.arguments.domains import FINITE, ZERO_TO_INFINITY
from keyrng._src.keys.source import Source
from keyrng._src.laws.angles import VON_MISES
from keyrng._src.numerics.angle_reduction import reduced_angle, within_one_turn
from keyrng._src.numerics.angle_slope import angle_slope
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at


def vonmises(
    key: jax.Array,
    mu: Parameter,
    kappa: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Angles in [-pi, pi], with density proportional to exp(kappa cos(x - mu)).

    They are differentiable in both parameters, and the derivatives are unbiased for any smooth
    function of the direction.

    The method is Best and Fisher's rejection, on the tangent of half the angle, which keeps the
    digits of tiny angles. The distribution function is within 1e-4 of the true one for any `kappa`.

    Args:
        key: A random key.
        mu: The mean angle in radians: any finite number.
        kappa: The concentration, from 0 (uniform angles) to infinity (always `mu`).
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The angles, with NaN where a traced parameter is invalid.

    Examples:
        >>> angles = keyrng.vonmises(keyrng.key(0), 1.0, 100.0, (100_000,))
        >>> round(float(angles.mean()), 2), round(float(angles.std()), 2)
        (1.0, 0.1)
    """
    dtype = as_float_dtype(dtype)
    mu, kappa = FINITE.checked(mu, "mu", dtype), ZERO_TO_INFINITY.checked(kappa, "kappa", dtype)
    shape = result_shape(shape, mu=mu, kappa=kappa)
    start = start_at(offset, shape)
    return _vonmises(
        key, mu, kappa, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


@compiled
def _vonmises(
    source: Source, mu: jax.Array, kappa: jax.Array, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    mu, kappa = FINITE.or_nan(mu, shape), ZERO_TO_INFINITY.or_nan(kappa, shape)
    deviation = follow_angle(2, kappa, source.draw(VON_MISES, shape, kappa.dtype, kappa))
    angle = _turned(within_one_turn, _turned(reduced_angle, mu) + deviation)
    return narrowed(jnp.where(jnp.isnan(kappa), np.nan, angle), dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _turned(reduce: Callable[[jax.Array], jax.Array], angle: jax.Array) -> jax.Array:
    """An angle less whole turns, which leave its derivative alone."""
    return reduce(angle)


@_turned.defjvp
def _turned_jvp(reduce: Callable, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    return _turned(reduce, *primals), tangents[0]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def follow_angle(d: int, kappa: jax.Array, angle: jax.Array) -> jax.Array:
    """A drawn angle in `d` dimensions, with its implicit derivative in the concentration."""
    return angle


@follow_angle.defjvp
def _follow_angle_jvp(d: int, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    angle = follow_angle(d, *primals)
    return angle, angle_slope(d, primals[0], angle) * tangents[0]
