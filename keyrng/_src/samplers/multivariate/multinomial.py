"""Multinomial counts."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng._src.arguments import (
    EVERY_FLOAT,
    INTEGERS,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_real,
    as_shape,
    known_value,
    narrowed,
    require,
    require_within,
    result_shape,
    static_size,
    working_dtype,
)
from keyrng._src.arguments.domains import of_shape
from keyrng._src.keys.source import Source
from keyrng._src.laws.counts import BINOMIAL, FLOAT32_SUFFICES, LARGEST, sum_as
from keyrng._src.numerics.float_pairs import Pair, as_pair, unrounded
from keyrng._src.numerics.ranges import ROUNDING, lifted, within_float32
from keyrng._src.samplers.compiled import compiled
from keyrng._src.samplers.discrete.count_dtypes import (
    as_count_dtype,
    count_capacity,
    count_fits,
    too_narrow_error,
)
from keyrng._src.samplers.multivariate.conditional_binomials import STEPS, share_out

SHAPE_IS_BATCH = jax.__version_info__ >= (0, 12)


def multinomial(
    key: jax.Array,
    n: Parameter,
    p: Parameter,
    *,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    unroll: int | bool = 1,
) -> jax.Array:
    """How many of `n` trials fall in each category. Derivatives are zero.

    The method is conditional `binomial` draws, so its distance from the distribution is at most the
    sum of theirs.

    Args:
        key: A random key.
        n: The number of trials: below 2**31, or at most 2**40 with x64 on.
        p: The categories' weights, along the last axis. They need not sum to 1, and one just below
            0 by rounding counts as 0. A row may be all 0 only if its `n` is 0.
        shape: What the installed JAX means by it: from JAX 0.12 on the batch shape, and before that
            the shape of the result, which ends in the number of categories.
        dtype: A float or integer dtype, as in `binomial`.
        unroll: Passed to the scans of up to 15 binomial draws each.

    Returns:
        The counts, categories last. An invalid traced row is NaN, or -1 in an integer dtype.

    Examples:
        >>> counts = keyrng.multinomial(keyrng.key(0), [100, 100], [0.2, 0.3, 0.5])
        >>> counts.sum(-1).tolist()
        [100.0, 100.0]
    """
    unroll = STEPS if unroll is True else as_shape(unroll or 1, "unroll")[0]
    dtype, trials, weights = as_count_dtype(dtype), as_real(n, "n"), as_real(p, "p")
    shape = _multinomial_shape(shape, trials, weights)
    rule = "n must lie in [0, 2**31), or in [0, 2**40] in 64-bit mode"
    require_within(0, _most_trials(), rule, n=trials)
    if isinstance(weights, np.ndarray) and weights.dtype == np.float64:
        weights = within_float32(weights, weights.max(-1, keepdims=True))
    _check_weights(trials, weights, dtype)
    parameters = unrounded(trials, whole=True), unrounded(weights)
    return _multinomial(key, *parameters, shape=shape, dtype=dtype, unroll=unroll)


def _multinomial_shape(shape: ShapeLike | None, n: Numbers, p: Numbers) -> Shape:
    if p.ndim == 0 or p.shape[-1] == 0:
        raise ValueError(f"p needs a last axis of at least one category, got shape {p.shape}")
    categories = p.shape[-1:]
    if static_size(categories) is None:
        raise ValueError(f"the last axis of p must not be symbolic, got shape {p.shape}; pad it")
    rows: dict[str, Any] = {"n": n, "p's rows": of_shape(p.shape[:-1])}
    batch = None if shape is None else as_shape(shape)
    if batch is not None and not SHAPE_IS_BATCH:
        if batch[-1:] != categories:
            raise ValueError(
                f"shape must end in the number of categories before JAX 0.12, got {batch}; "
                f"pass shape={batch + categories}, or broadcast n to the batch, which suits any JAX"
            )
        batch = batch[:-1]
    return as_shape(result_shape(batch, **rows) + categories)


def shape_argument(result: Shape) -> Shape:
    """The `shape` for which `multinomial` gives a result of this shape."""
    return result[:-1] if SHAPE_IS_BATCH else result


def _check_weights(trials: Numbers, weights: Numbers, dtype: np.dtype) -> None:
    known = known_value(weights)
    if known is None or not known.size:
        return
    p = known.astype(np.float64)
    require(np.isfinite, "p must be finite", p=p)
    total = np.maximum(p, 0).sum(-1)
    require(lambda p: p >= -ROUNDING * total[..., None], "p must not be negative", p=p)
    rule = "a row of p must have a positive weight unless its n is 0"
    require(lambda n, total: (total > 0) | (n < 1), rule, n=trials, total=np.asarray(total))
    if count_capacity(dtype) < _most_trials():
        share = np.asarray(p.max(-1) / np.where(total > 0, total, 1))
        require(functools.partial(count_fits, dtype), too_narrow_error(dtype), n=trials, p=share)


@compiled
def _multinomial(
    source: Source, n: Any, p: Any, *, shape: Shape, dtype: np.dtype, unroll: int
) -> jax.Array:
    trials = Pair(
        *(lax.broadcast_to_rank(x[..., None], len(shape)) for x in as_pair(n, whole=True))
    )
    weights = _clean_weights(p, trials.high)
    counts = sum_as(jnp.floor(trials.high), trials.low, jax.dtypes.canonicalize_dtype(int))
    # A scan's carry must be sharded like the draws from the start. This draw only lends its type.
    first = (half[..., :1] for half in weights)
    counts += jnp.zeros_like(source.draw(BINOMIAL, (*shape[:-1], 1), counts.dtype, *trials, *first))
    counts, total = share_out(source, counts, weights, unroll)

    valid = ((weights.high >= 0) & (weights.high < np.inf)).all(-1, keepdims=True)
    most_high, most_low = unrounded(np.asarray(_most_trials()))
    valid &= (trials.high >= 0) & (trials.high - np.float32(most_high) + trials.low <= most_low)
    valid &= (total > 0) | (trials.high < 1)
    if dtype in EVERY_FLOAT:
        return narrowed(jnp.where(valid, counts.astype(working_dtype(dtype)), np.nan), dtype)
    held = jnp.minimum(counts, min(count_capacity(dtype), _most_trials()))
    return jnp.where(valid, held, -1).astype(dtype)


def _clean_weights(p: Any, trials: jax.Array) -> Pair:
    """The weights as pairs of the rank of `trials`, scaled so that their sums are normal floats."""
    if not isinstance(p, tuple) and p.dtype == np.float64:
        p = within_float32(p, p.max(-1, keepdims=True))
    high, low = (lax.broadcast_to_rank(half, trials.ndim) for half in as_pair(p))
    if isinstance(p, tuple) or p.dtype.itemsize == 8 or p.dtype in INTEGERS:
        low = jnp.where(trials > FLOAT32_SUFFICES, low, 0)
    largest = high.max(-1, keepdims=True)
    unit = jnp.where(largest > 2.0**90, np.float32(2.0**-40), 1)
    high, low = lifted(high, largest) * unit, low * unit
    is_zero = (high <= 0) & (high >= -ROUNDING * jnp.maximum(high, 0).sum(-1, keepdims=True))
    return Pair(*jnp.broadcast_arrays(jnp.where(is_zero, 0, high), jnp.where(is_zero, 0, low)))


def _most_trials() -> int:
    return int(LARGEST) if jax.dtypes.canonicalize_dtype(int) == np.int64 else 2**31 - 1
