"""Poisson, binomial and multinomial counts."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng._arguments import (
    FLOATS,
    INTEGERS,
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    as_real,
    as_shape,
    known_value,
    require,
    require_choice,
    result_shape,
    static_size,
    working_dtype,
)
from keyrng.laws.counts import BINOMIAL, FLOAT32_SUFFICES, LARGEST, POISSON, sum_as
from keyrng.numerics import float_pairs
from keyrng.numerics.float_pairs import Pair, to_pair
from keyrng.samplers.compiled import OutSharding, compiled
from keyrng.source import Source
from keyrng.workarounds.rounding import without_regrouping

# A dtype must hold counts of this many standard deviations above the mean.
_REACH = 5
# The most categories that one scan of a multinomial draw goes through. It defines the stream.
_STEPS = 16
_MOST_WEIGHT = np.float64(1e38)


def poisson(
    key: jax.Array,
    lam: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    method: str = "exact",
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Poisson counts, within 1e-4 of the law in total variation, whatever the `method`.

    `lam` may be up to 2**40, and the dtype must hold `lam + 5 * sqrt(lam)`. Larger counts stop at
    the dtype's maximum. A traced `lam` that is NaN or outside [0, 2**40] gives -1, which in an
    unsigned dtype is the maximum.
    """
    require_choice(method, "method", ("exact", "approximate"))
    dtype, rate = as_dtype(dtype, INTEGERS, int), as_real(lam, "lam")
    shape = result_shape(shape, lam=rate)
    _require_up_to(*_rate_limit(dtype), "lam", rate)
    return _poisson(key, _unrounded(rate), shape=shape, dtype=dtype, out_sharding=out_sharding)


@functools.cache
def _rate_limit(dtype: np.dtype) -> tuple[float, str]:
    highest = math.floor((math.sqrt(_capacity(dtype) + _REACH**2 / 4) - _REACH / 2) ** 2)
    if highest >= LARGEST:
        return LARGEST, "lam must lie in [0, 2**40]"
    rule = f"lam must lie in [0, {highest}] for counts to fit in {dtype} (int64 goes up to 2**40)"
    return highest, rule


