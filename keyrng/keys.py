"""Making keys, deriving keys from keys, and converting them to and from words."""

import functools
import hashlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from keyrng import _philox_keys
from keyrng._arguments import (
    Parameter,
    Shape,
    ShapeLike,
    as_integer,
    as_real,
    as_shape,
    as_wide,
    as_words,
)
from keyrng.generators import PHILOX, THREEFRY
from keyrng.generators.generator import Tag
from keyrng.source import Source, generator_of, is_typed, open_key

_philox_keys.register()

Key = getattr(jax.random, "Key", jax.Array)
"""The type of a key array, for annotations: `jax.random.Key` where JAX has one."""


def _is_raw(words: Any) -> bool:
    """Whether these are the words of ThreeFry keys, or of JAX's default implementation."""
    if words.dtype != np.uint32 or not words.shape:
        return False
    width = words.shape[-1]
    return width == THREEFRY.key_words or width == jax.random.key_dtype().itemsize // 4


def check_key(key: Any, *, batched: bool = False) -> None:
    """Raise unless this is a typed key or a raw one; one key, unless `batched`."""
    if not isinstance(key, jax.Array | np.ndarray):
        found = repr(key) if isinstance(key, int | float | None) else f"a {type(key).__name__}"
    elif (typed := is_typed(key)) or _is_raw(key):
        shape = key.shape if typed else key.shape[:-1]
        if shape and not batched:
            raise ValueError(
                f"key must be a single key, got an array of keys of shape {shape}; "
                "use jax.vmap for a batch"
            )
        return
    else:
        found = f"an array of dtype {key.dtype} and shape {key.shape}"
    raise TypeError(
        f"key must be a random key, got {found}; make one with keyrng.key(seed) or "
        "keyrng.wrap_key_data(words, impl=...)"
    )


def key_dtype(impl_spec: Any = None, *, impl: Any = None) -> Any:
    """The dtype of keys of an implementation: `"threefry2x32"`, `"philox"`, or another of JAX's."""
    if impl is not None and impl_spec is not None:
        raise ValueError("give impl_spec or impl, not both")
    impl = impl_spec if impl is None else impl
    if impl is None or isinstance(impl, str):
        impl = {None: THREEFRY.name, "philox": PHILOX.name}.get(impl, impl)
    try:
        return jax.random.key_dtype(impl)
    except (TypeError, ValueError):
        raise ValueError(
            f'impl must be "threefry2x32", "philox" or one of JAX\'s implementations; got {impl!r}'
        ) from None


def _implementation(impl: Any, dtype: Any) -> Any:
    if impl is not None and dtype is not None:
        raise ValueError("give impl or dtype, not both")
    return key_dtype(impl if dtype is None else dtype)


def key(seed: ArrayLike, impl: Any = None, *, dtype: Any = None) -> jax.Array:
    """A typed key from an integer seed, which is taken modulo 2**64 whatever the x64 flag.

    `impl` is `"threefry2x32"` (the default, and JAX's own key type) or `"philox"` (the faster).
    A key's `dtype` may stand in for it.
    """
    key_type = _implementation(impl, dtype)
    return _seeded(as_wide(seed, "seed"), key_type)


@functools.partial(jax.jit, static_argnums=1)
def _seeded(seed: jax.Array, key_type: Any) -> jax.Array:
    if key_type == key_dtype(THREEFRY.name):
        return jax.random.wrap_key_data(seed, dtype=key_type)
    if key_type == key_dtype(PHILOX.name):
        return jax.random.wrap_key_data(jnp.pad(seed[::-1], (0, 2)), dtype=key_type)
    # JAX takes only 32 bits of a seed with x64 off, so any others are folded in.
    narrow = jax.random.key(seed[1], dtype=key_type)
    return jnp.where(seed[0] == 0, narrow, jax.random.fold_in(narrow, seed[0]))


def PRNGKey(seed: ArrayLike, *, impl: Any = None) -> jax.Array:
    """A raw `uint32[2]` ThreeFry key, for code written for `jax.random.PRNGKey`.

    Raw words always count as ThreeFry, so any other `impl` gives a typed key.
    """
    typed = key(seed, impl)
    return key_data(typed) if generator_of(typed) is THREEFRY else typed


def keys_like(parent: Any, words: jax.Array) -> jax.Array:
    """The words as keys of the parent's kind, typed or raw."""
    return jax.random.wrap_key_data(words, dtype=parent.dtype) if is_typed(parent) else words


