"""Indices drawn in proportion to weights, at a cost of one pass plus log(n) steps per draw.

The weights are summed in pairs, the pairs in pairs, and so on; a draw then walks down from the
total. Each step compares only two sums, so a small weight keeps its share beside any large one,
which a running sum would round away.
"""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._arguments import Shape, static_size
from keyrng.laws.integers import BITS
from keyrng.laws.permutation import scramble
from keyrng.laws.uniform import signed_float
from keyrng.source import Source
from keyrng.workarounds.sharding import sharded_like

Weigh = Callable[[jax.Array], jax.Array]


def draw_weighted(source: Source, shape: Shape, scores: jax.Array, weigh: Weigh) -> jax.Array:
    """Indices into the last axis of the scores, whose other axes broadcast to `shape`.

    `weigh` turns scores into weights of at most 1. Weights that total 0 or NaN give -1.
    """
    walk = _walk if isinstance(scores.shape[-1], int) else _walk_of_any_width
    words = sharded_like(source.draw(BITS, (*shape, 2), np.uint32), scores[..., :1])
    leaf, total = walk(words, scores, weigh)
    return jnp.where(total > 0, leaf, -1)[..., 0]


def _pick(table: jax.Array, index: jax.Array) -> jax.Array:
    return jnp.take_along_axis(
        table, index, -1, mode="promise_in_bounds", wrap_negative_indices=False
    )


def _positions(array: jax.Array) -> jax.Array:
    return jnp.zeros_like(array, np.int32) + lax.broadcast_to_rank(
        lax.iota(np.int32, array.shape[-1]), array.ndim
    )


def _partner(weight: jax.Array, position: jax.Array, size: Any) -> jax.Array:
    """Entry i of a level pairs with entry i + size // 2. If the size is odd, entry 0 is alone."""
    return jnp.where(position < size % 2, 0, weight)


def _share(own: jax.Array, partner: jax.Array) -> jax.Array:
    """The partner's share of a pair, less 1 if it is over half: like a value of the law SIGNED."""
    lesser = jnp.minimum(own, partner) / (own + partner)
    return jnp.where(partner > own, -jnp.maximum(lesser, 2.0**-64), lesser).astype(np.float32)


def _step(words: jax.Array, node: jax.Array, share: jax.Array, level: Any, size: Any) -> jax.Array:
    """From a pair's sum down to one of the pair, in a level of that size."""
    # Each level hashes a uniform word of its own from the draw's 64 bits.
    seed = words[..., :1] + jnp.uint32(level) * np.uint32(0xC2B2AE35)
    fraction = signed_float(scramble(scramble(seed) + words[..., 1:]))
    is_below, is_positive = fraction < share, fraction > 0
    takes_partner = jnp.where(share < 0, is_below | is_positive, is_below & is_positive)
    return jnp.where(takes_partner, node + size // 2, node)


def _walk(words: jax.Array, scores: jax.Array, weigh: Weigh) -> tuple[jax.Array, jax.Array]:
    """Each draw's leaf, and the total weight."""
    sums, shares = [weigh(scores)], []
    while (size := sums[-1].shape[-1]) > 1:
        own, partner = sums[-1][..., : size - size // 2], sums[-1][..., size // 2 :]
        partner = _partner(partner, _positions(partner), size) if size % 2 else partner
        sums.append(own + partner)
        shares.append(_share(own, partner))
    sizes, depth = [level.shape[-1] for level in sums], len(shares)

    # The lowest levels are large, so with few draws only the shares that they reach are computed.
    is_busy = 8 * (static_size(words.shape) or 0) > (static_size(scores.shape) or 0)
    stored_from = 1 if is_busy and depth > 4 else 4
    node = jnp.zeros_like(words[..., :1], np.int32)
    if depth > stored_from:
        # A loop over one table, since XLA would fuse each unrolled step into all later ones.
        table = jnp.concatenate(shares[stored_from:], axis=-1)
        starts = itertools.accumulate(sizes[stored_from + 1 : -1], initial=0)
        levels = [list(starts), range(stored_from, depth), sizes[stored_from:-1]]
        node, _ = lax.scan(
            lambda node, at: (_step(words, node, _pick(table, node + at[0]), *at[1:]), None),
            node,
            tuple(np.array(levels, np.int32)),
            reverse=True,
        )
    for level in reversed(range(min(depth, stored_from))):
        own, partner = (
            _pick(sums[level], index) if level else weigh(_pick(scores, index))
            for index in (node, node + sizes[level] // 2)
        )
        share = _share(own, _partner(partner, node, sizes[level]))
        node = _step(words, node, share, level, sizes[level])
    return node, sums[-1]


def _walk_of_any_width(
    words: jax.Array, scores: jax.Array, weigh: Weigh
) -> tuple[jax.Array, jax.Array]:
    """The same walk for a symbolic number of scores: 31 levels, each stored at full width."""
    levels, last = jnp.arange(31, dtype=np.int32), jnp.int32(scores.shape[-1] - 1)
    sizes, positions = (last >> levels) + 1, _positions(scores)

    def add_pairs(sums: jax.Array, size: jax.Array) -> tuple[jax.Array, jax.Array]:
        partner = _partner(_pick(sums, jnp.minimum(positions + size // 2, last)), positions, size)
        return sums + partner, _share(sums, partner)

    totals, shares = lax.scan(add_pairs, weigh(scores), sizes)
    node, _ = lax.scan(
        lambda node, at: (_step(words, node, _pick(at[0], node), *at[1:]), None),
        jnp.zeros_like(words[..., :1], np.int32),
        (shares, levels, sizes),
        reverse=True,
    )
    return node, totals[..., :1]
