"""Deriving keys from keys: `split` and `fold_in`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from keyrng._src.arguments import (
    Shape,
    ShapeLike,
    as_counter,
    as_shape,
)
from keyrng._src.generators.generator import Tag
from keyrng._src.generators.stream import unstack
from keyrng._src.jax_support.workarounds.pallas import jit_outside_pallas
from keyrng._src.keys.keys import check_key, derived, digest, key_data, keys_like
from keyrng._src.keys.source import Source, generator_of, open_key
from keyrng._src.numerics.wide import to_wide

# From JAX 0.12 on, True would wait until the program is lowered.
_INLINE = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True


def split(key: jax.Array, num: ShapeLike = 2) -> jax.Array:
    """New, independent keys. A ThreeFry key gives those of `jax.random.split`.

    With ThreeFry, `split(key, n)[i]` is `fold_in(key, i)`, so use only one of the two on a key.

    Args:
        key: A key, which should not be used again.
        num: How many keys to make, or their shape.

    Returns:
        An array of keys, typed or raw as `key` is.

    Examples:
        >>> key, subkey = keyrng.split(keyrng.key(0))
        >>> keyrng.split(key, (3, 4)).shape
        (3, 4)
    """
    check_key(key)
    return derived(_split, key, as_shape(num, "num"))


# Inline, so that a loop's lowering sees which of the keys are used.
@functools.partial(jit_outside_pallas, static_argnums=1, inline=_INLINE)
def _split(key: jax.Array, shape: Shape) -> jax.Array:
    generator = generator_of(key)
    if generator is None:
        return jax.random.split(key, shape)
    return keys_like(key, open_key(key).children(generator.split_domain, 0, shape))


def fold_in(key: jax.Array, data: ArrayLike | str | bytes) -> jax.Array:
    """A new key that depends on a key and on an integer, a string or bytes.

    Different data give independent keys, so one key can serve every step or name of a program.

    Args:
        key: A key. It may be folded with other data again.
        data: An integer in [0, 2**64), which may be traced, or a string or bytes. In an array, a
            negative integer counts as the unsigned one with the same 32 or 64 bits. Floats are
            refused, since `jax.random` gives 0.2 and 0.7 the same key.

    Returns:
        A key, typed or raw as `key` is.

    Examples:
        >>> key = keyrng.key(0)
        >>> bool(keyrng.fold_in(key, 7) == jax.random.fold_in(key, 7))
        True
        >>> bool(keyrng.fold_in(key, "dropout") == keyrng.fold_in(key, "noise"))
        False
    """
    check_key(key)
    if isinstance(data, str):
        return derived(
            fold_in_digest, key, digest(data.encode("utf-8", "surrogatepass")), Tag.STRING
        )
    if isinstance(data, bytes | bytearray):
        return derived(fold_in_digest, key, digest(data), Tag.BYTES)
    number = as_counter(data, "data", "an integer, a string or bytes")
    if not isinstance(number, int):
        return derived(_fold_in_integer, key, number)
    if number < 0 and isinstance(data, np.generic | np.ndarray):
        # `jit` would narrow an int64 with x64 off.
        is_wide = jax.dtypes.canonicalize_dtype(data.dtype).itemsize == 8 or number < -(2**31)
        number %= 2**64 if is_wide else 2**32
    if not 0 <= number < 2**64:
        raise ValueError(
            f"data must lie in [0, 2**64), got {number}; pass data % 2**64 or str(data)"
        )
    if number < 2**32:
        return derived(_fold_in_integer, key, np.uint32(number))
    return derived(fold_in_digest, key, to_wide(number), Tag.WIDE_INTEGER)


@jit_outside_pallas
def _fold_in_integer(key: jax.Array, number: jax.Array) -> jax.Array:
    generator, low = generator_of(key), number.astype(np.uint32)
    if generator is None:
        narrow = jax.random.fold_in(key, low)
    else:
        source = open_key(key, consume=False)
        narrow = keys_like(key, source.children(generator.fold_in_domain, low))
    if number.dtype.itemsize < 8:
        return narrow
    words = to_wide(number)
    wide, fits = fold_in_digest(key, words, Tag.WIDE_INTEGER), unstack(words)[0] == 0
    choices = zip(unstack(key_data(narrow)), unstack(key_data(wide)), strict=True)
    return keys_like(key, jnp.stack([jnp.where(fits, *pair) for pair in choices]))


@functools.partial(jit_outside_pallas, static_argnums=2)
def fold_in_digest(key: jax.Array, words: jax.Array, tag: Tag) -> jax.Array:
    """The key at the end of a chain of reserved counters, one per word."""
    generator = generator_of(key)
    if generator is None:
        return functools.reduce(jax.random.fold_in, [np.uint32(tag), *words], key)
    source = open_key(key, consume=False)
    for word in unstack(words):
        source = Source(generator, source.children(tag, word))
    return keys_like(key, source.words)
