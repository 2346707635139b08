"""Making keys from seeds, and converting them to and from words."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from keyrng import _philox_keys
from keyrng._src.arguments import (
    Numbers,
    Parameter,
    as_counter,
    as_real,
    as_words,
    is_traced,
)
from keyrng._src.backends import loops  # noqa: F401
from keyrng._src.generators import PHILOX, THREEFRY
from keyrng._src.generators.philox import seeded_key
from keyrng._src.generators.stream import unstack
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.workarounds.pallas import jit_outside_pallas, words_of
from keyrng._src.keys import jax_primitives  # noqa: F401
from keyrng._src.keys.source import generator_of, is_typed
from keyrng._src.numerics.wide import to_wide

_PHILOX_DTYPE = _philox_keys.registered_dtype()
_BY_NAME = {None: THREEFRY.name, "philox": _PHILOX_DTYPE, PHILOX.name: _PHILOX_DTYPE}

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
    if not isinstance(key, Numbers):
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


def typed_if_foreign(key: jax.Array) -> jax.Array:
    """The key, typed if it is the raw key of another generator than ThreeFry.

    A flag says whose such words are, and `jit` would not notice a change of that flag.
    """
    return key if is_typed(key) or generator_of(key) else jax.random.wrap_key_data(key)


def derived(derive: Callable[..., Any], key: jax.Array, *arguments: Any) -> Any:
    """`derive(key, *arguments)`, which is jitted and gives keys, as keys of the parent's kind."""
    typed = typed_if_foreign(key)
    children = derive(typed, *arguments)
    return children if typed is key else jax.random.key_data(children)


def digest(data: bytes | bytearray) -> np.ndarray:
    """A fixed number of words, so that one compiled program serves data of any length."""
    return np.frombuffer(hashlib.sha256(data).digest()[:16], "<u4")


def key_dtype(impl_spec: Any = None, *, impl: Any = None) -> Any:
    """The dtype of an implementation's keys.

    Args:
        impl_spec: `"threefry2x32"` (the default), `"philox"`, or another of JAX's implementations.
        impl: Another name for `impl_spec`.

    Returns:
        A key dtype, which `key` and `wrap_key_data` take as `dtype`.

    Examples:
        >>> keyrng.key_dtype("philox") == keyrng.key(0, "philox").dtype
        True
    """
    if impl is not None and impl_spec is not None:
        raise ValueError("give impl_spec or impl, not both")
    impl = impl_spec if impl is None else impl
    if impl is None or isinstance(impl, str):
        impl = _BY_NAME.get(impl, impl)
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
    """A typed key from an integer seed. `jax.random`'s functions take it too.

    Args:
        seed: An integer, which may be traced. One from -2**63 to 2**64 - 1 is taken modulo 2**64,
            whatever the x64 flag. Any other is hashed, so that all of its bits count.
        impl: `"threefry2x32"` (the default, and JAX's own key type), `"philox"` (the faster), or
            another of JAX's implementations.
        dtype: A key dtype, in place of `impl`.

    Returns:
        A key of shape `()`.

    Examples:
        >>> keyrng.key_data(keyrng.key(42)).tolist()
        [0, 42]
        >>> keyrng.key(42, "philox").dtype
        key<keyrng_philox>
    """
    key_type = _implementation(impl, dtype)
    number = as_counter(seed, "seed")
    return _seeded(_seed_words(number) if isinstance(number, int) else number, key_type)


