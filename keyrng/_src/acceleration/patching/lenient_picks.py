"""`categorical` and `choice`, with the indices that JAX gives where keyrng would give -1."""

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.acceleration.patching.patch import Result
from keyrng._src.arguments import Precision, Shape, working_dtype
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.keys.source import Source
from keyrng._src.picks.categorical import categorical as strict_categorical
from keyrng._src.picks.categorical import draw_by_weight
from keyrng._src.picks.choice import choice as strict_choice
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


def categorical(
    result: Result,
    key: jax.Array,
    logits: jax.Array,
    axis: int = -1,
    shape: Shape | None = None,
    replace: bool = True,
    mode: Precision | None = None,
) -> jax.Array:
    """The draw of `jax.random.categorical`."""
    if replace:
        rows = jnp.moveaxis(logits, axis, -1)
        picks = lenient_picks(key, rows, shape=result.shape, operation=LENIENT_PICK_BY_LOGITS)
    else:
        picks = strict_categorical(key, _all_ranked(logits), axis, shape, replace, mode)
    return picks.astype(result.dtype)


def choice(
    result: Result,
    key: jax.Array,
    a: int | jax.Array,
    shape: Shape = (),
    replace: bool = True,
    p: jax.Array | None = None,
    axis: int = 0,
    mode: Precision | None = None,
) -> jax.Array:
    """The draw of `jax.random.choice`. JAX reads `mode` for Gumbel noise, and keyrng needs none."""
    a = int(a) if isinstance(a, bool) else a
    if p is None:
        return strict_choice(key, a, shape, replace, axis=axis)
    if replace:
        indices = lenient_picks(key, p, shape=shape, operation=LENIENT_PICK_BY_WEIGHTS)
    else:
        logits = accuracy.log(jnp.maximum(p.astype(working_dtype(p.dtype)), 0))
        indices = strict_categorical(key, _all_ranked(logits), shape=shape, replace=False)
    return jnp.take(a, indices, axis, mode="clip") if np.ndim(a) else indices
