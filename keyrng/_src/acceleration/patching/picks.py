"""`categorical` and `choice`, with the indices that JAX gives where keyrng would give -1."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import keyrng
from keyrng._src.arguments import Shape, working_dtype
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.keys.source import Source
from keyrng._src.picks.categorical import draw_by_weight
from keyrng._src.picks.operation import RowOperation
from keyrng._src.picks.scores import as_scores
from keyrng._src.picks.sum_tree import LENIENT_PICK_BY_LOGITS, LENIENT_PICK_BY_WEIGHTS
from keyrng._src.samplers.compiled import compiled

# Below any logit in use, and small enough that differences of logits stay finite.
_LAST_RANK = -(2.0**100)


def _all_ranked(logits: jax.Array) -> jax.Array:
    """Logits by which a NaN comes first, as in JAX, and an impossible entry after all others."""
    logits = logits.astype(working_dtype(logits.dtype))
    return jnp.where(jnp.isnan(logits), np.inf, jnp.maximum(logits, _LAST_RANK))


@compiled
def lenient_picks(
    source: Source, scores: jax.Array, *, shape: Shape, operation: RowOperation
) -> jax.Array:
    """Indices into the last axis of the scores, whose other axes broadcast to `shape`."""
    picks = draw_by_weight(source, shape, as_scores(scores), operation=operation)
    return picks.astype(jax.dtypes.canonicalize_dtype(int))


def categorical(result: Any, key: jax.Array, logits: jax.Array, **options: Any) -> jax.Array:
    """The adapter of `jax.random.categorical`."""
    if not options.get("replace", True):
        return keyrng.categorical(key, _all_ranked(logits), **options).astype(result.dtype)
    return lenient_picks(
        key,
        jnp.moveaxis(logits, options.get("axis", -1), -1),
        shape=result.shape,
        operation=LENIENT_PICK_BY_LOGITS,
    ).astype(result.dtype)


def choice(result: Any, key: jax.Array, a: Any, p: Any = None, **options: Any) -> jax.Array:
    """The adapter of `jax.random.choice`."""
    # JAX reads `mode` only where it draws Gumbel noise, and keyrng needs none.
    options.pop("mode", None)
    a = int(a) if isinstance(a, bool) else a
    if p is None:
        return keyrng.choice(key, a, **options)
    axis, shape = options.pop("axis", 0), options.pop("shape", ())
    if options.get("replace", True):
        indices = lenient_picks(key, p, shape=shape, operation=LENIENT_PICK_BY_WEIGHTS)
    else:
        logits = accuracy.log(jnp.maximum(p.astype(working_dtype(p.dtype)), 0))
        indices = keyrng.categorical(key, _all_ranked(logits), shape=shape, **options)
    return jnp.take(a, indices, axis, mode="clip") if np.ndim(a) else indices