@compiled
def _poisson(source: Source, lam: Any, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    return source.draw(POISSON, shape, dtype, *_as_pair(lam))


def binomial(
    key: jax.Array,
    n: Parameter,
    p: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
) -> jax.Array:
    """Successes in `n` trials of chance `p`, within 1e-4 of the law in total variation.

    `n` may be up to 2**40, and a fraction of a trial is dropped. Counts are floats, as in JAX, and
    float32 rounds those above 2**24: an integer dtype keeps them exact. The dtype must hold five
    standard deviations above the mean; larger counts give infinity or the integer maximum.
    Invalid traced parameters give NaN, or -1 in an integer dtype. Derivatives are zero.
    """
    dtype, trials, chance = _count_dtype(dtype), as_real(n, "n"), as_real(p, "p")
    shape = result_shape(shape, n=trials, p=chance)
    _require_up_to(LARGEST, "n must lie in [0, 2**40]", "n", trials)
    _require_up_to(1, "p must lie in [0, 1]", "p", chance)
    if _capacity(dtype) < LARGEST:
        require(functools.partial(_fits, dtype), _too_narrow(dtype), n=trials, p=chance)
    parameters: Any = _unrounded(trials, whole=True), _unrounded(chance)
    if all(type(parameter) is tuple and type(parameter[0]) is float for parameter in parameters):
        # Each transfer of a host value adds a tenth to an eager call.
        parameters = np.array(parameters, np.float32)
    return _binomial(key, parameters, shape=shape, dtype=dtype)


@compiled
def _binomial(source: Source, parameters: Any, *, shape: Shape, dtype: np.dtype) -> jax.Array:
    n, p = parameters if isinstance(parameters, tuple) else map(tuple, parameters)
    drawn_as = dtype if dtype in INTEGERS else working_dtype(dtype)
    draws = source.draw(BINOMIAL, shape, drawn_as, *_as_pair(n, whole=True), *_as_pair(p))
    return draws.astype(dtype)


def multinomial(
    key: jax.Array,
    n: Parameter,
    p: Parameter,
    *,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    unroll: int | bool = 1,
) -> jax.Array:
    """How many of `n` trials fall in each category, with weights `p` along the last axis.

    `shape` is that of the result, so it ends in the number of categories. The weights need not sum
    to 1. `n` must be below 2**31, or at most 2**40 in 64-bit mode. Dtypes, invalid traced
    parameters and derivatives are treated as in `binomial`, row by row. `unroll` is passed to
    the scans of up to 15 binomial draws, of which there is one per factor of 16 in categories.
    """
    unroll = _STEPS if unroll is True else as_shape(unroll or 1, "unroll")[0]
    dtype, trials, weights = _count_dtype(dtype), as_real(n, "n"), as_real(p, "p")
    shape = _multinomial_shape(shape, trials, weights)
    rule = "n must lie in [0, 2**31), or in [0, 2**40] in 64-bit mode"
    _require_up_to(_most_trials(), rule, "n", trials)
    _check_weights(weights)
    if _capacity(dtype) < _most_trials():
        require(functools.partial(_rows_fit, dtype), _too_narrow(dtype), n=trials, p=weights)
    parameters = _unrounded(trials, whole=True), _unrounded(weights)
    return _multinomial(key, *parameters, shape=shape, dtype=dtype, unroll=unroll)


def _multinomial_shape(shape: ShapeLike | None, n: Numbers, p: Numbers) -> Shape:
    if p.ndim == 0 or p.shape[-1] == 0:
        raise ValueError(f"p needs a last axis of at least one category, got shape {p.shape}")
    categories = p.shape[-1:]
    if static_size(categories) is None:
        raise ValueError(f"the last axis of p must not be symbolic, got shape {p.shape}; pad it")
    wanted = None if shape is None else as_shape(shape)
    if wanted is not None and wanted[-1:] != categories:
        raise ValueError(
            f"cannot broadcast p to shape {wanted}, which must end in the number of categories; "
            f"pass shape={wanted + categories}"
        )
    trials: Any = jax.ShapeDtypeStruct((*n.shape, 1), n.dtype)
    return result_shape(wanted, **{"n[..., None]": trials, "p": p})


@compiled
def _multinomial(
    source: Source, n: Any, p: Any, *, shape: Shape, dtype: np.dtype, unroll: int
) -> jax.Array:
    trials = Pair(*(part[..., None] for part in _as_pair(n, whole=True)))
    trials, weights = jax.tree.map(
        lambda part: lax.broadcast_to_rank(part, len(shape)), (trials, _as_pair(p))
    )
    if isinstance(p, tuple) or p.dtype.itemsize == 8 or p.dtype in INTEGERS:
        weights = Pair(weights.high, jnp.where(trials.high > FLOAT32_SUFFICES, weights.low, 0))
    weights = without_regrouping(Pair(*jnp.broadcast_arrays(*weights)))
    counts = sum_as(jnp.floor(trials.high), trials.low, jax.dtypes.canonicalize_dtype(int))
    # A scan's carry must be sharded like the draws from the start. This draw only lends its type.
    first = (part[..., :1] for part in weights)
    counts += jnp.zeros_like(source.draw(BINOMIAL, (*shape[:-1], 1), counts.dtype, *trials, *first))
    counts, total = _share_out(source, counts, weights, unroll)

    valid = (weights.high >= 0).all(-1, keepdims=True) & (total > 0) & (total < np.inf)
    most_high, most_low = _unrounded(np.asarray(_most_trials()))
    valid &= (trials.high >= 0) & (trials.high - np.float32(most_high) + trials.low <= most_low)
    if dtype not in INTEGERS:
        return jnp.where(valid, counts.astype(working_dtype(dtype)), np.nan).astype(dtype)
    held = jnp.minimum(counts, min(_capacity(dtype), _most_trials()))
    return jnp.where(valid, held, -1).astype(dtype)


def _share_out(source: Source, n: jax.Array, weights: Pair, unroll: int) -> tuple:
    """The counts of each category, and the total weight.

    The categories are laid out in at most `_STEPS` rows. The columns get their counts first, in the
    same way. Then each row takes a binomial share of what is left, in all columns at once.
    """
    categories = weights.high.shape[-1]
    if categories == 1:
        return n, weights.high
    columns = -(-categories // _STEPS)
    rows = -(-categories // columns)

    def as_rows(part: jax.Array) -> jax.Array:
        padded = jnp.pad(part, [(0, 0)] * (n.ndim - 1) + [(0, rows * columns - categories)])
        return jnp.moveaxis(padded.reshape(*part.shape[:-1], rows, columns), -2, 0)

    def take_share(left: jax.Array, row: tuple) -> tuple[jax.Array, jax.Array]:
        number, is_rarer, chance = row
        drawn = source.part(number).draw(BINOMIAL, left.shape, left.dtype, *to_pair(left), *chance)
        taken = drawn + (left - 2 * drawn) * (~is_rarer).astype(left.dtype)
        return left - taken, taken

    totals, (is_rarer, chances) = _conditional_chances(Pair(*map(as_rows, weights)))
    in_columns, total = _share_out(source.part(_STEPS), n, totals, unroll)
    numbers = np.arange(rows - 1, dtype=np.uint32)
    last, others = lax.scan(take_share, in_columns, (numbers, is_rarer, chances), unroll=unroll)
    counts = jnp.moveaxis(jnp.concatenate([others, last[None]]), 0, -2)
    return counts.reshape(*n.shape[:-1], rows * columns)[..., :categories], total


def _conditional_chances(weights: Pair) -> tuple[Pair, tuple[jax.Array, Pair]]:
    """The sum of the rows, whether each is lighter than all after it, and the lighter's share."""

    def step(later: Pair, own: Pair) -> tuple:
        both, is_rarer = float_pairs.add(own, later), own.high <= later.high
        rarer = jax.tree.map(functools.partial(jnp.where, is_rarer), own, later)
        share = (jnp.where(rarer.high > 0, part, 0) for part in float_pairs.divide(rarer, both))
        return both, (is_rarer, Pair(*share))

    last, others = Pair(*(part[-1] for part in weights)), Pair(*(part[:-1] for part in weights))
    return lax.scan(step, last, others, reverse=True)


def _most_trials() -> int:
    return int(LARGEST) if jax.dtypes.canonicalize_dtype(int) == np.int64 else 2**31 - 1


def _count_dtype(dtype: DTypeLike | None) -> np.dtype:
    return as_dtype(dtype, FLOATS + INTEGERS, float)


@functools.cache
def _capacity(dtype: np.dtype) -> int:
    return int(np.iinfo(dtype).max if dtype in INTEGERS else jnp.finfo(dtype).max)


@functools.cache
def _too_narrow(dtype: np.dtype) -> str:
    return f"n and p give counts that {dtype} cannot hold, so ask for a wider dtype"


def _fits(dtype: np.dtype, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    n, p = n.astype(np.float64), p.astype(np.float64)
    return np.minimum(n, n * p + _REACH * np.sqrt(n * p * (1 - p))) <= _capacity(dtype)


def _rows_fit(dtype: np.dtype, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    return _fits(dtype, n, p.max(-1) / p.sum(-1, np.float64))


def _require_up_to(highest: float, rule: str, name: str, value: Numbers) -> None:
    known = known_value(value)
    # A lone number is compared in Python, since NumPy would take as long as the draw.
    if known is not None and not (known.size == 1 and 0 <= known.item() <= highest):
        require(lambda x: (x >= 0) & (x <= np.float64(highest)), rule, **{name: known})


def _check_weights(weights: Numbers) -> None:
    p = known_value(weights)
    if p is None:
        return
    require(lambda p: (p >= 0) & (p <= _MOST_WEIGHT), "p must lie in [0, 1e38]", p=p)
    rule = "each row of p must have a sum between 1e-30 and 1e38, so rescale it"
    require(lambda sum: (sum >= 1e-30) & (sum <= _MOST_WEIGHT), rule, sum=p.sum(-1, np.float64))


def _unrounded(value: Numbers, whole: bool = False) -> Any:
    """The parameter in a form that `jit` will not round, even with x64 off."""
    if not isinstance(value, np.ndarray) or value.dtype.itemsize < 8:
        return value
    if value.ndim == 0:
        number = float(int(value) if whole else value)
        return number, number - float(np.float32(number))
    exact = np.floor(value) if whole else value
    high = exact.astype(np.float32)
    low = (exact - high).astype(np.float32)
    return (high, low) if np.count_nonzero(low) else high


def _as_pair(value: Any, whole: bool = False) -> Pair:
    if isinstance(value, tuple):
        return Pair(*(part.astype(np.float32) for part in value))
    value = lax.stop_gradient(value)
    return to_pair(jnp.floor(value) if whole and value.dtype == np.float64 else value)
