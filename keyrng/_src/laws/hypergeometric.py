"""Hypergeometric counts, by thinning binomial ones. csrc/laws/hypergeometric.h is the twin.

The items fall in a table of marked or not by sampled or not, and the chance of a table is
proportional to a product of Poisson chances, one for each of its four entries. The two sampled
entries make up a binomial count, which is the proposal. The other two give the chance to keep it.

By the table's symmetries, the sample is the smallest of the four margins, and the marked items are
at most half of all. Then a large urn keeps at least 70 % of the binomial counts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.laws.counts import Count, attempt_excursion, binomial_count, deviance
from keyrng._src.laws.law import Kernels, Law
from keyrng._src.laws.rejection import first_accepted
from keyrng._src.laws.uniform import signed_float
from keyrng._src.numerics.float_pairs import Pair, divide, to_pair

ATTEMPTS = 80
"""Each fails at most 52 % of the time, so all fail for under 1e-22 of draws."""
# Stirling's remainder for a count of 0, (log(pi) - 1) / 2, less what `deviance` takes it for.
_MISSED_AT_ZERO = 0.00387179


class Urn(NamedTuple):
    """A count of `origin + sign * x`, where x is how many of the sampled items are marked."""

    origin: jax.Array
    """-1 for invalid parameters, whose x is 0."""
    sign: jax.Array
    binomial: Count
    unsampled: tuple[jax.Array, jax.Array]
    """The marked and the unmarked items outside the sample, if x is the binomial's base."""
    means: tuple[jax.Array, jax.Array]
    """The means of those two entries."""


def urn_of(good: jax.Array, bad: jax.Array, sample: jax.Array) -> Urn:
    """From int32 counts. Their sum is invalid if it wraps round."""
    valid = ((good | bad | sample) >= 0) & (good + bad >= sample)
    good, bad, sample = (jnp.where(valid, count, 0) for count in (good, bad, sample))
    total = good + bad
    counts_bad, counts_left = bad < good, total - sample < sample
    rarer, fewer = jnp.minimum(good, bad), jnp.minimum(sample, total - sample)
    good_among_fewer = jnp.where(counts_bad, fewer, 0)
    origin = jnp.where(counts_left, good - good_among_fewer, good_among_fewer)
    sign = jnp.where(counts_bad == counts_left, np.int32(1), np.int32(-1))

    # An empty sample has x = 0 in any urn, so it gets one in which no mean is 0.
    n, marked = jnp.minimum(rarer, fewer), jnp.maximum(jnp.maximum(rarer, fewer), 1)
    total = jnp.maximum(total, 2)
    pairs: Sequence[Pair] = [to_pair(count) for count in (n, marked, total)]
    binomial = binomial_count(*pairs[0], *divide(pairs[1], pairs[2]))
    base = binomial.base.astype(np.int32)
    left = (total - n).astype(np.float32)
    return Urn(
        jnp.where(valid, origin, -1),
        sign,
        binomial,
        ((marked - base).astype(np.float32), (total - marked - n + base).astype(np.float32)),
        (left * binomial.p, left * (1 - binomial.p)),
    )


def chance_to_keep(urn: Urn, excursion: jax.Array) -> jax.Array:
    """That of a binomial proposal."""
    total = jnp.zeros_like(excursion)
    for at_base, mean, sign in zip(urn.unsampled, urn.means, (-1, 1), strict=True):
        middle = at_base + (sign * excursion + 0.5)
        total += deviance(middle, mean, sign * (excursion - urn.binomial.rest) + 0.5)
        # No deviance is below -1 / (24 mean), so this keeps the chance at most 1.
        total += (1 / 24) / mean - jnp.where(middle < 1, np.float32(_MISSED_AT_ZERO), 0)
    return accuracy.exp(-total)


def _hypergeometric(stream: Stream, dtype: np.dtype, *counts: jax.Array) -> jax.Array:
    urn = urn_of(*counts)

    def attempt(streams: Sequence[Stream], is_pending: jax.Array) -> jax.Array:
        excursion = attempt_excursion(urn.binomial, streams[0], is_pending)
        uniform = 2 * abs(signed_float(streams[1].wide_words()[0]))
        return jnp.where(uniform <= chance_to_keep(urn, excursion), excursion, np.nan)

    excursion = first_accepted(
        stream, attempt, np.float32, most_attempts=ATTEMPTS, streams_per_attempt=2
    )
    x = urn.binomial.base.astype(np.int32) + excursion.astype(np.int32)
    return urn.origin + urn.sign * x


def _urns(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    good, bad = np.floor(1e9**unit), np.floor(1e9 ** (1000 * unit % 1))
    sample = np.floor((good + bad) * (1e6 * unit % 1))
    return [count.astype(np.int32) for count in (good, bad, sample)]


HYPERGEOMETRIC = Law(
    "hypergeometric",
    _hypergeometric,
    Kernels(("int32",), _urns, borderline=5e-5),
)
