"""Angles from the mean of a von Mises-Fisher distribution. csrc/laws/angles.h is the twin.

Both laws are Wood's rejection (1994), which on a circle is that of Best and Fisher (1979). Take the
angle phi of a uniform direction, and propose the theta with tan(theta/2) = sqrt(b) tan(phi/2).
Working on tangents, not on cosines as the papers do, keeps every digit of a tiny angle.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.exponential import exponential_quantile
from keyrng._src.laws.law import WIDE_FLOATS, Kernels, Law
from keyrng._src.laws.rejection import first_accepted
from keyrng._src.laws.uniform import SIGNED, signed_float
from keyrng._src.numerics.elementary import shifted_log, sin_pi

ATTEMPTS = 48
"""Each fails at most 35 % of the time, so all fail for under 2e-22 of draws, which give 0."""


def contraction(kappa: jax.Array, freedom: jax.Array | float) -> jax.Array:
    """The root of Wood's b, on a sphere of `freedom` + 1 coordinates. An invalid `kappa` gets 1."""
    kappa = jnp.where(kappa > 0, kappa, 0)
    half = 0.5 * freedom
    middle = jnp.where(kappa > 2.0**60, kappa, (kappa + jnp.sqrt(kappa * kappa + half * half)) / 2)
    # Two roots, because b itself underflows at the largest concentrations.
    return jnp.sqrt(jnp.asarray(0.5 * half, kappa.dtype)) / jnp.sqrt(middle)


def _signed_uniforms(streams: Sequence[Stream], dtype: np.dtype) -> list[jax.Array]:
    """One from each stream in float64, and two in float32."""
    if dtype == np.float64:
        return [SIGNED.define(stream, dtype) for stream in streams]
    return [signed_float(word) for stream in streams for word in stream.wide_words()]


def propose_on_circle(root: jax.Array, signed: jax.Array) -> tuple[jax.Array, jax.Array]:
    """tan(phi/2), and the chance to keep it."""
    tangent = sin_pi(signed) / sin_pi(0.5 - abs(signed))
    square, b = tangent * tangent, root * root
    c = (0.5 + 0.5 * b) * (1 + square) / (1 + b * square)
    return tangent, math.e * c * accuracy.exp(-c)


def _von_mises(stream: Stream, dtype: np.dtype, kappa: jax.Array) -> jax.Array:
    root = contraction(kappa, 1.0)

    def attempt(streams: Sequence[Stream], is_pending: jax.Array) -> jax.Array:
        place, height = _signed_uniforms(streams, dtype)
        tangent, chance = propose_on_circle(root, place)
        return jnp.where(2 * abs(height) <= chance, tangent, np.nan)

    streams = 2 if dtype == np.float64 else 1
    tangent = first_accepted(
        stream, attempt, dtype, most_attempts=ATTEMPTS, streams_per_attempt=streams
    )
    return 2 * jnp.arctan(root * tangent)


def _propose_on_sphere(
    root: jax.Array, freedom: jax.Array, radial: jax.Array, around: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """tan(phi/2), and minus the logarithm of the chance to keep it.

    cos(phi) is a coordinate of the uniform direction. As in Ulrich (1984), it is read off the
    direction's shadow on a plane, whose radius has a closed form in every dimension.
    """
    exponent = jnp.where(freedom > 1, exponential_quantile(radial) * (-2 / (freedom - 1)), -np.inf)
    radius_squared, across = -accuracy.expm1(exponent), sin_pi(0.5 - abs(around))
    cosine = jnp.sqrt(radius_squared) * sin_pi(around)
    greater = 1 + abs(cosine)
    lesser = (accuracy.exp(exponent) + radius_squared * across * across) / greater
    above, below = jnp.where(cosine > 0, lesser, greater), jnp.where(cosine > 0, greater, lesser)
    b = root * root
    y = (b - 1) * cosine / (below + b * above)
    return jnp.sqrt(above / below), freedom * (y - shifted_log(y, y < np.inf))


def _polar_angle(
    stream: Stream, dtype: np.dtype, kappa: jax.Array, freedom: jax.Array
) -> jax.Array:
    root = contraction(kappa, freedom)

    def attempt(streams: Sequence[Stream], is_pending: jax.Array) -> jax.Array:
        radial, around, height = _signed_uniforms(streams, dtype)[:3]
        tangent, penalty = _propose_on_sphere(root, freedom, radial, around)
        is_kept = (exponential_quantile(height) >= penalty) & (tangent < np.inf)
        return jnp.where(is_kept, tangent, np.nan)

    streams = 3 if dtype == np.float64 else 2
    tangent = first_accepted(
        stream, attempt, dtype, most_attempts=ATTEMPTS, streams_per_attempt=streams
    )
    return 2 * jnp.arctan(root * tangent)


def _concentrations(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    return [(1e-3 * 1e12**unit).astype(dtype)]


def _spheres(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    return [*_concentrations(unit, dtype), np.floor(300 ** (1000 * unit % 1)).astype(dtype)]


VON_MISES = Law(
    "von_mises",
    _von_mises,
    Kernels(WIDE_FLOATS, _concentrations, drift=8, borderline=2e-5),
)
"""The angle in [-pi, pi] on a circle."""
POLAR_ANGLE = Law(
    "polar_angle",
    _polar_angle,
    Kernels(WIDE_FLOATS, _spheres, drift=8, borderline=2e-5),
)
"""The angle in [0, pi] on a sphere, given kappa and the number of coordinates less 1."""
