"""Picks from a population, evenly or by weight, with or without replacement."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import (
    Parameter,
    Precision,
    Shape,
    ShapeLike,
    as_real,
    as_shape,
    is_traced,
    require_choice,
    static_size,
    working_dtype,
)
from keyrng._src.keys.source import Source
from keyrng._src.picks.categorical import draw_by_weight, draw_distinct
from keyrng._src.picks.gumbel_top_k import GUMBEL_TOP_K_BY_WEIGHTS
from keyrng._src.picks.primitive import on_rows
from keyrng._src.picks.scores import (
    as_scores,
    check_weights,
    narrowed_weights,
    require_enough,
)
from keyrng._src.picks.sum_tree import PICK_BY_WEIGHTS
from keyrng._src.picks.weighing import AS_LOGITS
from keyrng._src.samplers.compiled import compiled, sharding_of_gather
from keyrng._src.samplers.discrete.randint import draw_integers
from keyrng._src.samplers.orders.permutation import (
    Extent,
    as_population,
    first_entries,
    index_dtype,
)


def choice(
    key: jax.Array,
    a: Parameter,
    shape: ShapeLike = (),
    replace: bool = True,
    p: Parameter | None = None,
    axis: int = 0,
    mode: Precision = None,
) -> jax.Array:
    """Entries of the array `a` along an axis or, for an integer, of `arange(a)`.

    Without `p` and `replace`, the result is the start of `permutation(key, a)`, at a cost that
    follows `shape` and not `a`.

    With `p`, the methods are those of `categorical`. Subnormal weights, and NumPy float64 weights
    beyond float32's range, keep their true probabilities. A weight that is negative by rounding
    counts as 0, if it is within 2**-19 of the total (2**-9 in float16, 2**-6 in bfloat16) and
    within a quarter of the largest weight.

    Args:
        key: One key.
        a: The population: an array, or the number of indices to pick from.
        shape: The shape of the picks.
        replace: If false, no entry is picked twice.
        p: One weight per entry. Weights need not sum to 1. A weight of 0 is never picked, nor is
            one that rounding has made slightly negative.
        axis: The axis of `a` to pick along.
        mode: Accepted as in `jax.random`. Every mode gives the same picks.

    Returns:
        `a` with `shape` in place of its axis. Traced weights that are invalid or too few give -1
        for an integer `a`, and for an array what `jnp.take` fills in: NaN, if it holds floats.

    Examples:
        >>> key = keyrng.key(0)
        >>> keyrng.choice(key, 1000, (3,), replace=False).shape
        (3,)
        >>> picks = keyrng.choice(key, jnp.array([10, 20, 30]), (100,), p=jnp.array([2, 0, 1]))
        >>> np.unique(picks).tolist()
        [10, 30]
    """
    require_choice(mode, "mode", Precision)
    # As in JAX, a range ignores the axis.
    entries, n, axis = as_population(a, "a", axis if getattr(a, "ndim", np.iterable(a)) else 0)
    shape, replace = as_shape(shape), bool(replace)
    require_enough(n, shape, replace, "entries in a")
    options: dict[str, Any] = {"axis": axis, "shape": shape, "replace": replace}
    options |= {"dtype": index_dtype(n, "a"), "out_sharding": sharding_of_gather(None)}
    if p is None:
        extent = Extent.of(n, may_vary=replace or (entries is None and not is_traced(key)))
        return _even_choice(
            key, entries, extent, is_wide=(static_size((n,)) or 0) > 2**32, **options
        )
    weights = as_real(p, "p")
    if weights.shape != (n,):
        raise ValueError(
            f"p must have one weight per entry of a, shape {(n,)}; got {weights.shape}"
        )
    check_weights(weights, shape, replace)
    scores, are_logits = narrowed_weights(weights, replace)
    return _weighted_choice(key, entries, scores, are_logits=are_logits, **options)


@compiled
def _even_choice(
    source: Source,
    entries: jax.Array | None,
    extent: Extent,
    *,
    is_wide: bool,
    axis: int,
    shape: Shape,
    replace: bool,
    dtype: np.dtype,
) -> jax.Array:
    if static_size(shape) == 0:
        indices = jnp.zeros(shape, dtype)
    elif replace:
        last = extent.last.astype(np.uint64 if is_wide else np.uint32)
        indices = draw_integers(source, shape, jnp.zeros_like(last), last).astype(dtype)
    else:
        indices = first_entries(source, shape, extent, dtype)
    return indices if entries is None else jnp.take(entries, indices, axis)


@compiled
def _weighted_choice(
    source: Source,
    entries: jax.Array | None,
    scores: jax.Array,
    *,
    are_logits: bool,
    axis: int,
    shape: Shape,
    replace: bool,
    dtype: np.dtype,
) -> jax.Array:
    scores = as_scores(scores)
    if static_size(shape) == 0:
        indices = jnp.zeros(shape, dtype)
    elif replace:
        indices = draw_by_weight(source, shape, scores, operation=PICK_BY_WEIGHTS).astype(dtype)
    elif are_logits:
        indices = draw_distinct(source, shape, scores).astype(dtype)
    else:
        logits = on_rows(
            AS_LOGITS, scores, width=scores.shape[-1], dtype=working_dtype(scores.dtype)
        )
        indices = draw_distinct(
            source, shape, scores, logits, operation=GUMBEL_TOP_K_BY_WEIGHTS
        ).astype(dtype)
    if entries is None:
        return indices
    return jnp.take(entries, jnp.where(indices < 0, scores.shape[0], indices), axis)