def _seed_words(seed: int) -> np.ndarray:
    if -(2**63) <= seed < 2**64:
        return to_wide(seed)
    return digest(seed.to_bytes(seed.bit_length() // 8 + 1, "little", signed=True))[:2]


@functools.partial(jit_outside_pallas, static_argnums=1)
def _seeded(seed: jax.Array, key_type: Any) -> jax.Array:
    """The seed is an integer scalar, or its two words."""
    high, low = unstack(seed if seed.ndim else to_wide(seed))
    if key_type == key_dtype(THREEFRY.name):
        return jax.random.wrap_key_data(jnp.stack([high, low]), dtype=key_type)
    if key_type == key_dtype(PHILOX.name):
        return jax.random.wrap_key_data(jnp.stack(seeded_key(high, low)), dtype=key_type)
    # JAX takes only 32 bits of a seed with x64 off, so any others are folded in.
    narrow = jax.random.key(low, dtype=key_type)
    return jnp.where(high == 0, narrow, jax.random.fold_in(narrow, high))


def PRNGKey(seed: ArrayLike, *, impl: Any = None) -> jax.Array:
    """A raw ThreeFry key, for code written for `jax.random.PRNGKey`. New code should use `key`.

    Args:
        seed: An integer, as for `key`.
        impl: As for `key`. Two raw words always count as ThreeFry, so any other gives a typed key.

    Returns:
        A `uint32[2]` array, or a typed key.

    Examples:
        >>> keyrng.PRNGKey(42).tolist()
        [0, 42]
    """
    typed = key(seed, impl)
    return key_data(typed) if generator_of(typed) is THREEFRY else typed


def keys_like(parent: Any, words: jax.Array) -> jax.Array:
    """The words as keys of the parent's kind, typed or raw."""
    return jax.random.wrap_key_data(words, dtype=parent.dtype) if is_typed(parent) else words


def key_data(keys: jax.Array) -> jax.Array:
    """The words of keys. `wrap_key_data` is the inverse.

    Args:
        keys: A key or an array of keys. Raw keys are their own words.

    Returns:
        A `uint32` array with a new last axis: 2 words for ThreeFry and 4 for Philox.

    Examples:
        >>> keyrng.key_data(keyrng.key(7, "philox")).tolist()
        [7, 0, 0, 0]
    """
    check_key(keys, batched=True)
    if not is_typed(keys):
        return jnp.asarray(keys)
    return words_of(keys) if is_traced(keys) and in_pallas() else jax.random.key_data(keys)


def wrap_key_data(key_bits_array: Parameter, impl: Any = None, *, dtype: Any = None) -> jax.Array:
    """The typed keys that have these words. `key_data` is the inverse.

    Args:
        key_bits_array: Words in [0, 2**32) along the last axis: 2 for ThreeFry and 4 for Philox.
        impl: As for `key`. By default two words are ThreeFry, and any other number of them belongs
            to JAX's default implementation.
        dtype: A key dtype, in place of `impl`.

    Returns:
        Keys with the shape of the other axes.

    Examples:
        >>> bool(keyrng.wrap_key_data([7, 0, 0, 0], "philox") == keyrng.key(7, "philox"))
        True
    """
    key_type = _implementation(impl, dtype)
    if in_pallas() and isinstance(key_bits_array, list | tuple):
        key_bits_array = jnp.stack([jnp.asarray(word, np.uint32) for word in key_bits_array])
    given = as_real(key_bits_array, "key_bits_array")
    if impl is None and dtype is None and _is_raw(given) and generator_of(given) is None:
        key_type = jax.random.key_dtype()
    words = as_words(given, f"key_bits_array for {key_type}", key_type.itemsize // 4)
    if in_pallas() and words.ndim == 1:
        words = jnp.stack(unstack(words))
    return jax.random.wrap_key_data(jnp.asarray(words), dtype=key_type)


def key_impl(keys: jax.Array) -> Any:
    """The implementation of keys.

    Args:
        keys: A key or an array of keys.

    Returns:
        Its name, which `key` and `wrap_key_data` take as `impl`.

    Examples:
        >>> keyrng.key_impl(keyrng.key(0)), keyrng.key_impl(keyrng.key(0, "philox"))
        ('threefry2x32', 'keyrng_philox')
    """
    check_key(keys, batched=True)
    generator = generator_of(keys)
    return jax.random.key_impl(keys) if generator is None else generator.name


def clone(key: jax.Array) -> jax.Array:
    """The same keys, which `jax_debug_key_reuse` lets you use once more.

    Args:
        key: A key or an array of keys.

    Returns:
        Keys that give the same draws.

    Examples:
        >>> key = keyrng.key(0)
        >>> bool(keyrng.normal(keyrng.clone(key)) == keyrng.normal(key))
        True
    """
    check_key(key, batched=True)
    return jax.random.clone(key)
