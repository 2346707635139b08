"""Draws without replacement, by the Gumbel-top-k trick (Kool, van Hoof and Welling, 2019).

The largest logits after adding Gumbel noise come in the order of successive draws.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.jax_support.workarounds.fusion import in_own_branch, top_k
from keyrng._src.picks.operation import RowOperation
from keyrng._src.picks.weighing import by_weights, relative_to, scaled_gaps, widened

FAR = -1024
"""Further below the largest logit than this, rounding would swallow too much of the noise."""


def _by_logits(logits: jax.Array, noise: jax.Array, *scaling: jax.Array, width: int) -> jax.Array:
    """`scaling` is empty, or a scale and a floor. An infinite scale ranks without noise."""
    x = widened(logits)
    top = x.max(-1, keepdims=True)
    is_valid = ~jnp.isnan(x).any(-1, keepdims=True)
    is_greedy: Any = False
    gaps, jitter = relative_to(top, x), noise
    if scaling:
        scale, floor = scaling
        is_valid, is_greedy = is_valid & (scale > 0), scale == np.inf
        x = jnp.where(x < floor, -np.inf, x)
        gaps = jnp.where(x > -np.inf, scaled_gaps(top, x, scale), -np.inf)
        # Scaling the noise gives the same order as scaling the logits, and rounds none of those.
        jitter = noise * jnp.clip(1 / scale, 2.0**-100, 2.0**100)
    keys = jnp.where(is_greedy, x, gaps + noise)
    best, picks = top_k(keys, width)
    picks = jnp.where(best > -np.inf, picks, -1)
    if width != 1:
        is_far = (keys < FAR) & (x > -np.inf)
        is_coarse = (best[..., -1:] < FAR) & is_far.any(-1, keepdims=True)
        is_coarse &= jnp.logical_not(is_greedy)
        picks = in_own_branch(
            is_coarse.any(),
            lambda: jnp.where(is_coarse, _exact_order(keys, x, jitter)[..., :width], picks),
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


def _by_weights(weights: jax.Array, noise: jax.Array, logits: jax.Array, *, width: int) -> Any:
    weigh, is_valid = by_weights(weights)
    picks = _by_logits(logits, noise, width=width)
    return jnp.where(is_valid(weigh(weights).sum(-1, keepdims=True)), picks, -1)


GUMBEL_TOP_K = RowOperation("gumbel_top_k", _by_logits)
"""It takes Gumbel noise for every logit, and gives -1 once a row has nothing left to draw."""

GUMBEL_TOP_K_BY_WEIGHTS = RowOperation("gumbel_top_k", _by_weights, are_weights=True)
"""After the noise it takes the weights' logarithms, which XLA can move out of a loop."""
