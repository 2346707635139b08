"""Indices drawn by logits, with or without replacement."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import (
    Parameter,
    Precision,
    Shape,
    ShapeLike,
    as_axis,
    as_real,
    known_value,
    require_choice,
    result_shape,
    static_size,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import BITS
from keyrng._src.picks.gumbel_top_k import GUMBEL_TOP_K
from keyrng._src.picks.operation import RowOperation
from keyrng._src.picks.primitive import on_rows
from keyrng._src.picks.scores import (
    as_float_logits,
    check_logits,
    may_have_failed,
    narrowed_logits,
    require_enough,
)
from keyrng._src.picks.sum_tree import PICK_BY_LOGITS
from keyrng._src.picks.truncation import Truncation, as_truncation, scale_and_floor
from keyrng._src.samplers.compiled import OutSharding, compiled, sharding_of_gather
from keyrng._src.samplers.continuous.inversion import draw_gumbel


def categorical(
    key: jax.Array,
    logits: Parameter,
    axis: int = -1,
    shape: ShapeLike | None = None,
    replace: bool = True,
    mode: Precision = None,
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

    `top_p` and `min_p` allow for a few roundings, so probabilities of 0.5 and 0.3 reach a `top_p`
    of 0.8. Their boundary is found without a sort, and half precision is scaled in float32.

    With replacement, the method sums the weights in pairs, and each draw walks down that tree (Wong
    and Easton, 1980). A step compares two sums at a resolution of 2**-32, so a small weight among
    millions keeps its probability in float32. Without replacement, the picks are the largest logits
    after adding Gumbel noise. If they reach logits more than 1024 below the largest, the row is
    sorted by the unrounded sums.

    Args:
        key: One key.
        logits: Log-probabilities, up to a constant in each row.
        axis: The axis of categories.
        shape: The result's shape, which ends in the other axes of `logits`. By default, those.
        replace: If false, the draws along the further, leading axes of `shape` are distinct.
        mode: Accepted as in `jax.random`. Every mode gives the same picks.
        out_sharding: The result's sharding.
        temperature: Divides the logits. 0 picks the `argmax`.
        top_k: Keeps this many of the likeliest entries. 0 and -1 keep all.
        top_p: Keeps the smallest set of the likeliest entries whose probability reaches it.
        min_p: Keeps the entries that are at least this fraction as likely as the likeliest.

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
    require_choice(mode, "mode", Precision)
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


def draw_by_weight(
    source: Source,
    shape: Shape,
    scores: jax.Array,
    *scaling: jax.Array,
    operation: RowOperation = PICK_BY_LOGITS,
) -> jax.Array:
    """Indices into the last axis of the scores, whose other axes broadcast to `shape`."""
    words = source.draw(BITS, (*shape, 2), np.uint32)
    return on_rows(operation, scores, words, *scaling)[..., 0]


def draw_distinct(
    source: Source,
    shape: Shape,
    scores: jax.Array,
    *operands: jax.Array,
    operation: RowOperation = GUMBEL_TOP_K,
) -> jax.Array:
    """`draw_by_weight`, with distinct draws along the axes that the scores lack."""
    leading = len(shape) - (scores.ndim - 1)
    noise = draw_gumbel(source, (*shape[leading:], scores.shape[-1]), scores.dtype)
    picks = on_rows(operation, scores, noise, *operands, width=math.prod(shape[:leading]))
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
    scores = as_float_logits(jnp.moveaxis(logits, axis, -1))
    draw = draw_by_weight if replace else draw_distinct
    return draw(source, shape, scores, *scale_and_floor(scores, truncation)).astype(dtype)
