"""Negative binomial counts, as Poisson counts whose rate is a gamma value times the odds."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    INTEGERS,
    Parameter,
    Shape,
    ShapeLike,
    as_dtype,
    as_real,
    require_within,
    result_shape,
)
from keyrng._src.arguments.domains import NON_NEGATIVE, PROBABILITY
from keyrng._src.keys.source import Source
from keyrng._src.laws.counts import LARGEST, POISSON
from keyrng._src.laws.gamma_rate import ANCHORED_FROM, CEILING, GAMMA_RATE
from keyrng._src.laws.normal import NORMAL
from keyrng._src.numerics.float_pairs import (
    Pair,
    as_pair,
    dekker_product_less,
    divide,
    fast_two_sum,
    unrounded,
)
from keyrng._src.numerics.ranges import ROUNDING, at_least_tiny
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at


def negative_binomial(
    key: jax.Array,
    n: Parameter,
    p: Parameter,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """The failures before the `n`-th success, within 1e-4 in total variation.

    The mean is n (1 - p) / p. A count too large for the dtype gives the dtype's maximum.

    The method is a Poisson count whose rate is a gamma value, held in two floats. The bound holds
    for `n` up to 2**40. A `p` below 1e-38 counts as 0, with x64 on too.

    Args:
        key: A random key.
        n: The successes to wait for: finite and at least 0, but not necessarily whole.
        p: The probability of a success, from 0 (which gives the maximum) to 1 (which gives 0). A
            Python or NumPy float keeps 48 bits, even with x64 off.
        shape: The shape of the result, to which the parameters broadcast. By default theirs.
        dtype: An integer dtype. The default is int32, or int64 with x64 on.
        offset: The index in the key's stream at which the draw starts.
        out_sharding: How to shard the result.

    Returns:
        The counts, with -1 where a traced parameter is invalid. In an unsigned dtype that is the
        maximum.

    Examples:
        >>> round(float(keyrng.negative_binomial(keyrng.key(0), 3, 0.25, (100_000,)).mean()))
        9
    """
    dtype, n, p = as_dtype(dtype, INTEGERS, int), as_real(n, "n"), as_real(p, "p")
    require_within(0, float(np.finfo(np.float32).max), "n must be at least 0 and finite", n=n)
    require_within(-ROUNDING, 1 + ROUNDING, "p must lie in [0, 1]", p=p)
    shape = result_shape(shape, n=n, p=p)
    start, parameters = start_at(offset, shape), (unrounded(n), unrounded(p))
    return _negative_binomial(
        key, *parameters, shape=shape, dtype=dtype, start=start, out_sharding=out_sharding
    )


@compiled
def _negative_binomial(
    source: Source, n: Any, p: Any, *, shape: Shape, dtype: np.dtype
) -> jax.Array:
    n, p = jax.tree.map(lambda x: lax.broadcast_to_rank(x, len(shape)), (as_pair(n), as_pair(p)))
    is_valid = NON_NEGATIVE.contains(n.high) & PROBABILITY.contains(p.high)
    n = Pair(*(jnp.where(is_valid, half, 0) for half in n))
    anchor, odds, rest = split_mean(n, p)
    deviation = source.part(0).draw(GAMMA_RATE, shape, np.float32, n.high, odds, rest)
    rate = fast_two_sum(anchor, deviation)
    held = jnp.where(is_valid, jnp.clip(rate.high, 0, LARGEST), np.nan)
    is_beyond = is_valid & (rate.high > LARGEST)
    counts = source.draw(POISSON, shape, dtype, held, jnp.where(is_beyond, 0, rate.low))
    if dtype.itemsize < 8:
        return counts
    normal = source.part(1).draw(NORMAL, shape, np.float64)
    return jnp.where(is_beyond, _huge_counts(rate, deviation, normal, dtype), counts)


def split_mean(n: Pair, p: Pair) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The rate's anchor, the odds of a failure, and what the mean exceeds the anchor by."""
    odds = failure_odds(p)
    mean = n.high * odds.high
    is_anchored = n.high >= ANCHORED_FROM
    # A count that is sure to overflow gets a fixed rate.
    overflows = (is_anchored & (mean > 16 * CEILING)) | ((p.high <= 0) & (n.high > 0))
    high, low, anchor = (
        jnp.where(is_anchored & ~overflows, x, 0) for x in (*odds, jnp.floor(mean))
    )
    rest = dekker_product_less(n.high, high, anchor) + (n.high * low + n.low * high)
    return jnp.where(overflows, CEILING, anchor), jnp.where(overflows, 0, odds.high), rest


def failure_odds(p: Pair) -> Pair:
    """(1 - p) / p, where a `p` outside [0, 1] counts as the nearer end."""
    is_inside = (p.high > 0) & ((p.high < 1) | ((p.high == 1) & (p.low < 0)))
    high = jnp.where(p.high < 1, at_least_tiny(p.high), 1)
    low = jnp.where(is_inside, p.low, 0)
    q = 1 - high
    return divide(fast_two_sum(q, ((1 - q) - high) - low), Pair(high, low))


def _huge_counts(rate: Pair, deviation: jax.Array, normal: jax.Array, dtype: np.dtype) -> jax.Array:
    """Poisson counts of rates above 2**40, where a rounded normal is within 2e-7 of them."""
    high, low = (half.astype(np.float64) for half in rate)
    # The added variance fills the gaps between the float32 values of the deviation.
    variance = abs(high) + (deviation.astype(np.float64) * 2.0**-22) ** 2
    rest = jnp.round(low + jnp.sqrt(variance) * normal)
    # Halving lets 2**64 convert. The sum wraps round to the right count.
    counts = (high / 2).astype(np.uint64) * 2 + rest.astype(np.int64).astype(np.uint64)
    most = np.iinfo(dtype).max
    return jnp.where(high + rest < most + 1.0, counts.astype(dtype), dtype.type(most))
