"""Endless streams of raw words for outside test batteries: `python -m keyrng stream`.

Each pattern is one way in which programs combine keys, written with the public functions.
"""

import functools
from collections.abc import Callable, Iterator
from typing import BinaryIO

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.keys import keys
from keyrng._src.keys.derivation import fold_in, split
from keyrng._src.samplers.discrete.bits import bits

CHUNK_WORDS = 2**18
CHILDREN = 256
# One Philox block. The fewer words each key gives, the more a battery sees of how keys relate.
WORDS_PER_KEY = 4
_KEYS_PER_CHUNK = CHUNK_WORDS // WORDS_PER_KEY

Pattern = Callable[[jax.Array, jax.Array, jax.Array], tuple[jax.Array, jax.Array]]
"""(key, seed, chunk number) to (the next chunk's key, this chunk's words)."""


def _first_words(of_keys: jax.Array) -> jax.Array:
    return jax.vmap(lambda key: bits(key, WORDS_PER_KEY, np.uint32))(of_keys)


def _key_numbers(chunk: jax.Array) -> jax.Array:
    return chunk * _KEYS_PER_CHUNK + jnp.arange(_KEYS_PER_CHUNK, dtype=np.uint64)


def _plain(key: jax.Array, seed: jax.Array, chunk: jax.Array) -> tuple[jax.Array, jax.Array]:
    return key, bits(key, CHUNK_WORDS, np.uint32, offset=chunk * CHUNK_WORDS)


def _split(key: jax.Array, seed: jax.Array, chunk: jax.Array) -> tuple[jax.Array, jax.Array]:
    length = CHUNK_WORDS // CHILDREN
    draw = functools.partial(bits, shape=length, dtype=np.uint32, offset=chunk * length)
    return key, jax.vmap(draw, out_axes=1)(split(key, CHILDREN))


def _chain(key: jax.Array, seed: jax.Array, chunk: jax.Array) -> tuple[jax.Array, jax.Array]:
    def link(key: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        key, subkey = split(key)
        return key, subkey

    key, subkeys = jax.lax.scan(link, key, length=_KEYS_PER_CHUNK)
    return key, _first_words(subkeys)


def _fold_in(key: jax.Array, seed: jax.Array, chunk: jax.Array) -> tuple[jax.Array, jax.Array]:
    return key, _first_words(jax.vmap(fold_in, (None, 0))(key, _key_numbers(chunk)))


def _seeds(key: jax.Array, seed: jax.Array, chunk: jax.Array) -> tuple[jax.Array, jax.Array]:
    make_key = functools.partial(keys.key, dtype=key.dtype)
    return key, _first_words(jax.vmap(make_key)(seed + _key_numbers(chunk)))


PATTERNS: dict[str, Pattern] = {
    "plain": _plain,
    "split": _split,
    "chain": _chain,
    "fold_in": _fold_in,
    "seeds": _seeds,
}


def chunks(pattern: str, impl: str, seed: int) -> Iterator[np.ndarray]:
    """A pattern's stream without end, `CHUNK_WORDS` uint32 words at a time."""
    step = jax.jit(PATTERNS[pattern])
    key, first_seed, chunk = keys.key(seed, impl), np.uint64(seed % 2**64), np.uint64(0)
    while True:
        # A long run passes 2**32 words or keys within minutes.
        with jax.enable_x64(True):
            key, words = step(key, first_seed, chunk)
        yield np.asarray(words).reshape(-1)
        chunk += np.uint64(1)


def write_words(stream: Iterator[np.ndarray], output: BinaryIO, count: int | None) -> None:
    """Write `count` words in little-endian order, or all of them if it is None."""
    while count is None or count > 0:
        words = next(stream)[:count]
        output.write(words.astype("<u4", copy=False).data)
        count = None if count is None else count - words.size
