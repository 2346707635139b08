"""Multinomial counts as a chain of binomial draws, each from the trials that are still left."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.jax_support.workarounds.sharding import sharded_like
from keyrng._src.keys.source import Source
from keyrng._src.laws.counts import BINOMIAL
from keyrng._src.numerics import float_pairs
from keyrng._src.numerics.float_pairs import Pair, to_pair

STEPS = 16
"""The most categories that one scan goes through. It is part of the stream's definition."""


def share_out(source: Source, n: jax.Array, weights: Pair, unroll: int) -> tuple:
    """The counts of each category, and the total weight.

    The categories are laid out in at most `STEPS` rows. The columns get their counts first, in the
    same way. Then each row takes a binomial share of what is left, in all columns at once.
    """
    categories = weights.high.shape[-1]
    if categories == 1:
        return n, weights.high
    columns = -(-categories // STEPS)
    rows = -(-categories // columns)

    def as_rows(part: jax.Array) -> jax.Array:
        padded = jnp.pad(part, [(0, 0)] * (n.ndim - 1) + [(0, rows * columns - categories)])
        return jnp.moveaxis(padded.reshape(*part.shape[:-1], rows, columns), -2, 0)

    def take_share(left: jax.Array, row: tuple) -> tuple[jax.Array, jax.Array]:
        number, is_rarer, chance = row
        drawn = source.part(number).draw(BINOMIAL, left.shape, left.dtype, *to_pair(left), *chance)
        taken = drawn + (left - 2 * drawn) * (~is_rarer).astype(left.dtype)
        return left - taken, taken

    totals, (is_rarer, chances) = _conditional_chances(Pair(*map(as_rows, weights)))
    in_columns, total = share_out(source.part(STEPS), n, totals, unroll)
    numbers = np.arange(rows - 1, dtype=np.uint32)
    last, others = lax.scan(take_share, in_columns, (numbers, is_rarer, chances), unroll=unroll)
    counts = jnp.moveaxis(jnp.concatenate([others, last[None]]), 0, -2)
    return counts.reshape(*n.shape[:-1], rows * columns)[..., :categories], total


def _conditional_chances(weights: Pair) -> tuple[Pair, tuple[jax.Array, Pair]]:
    """The sum of the rows, whether each is lighter than all after it, and the lighter's share."""

    def step(later: Pair, own: Pair) -> tuple:
        both, is_rarer = float_pairs.add(own, later), own.high <= later.high
        rarer = jax.tree.map(functools.partial(jnp.where, is_rarer), own, later)
        share = float_pairs.divide(rarer, Pair(jnp.where(both.high > 0, both.high, 1), both.low))
        return both, (is_rarer, share)

    last, others = Pair(*(part[-1] for part in weights)), Pair(*(part[:-1] for part in weights))
    last = Pair(last.high, sharded_like(last.low, last.high))
    return lax.scan(step, last, others, reverse=True)
