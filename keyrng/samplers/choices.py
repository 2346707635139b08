"""Picks from a population, evenly or by weight, with or without replacement."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._arguments import (
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_axis,
    as_real,
    as_shape,
    known_value,
    require,
    require_choice,
    result_shape,
    static_size,
    working_dtype,
)
from keyrng.samplers.compiled import OutSharding, compiled, sharding_of_gather
from keyrng.samplers.floats import PRECISION_MODES
from keyrng.samplers.integers import draw_integers
from keyrng.samplers.inversion import draw_gumbel
from keyrng.samplers.shuffles import as_population, first_entries, index_dtype
from keyrng.samplers.weighted import draw_weighted
from keyrng.source import Source
from keyrng.workarounds.rounding import divide_by_shared


def categorical(
    key: jax.Array,
    logits: Parameter,
    axis: int = -1,
    shape: ShapeLike | None = None,
    replace: bool = True,
    mode: str | None = None,
    *,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Indices along an axis of `logits`, drawn with the probabilities `softmax(logits, axis)`.

    `shape` ends in the other axes of `logits`; without `replace`, the draws along the axes before
    those are distinct. A logit of -inf is never drawn. Traced logits that hold NaN, or that leave
    nothing to draw, give -1. Without `replace`, logits that lie 10**4 or more below the largest
    are ranked coarsely among themselves; mask with -inf.
    """
    require_choice(mode, "mode", PRECISION_MODES)
    scores = as_real(logits, "logits")
    if scores.ndim == 0:
        raise ValueError("logits must have an axis of categories, got a scalar")
    axis = as_axis(axis, scores.ndim)
    batch, n = scores.shape[:axis] + scores.shape[axis + 1 :], scores.shape[axis]
    shape = result_shape(shape, **{"the other axes of logits": jax.ShapeDtypeStruct(batch, bool)})
    draws = shape[: len(shape) - len(batch)]
    _require_enough(n, shape if replace else draws, replace, "logits")
    if (known := known_value(scores)) is not None and known.size:
        with np.errstate(invalid="ignore"):
            tops = known.max(axis)
        require(lambda top: top > -np.inf, "logits need a value above -inf, and no NaN", top=tops)
        if not replace:
            _require_enough((known > -np.inf).sum(axis).min(), draws, replace, "logits above -inf")
        levels = np.expand_dims(np.nan_to_num(tops.astype(float)), axis)
        scores = _within_range(scores, lambda: known - levels)
    out_sharding = sharding_of_gather(
        out_sharding, scores, lambda spec: (None,) * len(draws) + spec[:axis] + spec[axis + 1 :]
    )
    static = {"axis": axis, "shape": shape, "replace": bool(replace)}
    return _categorical(key, scores, **static, out_sharding=out_sharding)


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

    `p` holds weights, which need not sum to 1; a weight of 0 is never drawn. Without `p` and
    `replace`, the result is the start of `permutation(key, a)`, at a cost that follows `shape`.
    Traced weights that are invalid or too few give -1 for an integer `a`, and for an array what
    `jnp.take` fills in: NaN, if it holds floats.
    """
    require_choice(mode, "mode", PRECISION_MODES)
    entries, n, axis = as_population(a, "a", axis)
    shape = as_shape(shape)
    _require_enough(n, shape, replace, "entries in a")
    weights = None if p is None else _as_weights(p, n, shape, replace)
    static = {"n": n, "shape": shape, "replace": bool(replace), "dtype": index_dtype(n, "a")}
    return _choice(
        key, entries, weights, axis=axis, **static, out_sharding=sharding_of_gather(None)
    )


def _require_enough(available: Any, shape: Shape, replace: bool, what: str) -> None:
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


def _as_weights(p: Parameter, n: int, shape: Shape, replace: bool) -> Numbers:
    weights = as_real(p, "p")
    if weights.shape != (n,):
        raise ValueError(
            f"p must have one weight per entry of a, shape {(n,)}; got {weights.shape}"
        )
    if (known := known_value(weights)) is None or not known.size:
        return weights
    require(lambda p: (p >= 0) & (p < np.inf), "p must be finite and not negative", p=known)
    _require_enough(np.count_nonzero(known), shape, replace, "positive weights in p")
    return _within_range(weights, lambda: known / (known.max() or 1))


def _within_range(values: Numbers, relative_to_top: Callable[[], np.ndarray]) -> Numbers:
    """64-bit host values are made relative to their largest before JAX may narrow them."""
    if isinstance(values, np.ndarray) and values.dtype.itemsize == 8:
        with np.errstate(over="ignore"):
            return relative_to_top().astype(jax.dtypes.canonicalize_dtype(float))
    return values


def _as_scores(values: jax.Array) -> jax.Array:
    return lax.stop_gradient(values).astype(working_dtype(values.dtype))


@compiled
def _categorical(
    source: Source, logits: jax.Array, *, axis: int, shape: Shape, replace: bool
) -> jax.Array:
    dtype = jax.dtypes.canonicalize_dtype(int)
    if static_size(shape) == 0:
        return jnp.zeros(shape, dtype)
    scores = jnp.moveaxis(_as_scores(logits), axis, -1)
    if replace:
        scores = lax.broadcast_to_rank(scores, len(shape) + 1)
    top = scores.max(-1, keepdims=True)

    def relative(scores: jax.Array) -> jax.Array:
        # Logits of +inf share everything.
        return jnp.where(scores == np.inf, 0, scores - top)

    if replace:
        return draw_weighted(source, shape, scores, lambda s: jnp.exp(relative(s))).astype(dtype)
    return _distinct(source, shape, relative(scores)).astype(dtype)


def _distinct(source: Source, shape: Shape, logits: jax.Array) -> jax.Array:
    """The largest logits after adding Gumbel noise come in the order of successive draws."""
    leading = len(shape) - (logits.ndim - 1)
    noise = draw_gumbel(source, (*shape[leading:], logits.shape[-1]), logits.dtype)
    best, indices = lax.top_k(logits + noise, math.prod(shape[:leading]))
    is_valid = (best > -np.inf) & ~jnp.isnan(logits).any(-1, keepdims=True)
    return jnp.moveaxis(jnp.where(is_valid, indices, -1), -1, 0).reshape(shape)


@compiled
def _choice(
    source: Source,
    entries: jax.Array | None,
    p: jax.Array | None,
    *,
    n: int,
    axis: int,
    shape: Shape,
    replace: bool,
    dtype: np.dtype,
) -> jax.Array:
    if static_size(shape) == 0:
        indices = jnp.zeros(shape, dtype)
    elif p is not None:
        indices = _by_weight(source, shape, _as_scores(p), replace).astype(dtype)
    elif replace:
        word = np.uint64 if (static_size((n,)) or 0) > 2**32 else np.uint32
        last = jnp.asarray(word(n - 1) if isinstance(n, int) else n - 1).astype(word)
        indices = draw_integers(source, shape, jnp.zeros_like(last), last).astype(dtype)
    else:
        indices = first_entries(source, shape, n, dtype)
    if entries is None:
        return indices
    return jnp.take(entries, indices if p is None else jnp.where(indices < 0, n, indices), axis)


def _by_weight(source: Source, shape: Shape, p: jax.Array, replace: bool) -> jax.Array:
    top = jnp.where(((p >= 0) & (p < np.inf)).all(), p.max(), np.nan)
    if not replace:
        return _distinct(source, shape, jnp.log(p) - jnp.log(top))
    scores = lax.broadcast_to_rank(p, len(shape) + 1)
    return draw_weighted(source, shape, scores, lambda weight: divide_by_shared(weight, top))
