"""What is left of exp, log and log factorials beyond their leading terms, without cancelling.

csrc/math/remainders.h is the twin of those that kernels need.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.numerics.elementary import polynomial, shifted_log, times_exp


def exp_series(x: jax.Array) -> jax.Array:
    """exp(x) - 1 - x, for |x| <= 1/2."""
    powers = range(15 if x.dtype == np.float64 else 9, 1, -1)
    return x * x * polynomial([1 / math.factorial(n) for n in powers], x)


def exp_remainders(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """exp(x) - 1, and exp(x) - 1 - x."""
    is_near = abs(x) < 0.5
    series, growth = exp_series(x), accuracy.exp(x) - 1
    return jnp.where(is_near, x + series, growth), jnp.where(is_near, series, growth - x)


def log_remainders(ratio: jax.Array, excess: jax.Array) -> tuple[jax.Array, jax.Array]:
    """log(ratio), and excess - log(ratio), given excess = ratio - 1."""
    is_near = (excess > -0.29) & (excess < 0.41)
    # The logarithm is 2 atanh(s).
    s = excess / (2 + excess)
    powers = range(21 if ratio.dtype == np.float64 else 11, 1, -2)
    series = s * (excess - s * s * polynomial([2 / n for n in powers], s * s))
    log = accuracy.log(ratio)
    return jnp.where(is_near, excess - series, log), jnp.where(is_near, series, excess - log)


def log_ratio(x: jax.Array, base: jax.Array, gap: jax.Array) -> jax.Array:
    """log(x / base), given gap = x - base. Either may be 0, and x may be infinite."""
    is_inside = (x > 0) & (x < np.inf) & (base > 0)
    end = jnp.where(x > base, x.dtype.type(np.inf), -np.inf)
    x, base, gap = (jnp.where(is_inside, each, 1) for each in (x, base, gap))
    # The ratio may leave the dtype's range, but its root cannot.
    is_near = abs(gap) < base / 2
    log = shifted_log(jnp.where(is_near, gap / base, jnp.sqrt(x) / jnp.sqrt(base)), is_near)
    return jnp.where(is_inside, jnp.where(is_near, log, 2 * log), end)


def grown(base: jax.Array, y: jax.Array) -> jax.Array:
    """base * exp(y), rounded only once where y is small."""
    is_near = abs(y) < 0.5
    small = jnp.where(is_near, y, 0)
    return jnp.where(is_near, base + base * (small + exp_series(small)), times_exp(base, y))


def stirling_remainder(middle: jax.Array) -> jax.Array:
    """log(sqrt(2 pi) (middle / e)**middle / (middle - 1/2)!), within 1e-7 from 1/2 on.

    It is a rational function that was fitted by minimising the greatest error.
    """
    x = jnp.minimum(middle, 2.0**20)
    top = (x + 0.96968) * x + 0.44507
    return top / ((24 * top + 1.38605) * x + 1.45304)
