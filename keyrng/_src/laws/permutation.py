"""A keyed bijection on [0, n), which maps each element's index in the stream to its image.

It is a Feistel network that adds, since one that XORs makes only even permutations. An index is
cut into its low bits and the rest, so the network's domain exceeds n by less than sqrt(n). An image
that falls in the excess is mapped again until it leaves, which it must, as it lies on a cycle with
its index.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.generators.stream import Stream
from keyrng._src.laws.law import Kernels, Law
from keyrng._src.numerics.wide import multiply_high

ROUNDS = 12
SMALLEST_DOMAIN = 65
"""Narrower halves do not mix well enough in that many rounds."""


def scramble(word: jax.Array) -> jax.Array:
    """A quick hash, whose high bits depend on all of the word."""
    word = word * np.uint32(0x9E3779B1)
    return (word ^ (word >> 15)) * np.uint32(0x85EBCA6B)


def _permuted(stream: Stream, dtype: np.dtype, last: jax.Array, low_bits: jax.Array) -> jax.Array:
    """`last` is n - 1, and `low_bits` half of its bit length. The key must be a part of its own."""
    word = last.dtype
    shift = low_bits.astype(np.uint32)
    high_count = (last >> low_bits).astype(np.uint32) + 1

    def mapped(index: jax.Array) -> jax.Array:
        low, high = index.astype(np.uint32), (index >> low_bits).astype(np.uint32)
        for done in range(0, ROUNDS, 2):
            first, second = (stream.key[0] + stream.key[1] * (done + i) for i in range(2))
            low = (low + (scramble(high + first) >> (32 - shift))) & ((1 << shift) - 1)
            high = high + multiply_high(scramble(low + second), high_count)
            high = jnp.minimum(high, high - high_count)
        return (high.astype(word) << low_bits) | low.astype(word)

    def walk(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        index, is_outside = state
        index = jnp.where(is_outside, mapped(index), index)
        return index, index > last

    start = stream.index[1].astype(word)
    if word == np.uint64:
        start |= stream.index[0].astype(word) << 32
    state = jnp.minimum(start, last), jnp.ones(stream.shape, bool)
    return lax.while_loop(lambda state: state[1].any(), walk, state)[0].astype(dtype)


def _domains(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    last = np.floor(2.0 ** (20 + 11 * unit))
    return [last.astype(np.uint32), (np.frexp(last)[1] // 2).astype(np.uint32)]


PERMUTED = Law("permuted", _permuted, Kernels(("int32", "uint32"), _domains))
