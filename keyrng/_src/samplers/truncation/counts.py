"""Counts on an interval. Parameters, bounds and anchors are pairs, so large counts stay exact."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import (
    EVERY_FLOAT,
    INTEGERS,
    Numbers,
    Shape,
    as_floats,
    narrowed,
    working_dtype,
)
from keyrng._src.arguments.domains import NON_NEGATIVE, PROBABILITY
from keyrng._src.keys.source import Source
from keyrng._src.laws.count_offsets import BINOMIAL_OFFSET, NEGATIVE_BINOMIAL_OFFSET, POISSON_OFFSET
from keyrng._src.laws.counts import LARGEST, sum_as
from keyrng._src.laws.integers import BITS
from keyrng._src.laws.law import Law
from keyrng._src.laws.uniform import round_down
from keyrng._src.numerics.elementary import shifted_log
from keyrng._src.numerics.exponents import exponent_of, power_of_two
from keyrng._src.numerics.float_pairs import (
    Pair,
    as_pair,
    multiply,
    signed_sum,
    split_float64,
    two_sum,
)
from keyrng._src.numerics.ranges import ROUNDING, at_least_tiny, is_positive
from keyrng._src.samplers.compiled import compiled
from keyrng._src.samplers.discrete.count_dtypes import count_capacity
from keyrng._src.samplers.discrete.negative_binomial import failure_odds

BEYOND = 2.0**110
"""Stands for an infinite count."""


class Support(NamedTuple):
    """The counts that valid parameters allow: all from 0 to `top`, or only one of those two."""

    is_valid: Any
    top: Any
    is_at_zero: Any
    is_at_top: Any = False


class Anchored(NamedTuple):
    """The likeliest count of an interval, and the parameters of the law of offsets from it."""

    anchor: Pair
    parameters: tuple[jax.Array, ...]


@dataclass(frozen=True, eq=False)
class Counts:
    """A law of counts."""

    offsets: Law
    support: Callable[..., Support]
    """Takes each parameter's high half, and then what the last one falls short of 1."""
    anchored: Callable[..., Anchored]
    """Takes the bounds and the parameters."""
    has_trials: bool = False
    """Whether the first parameter is a whole number, and the greatest count."""
    least: int = 0
    """Counts start here. Everything else sees them less this."""

    def has_mass(self, lower: Numbers, upper: Numbers, *parameters: Numbers) -> Any:
        """For known, whole bounds."""
        wide = [np.asarray(parameter, np.float64) for parameter in parameters]
        support = self.support(*wide, 1 - wide[-1])
        return _has_mass(lower - self.least, upper - self.least, support, 0, operator.sub)


def _has_mass(lower: Any, upper: Any, support: Support, zero: Any, minus: Callable) -> Any:
    has_zero, has_top = minus(lower, zero) <= 0, minus(upper, support.top) >= 0
    overlaps = (minus(upper, lower) >= 0) & (minus(upper, zero) >= 0)
    overlaps = overlaps & (minus(support.top, lower) >= 0)
    return overlaps & (has_zero >= support.is_at_zero) & (has_top >= support.is_at_top)


def _minus(a: Pair, b: Pair) -> jax.Array:
    """The rounded difference. For whole numbers its sign is exact."""
    return (a.high - b.high) + (a.low - b.low)


def _pair(number: Any) -> Pair:
    high = jnp.asarray(number, np.float32)
    return Pair(high, jnp.zeros_like(high))


def _plus(a: Pair, small: Any) -> Pair:
    return signed_sum(a, _pair(small))


def _where(condition: jax.Array, a: Pair, b: Pair) -> Pair:
    return Pair(jnp.where(condition, a.high, b.high), jnp.where(condition, a.low, b.low))


def _clip(x: Pair, lower: Pair, upper: Pair) -> Pair:
    return _where(_minus(x, lower) < 0, lower, _where(_minus(upper, x) < 0, upper, x))


def _likeliest(peak: Pair, variance: jax.Array, lower: Pair, upper: Pair) -> Pair:
    """Chances rise up to floor(peak). A whole peak is a tie, which rounding must not decide."""
    whole = jnp.floor(peak.high)
    rest = jnp.floor((peak.high - whole) + peak.low + jnp.minimum(variance * 2.0**-16, 0.25))
    return _clip(two_sum(whole, rest), lower, upper)


def _about(anchor: Pair, lower: Pair, upper: Pair, *own: jax.Array) -> Anchored:
    return Anchored(anchor, (_minus(anchor, lower), _minus(upper, anchor), *own))


def _within(x: Pair, least: jax.Array | float, most: float) -> Pair:
    return _where((x.high >= least) & (x.high <= most), x, _pair(jnp.clip(x.high, least, most)))


def _complement(p: Pair) -> jax.Array:
    return (1 - p.high) - p.low


_TINY = float(np.finfo(np.float32).tiny)


