"""Angles of any size as directions, by the method of Payne and Hanek (1983)."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.numerics.wide import high_product

_DIGITS = 1152
_TURNS_PER_RADIAN = int(
    "28be60db9391054a7f09d5f47d4d377036d8a5664f10e4107f9458eaf7aef1586dc91b8e"
    "909374b801924bba827464873f877ac72c4a69cfba208d7d4baed1213a671c09ad17df90"
    "4e64758e60d4ce7d272117e2ef7e4a0ec7fe25fff7816603fbcbc462d6829b47db4d9fb3"
    "c9f2c26dd3d18fd9a797fa8b5d49eeb1faf97c5ecf41ce7de294a4ba9afed7ec47e35742",
    16,
)
"""The first `_DIGITS` binary digits of 1 / (2 pi)."""


def within_one_turn(angle: jax.Array) -> jax.Array:
    """The same direction in [-pi, pi], for an angle that is within two turns of 0."""
    return jnp.clip(angle - math.tau * jnp.round(angle / math.tau), -math.pi, math.pi)


def reduced_angle(angle: jax.Array) -> jax.Array:
    """The same direction in [-pi, pi], to within a few eps, for any finite float32 or float64."""
    is_large = (abs(angle) > 2 * math.tau) & (abs(angle) < np.inf)
    direction = jnp.sign(angle) * math.tau * _fraction_of_turn(abs(angle))
    return within_one_turn(jnp.where(is_large, direction, angle))


def _fraction_of_turn(size: jax.Array) -> jax.Array:
    """size / (2 pi), less the nearest integer, for a size of at least 1.

    The size is an integer times 2**e. The first e digits of 1 / (2 pi) only add whole turns, so two
    words of the digits that follow them suffice.
    """
    limits = jnp.finfo(size.dtype)
    width, word = limits.bits, np.dtype(f"uint{limits.bits}").type
    bits = lax.bitcast_convert_type(size, word)
    significand = bits & word(2**limits.nmant - 1) | word(2**limits.nmant)
    # The table starts with a word of zeros, which serves the negative exponents.
    place = (bits >> limits.nmant) + word(width) - word(limits.maxexp - 1 + limits.nmant)
    index, shift = place >> width.bit_length() - 1, place & word(width - 1)

    def table_word(step: int) -> jax.Array:
        found = jnp.zeros_like(bits)
        for i in range((limits.maxexp - limits.nmant) // width + 2):
            digits = (_TURNS_PER_RADIAN >> _DIGITS - (i + step) * width) % 2**width
            found = jnp.where(index == i, word(digits), found)
        return found

    first, second, third = map(table_word, range(3))
    high, low = (
        a << shift | b >> 1 >> width - 1 - shift for a, b in [(first, second), (second, third)]
    )
    turns = significand * high + high_product(significand, low)
    return lax.bitcast_convert_type(turns, f"int{width}").astype(size.dtype) * 2.0**-width
