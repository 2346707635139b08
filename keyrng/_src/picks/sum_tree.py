"""Indices drawn in proportion to weights, at a cost of one pass plus log(n) steps per draw.

This is sampling from a sum tree (Wong and Easton, 1980). The weights are summed in pairs, the pairs
in pairs, and so on; a draw then walks down from the total. Each step compares only two sums, with a
uniform number of its own, so a small weight keeps its share beside any large one, which a running
sum would round away.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import static_size
from keyrng._src.jax_support.workarounds.fusion import in_own_branch
from keyrng._src.laws.platform import is_for_cpu
from keyrng._src.picks.flat_walk import flat_walk, suits_flat_walk
from keyrng._src.picks.operation import RowOperation
from keyrng._src.picks.tree_steps import (
    entries_at,
    partner_share,
    partner_weight,
    positions_in,
    step_down,
    takes_partner,
)
from keyrng._src.picks.weighing import Weighing, by_logits, by_scaled_logits, by_weights

Weigh = Callable[[jax.Array], jax.Array]
_LONGEST_KNOCKOUT = 8


def _pick_by_logits(logits: jax.Array, words: jax.Array, *scaling: jax.Array, width: int) -> Any:
    """`scaling` is empty, or a scale and a floor. An infinite scale picks the first largest."""
    if not scaling:
        return _pick_leaf(words, logits, by_logits(logits))
    picks = _pick_leaf(words, logits, by_scaled_logits(logits, *scaling))
    is_greedy = (scaling[0] == np.inf) & (picks >= 0)

    def with_greedy_rows() -> jax.Array:
        return jnp.where(is_greedy, lax.argmax(logits, logits.ndim - 1, np.int32)[..., None], picks)

    if not is_for_cpu():
        # A branch would make the host wait for the device.
        return with_greedy_rows()
    return in_own_branch(is_greedy.any(), with_greedy_rows, lambda: picks)


def _pick_by_weights(weights: jax.Array, words: jax.Array, *, width: int) -> jax.Array:
    return _pick_leaf(words, weights, by_weights(weights))


def _pick_leniently(weighing: Callable[[jax.Array], Weighing]) -> Callable[..., jax.Array]:
    """An invalid row gives its first NaN, or else its first infinity, or else 0, as in JAX."""

    def pick(scores: jax.Array, words: jax.Array, *, width: int) -> jax.Array:
        picks = _pick_leaf(words, scores, weighing(scores))
        n, positions = jnp.uint32(scores.shape[-1]), positions_in(scores).astype(np.uint32)
        ranks = jnp.where(scores == np.inf, n + positions, 2 * n)
        first = jnp.where(jnp.isnan(scores), positions, ranks).min(-1, keepdims=True)
        return jnp.where(picks < 0, lax.rem(first, n).astype(np.int32), picks)

    return pick


_pick = functools.partial(RowOperation, "pick")
PICK_BY_LOGITS = _pick(_pick_by_logits)
PICK_BY_WEIGHTS = _pick(_pick_by_weights, are_weights=True)
"""Each takes two words for one pick, which is -1 in an invalid row."""

LENIENT_PICK_BY_LOGITS = _pick(_pick_leniently(by_logits), is_lenient=True)
LENIENT_PICK_BY_WEIGHTS = _pick(
    _pick_leniently(functools.partial(by_weights, is_lenient=True)),
    are_weights=True,
    is_lenient=True,
)


def _pick_in_order(weights: jax.Array, words: jax.Array, *, width: int) -> jax.Array:
    pairs = words.reshape(*words.shape[:-1], width, 2)
    return jnp.sort(LENIENT_PICK_BY_WEIGHTS.define(weights[..., None, :], pairs, width=1)[..., 0])


SORTED_PICKS = RowOperation("sorted_pick", _pick_in_order, are_weights=True, is_lenient=True)
"""It takes two words for each of `width` picks, and gives those in rising order."""


def _pick_leaf(words: jax.Array, scores: jax.Array, weighing: Weighing) -> jax.Array:
    n = scores.shape[-1]
    if isinstance(n, int):
        walk = _knockout if n <= _LONGEST_KNOCKOUT else _walk
        if walk is _walk and not is_for_cpu() and suits_flat_walk(words, scores):
            walk = flat_walk
    else:
        walk = _walk_of_any_width
    leaf, total = walk(words, scores, weighing.weigh)
    return jnp.where(weighing.is_valid(total), leaf, -1)


def _knockout(words: jax.Array, scores: jax.Array, weigh: Weigh) -> tuple[jax.Array, jax.Array]:
    """The walk's result without a gather: every pair passes on its winner, from the leaves up."""
    entries: list[tuple[Any, jax.Array]] = [
        (np.int32(i), weigh(scores[..., i : i + 1])) for i in range(scores.shape[-1])
    ]
    for level in range((len(entries) - 1).bit_length()):
        half, alone = divmod(len(entries), 2)
        for i in range(alone, alone + half):
            (own_leaf, own), (partner_leaf, partner) = entries[i], entries[i + half]
            is_partner = takes_partner(words, partner_share(own, partner), level)
            entries[i] = jnp.where(is_partner, partner_leaf, own_leaf), own + partner
        del entries[alone + half :]
    return entries[0]


