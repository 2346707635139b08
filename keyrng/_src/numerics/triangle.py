"""The quantile function of the triangular distribution, with its derivatives."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.numerics.ranges import ROUNDING


def is_triangle(left: Any, mode: Any, right: Any) -> Any:
    """Whether the corners are finite and in order. The mode may be outside by rounding."""

    def is_rounding(excess: Any) -> Any:
        is_subnormal = excess < np.finfo(mode.dtype).tiny
        return is_subnormal | (excess <= ROUNDING * abs(left)) | (excess <= ROUNDING * abs(right))

    are_ends = (-np.inf < left) & (left <= right) & (right < np.inf)
    return are_ends & is_rounding(left - mode) & is_rounding(mode - right)


def _locate_in_triangle(
    signed: jax.Array, left: jax.Array, mode: jax.Array, right: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    """The quantile, and its derivatives in the three corners."""
    # Halving keeps the width of a triangle from -3e38 to 3e38 finite.
    shrink = jnp.where(jnp.isfinite(right - left), 1, jnp.full_like(left, 0.5))
    shrink = jnp.where(is_triangle(left, mode, right), shrink, np.nan)
    mode = jnp.where(mode < left, left, jnp.where(mode > right, right, mode))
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
def triangular_quantile(signed: jax.Array, *corners: jax.Array) -> jax.Array:
    """The value at a `SIGNED` uniform, or NaN if (left, mode, right) is no triangle."""
    return _locate_in_triangle(signed, *corners)[0]


@triangular_quantile.defjvp
def _triangular_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, Any]:
    """Automatic differentiation would square the width, which overflows or vanishes."""
    value, slopes = _locate_in_triangle(*primals)
    return value, sum(map(jnp.multiply, slopes, tangents[1:]))
