"""The view of a generator that laws are defined on."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from keyrng._src.generators.generator import Generator, Tag, Words
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.workarounds.fusion import computed_once, stack_by_selection
from keyrng._src.jax_support.workarounds.pallas import separate_words
from keyrng._src.numerics.wide import Wide


def unstack(words: Any) -> Words:
    """The words along the last axis, as separate arrays."""
    if in_pallas():
        return separate_words(words)
    return [lax.index_in_dim(words, i, -1, keepdims=False) for i in range(words.shape[-1])]


def stack(words: Words) -> jax.Array:
    """The inverse of `unstack`."""
    if in_pallas():
        return lax.stack(jnp.broadcast_arrays(*words), words[0].ndim)
    return stack_by_selection(words)


def stored_stack(words: Words) -> jax.Array:
    """`stack`, kept from being fused into its consumers, each of which would compute it again."""
    return stack(words) if in_pallas() else computed_once(stack(words))


@dataclass(frozen=True)
class Stream:
    """For each element of an array, a key and a place in that key's stream."""

    generator: Generator
    key: Words
    index: Wide

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array."""
        return self.index[1].shape

    def words(self) -> jax.Array:
        """32 bits per element."""
        return self.generator.word(self.key, self.index)

    def wide_words(self) -> Wide:
        """64 bits per element. They overlap `words`, so a law uses one or the other."""
        return self.generator.wide_word(self.key, self.index)

    def long_words(self) -> jax.Array:
        """`wide_words` as uint64."""
        high, low = self.wide_words()
        return (high.astype(np.uint64) << np.uint64(32)) | low.astype(np.uint64)

    def blocks(self) -> Words:
        """The whole block at each element's index."""
        return self.generator.block(self.key, self.index)

    def attempt(self, number: ArrayLike) -> "Stream":
        """The same places in an independent stream, for a law's further draws."""
        counter = jnp.asarray(np.uint32(Tag.ATTEMPT)), jnp.asarray(number).astype(np.uint32)
        subkey = stored_stack(self.generator.block(self.key, counter))
        return dataclasses.replace(self, key=unstack(subkey))
