"""ThreeFry2x32 (Salmon, Moraes, Dror and Shaw, 2011), in JAX's partitionable layout."""

import jax
import numpy as np

from keyrng._src.generators.generator import Generator, Words
from keyrng._src.numerics.wide import Wide

ROUNDS = 20
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)


def threefry_rounds(key: Words, counter: Words, rounds: int = ROUNDS) -> Wide:
    """The block function, unrolled so that XLA fuses it into one loop."""
    schedule = (key[0], key[1], key[0] ^ key[1] ^ _PARITY)
    a, b = counter[0] + schedule[0], counter[1] + schedule[1]
    for done in range(1, rounds + 1):
        distance = _ROTATIONS[(done - 1) % 8]
        a = a + b
        b = ((b << np.uint32(distance)) | (b >> np.uint32(32 - distance))) ^ a
        if done % 4 == 0:
            injection = done // 4
            a = a + schedule[injection % 3]
            b = b + (schedule[(injection + 1) % 3] + np.uint32(injection))
    return a, b


def _word(key: Words, index: Wide) -> jax.Array:
    a, b = threefry_rounds(key, index)
    return a ^ b


THREEFRY = Generator(
    name="threefry2x32",
    key_words=2,
    block=threefry_rounds,
    word=_word,
    wide_word=threefry_rounds,
    split_domain=0,
    fold_in_domain=0,
)
