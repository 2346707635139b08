"""The exponential to about 44 bits, in float32 arithmetic."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.numerics.float_pairs import Pair, multiply, signed_sum, split_float64

_COEFFICIENTS = np.array([1 / math.factorial(power) for power in range(13)])
_LEAST = -80.0
"""Below this the low half would be subnormal. It is also far below any weight that counts."""


def pair_exp(x: Pair) -> Pair:
    """exp(x) for x <= 0, by Taylor's series within half a doubling of 1."""
    is_tiny = ~(x.high > _LEAST)
    x = Pair(*(jnp.where(is_tiny, 0, half) for half in x))
    doublings = jnp.round(x.high * (1 / math.log(2)))
    rest = signed_sum(
        x, multiply(Pair(-doublings, jnp.zeros_like(doublings)), split_float64(math.log(2)))
    )
    # A loop, since XLA would fuse the unrolled steps and recompute each for every use.
    total, _ = lax.scan(
        lambda total, term: (signed_sum(multiply(rest, total), Pair(*term)), None),
        Pair(*jnp.zeros((2, *x.high.shape), np.float32)),
        (jnp.float32(_COEFFICIENTS), jnp.float32(_COEFFICIENTS - np.float32(_COEFFICIENTS))),
        reverse=True,
    )
    scale = lax.bitcast_convert_type(doublings.astype(np.int32) + 127 << 23, np.float32)
    return Pair(*(jnp.where(is_tiny, 0, half * scale) for half in total))