def split(key: jax.Array, num: ShapeLike = 2) -> jax.Array:
    """An array of new, independent keys, of length or shape `num`.

    With ThreeFry, `split(key, n)[i]` is `fold_in(key, i)`, so use only one of the two on a key.
    """
    check_key(key)
    return _split(key, as_shape(num, "num"))


@functools.partial(jax.jit, static_argnums=1)
def _split(key: jax.Array, shape: Shape) -> jax.Array:
    generator = generator_of(key)
    if generator is None:
        return jax.random.split(key, shape)
    return keys_like(key, open_key(key).children(generator.split_domain, 0, shape))


def fold_in(key: jax.Array, data: ArrayLike | str | bytes) -> jax.Array:
    """A new key that depends on the key and on an integer in [0, 2**64), a string or bytes.

    A traced negative integer counts as the unsigned one with the same bits.
    """
    check_key(key)
    if isinstance(data, str):
        return fold_in_digest(key, digest(data.encode("utf-8", "surrogatepass")), Tag.STRING)
    if isinstance(data, bytes | bytearray):
        return fold_in_digest(key, digest(data), Tag.BYTES)
    number = as_integer(data, "data", "an integer, a string or bytes")
    if not isinstance(number, int):
        if number.dtype.itemsize == 8:
            return _fold_in_wide(key, as_wide(number, "data"))
        return _fold_in_word(key, number.astype(np.uint32))
    if not 0 <= number < 2**64:
        raise ValueError(
            f"data must lie in [0, 2**64), got {number}; pass data % 2**64 or str(data)"
        )
    if number < 2**32:
        return _fold_in_word(key, np.uint32(number))
    return _fold_in_wide(key, as_wide(number, "data"))


def digest(data: bytes | bytearray) -> np.ndarray:
    """A fixed number of words, so that one compiled program serves data of any length."""
    return np.frombuffer(hashlib.sha256(data).digest()[:16], "<u4")


@jax.jit
def _fold_in_word(key: jax.Array, word: jax.Array) -> jax.Array:
    generator = generator_of(key)
    if generator is None:
        return jax.random.fold_in(key, word)
    return keys_like(key, open_key(key, consume=False).children(generator.fold_in_domain, word))


@functools.partial(jax.jit, static_argnums=2)
def fold_in_digest(key: jax.Array, words: jax.Array, tag: Tag) -> jax.Array:
    """The key at the end of a chain of reserved counters, one per word."""
    generator = generator_of(key)
    if generator is None:
        return functools.reduce(jax.random.fold_in, [np.uint32(tag), *words], key)
    source = open_key(key, consume=False)
    for word in words:
        source = Source(generator, source.children(tag, word))
    return keys_like(key, source.words)


@jax.jit
def _fold_in_wide(key: jax.Array, words: jax.Array) -> jax.Array:
    wide = fold_in_digest(key, words, Tag.WIDE_INTEGER)
    return keys_like(
        key, jnp.where(words[0] == 0, key_data(_fold_in_word(key, words[1])), key_data(wide))
    )


def key_data(keys: jax.Array) -> jax.Array:
    """The uint32 words of a key array, along a new last axis. `wrap_key_data` is the inverse."""
    check_key(keys, batched=True)
    return jax.random.key_data(keys) if is_typed(keys) else jnp.asarray(keys)


def wrap_key_data(key_bits_array: Parameter, impl: Any = None, *, dtype: Any = None) -> jax.Array:
    """The typed keys with these words: two each for ThreeFry (the default), four for Philox."""
    key_type = _implementation(impl, dtype)
    given = as_real(key_bits_array, "key_bits_array")
    if impl is None and dtype is None and _is_raw(given) and generator_of(given) is None:
        key_type = jax.random.key_dtype()
    words = as_words(given, f"key_bits_array for {key_type}", key_type.itemsize // 4)
    return jax.random.wrap_key_data(jnp.asarray(words), dtype=key_type)


def key_impl(keys: jax.Array) -> Any:
    """The name of a key array's implementation, such as `"threefry2x32"` or `"keyrng_philox"`."""
    check_key(keys, batched=True)
    generator = generator_of(keys)
    return jax.random.key_impl(keys) if generator is None else generator.name


def clone(key: jax.Array) -> jax.Array:
    """The same keys, which `jax_debug_key_reuse` lets you use once more."""
    check_key(key, batched=True)
    return jax.random.clone(key)
