"""Picks from a population, evenly or by weight, with or without replacement."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._arguments import (
    Parameter,
    Shape,
    ShapeLike,
    as_axis,
    as_real,
    as_shape,
    is_traced,
    known_value,
    require_choice,
    result_shape,
    static_size,
)
from keyrng.backends.rows import on_rows
from keyrng.laws.integers import BITS
from keyrng.rows.distinct import DISTINCT_BY_LOGITS, DISTINCT_BY_WEIGHTS
from keyrng.rows.tree import PICK_BY_LOGITS, PICK_BY_WEIGHTS
from keyrng.samplers.compiled import OutSharding, compiled, sharding_of_gather
from keyrng.samplers.floats import PRECISION_MODES
from keyrng.samplers.integers import draw_integers
from keyrng.samplers.inversion import draw_gumbel
from keyrng.samplers.scores import (
    as_scores,
    check_logits,
    check_weights,
    may_have_failed,
    narrowed_logits,
    narrowed_weights,
    require_enough,
)
from keyrng.samplers.shuffles import Extent, as_population, first_entries, index_dtype
from keyrng.samplers.truncation import Truncation, as_truncation, scale_and_floor
from keyrng.source import Source


def categorical(
    key: jax.Array,
    logits: Parameter,
    axis: int = -1,
    shape: ShapeLike | None = None,
    replace: bool = True,
    mode: str | None = None,
    *,
    out_sharding: OutSharding = None,
    temperature: Parameter = 1.0,
    top_k: Parameter | None = None,
    top_p: Parameter | None = None,
    min_p: Parameter | None = None,
) -> jax.Array:
    """Indices along an axis of `logits`, drawn with the probabilities `softmax(logits, axis)`.

    A logit of -inf is never drawn, and logits of +inf come before all others. `temperature`,
    `top_k`, `top_p` and `min_p` apply in that order, each to what the one before left, and entries
    that tie at a boundary are all kept. Each may be traced, and may have one value per row.

    Args:
        key: One key.
        logits: Log-probabilities, up to a constant in each row.
        axis: The axis of categories.
        shape: The result's shape, which ends in the other axes of `logits`. By default, those.
        replace: If false, the draws along the further, leading axes of `shape` are distinct.
        mode: Accepted as in `jax.random`. Every mode gives the same picks.
        out_sharding: The result's sharding.
        temperature: Divides the logits. 0 picks the `argmax`.
        top_k: Keeps this many of the likeliest entries. 0 keeps all.
        top_p: Keeps the smallest set of the likeliest entries whose probability reaches it.
        min_p: Keeps the entries that are at least this share as likely as the likeliest.

    Returns:
        Indices of the default integer dtype. Traced input that holds NaN, is out of range or
        leaves nothing to draw gives -1; known input of that kind raises `ValueError`.

    Examples:
        >>> key, logits = keyrng.key(0), jnp.log(jnp.array([0.1, 0.5, 0.1, 0.3]))
        >>> np.unique(keyrng.categorical(key, logits, shape=(100,))).tolist()
        [0, 1, 2, 3]
        >>> np.unique(keyrng.categorical(key, logits, shape=(100,), top_p=0.8)).tolist()
        [1, 3]
        >>> keyrng.categorical(key, logits, temperature=0).tolist()
        1
    """
    require_choice(mode, "mode", PRECISION_MODES)
    given = as_real(logits, "logits")
    if given.ndim == 0:
        raise ValueError("logits must have an axis of categories, got a scalar")
    axis = as_axis(axis, given.ndim)
    batch = given.shape[:axis] + given.shape[axis + 1 :]
    if shape is None:
        shape = batch
    else:
        others = {"the other axes of logits": jax.ShapeDtypeStruct(batch, bool)}
        shape = result_shape(shape, **others)
    draws, rows = shape[: len(shape) - len(batch)], shape[len(shape) - len(batch) :]
    require_enough(given.shape[axis], shape if replace else draws, replace, "logits")
    truncation = as_truncation(Truncation(temperature, top_k, top_p, min_p), rows, axis)
    is_scaled = truncation is not None and truncation.temperature is not None
    scores = narrowed_logits(given, axis, ranks_all=not replace, is_scaled=is_scaled)
    out_sharding = sharding_of_gather(
        out_sharding, scores, lambda spec: (None,) * len(draws) + spec[:axis] + spec[axis + 1 :]
    )
    static = {"axis": axis, "shape": shape, "replace": bool(replace)}
    picks = _categorical(key, scores, truncation, **static, out_sharding=out_sharding)
    if may_have_failed(picks):
        check_logits(given, "logits", axis, () if replace else draws)
        if not replace and (known := known_value(picks)) is not None:
            kept = (known >= 0).reshape(-1, *rows).sum(0).min()
            require_enough(kept, draws, replace, "logits that top_k, top_p and min_p keep")
    return picks


def choice(
    key: jax.Array,
    a: Parameter,
    shape: ShapeLike = (),
    replace: bool = True,
    p: Parameter | None = None,
    axis: int = 0,
    mode: str | None = None,
) -> jax.Array:
    """Entries of the array `a` along an axis or, for an integer, of `arange(a)`.

    Without `p` and `replace`, the result is the start of `permutation(key, a)`, at a cost that
    follows `shape` and not `a`.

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
    require_choice(mode, "mode", PRECISION_MODES)
    entries, n, axis = as_population(a, "a", axis)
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


def draw_by_weight(
    source: Source, shape: Shape, scores: jax.Array, *scaling: jax.Array, are_logits: bool = True
) -> jax.Array:
    """Indices into the last axis of the scores, whose other axes broadcast to `shape`."""
    words = source.draw(BITS, (*shape, 2), np.uint32)
    operation = PICK_BY_LOGITS if are_logits else PICK_BY_WEIGHTS
    return on_rows(operation, scores, words, *scaling)[..., 0]


def _draw_distinct(
    source: Source, shape: Shape, scores: jax.Array, *scaling: jax.Array, are_logits: bool = True
) -> jax.Array:
    """`draw_by_weight`, with distinct draws along the axes that the scores lack."""
    leading = len(shape) - (scores.ndim - 1)
    noise = draw_gumbel(source, (*shape[leading:], scores.shape[-1]), scores.dtype)
    operation = DISTINCT_BY_LOGITS if are_logits else DISTINCT_BY_WEIGHTS
    picks = on_rows(operation, scores, noise, *scaling, width=math.prod(shape[:leading]))
    return jnp.moveaxis(picks, -1, 0).reshape(shape)


@compiled
def _categorical(
    source: Source,
    logits: jax.Array,
    truncation: Truncation | None,
    *,
    axis: int,
    shape: Shape,
    replace: bool,
) -> jax.Array:
    dtype = jax.dtypes.canonicalize_dtype(int)
    if static_size(shape) == 0:
        return jnp.zeros(shape, dtype)
    scores = jnp.moveaxis(as_scores(logits), axis, -1)
    draw = draw_by_weight if replace else _draw_distinct
    return draw(source, shape, scores, *scale_and_floor(scores, truncation)).astype(dtype)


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
    if static_size(shape) == 0:
        indices = jnp.zeros(shape, dtype)
    else:
        draw = draw_by_weight if replace else _draw_distinct
        indices = draw(source, shape, as_scores(scores), are_logits=are_logits).astype(dtype)
    if entries is None:
        return indices
    return jnp.take(entries, jnp.where(indices < 0, scores.shape[0], indices), axis)
