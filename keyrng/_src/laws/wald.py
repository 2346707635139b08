"""The inverse Gaussian law of shape parameter 1. csrc/laws/wald.h is its twin.

The method is that of Michael, Schucany and Haas (1976): for a normal z, a coin picks one of the two
x with (x / mean - 1)**2 / x = z**2. A negative mean gives NaN.
"""

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.stream import Stream
from keyrng._src.laws.law import WIDE_FLOATS, Kernels, Law
from keyrng._src.laws.parts import part_of
from keyrng._src.laws.truncated import hazard, long_normal
from keyrng._src.laws.uniform import SIGNED
from keyrng._src.numerics.ranges import at_least_tiny, made_finite


def _wald(stream: Stream, dtype: np.dtype, mean: jax.Array) -> jax.Array:
    mean = jnp.where(mean >= 0, made_finite(mean), np.nan)
    half = abs(long_normal(SIGNED.define(stream, dtype))) * jnp.sqrt(mean) / 2
    coin = 2 * abs(SIGNED.define(part_of(stream, 0), dtype))
    # The roots are mean / factor**2 and mean * factor**2, with odds of factor**2 to 1. Unlike the
    # usual formula, this form does not cancel.
    factor = half + jnp.hypot(half, 1)
    factor = jnp.where(coin * (1 + factor * factor) < 1, factor, 1 / factor)
    return mean * factor * factor


def wald_slope(value: jax.Array, mean: jax.Array) -> jax.Array:
    """A value's derivative in the mean, with its quantile held fixed.

    Differentiating the chosen root would be biased, since the coin's odds change too.
    """
    value, mean = at_least_tiny(value), at_least_tiny(mean)
    ratio, root = value / mean, jnp.sqrt(value)
    return 2 * ratio * ratio / (root * hazard((ratio + 1) / root))


def _means(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    return [(0.01 * 1e3**unit).astype(dtype)]


WALD = Law("wald", _wald, Kernels(WIDE_FLOATS, _means, drift=64, borderline=1e-5))
