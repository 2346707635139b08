"""What keeps draws within the operations that Pallas can compile (JAX 0.10.2 to 0.12.2).

A Pallas kernel may capture no array constant, and its GPU compilers know neither typed keys nor
short vectors. So inside one, a key is read back as the scalars that it was built from. Nothing then
uses the key itself, and it is dropped as dead code.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.jax_support.internals.pallas import in_pallas, stacked_scalars, wrapped_words
from keyrng._src.jax_support.internals.types import is_traced


def jit_outside_pallas(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit`, except in a Pallas kernel, where NumPy arguments must not become constants."""
    jitted = jax.jit(function, **options)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return (function if in_pallas() else jitted)(*arguments, **keywords)

    return call


def separate_words(words: Any) -> Sequence[Any]:
    """The words along the last axis, in a Pallas kernel."""
    if not is_traced(words):
        return [jnp.asarray(word) for word in np.moveaxis(np.asarray(words), -1, 0)]
    scalars = stacked_scalars(words)
    if scalars is not None:
        return scalars
    # Triton can split a vector, but not slice it.
    pieces = lax.split(words, [1] * words.shape[-1], words.ndim - 1)
    return [lax.squeeze(piece, (-1,)) for piece in pieces]


def words_of(key: jax.Array) -> Any:
    """The words of a typed key, in a Pallas kernel."""
    if not is_traced(key):
        with jax.ensure_compile_time_eval():
            return np.asarray(jax.random.key_data(key))
    words = wrapped_words(key)
    return jax.random.key_data(key) if words is None else words
