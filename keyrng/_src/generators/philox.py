"""Philox4x32 (Salmon, Moraes, Dror and Shaw, 2011), using all four words of each block.

A key is Philox's two key words followed by the two high counter words.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.generator import Generator, Words
from keyrng._src.numerics.wide import Wide, high_product

ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def _multiply(word: jax.Array, factor: int) -> Wide:
    return high_product(word, np.uint32(factor)), word * np.uint32(factor)


def philox_rounds(key: Words, counter: Words, rounds: int = ROUNDS) -> Words:
    """The block function, unrolled so that XLA fuses it into one loop."""
    c0, c1, c2, c3 = counter
    for done in range(rounds):
        k0, k1 = (key[i] + np.uint32(done * _KEY_STEPS[i] % 2**32) for i in range(2))
        high0, low0 = _multiply(c0, _MULTIPLIERS[0])
        high1, low1 = _multiply(c2, _MULTIPLIERS[1])
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
    return c0, c1, c2, c3


def seeded_key(high: jax.Array, low: jax.Array) -> list[Any]:
    """The words of the key for a 64-bit seed."""
    return [low, high, np.uint32(0), np.uint32(0)]


def _block(key: Words, counter: Wide) -> Words:
    return philox_rounds(key[:2], (counter[1], counter[0], key[2], key[3]))


def _block_holding(key: Words, index: Wide, shift: int) -> Words:
    # Every element computes its whole block: that stays element-wise, so XLA can fuse and shard it.
    high, low = index
    return _block(key, (high >> shift, (low >> shift) | (high << (32 - shift))))


def _word(key: Words, index: Wide) -> jax.Array:
    block = _block_holding(key, index, 2)
    odd, late = (index[1] & 1) != 0, (index[1] & 2) != 0
    return jnp.where(late, jnp.where(odd, block[3], block[2]), jnp.where(odd, block[1], block[0]))


def _wide_word(key: Words, index: Wide) -> Wide:
    block = _block_holding(key, index, 1)
    late = (index[1] & 1) != 0
    return jnp.where(late, block[3], block[1]), jnp.where(late, block[2], block[0])


PHILOX = Generator(
    name="keyrng_philox",
    key_words=4,
    block=_block,
    word=_word,
    wide_word=_wide_word,
    split_domain=0x40000000,
    fold_in_domain=0x80000000,
)
