"""cuRAND's Philox generator, as CUDA kernels use it: one subsequence for each thread.

A conversion turns blocks of shape (4, n) into values of shape (4, n), or (2, n) if they take 64
bits each. A layout says which thread and block serve each element of a tensor.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from keyrng.compat import _libm
from keyrng.compat._bridge import CHUNK, chunks
from keyrng.compat._fma import fma
from keyrng.compat._inputs import Seed, from_words, to_words
from keyrng.compat._philox import philox_blocks

STATE_WORDS = 4  # the seed and the offset, each low word first

Conversion = Callable[[np.ndarray], np.ndarray]
Spans = Iterator[tuple[slice | np.ndarray, np.ndarray]]
"""Parts of a flat tensor, as stretches or as indices, each with its values."""

_BLOCKS_AT_ONCE = CHUNK // 2


def fill_seeded_state(state: np.ndarray, seed: Seed | int) -> None:
    """The state of a generator that has just been seeded."""
    state[:] = *to_words(int(seed)), 0, 0


class Subsequences:
    """The generator of one host call. Its offset counts the words that each thread has used."""

    def __init__(self, state: np.ndarray) -> None:
        self._seed, self._offset = from_words(state[:2]), from_words(state[2:])

    def state(self) -> np.ndarray:
        return np.concatenate([to_words(self._seed), to_words(self._offset)])

    def skip(self, blocks: int) -> None:
        """Move every thread on by so many blocks, as a kernel's launch does."""
        self._offset += 4 * blocks

    def blocks(self, thread: np.ndarray, index: Any) -> np.ndarray:
        """For each thread, its block of this index past the offset."""
        index = np.broadcast_to(np.asarray(index, np.uint64), thread.shape)
        return philox_blocks(self._seed, index + self._offset // 4, thread.astype(np.uint64))

    def strided(self, size: int, convert: Conversion, threads: int, per_block: int) -> Spans:
        """The layout in which the values of one block lie `threads` elements apart."""
        for index, base in enumerate(range(0, size, threads * per_block)):
            for first in range(0, min(threads, size - base), _BLOCKS_AT_ONCE):
                thread = np.arange(first, min(first + _BLOCKS_AT_ONCE, threads))
                rows = convert(self.blocks(thread, index))
                for start, row in zip(range(base + first, size, threads), rows, strict=False):
                    yield slice(start, start + row.size), row[: size - start]

    def strided_at(
        self, places: np.ndarray, convert: Conversion, threads: int, per_block: int
    ) -> Spans:
        """The elements of `strided` that have these indices."""
        for _, part in chunks(places):
            row, thread = np.divmod(part, threads)
            rows = convert(self.blocks(thread, row // per_block))
            yield part, rows[row % per_block, np.arange(part.size)]

    def grouped(self, size: int, convert: Conversion, threads: int, group: int = 4) -> Spans:
        """The layout in which threads take turns at groups of neighbouring elements.

        Each group starts a new block, so a group of two leaves two words unused.
        """
        per_block, per_group = min(group, 4), -(-group // 4)
        for start in range(0, size, _BLOCKS_AT_ONCE * per_block):
            stop = min(start + _BLOCKS_AT_ONCE * per_block, size)
            block = np.arange(start // per_block, -(-stop // per_block))
            turn, thread = np.divmod(block // per_group, threads)
            rows = convert(self.blocks(thread, turn * per_group + block % per_group))
            yield slice(start, stop), rows[:per_block].T.reshape(-1)[: stop - start]


def float_units(words: np.ndarray) -> np.ndarray:
    """`curand_uniform4`: float32 values in (0, 1]."""
    return words.astype(np.float32) * 2.0**-32 + 2.0**-33


def double_units(words: np.ndarray) -> np.ndarray:
    """`curand_uniform2_double`: float64 values in (0, 1]."""
    return (words[0::2] ^ (words[1::2].astype(np.int64) << 21)) * 2.0**-53 + 2.0**-54


def float_normals(words: np.ndarray) -> np.ndarray:
    """`curand_normal4`, by Box-Muller. A GPU's own sine and cosine are less accurate than these."""
    radius = np.sqrt(-2 * _libm.log(float_units(words[0::2])))
    step = _libm.TWO_PI * 2.0**-32
    sine, cosine = _libm.sincosf(fma(words[1::2].astype(np.float32), step, step / 2))
    return np.stack([radius * sine, radius * cosine], axis=1).reshape(words.shape)


def double_normals(words: np.ndarray) -> np.ndarray:
    """`curand_normal2_double`, up to the last bits of the GPU's functions."""
    radial, angular = double_units(words)
    radius, angle = np.sqrt(-2 * _libm.log(radial)), 2 * np.pi * angular
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)])