def _poisson(lower: Pair, upper: Pair, rate: Pair) -> Anchored:
    rate = _within(rate, _TINY, 2.0**100)
    anchor = _likeliest(rate, rate.high, lower, upper)
    middle = anchor.high + 0.5
    slope = _slope(rate.high, middle, _minus(rate, anchor) - 0.5)
    return _about(anchor, lower, upper, slope, middle)


def _binomial(lower: Pair, upper: Pair, n: Pair, p: Pair) -> Anchored:
    n, p = _within(n, 0, LARGEST), _within(p, _TINY, 1)
    q, peak = at_least_tiny(_complement(p)), multiply(_plus(n, 1), p)
    anchor = _likeliest(peak, peak.high * q, lower, upper)
    middle, failures = anchor.high + 0.5, _minus(n, anchor) + 0.5
    slope = _slope(p.high * failures, q * middle, _minus(peak, anchor) - 0.5)
    return _about(anchor, lower, upper, slope, middle, failures)


def _negative_binomial(lower: Pair, upper: Pair, n: Pair, p: Pair) -> Anchored:
    # Past these limits every count is beyond any dtype.
    n = _within(Pair(n.high, jnp.where(n.high < 2, 0, n.low)), _TINY, 2.0**80)
    p = _within(p, jnp.maximum(n.high, 1) * 2.0**-100, 1)
    q, surplus, is_convex = at_least_tiny(_complement(p)), _plus(n, -1), n.high < 1
    peak = multiply(surplus, failure_odds(p))
    likeliest = _likeliest(peak, jnp.minimum(peak.high, 2.0**20) / p.high, lower, upper)
    anchor = _where(is_convex, _plus(lower, 1), likeliest)
    middle, gap = anchor.high + 0.5, p.high * (_minus(peak, anchor) - 0.5)
    slope = _slope(
        q * jnp.where(is_convex, 1, middle + surplus.high),
        jnp.where(is_convex, 1, middle),
        jnp.where(is_convex, -p.high, gap),
    )
    # Below n = 1, the first count takes room in proportion to its chance over the second's.
    first = jnp.minimum(anchor.high / at_least_tiny((lower.high + n.high) * q), 2.0**100)
    below = jnp.where(is_convex, 1 + first, _minus(anchor, lower))
    above = jnp.maximum(_minus(upper, anchor), 0)
    return Anchored(anchor, (below, above, slope, middle, surplus.high))


def _slope(rise: jax.Array, fall: jax.Array, gap: jax.Array) -> jax.Array:
    """log(rise / fall), given their gap. Steeper slopes than float32 has ratios for are alike."""
    is_near = abs(gap) < fall / 2
    ratio = jnp.where(is_near, gap, rise) / at_least_tiny(fall)
    return shifted_log(jnp.where(is_near, ratio, ratio.clip(2.0**-120, 2.0**120)), is_near)


def _failures_support(n: Any, p: Any, q: Any) -> Support:
    is_valid, waits = NON_NEGATIVE.contains(n) & PROBABILITY.contains(p), is_positive(n)
    return Support(is_valid, BEYOND, ~waits | (q <= 0), waits & ~is_positive(p))


POISSON = Counts(
    POISSON_OFFSET, lambda rate, _: Support(rate >= -ROUNDING, BEYOND, ~is_positive(rate)), _poisson
)
BINOMIAL = Counts(
    BINOMIAL_OFFSET,
    lambda n, p, q: Support(
        (n >= 0) & (n <= LARGEST) & PROBABILITY.contains(p), n // 1, ~is_positive(p), q <= 0
    ),
    _binomial,
    has_trials=True,
)
NEGATIVE_BINOMIAL = Counts(NEGATIVE_BINOMIAL_OFFSET, _failures_support, _negative_binomial)
GEOMETRIC = Counts(
    NEGATIVE_BINOMIAL_OFFSET,
    lambda p, q: Support(PROBABILITY.contains(p), BEYOND, q <= 0, ~is_positive(p)),
    lambda lower, upper, p: _negative_binomial(lower, upper, _pair(1), p),
    least=1,
)


def whole_above(bound: Numbers) -> Numbers:
    """The least whole number from a lower bound on, made finite."""
    return _whole(bound, np.ceil, jnp.ceil)


def whole_below(bound: Numbers) -> Numbers:
    """The greatest whole number up to an upper bound, made finite."""
    return _whole(bound, np.floor, jnp.floor)


def _whole(bound: Numbers, on_host: np.ufunc, in_jax: Callable[[Numbers], jax.Array]) -> Numbers:
    if isinstance(bound, np.ndarray):
        return np.asarray(on_host(bound.astype(np.float64)).clip(-BEYOND, BEYOND))
    if not jnp.issubdtype(bound.dtype, np.floating):
        return bound
    wide = as_floats(lax.stop_gradient(bound), "a bound", working_dtype(bound.dtype))
    return _finite(in_jax(wide))


