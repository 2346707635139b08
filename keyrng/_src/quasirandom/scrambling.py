"""Nested scrambling (Owen, 1995): whether a digit flips depends on the digits before it.

Owen tosses a coin for every string of leading digits. Two cheaper steps stand in for that here.
A random linear scramble and digital shift (Matousek, 1998) give any three points the same joint
distribution as Owen's coins, and so give every estimate the same variance. Alone, they put that
variance into rare large errors, which spoils error bars. So a keyed hash follows, of the kind that
Laine and Karras (2011) proposed. It is nested too, and therefore keeps what the first step gave.

Both steps work on mirrored words, with the first digit in bit 0, because carries run upwards.
"""

import jax
import numpy as np
from jax import lax

from keyrng._src.jax_support.workarounds.fusion import gathered_in_place
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import BITS
from keyrng._src.numerics.wide import Wide
from keyrng._src.quasirandom.directions import INDEX_BITS
from keyrng._src.quasirandom.sequence import bit_product, digital_points

_ROUNDS = 3
_SEEDS_PER_DIMENSION = INDEX_BITS + 1 + 3 * _ROUNDS + 3


def scrambled_points(source: Source, directions: jax.Array, first: jax.Array, count: int) -> Wide:
    """`digital_points` after scrambling, and 32 further digits of each coordinate."""
    seeds = _seeds(source, directions.shape[1])
    triangle = (seeds[:INDEX_BITS] | 1) << lax.broadcasted_iota(np.uint32, (INDEX_BITS, 1), 0)
    unused = iter(seeds[INDEX_BITS:, None])
    # The sequence is linear in its direction numbers, so scrambling those scrambles every point.
    directions = bit_product(_mirrored(directions), triangle)
    points = digital_points(directions, first, count) ^ next(unused)
    for _ in range(_ROUNDS):
        points = points * (next(unused) | 1) + next(unused)
        points ^= points * (next(unused) << 1)
    # No two points share 32 digits, so further digits are independent, and need no nesting.
    tail = points * (next(unused) | 1)
    tail = (tail ^ (tail >> 16)) * (next(unused) | 1) + next(unused)
    return _mirrored(points), tail


def _seeds(source: Source, dimensions: int) -> jax.Array:
    """Random words in one column per dimension, which further dimensions leave as they are."""

    def row(number: jax.Array) -> jax.Array:
        return source.part(number).draw(BITS, (dimensions,), np.uint32)

    return gathered_in_place(jax.vmap(row)(lax.iota(np.uint32, _SEEDS_PER_DIMENSION)))


def _mirrored(words: jax.Array) -> jax.Array:
    """The words with their bits in reverse order."""
    for step in (1, 2, 4, 8, 16):
        lower_halves = np.uint32((2**32 - 1) // (2**step + 1))
        words = (words >> step) & lower_halves | (words & lower_halves) << step
    return words
