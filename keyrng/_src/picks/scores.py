"""Logits and weights as users give them: their checks, and their way onto the device."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import FLOATS, Numbers, Shape, known_value, require, static_size
from keyrng._src.jax_support.workarounds.rounding import settled
from keyrng._src.picks.gumbel_top_k import FAR
from keyrng._src.picks.weighing import LARGEST_DEFICIT, rounding_share

_DECISIVE_GAP = 64.0
"""Gumbel noise in float32 never reverses two logits that are this far apart."""


def as_scores(values: jax.Array) -> jax.Array:
    """Floats stay as they are, since the kernels read half precision.

    A score is compared with the largest of its row, so every pass must read the same bits.
    """
    return settled(values if values.dtype in FLOATS else values.astype(np.float32))


def as_float_logits(logits: jax.Array) -> jax.Array:
    """`as_scores` for rows of logits. Integers lose their largest first, which is exact."""
    if not jnp.issubdtype(logits.dtype, np.integer):
        return as_scores(logits)
    unsigned = f"uint{8 * logits.dtype.itemsize}"
    return -as_scores((logits.max(-1, keepdims=True) - logits).astype(unsigned))


def require_enough(available: Any, shape: Shape, replace: bool, what: str) -> None:
    """Raise unless so many things suffice for draws of this shape."""
    draws = static_size(shape)
    if not draws or jax.export.is_symbolic_dim(available):
        return
    if available == 0:
        raise ValueError(f"there are no {what} to draw from")
    if not replace and available < draws:
        raise ValueError(
            f"cannot make {draws} distinct draws from {available} {what}; "
            "ask for a smaller shape, or pass replace=True"
        )


def may_have_failed(picks: jax.Array) -> bool:
    """Whether picks hold -1 or are unknown. Reading them is far quicker than checking logits."""
    known = known_value(picks)
    return known is None or known.min(initial=0) < 0


def check_logits(logits: Numbers, name: str, axis: int, distinct: Shape = ()) -> None:
    """Raise if the logits are known, and some row has NaN or too little to draw."""
    if (known := known_value(logits)) is None or not known.size:
        return
    with np.errstate(invalid="ignore"):
        tops = known.max(axis)
    require(lambda top: top > -np.inf, f"{name} need a value above -inf, and no NaN", top=tops)
    if distinct:
        require_enough((known > -np.inf).sum(axis).min(), distinct, False, f"{name} above -inf")


def check_weights(weights: Numbers, shape: Shape, replace: bool) -> None:
    """Raise if the weights are known, and invalid or too few."""
    if (known := known_value(weights)) is None or not known.size:
        return
    known = known.astype(np.float32) if known.dtype.itemsize < 4 else known
    least, top = known.min(), known.max()
    if not (least >= 0 and top < np.inf):
        with np.errstate(all="ignore"):
            total = (known.clip(0).astype(np.float64) / top).sum()
            # A little stricter than the draw, whose total is rounded.
            share = 0.999 * min(total * rounding_share(weights.dtype), LARGEST_DEFICIT)
        floor = np.float64(-share * float(top) if 0 < top < np.inf else 0)
        require(lambda p: (p >= floor) & (p < np.inf), "p must be finite and not negative", p=known)
    positive = int(top > 0) if replace else np.count_nonzero(known > 0)
    require_enough(positive, shape, replace, "positive weights in p")


def _would_be_narrowed(values: Numbers) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.itemsize == 8 and values.size > 0


def _in_default_float(values: np.ndarray) -> np.ndarray:
    """The values in JAX's default float dtype, with what is finite kept finite."""
    largest = jnp.finfo(dtype := jax.dtypes.canonicalize_dtype(float)).max
    return np.where(np.isinf(values), values, values.clip(-largest, largest)).astype(dtype)


def narrowed_logits(logits: Any, axis: int, *, ranks_all: bool, is_scaled: bool) -> Numbers:
    """64-bit host logits, in a form that loses nothing that matters when JAX narrows it.

    That is their distance below the largest. If the far ones must be ranked too, and no
    temperature is to come, then the wide gaps among them are closed up. With a temperature they
    are measured from the second largest, which keeps the order of the next picks.
    """
    if not _would_be_narrowed(logits):
        return logits
    logits = logits.astype(np.float64, copy=False)
    if jax.enable_x64.value:
        return logits
    is_finite = np.isfinite(logits)
    top = logits.max(axis, keepdims=True, where=is_finite, initial=np.finfo(float).min)
    with np.errstate(over="ignore", invalid="ignore"):
        relative = logits - top
        if ranks_all and (is_far := is_finite & (relative < FAR)).any():
            if is_scaled:
                spaced = logits - np.sort(np.where(is_finite, logits, -np.inf), axis).take(
                    [-2], axis
                )
            else:
                spaced = _with_gaps_closed(logits, top, axis)
            relative = np.where(is_far.any(axis, keepdims=True) & is_finite, spaced, relative)
    return _in_default_float(relative)


def _with_gaps_closed(logits: np.ndarray, top: np.ndarray, axis: int) -> np.ndarray:
    logits = np.where(np.isfinite(logits), logits, top)
    order = np.argsort(-logits, axis)
    gaps = np.diff(np.take_along_axis(logits, order, axis), axis=axis, prepend=top)
    spaced = np.empty_like(logits)
    np.put_along_axis(spaced, order, gaps.clip(-_DECISIVE_GAP).cumsum(axis), axis)
    return spaced


def narrowed_weights(weights: Any, replace: bool) -> tuple[Numbers, bool]:
    """64-bit host weights over their largest, and whether they had to become logits instead."""
    if not _would_be_narrowed(weights):
        return weights, False
    with np.errstate(all="ignore"):
        top = weights.max()
        relative = _in_default_float(weights / (top if top > 0 else 1))
        # Without replacement, a weight that is too small for a float still has its turn.
        if not replace and ((relative < jnp.finfo(relative.dtype).tiny) & (weights > 0)).any():
            is_valid = relative.min() > -rounding_share(relative.dtype)
            logits = np.log(weights.clip(0)) - np.log(top)
            return _in_default_float(logits if is_valid else logits * np.nan), True
    return relative, False
