"""One key per leaf of a pytree. The encoding of paths defines streams, so it never changes."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.tree_util import DictKey, FlattenedIndexKey, GetAttrKey, KeyPath, SequenceKey, keystr

from keyrng._src.generators.generator import Tag
from keyrng._src.jax_support.workarounds.fusion import row_at_hidden_index
from keyrng._src.keys.derivation import fold_in_digest
from keyrng._src.keys.keys import check_key, digest, key_data, keys_like, typed_if_foreign
from keyrng._src.keys.source import open_key

# Paths fold in as strings do, behind a byte that no string's UTF-8 contains.
_PATH_PREFIX = b"\xff"
_STEPS = (
    (DictKey, b"K", "key"),
    (SequenceKey, b"I", "idx"),
    (GetAttrKey, b"A", "name"),
    (FlattenedIndexKey, b"F", "key"),
)
_WAY_OUT = "name the leaves with strings or integers, or use keyrng.split(key, number_of_leaves)"


def split_like(key: jax.Array, tree: Any, *, is_leaf: Callable[[Any], bool] | None = None) -> Any:
    """A tree of the same structure, with a new, independent key at each leaf.

    A leaf's key depends only on `key` and on the leaf's path, so adding or removing other leaves
    does not change it, and no `split` or `fold_in` gives it.

    Args:
        key: A key, which should not be used again.
        tree: Any pytree. Its dict keys may be strings, bytes, integers, floats, None, or tuples of
            these. The leaves' values are ignored.
        is_leaf: As in `jax.tree.map`.

    Returns:
        The tree of keys, typed or raw as `key` is.

    Examples:
        >>> small = keyrng.split_like(keyrng.key(0), {"w": 0})
        >>> large = keyrng.split_like(keyrng.key(0), {"b": 0, "w": 0})
        >>> bool(small["w"] == large["w"])
        True
    """
    check_key(key)
    leaves, structure = jax.tree.flatten_with_path(tree, is_leaf)
    encodings: dict[bytes, None] = {}
    for path, _ in leaves:
        encoding = _PATH_PREFIX + b"".join(_encode_step(step, path) for step in path)
        if encoding in encodings:
            raise ValueError(f"tree has two leaves at the path {keystr(path)}; {_WAY_OUT}")
        encodings[encoding] = None
    if not leaves:
        return jax.tree.unflatten(structure, [])
    words = _words_of_leaves(typed_if_foreign(key), np.stack(list(map(digest, encodings))))
    corners = (np.array([row, 0], np.int32) for row in range(len(leaves)))
    return jax.tree.unflatten(structure, [_leaf_key(key, words, corner) for corner in corners])


def _encode_step(step: Any, path: KeyPath) -> bytes:
    for step_type, letter, attribute in _STEPS:
        if isinstance(step, step_type):
            return letter + _encode_name(getattr(step, attribute), path)
    # A custom node may name its children with plain values.
    return b"C" + _encode_name(step, path)


def _encode_name(name: Any, path: KeyPath) -> bytes:
    """A letter for the type, the length of the content, a colon, and the content."""
    is_float = isinstance(name, float | np.floating)
    if isinstance(name, str):
        letter, content = b"s", name.encode("utf-8", "surrogatepass")
    elif isinstance(name, bytes):
        letter, content = b"b", name
    # 1, 1.0 and True are one dict key, and so one tree structure to jit's cache.
    elif isinstance(name, numbers.Integral | np.bool_) or (is_float and name.is_integer()):
        letter, content = b"i", b"%d" % int(name)
    elif is_float:
        letter, content = b"f", np.array(name, ">f8").tobytes()
    elif name is None:
        letter, content = b"n", b""
    elif isinstance(name, tuple):
        letter, content = b"t", b"".join(_encode_name(item, path) for item in name)
    else:
        raise TypeError(
            f"tree has a {type(name).__name__} in the path {keystr(path)}, which has no stable "
            f"encoding; {_WAY_OUT}"
        )
    return b"%b%d:%b" % (letter, len(content), content)


@jax.jit
def _words_of_leaves(key: jax.Array, digests: jax.Array) -> jax.Array:
    fold = functools.partial(fold_in_digest, key, tag=Tag.STRING)
    words = key_data(jax.vmap(fold)(digests))
    open_key(key)  # Like `split`, this counts as the key's one use for `jax_debug_key_reuse`.
    return words


@jax.jit
def _leaf_key(parent: jax.Array, words: jax.Array, corner: jax.Array) -> jax.Array:
    return keys_like(parent, row_at_hidden_index(words, corner))
