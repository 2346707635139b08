"""Draws without replacement, by the Gumbel-top-k trick (Kool, van Hoof and Welling, 2019).

The largest logits after adding Gumbel noise come in the order of successive draws.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.jax_support.workarounds.fusion import in_own_branch
from keyrng._src.picks.operation import RowOperation
from keyrng._src.picks.weighing import as_logits, relative_to, widened

FAR = -1024
"""Further below the largest logit than this, rounding would swallow too much of the noise."""


def _by_logits(logits: jax.Array, noise: jax.Array, *scaling: jax.Array, width: int) -> jax.Array:
    """`scaling` is empty, or a scale and a floor. An infinite scale ranks without noise."""
    x = widened(logits)
    top = x.max(-1, keepdims=True)
    is_valid = ~jnp.isnan(x).any(-1, keepdims=True)
    is_greedy: Any = False
    if scaling:
        scale, floor = scaling
        is_valid, is_greedy = is_valid & (scale > 0), scale == np.inf
        # Logits that overflow when they are scaled lie so far apart that any large scale will do.
        overflows = jnp.isfinite(top) & jnp.isinf(top * scale)
        scale = jnp.where(is_greedy, 1, jnp.where(overflows, 2.0**126 / abs(top), scale))
        x, top = (jnp.where(y < floor, -np.inf, y * scale) for y in (x, top))
    keys = jnp.where(is_greedy, x, relative_to(top, x) + noise)
    best, picks = lax.top_k(keys, width)
    picks = jnp.where(best > -np.inf, picks, -1)
    if width != 1:
        is_far = (keys < FAR) & (x > -np.inf)
        is_coarse = (best[..., -1:] < FAR) & is_far.any(-1, keepdims=True)
        is_coarse &= jnp.logical_not(is_greedy)
        picks = in_own_branch(
            is_coarse.any(),
            lambda: jnp.where(is_coarse, _exact_order(keys, x, noise)[..., :width], picks),
            lambda: picks,
        )
    return jnp.where(is_valid, picks, -1)


def _exact_order(keys: jax.Array, logits: jax.Array, noise: jax.Array) -> jax.Array:
    """The order in which far logits are ranked by their unrounded sums with the noise."""
    is_far = keys < FAR
    high = logits + noise
    low = (logits - high) + noise  # the rounding error, by Dekker's Fast2Sum
    ranks = jnp.where(is_far, -np.inf, keys)
    columns = [-ranks, jnp.where(is_far, -high, 0), jnp.where(is_far & (high > -np.inf), -low, 0)]
    positions = lax.broadcasted_iota(np.int32, keys.shape, keys.ndim - 1)
    positions = jnp.where(logits > -np.inf, positions, -1)
    return lax.sort((*columns, positions), num_keys=len(columns))[-1]


def _by_weights(weights: jax.Array, noise: jax.Array, *, width: int) -> jax.Array:
    return _by_logits(as_logits(weights), noise, width=width)


DISTINCT_BY_LOGITS = RowOperation("distinct_by_logits", _by_logits, has_kernel=False)
DISTINCT_BY_WEIGHTS = RowOperation("distinct_by_weights", _by_weights, has_kernel=False)
"""Each takes Gumbel noise for every score, and gives -1 once a row has nothing left to draw."""
