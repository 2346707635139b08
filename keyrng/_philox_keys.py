"""Philox as a JAX key implementation.

Pickled keys name this module and its four functions, so none of them may move or be renamed.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl

from keyrng._src.arguments import Shape, as_wide
from keyrng._src.generators import PHILOX
from keyrng._src.generators.philox import seeded_key
from keyrng._src.generators.stream import unstack
from keyrng._src.jax_support.internals.keys import register_key_implementation
from keyrng._src.jax_support.workarounds.pallas import jit_outside_pallas
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import BITS


def seed(number: jax.Array) -> jax.Array:
    return jnp.stack(seeded_key(*unstack(as_wide(number, "seed"))))


def split(words: jax.Array, shape: Shape) -> jax.Array:
    return _children(words, np.uint32(PHILOX.split_domain), np.uint32(0), tuple(shape))


def fold_in(words: jax.Array, data: Any) -> jax.Array:
    return _children(words, np.uint32(PHILOX.fold_in_domain), data, ())


def random_bits(words: jax.Array, bit_width: int, shape: Shape) -> jax.Array:
    return _bits(words, bit_width, tuple(shape))


@functools.partial(jit_outside_pallas, static_argnums=3)
def _children(words: jax.Array, high: jax.Array, low: jax.Array, shape: Shape) -> jax.Array:
    return Source(PHILOX, words).children(high, low, shape)


@functools.partial(jit_outside_pallas, static_argnums=(1, 2))
def _bits(words: jax.Array, bit_width: int, shape: Shape) -> jax.Array:
    return Source(PHILOX, words).draw(BITS, shape, f"uint{bit_width}")


def registered_dtype() -> Any:
    """The keys' dtype, once the implementation is known to JAX under its name."""
    spec = define_prng_impl(
        key_shape=(PHILOX.key_words,),
        seed=seed,
        split=split,
        random_bits=random_bits,
        fold_in=fold_in,
        name=PHILOX.name,
        tag=PHILOX.name,
    )
    register_key_implementation(spec)
    return jax.random.key_dtype(spec)
