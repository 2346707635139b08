"""What a generator provides, and the counters that all generators reserve."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax

from keyrng._src.numerics.wide import Wide

Words = Sequence[jax.Array]
"""The uint32 words of a key or a block, as separate arrays that broadcast together."""


class Tag(enum.IntEnum):
    """High words of reserved counters. These values define streams, so they never change."""

    WIDE_INTEGER = 0xC0000001
    STRING = 0xC0000002
    BYTES = 0xC0000003
    PART = 0xC0000004
    ATTEMPT = 0xC0000005


@dataclass(frozen=True, eq=False, repr=False)
class Generator:
    """A block function, and where in its counter space each kind of output lies."""

    name: str
    """The name of JAX's key implementation."""
    key_words: int
    block: Callable[[Words, Wide], Words]
    """The block at a counter. It is as wide as a key, and serves as a child key."""
    word: Callable[[Words, Wide], jax.Array]
    """The 32-bit element at an index."""
    wide_word: Callable[[Words, Wide], Wide]
    """The 64-bit element at an index."""
    split_domain: int
    """The high counter word of `split`'s first child."""
    fold_in_domain: int
    """The high counter word for `fold_in` of an integer below 2**32."""

    def __repr__(self) -> str:
        return self.name
