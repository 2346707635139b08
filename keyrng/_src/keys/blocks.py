"""The generators' raw block functions, over arrays of keys and counters."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import Parameter, as_integer, as_words
from keyrng._src.generators import PHILOX, THREEFRY, philox, threefry
from keyrng._src.generators.stream import stack, unstack
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import BLOCK


def threefry2x32(key_words: Parameter, counter_words: Parameter, rounds: int = 20) -> jax.Array:
    """The ThreeFry2x32 block function (Salmon, Moraes, Dror and Shaw, 2011).

    Args:
        key_words: Keys, as `uint32[..., 2]`.
        counter_words: Counters, as `uint32[..., 2]`. Their leading axes broadcast with the keys'.
        rounds: From 0 to 32.

    Returns:
        The blocks, as `uint32[..., 2]`.

    Examples:
        >>> block = keyrng.threefry2x32([0, 42], [0, 7])
        >>> block.tolist() == keyrng.fold_in(keyrng.PRNGKey(42), 7).tolist()
        True
    """
    return _threefry(*_checked(key_words, counter_words, 2, rounds, most_rounds=32))


def philox4x32(key_words: Parameter, counter_words: Parameter, rounds: int = 10) -> jax.Array:
    """The Philox4x32 block function (Salmon, Moraes, Dror and Shaw, 2011).

    Args:
        key_words: Keys, as `uint32[..., 2]`.
        counter_words: Counters, as `uint32[..., 4]`. Their leading axes broadcast with the keys'.
        rounds: From 0 to 16.

    Returns:
        The blocks, as `uint32[..., 4]`.

    Examples:
        >>> block = keyrng.philox4x32([42, 0], [0, 0, 0, 0])
        >>> block.tolist() == keyrng.bits(keyrng.key(42, "philox"), 4, "uint32").tolist()
        True
    """
    return _philox(*_checked(key_words, counter_words, 4, rounds, most_rounds=16))


def _checked(keys: Any, counters: Any, width: int, rounds: Any, most_rounds: int) -> tuple:
    keys, counters = as_words(keys, "key_words", 2), as_words(counters, "counter_words", width)
    rounds = as_integer(rounds, "rounds")
    if not isinstance(rounds, int):
        raise TypeError("rounds must be known at trace time; make it a static argument of jit")
    if not 0 <= rounds <= most_rounds:
        raise ValueError(f"rounds must lie in [0, {most_rounds}], got {rounds}")
    try:
        jnp.broadcast_shapes(keys.shape[:-1], counters.shape[:-1])
    except ValueError:
        raise ValueError(
            f"cannot broadcast key_words of shape {keys.shape} and counter_words of shape "
            f"{counters.shape} together"
        ) from None
    return keys, counters, rounds


def _same_rank(*arrays: jax.Array) -> list[jax.Array]:
    rank = max(array.ndim for array in arrays)
    return [lax.broadcast_to_rank(array, rank) for array in arrays]


@functools.partial(jax.jit, static_argnums=2)
def _threefry(keys: jax.Array, counters: jax.Array, rounds: int) -> jax.Array:
    keys, counters = _same_rank(keys, counters)
    if rounds == threefry.ROUNDS:
        return Source(THREEFRY, keys, counters).draw(BLOCK, (), np.uint32)
    return stack(threefry.threefry_rounds(unstack(keys), unstack(counters), rounds))


@functools.partial(jax.jit, static_argnums=2)
def _philox(keys: jax.Array, counters: jax.Array, rounds: int) -> jax.Array:
    keys, counters = _same_rank(keys, counters)
    k0, k1, c0, c1, c2, c3 = jnp.broadcast_arrays(*unstack(keys), *unstack(counters))
    if rounds == philox.ROUNDS:
        return Source(PHILOX, stack([k0, k1, c2, c3]), stack([c1, c0])).draw(BLOCK, (), np.uint32)
    return stack(philox.philox_rounds([k0, k1], [c0, c1, c2, c3], rounds))
