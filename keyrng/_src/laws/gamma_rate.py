"""The random rate of a negative binomial count. csrc/laws/gamma_rate.h is the twin.

The rate is a gamma value of shape n, times the odds of a failure. A Poisson count resolves its rate
to the square root, which at large means is finer than the rounding of a gamma value. Three steps
hide that rounding:

- From `ANCHORED_FROM` on, the law gives the rate less an anchor near its mean.
- A dither, about 1 % of the rate's spread wide, smooths out the uneven gaps between gamma values.
- The result takes a random place in its cell, which is about 2**-13 of that spread wide. Backends
  that round the gamma value differently nearly always find the same cell, and so the same count.
"""

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.stream import Stream, stack, unstack
from keyrng._src.jax_support.workarounds.fusion import computed_once
from keyrng._src.laws.gamma import accepted_y, deviation_at, log_shrinkage, value_at
from keyrng._src.laws.law import Kernels, Law
from keyrng._src.laws.uniform import signed_float
from keyrng._src.numerics.elementary import times_exp
from keyrng._src.numerics.exponents import exponent_of, power_of_two
from keyrng._src.numerics.wide import Wide

ANCHORED_FROM = 16
CEILING = 2.0**65
"""Rates stop here, past the largest count of any dtype."""


def rate_at(n: jax.Array, odds: jax.Array, rest: jax.Array, y: jax.Array, wide: Wide) -> jax.Array:
    """The rate less its anchor, from the gamma law's accepted y and a further wide word."""
    value = times_exp(value_at(n, y), log_shrinkage(n, signed_float(wide[0])))
    rate, is_anchored = jnp.minimum(value * odds, CEILING), n >= ANCHORED_FROM
    # The rate's spread over the rate is 1 / sqrt(max(n, 1)), rounded up to this power of two.
    spread = -(exponent_of(jnp.maximum(n, 1)) >> 1)
    dither = ((wide[1] >> 20).astype(np.float32) - 2047.5) * power_of_two(spread - 19)
    x = jnp.where(is_anchored, rest + odds * deviation_at(n, y), rate) + rate * dither

    width = jnp.maximum(exponent_of(jnp.where(is_anchored, n * odds, x)) + spread - 13, -100)
    place = ((wide[1] & 0xFFFFF).astype(np.float32) + 0.5) * 2.0**-20
    distance = (jnp.floor(abs(x) * power_of_two(-width)) + place) * power_of_two(width)
    return jnp.where(x < 0, -distance, distance)


def _gamma_rate(
    stream: Stream, dtype: np.dtype, n: jax.Array, odds: jax.Array, rest: jax.Array
) -> jax.Array:
    high, low = unstack(computed_once(stack(stream.wide_words())))
    return rate_at(n, odds, rest, accepted_y(stream, n), (high, low))


def _parameters(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    n, odds = 0.1 * 1e7**unit, 1e-3 * 1e9 ** (1000 * unit % 1)
    return [x.astype(np.float32) for x in (n, odds, n * odds % 1)]


GAMMA_RATE = Law(
    "gamma_rate",
    _gamma_rate,
    Kernels(("float32",), _parameters, drift=8, borderline=3e-3),
)
"""Takes a finite n >= 0, the odds, and what the mean exceeds the anchor by."""
