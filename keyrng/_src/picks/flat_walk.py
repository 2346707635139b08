"""The walk down a sum tree in a few large steps, for accelerators, where each launch is dear.

The tree is cut into stages of several levels. Within a stage, one reduction gives every sum, and a
second finds the one leaf whose whole path agrees with the draw's random words. That is more
arithmetic than the walk level by level, and gives the same picks.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import static_size
from keyrng._src.picks.tree_steps import entries_at, partner_share, positions_in, takes_partner

_MOST_LEVELS = 9
"""A stage's work grows as 4 to the power of its levels."""


def suits_flat_walk(words: jax.Array, scores: jax.Array) -> bool:
    """Whether the rows have so few draws each that they gain nothing from sharing a table."""
    draws, rows = static_size(words.shape[:-1]), static_size(scores.shape[:-1])
    return draws is not None and rows is not None and draws <= 4 * rows


def _size(n: int, level: int) -> int:
    return (n - 1 >> level) + 1


def _descendants(n: int, node: Any, path: Any, levels: range) -> tuple[Any, Any]:
    """Where a path through these levels leads from a node above them, and whether it exists.

    Bit i of the path says whether it takes the partner in the i-th of the levels. An entry 0 has no
    partner in a level of odd size.
    """
    exists: Any = True
    for i, level in reversed(list(enumerate(levels))):
        is_partner, size = path >> i & 1, _size(n, level)
        if size % 2:
            exists &= (is_partner == 0) | (node != 0)
        node = node + is_partner * (size // 2)
    return node, exists


def _sums_at(level: int, nodes: jax.Array, scores: jax.Array, weigh: Callable) -> jax.Array:
    """Entries of a level, each from the scores below it."""
    paths = lax.broadcasted_iota(np.int32, (1,) * (nodes.ndim - 1) + (2**level, 1), nodes.ndim - 1)
    leaves, exists = _descendants(scores.shape[-1], nodes[..., None, :], paths, range(level))
    found = entries_at(scores, leaves.reshape(*leaves.shape[:-2], -1))
    return jnp.where(exists, weigh(found).reshape(*found.shape[:-1], *leaves.shape[-2:]), 0).sum(-2)


def _chosen_path(words: jax.Array, sums: jax.Array, levels: range) -> tuple[jax.Array, jax.Array]:
    """The draw's path through a complete tree, whose leaves are in the order of their paths."""
    count = 2 ** len(levels)
    # Node h has the children 2h and 2h + 1, so the leaves are the nodes from `count` on.
    shape = (1,) * (sums.ndim - 1) + (2 * count, count)
    node, leaf = (lax.broadcasted_iota(np.int32, shape, sums.ndim + i) for i in (-1, 0))
    is_below = (leaf + count) >> lax.clz(node) - (31 - len(levels)) == node
    tree = jnp.where(is_below, sums[..., None, :], 0).sum(-1)

    # Every leaf checks every step of its path, with the steps along the last axis.
    shape = (1,) * (sums.ndim - 1) + (count, len(levels))
    leaf, step = (lax.broadcasted_iota(np.int32, shape, sums.ndim + i) for i in (-1, 0))
    node = (leaf + count) >> step
    own, partner = (entries_at(tree[..., None, :], each) for each in (node & ~1, node | 1))
    share = partner_share(own, partner)
    is_partner = takes_partner(words[..., None, :], share, step + levels.start)
    agrees, paths = is_partner == (node & 1 == 1), positions_in(sums)
    # As a reduction, this would be a launch of its own.
    is_chosen = functools.reduce(jnp.logical_and, jnp.unstack(agrees, axis=-1))
    return jnp.where(is_chosen, paths, 0).max(-1, keepdims=True), tree[..., 1:2]


def flat_walk(words: jax.Array, scores: jax.Array, weigh: Callable) -> tuple[jax.Array, jax.Array]:
    """Each draw's leaf, and the total weight."""
    n = scores.shape[-1]
    depth = (n - 1).bit_length()
    stages = max(-(-depth // _MOST_LEVELS), 1 + (depth > 5))
    node, totals = jnp.zeros((1,) * scores.ndim, np.int32), []
    for stage in reversed(range(stages)):
        levels = range(depth * stage // stages, depth * (stage + 1) // stages)
        paths = lax.broadcast_to_rank(lax.iota(np.int32, 2 ** len(levels)), scores.ndim)
        nodes, exists = _descendants(n, node, paths, levels)
        sums = jnp.where(exists, _sums_at(levels.start, nodes, scores, weigh), 0)
        path, total = _chosen_path(words, sums, levels)
        node = _descendants(n, node, path, levels)[0]
        totals.append(total)
    return node, totals[0]
