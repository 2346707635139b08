"""Poisson and binomial counts, in float32 arithmetic for means of up to 2**40.

A binomial counts its rarer outcome, and a Poisson count is the limit of p -> 0, so one method
serves both. float32 cannot hold a large count, so the method draws only the excursion from a whole
number near the mean, and adds the two exactly at the end.

Below a mean of 10, a sequential search inverts the distribution function. From there on the method
is Hörmann's transformed rejection (1993), with two changes for large means:

- The acceptance test is written in the distance from the mean, by Loader's deviance (2000). The
  usual logarithms of factorials are huge there, and would cancel.
- The envelope's 24-bit uniform is too coarse to reach each of many thousand integers evenly. So it
  picks a cell of 2**j neighbouring integers, and j spare bits pick one of them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.generators.generator import Words
from keyrng._src.generators.stream import Stream, stack, unstack
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.jax_support.workarounds.fusion import in_own_branch
from keyrng._src.laws.law import ALL_INTEGERS, WIDE_FLOATS, Kernels, Law
from keyrng._src.laws.rejection import first_accepted
from keyrng._src.numerics.elementary import polynomial
from keyrng._src.numerics.float_pairs import Pair, dekker_product_less, fast_two_sum
from keyrng._src.numerics.ranges import ROUNDING

LARGEST = 2.0**40
"""The greatest rate, and the greatest number of trials."""
FLOAT32_SUFFICES = 2.0**17
"""A parameter's low half is dropped if that moves the law by less than 1e-5 in total variation, so
that 0.3 and float32(0.3) give the same draws. For a rate, that holds up to here."""
SEARCH_BELOW = 10
SEARCH_TERMS = 40
ATTEMPTS = 48
"""Each fails at most 29 % of the time. Under 1e-25 of draws fail all, and get an excursion of 0."""


class Count(NamedTuple):
    """A count of `origin + sign * excursion`, and the law of its excursion."""

    origin: Pair
    """The high half is NaN for invalid parameters."""
    sign: jax.Array | float
    n: jax.Array | None
    """None for a Poisson count."""
    p: jax.Array
    """At most 1/2."""
    mean: jax.Array
    """Rounded, and 0 for invalid parameters."""
    base: jax.Array
    """The whole number that the excursion is counted from."""
    rest: jax.Array
    """What the exact mean exceeds the base by."""


def _base_of(mean: jax.Array) -> jax.Array:
    return jnp.where(mean < SEARCH_BELOW, 0, jnp.floor(mean))


def poisson_count(high: jax.Array, low: jax.Array) -> Count:
    """From the two halves of the rate."""
    valid = (high >= -ROUNDING) & (high <= LARGEST)
    mean, zero = jnp.where(valid & (high > 0), high, 0), jnp.zeros((), np.float32)
    base = _base_of(mean)
    origin = Pair(jnp.where(valid, base, np.nan), zero)
    rest = (mean - base) + jnp.where(mean > FLOAT32_SUFFICES, low, 0)
    return Count(origin, 1.0, None, zero, mean, base, rest)


def binomial_count(
    n_high: jax.Array, n_low: jax.Array, p_high: jax.Array, p_low: jax.Array
) -> Count:
    """From the two halves of n and of p."""
    # The low half of p is dropped unless it moves the mean by 2**-15.5 standard deviations.
    p_low = jnp.where(n_high * p_low * p_low * 2.0**31 >= p_high * (1 - p_high), p_low, 0)
    counts_failures = p_high > 0.5
    sign = jnp.where(counts_failures, np.float32(-1), np.float32(1))
    rarer = fast_two_sum(jnp.where(counts_failures, 1 - p_high, p_high), sign * p_low)
    valid = (n_high >= 0) & (n_high <= LARGEST) & (rarer.high >= -ROUNDING)
    n, p = (
        jnp.where(valid, jnp.floor(n_high), 0),
        jnp.where(valid & (rarer.high > 0), rarer.high, 0),
    )
    mean = n * p
    base = _base_of(mean)
    rest = dekker_product_less(n, p, base) + (n * rarer.low + n_low * p)
    others = fast_two_sum(n, -base)
    origin = Pair(
        jnp.where(valid, jnp.where(counts_failures, others.high, base), np.nan),
        jnp.where(counts_failures, others.low + n_low, 0),
    )
    return Count(origin, sign, n, p, mean, base, rest)


def _as_float(word: jax.Array) -> jax.Array:
    return word.astype(np.int32).astype(np.float32)


def search(count: Count, wide: Words, wanted: jax.Array) -> jax.Array:
    """How many thresholds exceed a uniform. `SEARCH_TERMS` means that the attempt has failed.

    Threshold k is 1 less the chances of the counts up to k. Every chance is first reduced by a
    share of 2**-16, so the thresholds approach about 2**-16 and never reach 0 by rounding. Floats
    that small still resolve chances of 2**-40. A uniform below them all is drawn again.
    """
    uniform = _as_float(wide[0] >> 1) * 2.0**-31 + _as_float(wide[1] >> 1) * 2.0**-62
    if count.n is None:
        log_of_none, factor = -count.mean, count.mean
    else:
        q = 1 - count.p
        lost = (1 - q) - count.p
        log_of_none, factor = count.n * (accuracy.log(q) + lost * (1 / q)), count.p * (1 / q)

    def is_unfinished(state: tuple) -> jax.Array:
        k, _, _, excursion = state
        return (k < SEARCH_TERMS) & (wanted & (excursion == k)).any()

    def step(state: tuple) -> tuple:
        k, term, threshold, excursion = state
        ratio = (factor if count.n is None else (count.n - k) * factor) * (1 / (k + 1))
        threshold -= term
        return (
            k + 1,
            term * ratio,
            threshold,
            jnp.where(uniform < threshold, excursion + 1, excursion),
        )

    # Unrolled, XLA would round a threshold in several ways, and so make impossible counts.
    term = accuracy.exp(log_of_none) * (1 - 2.0**-16)
    start = np.float32(0), term, jnp.ones_like(term), jnp.zeros_like(uniform)
    return lax.while_loop(is_unfinished, step, start)[-1]


def deviance(middle: jax.Array, mean: jax.Array, excess: jax.Array) -> jax.Array:
    """-log(sqrt(2 pi mean) * Poisson's chance of `middle` - 1/2), given `excess` = middle - mean.

    That is Loader's deviance, middle * log(middle / mean) - excess, less the remainder of
    Stirling's formula for (middle - 1/2)!.
    """
    middle_bits, mean_bits = (lax.bitcast_convert_type(x, np.int32) for x in (middle, mean))
    # The mean is doubled or halved until it is near, so that one series serves everywhere.
    shift = (middle_bits - mean_bits + 2**22) & -(2**23)
    near = lax.bitcast_convert_type(mean_bits + shift, np.float32)
    moved = mean - near
    gap = excess + moved
    s = gap / (middle + near)
    series = 2 * middle * (s * s) * polynomial([1 / 11, 1 / 9, 1 / 7, 1 / 5, 1 / 3], s * s) + gap
    stirling = middle / (24 * middle * middle + 1.3)
    return s * series + (middle * (_as_float(shift) * (2.0**-23 * math.log(2))) + moved - stirling)


class Envelope:
    """The envelope of transformed rejection: u in (-1/2, 1/2) proposes (2 a / (1/2 - |u|) + b) u +
    c.

    Here a is `tails`, b is `slope` and c is `centre`, all in cells of `width` integers. The width
    is the least power of two with which a standard deviation spans fewer than 128 cells.

    The form, and b's factor of 2.53, are those of Hörmann's PTRS and BTRS. The other constants
    differ from his, since one set serves both distributions here, cells included. They affect only
    speed, as long as the envelope covers the distribution; tools/check_envelopes.py checks that it
    does.
    """

    def __init__(self, count: Count) -> None:
        self.count, q = count, 1 - count.p
        variance = count.mean * q
        exponent = lax.bitcast_convert_type(variance, np.int32) >> 23
        self.whole_width = 1 << (jnp.maximum(exponent - 139, 0) >> 1)
        self.width = width = _as_float(self.whole_width)
        spread = jnp.sqrt(variance) / width
        self.tails, self.slope = spread * 0.0628 - 0.041, spread * 2.53 + 1.1
        self.centre = (count.rest - (width - 1) * 0.5 - (q - count.p) * 0.056) / width
        self.gain = (0.3535 - (2 - 1 / width) * 0.155 / spread) / spread

    def propose(self, word: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The cell that the top 24 bits pick, and what turns `height` into a chance to keep it."""
        u = (_as_float(word.astype(np.int32) >> 8) + 0.5) * 2.0**-24
        stretch = 1 / (0.5 - abs(u))
        tail = self.tails * stretch
        cell = jnp.round((tail + tail + self.slope) * u + self.centre)
        return cell, (tail * stretch + self.slope) * self.gain

    def height(self, excursion: jax.Array) -> jax.Array:
        """The chance of an excursion, times about sqrt(2 pi variance)."""
        count = self.count
        middle, excess = (count.base + excursion) + 0.5, (excursion - count.rest) + 0.5
        total, outside = deviance(middle, count.mean, excess), middle < 0
        if count.n is not None:
            failures = count.n * (1 - count.p)
            other_middle = failures + (1 - excess)
            total += deviance(other_middle, failures, 1 - excess)
            outside |= other_middle < 0
        return jnp.where(outside, 0, accuracy.exp(-total))

    def attempt(self, wide: Words) -> jax.Array:
        """The excursion, or NaN if it is rejected."""
        high, low = wide
        cell, factor = self.propose(high)
        spare = ((high & 0xFF) | (low << 8)).astype(np.int32)
        excursion = cell * self.width + _as_float(spare & (self.whole_width - 1))
        is_kept = (_as_float(low >> 1) + 0.5) * 2.0**-31 <= self.height(excursion) * factor
        return jnp.where(is_kept, excursion, np.nan)


def attempt_excursion(count: Count, stream: Stream, is_pending: jax.Array) -> jax.Array:
    """One attempt's excursion, by search or by the envelope, or NaN if it fails."""
    searches, words = count.mean < SEARCH_BELOW, stack(stream.wide_words())
    proposed = in_own_branch(
        ~searches.all(),
        lambda: Envelope(count).attempt(unstack(words)),
        lambda: jnp.zeros(stream.shape, np.float32),
    )
    found = search(count, unstack(words), is_pending & searches)
    return jnp.where(searches, jnp.where(found < SEARCH_TERMS, found, np.nan), proposed)


def _accepted_excursion(stream: Stream, count: Count) -> jax.Array:
    def attempt(streams: Sequence[Stream], is_pending: jax.Array) -> jax.Array:
        return attempt_excursion(count, streams[0], is_pending)

    return first_accepted(
        stream, attempt, np.float32, most_attempts=ATTEMPTS, starts_in_own_stream=True
    )


def sum_as(high: jax.Array, low: jax.Array, dtype: np.dtype) -> jax.Array:
    """The sum of two whole numbers. Integers stop at their maximum, and have -1 for NaN."""
    if jnp.issubdtype(dtype, np.floating):
        return high.astype(dtype) + low.astype(dtype)
    if dtype.itemsize == 8:
        return jnp.where(high >= 0, sum_as(high, low, np.dtype(float)), -1).astype(int).view(dtype)
    # Far from the limit the difference is rounded, but keeps its sign.
    limit = np.iinfo(dtype).max + 1.0
    held = jnp.minimum(high, np.nextafter(np.float32(2**32), np.float32(0)))
    count = held.astype(np.uint32) + (low + (high - held)).astype(np.int32).astype(np.uint32)
    count = jnp.where(high - limit >= -low, np.uint32(limit - 1), count)
    return jnp.where(high >= 0, count, np.uint32(2**32 - 1)).astype(dtype)


def _draw(stream: Stream, dtype: np.dtype, count: Count) -> jax.Array:
    excursion = _accepted_excursion(stream, count)
    return sum_as(count.origin.high, count.origin.low + count.sign * excursion, dtype)


def _poisson(stream: Stream, dtype: np.dtype, *rate: jax.Array) -> jax.Array:
    high, low = rate
    if dtype.itemsize < 8:
        # Such a dtype is full long before the greatest rate, so any beyond gives its maximum too.
        high = jnp.minimum(high, LARGEST)
    return _draw(stream, dtype, poisson_count(high, low))


def _binomial(stream: Stream, dtype: np.dtype, *parameters: jax.Array) -> jax.Array:
    return _draw(stream, dtype, binomial_count(*parameters))


def _rates(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    return [(0.1 * 1e7**unit).astype(np.float32), np.zeros(unit.shape, np.float32)]


def _trials(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    halves = np.floor(1e6**unit), 0 * unit, 1000 * unit % 1, 0 * unit
    return [half.astype(np.float32) for half in halves]


# Outside loops even short draws take the kernels, since jnp decides borderline draws differently.
POISSON = Law(
    "poisson",
    _poisson,
    Kernels(ALL_INTEGERS, _rates, borderline=5e-5),
)
BINOMIAL = Law(
    "binomial",
    _binomial,
    Kernels(ALL_INTEGERS + WIDE_FLOATS, _trials, borderline=5e-5),
)