@jax.jit
def _finite(bound: jax.Array) -> jax.Array:
    """Its constants are compiled in, so that an eager call transfers nothing."""
    return bound.clip(-BEYOND, BEYOND)


def greatest_lower(dtype: np.dtype) -> float:
    """The greatest lower bound for counts of a dtype."""
    return min(count_capacity(dtype), LARGEST)


@compiled
def draw_counts(
    source: Source, *arrays: Any, law: Counts, shape: Shape, dtype: np.dtype
) -> jax.Array:
    """Takes the whole bounds and the parameters, as `unrounded` gives them."""
    pairs = [as_pair(x, whole=law.has_trials and i == 2) for i, x in enumerate(arrays)]
    lower, upper, *parameters = jax.tree.map(lambda x: lax.broadcast_to_rank(x, len(shape)), pairs)
    limit, zero = greatest_lower(dtype), _pair(0)
    fits = _minus(lower, split_float64(limit)) <= 0
    if law.least:
        lower, upper = _plus(lower, -law.least), _plus(upper, -law.least)
    support = law.support(*(x.high for x in parameters), _complement(parameters[-1]))
    if law.has_trials:
        parameters[0] = Pair(support.top, parameters[0].low)
    top = parameters[0] if law.has_trials else _pair(BEYOND)
    is_valid = (
        fits & support.is_valid & _has_mass(lower, upper, support._replace(top=top), zero, _minus)
    )

    # Elements whose draw is unused get harmless stand-ins. Shared bounds stay shared.
    parameters = [_where(x.high >= 0, x, zero) for x in parameters]
    end = _within(parameters[0], 0, LARGEST) if law.has_trials else top
    lower = _where(fits, _clip(lower, zero, end), zero)
    upper = _where(_minus(upper, lower) >= 0, _clip(upper, zero, end), lower)
    anchor, own = law.anchored(lower, upper, *parameters)
    offset = source.draw(law.offsets, shape, np.float32, *own)
    bits = source.part(0).draw(BITS, shape, np.uint32)
    count = _clip(_counted(anchor, offset, bits, *own[:2]), lower, upper)
    count = _where(support.is_at_zero, zero, _where(support.is_at_top, top, count))
    return _as_counts(count, is_valid, (lower, upper), law.least, dtype)


def _counted(
    anchor: Pair, offset: jax.Array, bits: jax.Array, below: jax.Array, above: jax.Array
) -> Pair:
    """The anchor plus the offset.

    Floats reach large offsets unevenly, or not at all. So such an offset only picks a cell of
    about a 3000th of its size, in which the chances hardly differ, and fresh bits pick the count.
    """
    size, room = abs(offset), jnp.where(offset < 0, below, above)
    digits = jnp.clip(exponent_of(size) - 11, 0, 23)
    width = power_of_two(digits)
    fresh = (bits.astype(np.int32) & ((1 << digits) - 1)).astype(np.float32)
    cell = jnp.floor(size / width) * width
    place = jnp.where(fresh <= room - cell, fresh, size - cell)
    sign = jnp.where(offset < 0, np.float32(-1), 1)
    high, error = two_sum(anchor.high, sign * cell)
    return two_sum(high, (error + anchor.low) + sign * place)


def _as_counts(
    count: Pair, is_valid: jax.Array, bounds: tuple[Pair, Pair], least: int, dtype: np.dtype
) -> jax.Array:
    """Invalid elements lie one below the least count, or are NaN."""
    high = jnp.where(is_valid, count.high, 0 if least else np.nan)
    low = jnp.where(is_valid, count.low + least, 0)
    if dtype in EVERY_FLOAT:
        values = sum_as(high, low, working_dtype(dtype))
        return narrowed(
            values if dtype == np.float64 else _kept_within(values, *bounds, dtype), dtype
        )
    if dtype.itemsize == 8:
        return jnp.where(high >= 2.0**63, np.iinfo(dtype).max, sum_as(high, low, dtype))
    if dtype in INTEGERS:
        return sum_as(high, low, dtype)
    return jnp.minimum(sum_as(high, low, np.dtype(np.int8)), count_capacity(dtype)).astype(dtype)


def _kept_within(values: jax.Array, lower: Pair, upper: Pair, dtype: np.dtype) -> jax.Array:
    """Float32 counts, moved so that rounding to the dtype leaves them within the bounds."""

    def at_most(bound: Pair) -> jax.Array:
        below = jnp.where(bound.low < 0, jnp.nextafter(bound.high, -np.inf), bound.high)
        below = jnp.minimum(below, float(jnp.finfo(dtype).max))
        return below if dtype == np.float32 else round_down(below, dtype).astype(np.float32)

    first, last = 0 - at_most(Pair(-lower.high, -lower.low)), at_most(upper)
    return jnp.where(first <= last, values.clip(first, last), values)
