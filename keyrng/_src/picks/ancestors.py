"""Systematic and stratified resampling (Kitagawa, 1996; Carpenter, Clifford and Fearnhead, 1999).

The particles share the line from 0 to `num` by weight, and ancestor j is the one that holds the
point j + u. All is computed in float64: float32 would misplace millions of points by whole steps.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.picks.operation import RowOperation


def _ancestors_of_row(
    log_weights: jax.Array, words: jax.Array, length: jax.Array, *, num: int
) -> jax.Array:
    x = log_weights.astype(np.float64)
    x = jnp.where(jnp.isnan(x), -np.inf, x)
    top = x.max()
    weights = jnp.exp(jnp.where(x == top, 0, x - top))
    # XLA adds in a tree, so a running sum may stir where a weight is 0. The maximum holds it still.
    sums = lax.cummax(jnp.where(weights > 0, jnp.cumsum(weights), 0))
    ends = jnp.where(sums < sums[-1], jnp.minimum(sums / sums[-1], 1), 1) * length.astype(
        np.float64
    )
    whole = ends.astype(np.int32)
    u = (words.at[whole].get(mode="clip").astype(np.float64) + 1) * 2.0**-32
    points_below = whole + (u <= ends - whole.astype(np.float64)).astype(np.int32)
    # Ancestor j is the number of particles that end before point j.
    endings = jnp.zeros(num, np.int32).at[points_below].add(1, mode="drop")
    return jnp.cumsum(endings, dtype=np.int32)


def _ancestors(log_weights: jax.Array, words: jax.Array, *, width: int) -> jax.Array:
    of_row = functools.partial(_ancestors_of_row, num=width)
    length = jnp.int32(width)
    with jax.enable_x64(True):
        return jnp.vectorize(of_row, signature="(n),(w),()->(m)")(log_weights, words, length)


ANCESTORS = RowOperation("resample", _ancestors)
"""It takes one word for the u of all points, or one for each.

A NaN has no weight, and a row without any weight has equal ones.
"""