def _walk(words: jax.Array, scores: jax.Array, weigh: Weigh) -> tuple[jax.Array, jax.Array]:
    """Each draw's leaf, and the total weight."""
    sums, shares = [weigh(scores)], []
    while (size := sums[-1].shape[-1]) > 1:
        own, partner = sums[-1][..., : size - size // 2], sums[-1][..., size // 2 :]
        partner = partner_weight(partner, positions_in(partner), size) if size % 2 else partner
        sums.append(own + partner)
        shares.append(partner_share(own, partner))
    # The first step needs no gather. XLA would fold its constant indices into a huge array.
    top_share = shares.pop()
    node = step_down(words, np.int32(0), top_share, len(shares), 2)
    sizes, depth = [level.shape[-1] for level in sums[:-1]], len(shares)

    # The lowest levels are large, so with few draws only the shares that they reach are computed.
    is_busy = 8 * (static_size(words.shape) or 0) > (static_size(scores.shape) or 0)
    stored_from = 1 if is_busy and depth > 4 else 4
    if depth > stored_from:
        # A loop over one table, since XLA would fuse each unrolled step into all later ones.
        table = jnp.concatenate(shares[stored_from:], axis=-1)
        starts = itertools.accumulate(sizes[stored_from + 1 : -1], initial=0)
        levels = [list(starts), range(stored_from, depth), sizes[stored_from:-1]]
        node, _ = lax.scan(
            lambda node, at: (
                step_down(words, node, entries_at(table, node + at[0]), *at[1:]),
                None,
            ),
            node,
            tuple(np.array(levels, np.int32)),
            reverse=True,
        )
    for level in reversed(range(min(depth, stored_from))):
        own, partner = (
            entries_at(sums[level], index) if level else weigh(entries_at(scores, index))
            for index in (node, node + sizes[level] // 2)
        )
        share = partner_share(own, partner_weight(partner, node, sizes[level]))
        node = step_down(words, node, share, level, sizes[level])
    return node, sums[-1]


def _walk_of_any_width(
    words: jax.Array, scores: jax.Array, weigh: Weigh
) -> tuple[jax.Array, jax.Array]:
    """The same walk for a symbolic number of scores: 31 levels, each stored at full width."""
    levels, last = jnp.arange(31, dtype=np.int32), jnp.int32(scores.shape[-1] - 1)
    sizes, positions = (last >> levels) + 1, positions_in(scores)

    def add_pairs(sums: jax.Array, size: jax.Array) -> tuple[jax.Array, jax.Array]:
        partner = partner_weight(
            entries_at(sums, jnp.minimum(positions + size // 2, last)), positions, size
        )
        return sums + partner, partner_share(sums, partner)

    totals, shares = lax.scan(add_pairs, weigh(scores), sizes)
    node, _ = lax.scan(
        lambda node, at: (step_down(words, node, entries_at(at[0], node), *at[1:]), None),
        jnp.zeros_like(words[..., :1], np.int32),
        (shares, levels, sizes),
        reverse=True,
    )
    return node, totals[..., :1]
