"""Systematic and stratified resampling (Kitagawa, 1996; Carpenter, Clifford and Fearnhead, 1999).

The particles share the line from 0 to `num` by weight, and ancestor j is the one that holds the
point j + u. All is computed in float64, or on a TPU in pairs of float32, since float32 would
misplace millions of points by whole steps.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.platform import is_for_tpu
from keyrng._src.numerics.float_pairs import (
    Pair,
    add,
    divide,
    multiply,
    to_pair,
    two_sum,
)
from keyrng._src.numerics.pair_exponential import pair_exp
from keyrng._src.picks.operation import RowOperation


def _ends_in_float64(x: jax.Array, num: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Where each particle ends on the line: a whole number, and a fraction in units of 2**-32."""
    x = x.astype(np.float64)
    weights = accuracy.exp(jnp.where(x == x.max(), 0, x - x.max()))
    sums = jnp.cumsum(weights)
    # XLA adds in a tree, so a running sum may stir where a weight is 0. The maximum holds it still.
    sums = lax.cummax(jnp.where(weights > 0, sums, 0))
    ends = jnp.where(sums < sums[-1], jnp.minimum(sums / sums[-1], 1), 1) * num.astype(np.float64)
    whole = ends.astype(np.int32)
    return whole, ((ends - whole.astype(np.float64)) * 2.0**32).astype(np.uint32)


def _points_below(whole: jax.Array, fraction: jax.Array, words: jax.Array) -> jax.Array:
    return whole + (words.at[whole].get(mode="clip") < fraction).astype(np.int32)


def _running_sums(terms: Pair) -> Pair:
    """Each step adds the sums that end twice as far back as in the step before."""
    size = terms.high.size

    def step(level: jax.Array, sums: Pair) -> Pair:
        has_earlier = lax.iota(np.int32, size) >= 1 << level
        earlier = (jnp.where(has_earlier, jnp.roll(half, 1 << level), 0) for half in sums)
        return add(sums, Pair(*earlier))

    return lax.fori_loop(np.int32(0), np.int32((size - 1).bit_length()), step, terms)


def _points_below_in_pairs(x: jax.Array, words: jax.Array, num: jax.Array) -> jax.Array:
    """The same in pairs of float32, for a TPU."""
    x = x.astype(np.float32)
    weights = pair_exp(Pair(*(jnp.where(x == x.max(), 0, half) for half in two_sum(x, -x.max()))))
    sums = _running_sums(weights)
    ends = multiply(divide(sums, Pair(sums.high[-1], sums.low[-1])), to_pair(num))
    rough = jnp.floor(ends.high)
    high, low = two_sum(ends.high - rough, ends.low)
    carry = jnp.floor(high) - ((high == jnp.floor(high)) & (low < 0)).astype(np.float32)
    fraction = ((high - carry + low) * 2.0**32).astype(np.uint32)
    below = _points_below(rough.astype(np.int32) + carry.astype(np.int32), fraction, words)
    # Rounding must give no point to a particle without weight, and leave none over at the end.
    has_weight, positions = weights.high > 0, lax.iota(np.int32, x.size)
    below = jnp.where(positions == jnp.where(has_weight, positions, 0).max(), num, below)
    return lax.cummax(jnp.where(has_weight, below, 0))


def _ancestors_of_row(
    log_weights: jax.Array, words: jax.Array, length: jax.Array, *, num: int, in_pairs: bool
) -> jax.Array:
    x = jnp.where(jnp.isnan(log_weights), -np.inf, log_weights)
    if in_pairs:
        points_below = _points_below_in_pairs(x, words, length)
    else:
        points_below = _points_below(*_ends_in_float64(x, length), words)
    # Ancestor j is the number of particles that end before point j.
    endings = jnp.zeros(num, np.int32).at[points_below].add(1, mode="drop")
    return jnp.cumsum(endings, dtype=np.int32)


def _ancestors(log_weights: jax.Array, words: jax.Array, *, width: int) -> jax.Array:
    is_static = isinstance(log_weights.shape[-1], int)
    in_pairs = is_for_tpu() and log_weights.dtype != np.float64 and is_static
    of_row = functools.partial(_ancestors_of_row, num=width, in_pairs=in_pairs)
    length = jnp.int32(width)
    with jax.enable_x64(not in_pairs):
        return jnp.vectorize(of_row, signature="(n),(w),()->(m)")(log_weights, words, length)


ANCESTORS = RowOperation("resample", _ancestors)
"""It takes one word for the u of all points, or one for each.

A NaN has no weight, and a row without any weight has equal ones.
"""
