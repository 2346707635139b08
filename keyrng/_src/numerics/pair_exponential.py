"""The exponential to about 44 bits, in float32 arithmetic."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.numerics.float_pairs import Pair, multiply, signed_sum, split_float64

_TERMS = 12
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
    total = split_float64(1 / math.factorial(_TERMS))
    for power in reversed(range(_TERMS)):
        total = signed_sum(multiply(rest, total), split_float64(1 / math.factorial(power)))
    scale = lax.bitcast_convert_type(doublings.astype(np.int32) + 127 << 23, np.float32)
    return Pair(*(jnp.where(is_tiny, 0, half * scale) for half in total))
