"""Gamma draws with derivatives in their shape, for samplers to build on.

The derivatives are implicit reparameterisation gradients (Figurnov, Mohamed and Mnih, 2018): a
draw moves with its shape so that its quantile stays fixed.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import Shape
from keyrng._src.arguments.domains import ABOVE_ZERO
from keyrng._src.generators import THREEFRY
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.keys.source import Source
from keyrng._src.laws.gamma import GAMMA, RELATIVE_LOG
from keyrng._src.laws.gamma_slope import RELATIVE_LOG_SLOPE, VALUE_SLOPE
from keyrng._src.laws.law import Law
from keyrng._src.numerics.gamma_slope import relative_log_slope, scale_of, value_slope
from keyrng._src.numerics.ranges import at_least_tiny


def draw_gamma(source: Source, a: jax.Array, shape: Shape) -> jax.Array:
    """Gamma values x of shape `a`, in its dtype. A negative `a` gives NaN."""
    a = lax.broadcast_to_rank(a, len(shape))
    return _follow_gamma(a, source.draw(GAMMA, shape, a.dtype, a))


def draw_relative_log(source: Source, a: jax.Array, shape: Shape) -> jax.Array:
    """log(x / max(a, 1)), which keeps its digits at tiny shapes and at huge ones."""
    a = lax.broadcast_to_rank(a, len(shape))
    return _follow_relative_log(a, source.draw(RELATIVE_LOG, shape, a.dtype, a))


def draw_log_gamma(source: Source, a: jax.Array, shape: Shape) -> jax.Array:
    """log x."""
    a = lax.broadcast_to_rank(a, len(shape))
    return draw_relative_log(source, a, shape) + accuracy.log(scale_of(a))


def draw_log_variance(source: Source, df: jax.Array, shape: Shape) -> jax.Array:
    """log(chi-squared / df). A `df` that is not positive gives NaN."""
    a = at_least_tiny(ABOVE_ZERO.or_nan(df, shape) / 2)
    return _log_over_mean(a, source.draw(RELATIVE_LOG, shape, a.dtype, a))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _slope(law: Law, a: jax.Array, draw: jax.Array) -> jax.Array:
    """A draw's derivative in its shape, by a law that ignores its key."""
    unused = Source(THREEFRY, jnp.zeros(THREEFRY.key_words, np.uint32))
    return unused.draw(law, draw.shape, draw.dtype, a, draw)


@_slope.defjvp
def _slope_jvp(law: Law, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    """Higher derivatives come from the jnp form."""
    return jax.jvp(value_slope if law is VALUE_SLOPE else relative_log_slope, primals, tangents)


@jax.custom_jvp
def _follow_gamma(a: jax.Array, value: jax.Array) -> jax.Array:
    """A draw of `GAMMA`, with its derivative in the shape."""
    return value


@_follow_gamma.defjvp
def _follow_gamma_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    value = _follow_gamma(*primals)
    return value, _slope(VALUE_SLOPE, primals[0], value) * tangents[0]


@jax.custom_jvp
def _follow_relative_log(a: jax.Array, value: jax.Array) -> jax.Array:
    """A draw of `RELATIVE_LOG`, with its derivative in the shape."""
    return value


@_follow_relative_log.defjvp
def _follow_relative_log_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    value = _follow_relative_log(*primals)
    return value, _slope(RELATIVE_LOG_SLOPE, primals[0], value) * tangents[0]


@jax.custom_jvp
def _log_over_mean(a: jax.Array, relative_log: jax.Array) -> jax.Array:
    """log(x / a) from a draw of `RELATIVE_LOG`, with its derivative in the shape."""
    return relative_log - accuracy.log(jnp.minimum(a, 1))


@_log_over_mean.defjvp
def _log_over_mean_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    # Both terms overflow at tiny shapes. Reverse mode would add them as inf - inf if kept apart.
    a = primals[0]
    slope = _slope(RELATIVE_LOG_SLOPE, a, _follow_relative_log(*primals)) - jnp.where(
        a < 1, 1 / a, 0
    )
    return _log_over_mean(*primals), slope * tangents[0]
