"""The walk down a sum tree in a few large steps, for accelerators, where each launch is dear.

The tree is cut into stages of several levels. Within a stage, one reduction gives every sum, and
the draw then follows a table of each node's chosen child. That is more arithmetic than the walk
level by level, and gives the same picks.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import static_size
from keyrng._src.picks.tree_steps import entries_at, partner_share, takes_partner

_MOST_LEVELS = 9
"""A stage's work grows as 4 to the power of its levels."""


def suits_flat_walk(words: jax.Array, scores: jax.Array) -> bool:
    """Whether the rows have so few draws each that they gain nothing from sharing a table."""
    draws, rows = static_size(words.shape[:-1]), static_size(scores.shape[:-1])
    return draws is not None and rows is not None and draws <= 4 * rows


def _size(n: int, level: int) -> int:
    return (n - 1 >> level) + 1


def _descendants(n: int, nodes: jax.Array, levels: range) -> tuple[jax.Array, jax.Array]:
    """Where all paths through these levels lead from nodes above them, and which of them exist.

    The paths lie along a new axis before the last. Bit i of a path says whether it takes the
    partner in the i-th of the levels. An entry 0 has no partner in a level of odd size.
    """
    paths = np.arange(2 ** len(levels), dtype=np.int32).reshape((1,) * (nodes.ndim - 1) + (-1, 1))
    offsets, exists_from_0 = np.zeros_like(paths), np.ones_like(paths, bool)
    for i, level in reversed(list(enumerate(levels))):
        is_partner, size = paths >> i & 1, _size(n, level)
        if size % 2:
            exists_from_0 &= (is_partner == 0) | (offsets != 0)
        offsets += is_partner * (size // 2)
    return nodes[..., None, :] + offsets, (nodes[..., None, :] != 0) | exists_from_0


def _sums_at(level: int, nodes: jax.Array, scores: jax.Array, weigh: Callable) -> jax.Array:
    """Entries of a level, each from the scores below it."""
    leaves, exists = _descendants(scores.shape[-1], nodes, range(level))
    found = entries_at(scores, leaves.reshape(*leaves.shape[:-2], -1))
    return jnp.where(exists, weigh(found).reshape(*found.shape[:-1], *leaves.shape[-2:]), 0).sum(-2)


def _whole_level(level: int, scores: jax.Array, weigh: Callable) -> jax.Array:
    *rows, n = scores.shape
    if n % 2**level == 0:
        return weigh(scores).reshape(*rows, 2**level, -1).sum(-2)
    nodes = lax.broadcast_to_rank(lax.iota(np.int32, _size(n, level)), scores.ndim)
    return _sums_at(level, nodes, scores, weigh)


def _chosen_path(words: jax.Array, sums: jax.Array, levels: range) -> tuple[jax.Array, jax.Array]:
    """The draw's path through a complete tree, whose leaves are in the order of their paths."""
    count = 2 ** len(levels)
    # Node h has the children 2h and 2h + 1, so the leaves are the nodes from `count` on.
    shape = (1,) * (sums.ndim - 1) + (count, count)
    node, leaf = (lax.broadcasted_iota(np.int32, shape, sums.ndim + i) for i in (-1, 0))
    step = lax.clz(node) - (32 - len(levels))
    own, partner = (
        jnp.where((leaf + count) >> step == 2 * node + i, sums[..., None, :], 0).sum(-1)
        for i in (0, 1)
    )
    is_partner = takes_partner(words, partner_share(own, partner), step[..., 0] + levels.start)
    children = 2 * node[..., 0] + is_partner.astype(np.int32)
    # XLA fuses a chain of gathers only if no index has another use.
    reached = children[..., 1:2]
    for _ in levels[1:]:
        reached = entries_at(children, reached)
    return reached - count, (own + partner)[..., 1:2]


def flat_walk(words: jax.Array, scores: jax.Array, weigh: Callable) -> tuple[jax.Array, jax.Array]:
    """Each draw's leaf, and the total weight."""
    n = scores.shape[-1]
    depth = (n - 1).bit_length()
    stages = max(-(-depth // _MOST_LEVELS), 1 + (depth > 5))
    node = jnp.zeros((1,) * scores.ndim, np.int32)
    totals: list[jax.Array] = []
    for stage in reversed(range(stages)):
        levels = range(depth * stage // stages, depth * (stage + 1) // stages)
        nodes, exists = (x[..., 0] for x in _descendants(n, node, levels))
        if totals:
            sums = _sums_at(levels.start, nodes, scores, weigh)
        else:
            sums = entries_at(_whole_level(levels.start, scores, weigh), nodes)
        path, total = _chosen_path(words, jnp.where(exists, sums, 0), levels)
        node = entries_at(nodes, path)
        totals.append(total)
    return node, totals[0]
