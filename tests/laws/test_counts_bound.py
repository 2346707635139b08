"""The total variation of counts from their laws, computed by going through the random words.

This works on the jnp definition. The contract suite ties the kernels to it.
"""

import jax
import numpy as np
import pytest
from scipy import stats

from keyrng._src.laws import counts
from tests.laws.promise import PART_OF_NEGATIVE_BINOMIAL, TOTAL_VARIATION

BOUNDS = {"poisson": PART_OF_NEGATIVE_BINOMIAL, "binomial": TOTAL_VARIATION}
# The test against `v` rounds a chance by at most 2**-24, and over 70 % of attempts succeed.
ROUNDING_OF_V = 2e-7
CHUNK = 2**18


def parts(*parameters):
    """The (high, low) parts of a rate, or of n and p."""
    exact = [np.asarray(value, np.float64) for value in parameters]
    return [part.astype(np.float32) for x in exact for part in (x, x - x.astype(np.float32))]


def count_of(parameters):
    return (counts.poisson_count if len(parameters) == 2 else counts.binomial_count)(*parameters)


@jax.jit
def proposals(parameters):
    """For all 2**24 values of the envelope's uniform, in rising order."""
    envelope = counts.Envelope(count_of(parameters))
    return envelope.count, envelope.width, *envelope.propose(jax.numpy.arange(-(2**23), 2**23) << 8)


@jax.jit
def heights(parameters, offsets):
    return counts.Envelope(count_of(parameters)).height(offsets)


def rejection_law(*parameters):
    """The counts within eight deviations, their chances, and the envelope's worst fit."""
    count, width, cells, factors = jax.device_get(proposals(parts(*parameters)))
    reach = 8 * np.sqrt(count.mean * (1 - count.p)) / width + 8
    wanted = np.arange(-reach // 1, reach + 1, dtype=np.float32)
    assert (cells[1:] >= cells[:-1]).all()
    edges = np.searchsorted(cells, wanted)
    assert (np.diff(edges) > 0).all()
    weight = np.add.reduceat(factors, edges, dtype=np.float64)[:-1, None]
    highest = np.maximum.reduceat(factors, edges)[:-1, None]

    offsets = np.arange(int(wanted[0] * width), int(wanted[-1] * width))
    chunks = np.resize(offsets.astype(np.float32), (offsets.size // CHUNK + 1, CHUNK))
    height = np.concatenate([heights(parts(*parameters), chunk) for chunk in chunks])
    height = height[: offsets.size].reshape(-1, int(width))
    chances = (height * weight).ravel()
    values = float(count.origin.high) + float(count.origin.low) + int(count.sign) * offsets
    rising = slice(None, None, int(count.sign))
    return values[rising], chances[rising] / chances.sum(), (height * highest).max()


def true_law(values, *parameters):
    """From the ratios of neighbours, which float64 holds at any mean."""
    n, p = parameters if len(parameters) == 2 else (np.inf, None)
    inside = (values >= 0) & (values <= n)
    k = values[inside][1:]
    ratios = parameters[0] / k if p is None else (n - k + 1) / k * (p / (1 - p))
    logs = np.concatenate([[0], np.cumsum(np.log(ratios))])
    chances = np.zeros(len(values))
    chances[inside] = np.exp(logs - logs.max())
    return chances / chances.sum()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "parameters",
    [
        (10,),
        (16383.7,),
        (1e9 + 31.5,),
        (20, 0.5),
        (10**9 + 31, 0.3),
        (10**9 + 31, 1 - 1e-7),
        (2**40 - 12345, 0.99),
    ],
    ids=str,
)
def test_rejection_is_within_the_bound(parameters):
    values, chances, worst_fit = rejection_law(*parameters)
    assert worst_fit <= 1
    truth = true_law(values, *parameters)
    assert (
        abs(chances - truth).sum() / 2 + ROUNDING_OF_V
        < BOUNDS["poisson" if len(parameters) == 1 else "binomial"]
    )
    assert not chances[truth == 0].any()


def test_the_bound_would_notice_a_rate_rounded_to_float32():
    values, chances, _ = rejection_law(1e9)
    assert abs(chances - true_law(values, 1e9 + 31.5)).sum() / 2 > TOTAL_VARIATION


@jax.jit
def fit_and_yield(parameters):
    envelope = counts.Envelope(count_of(parameters))
    cells, factors = envelope.propose(
        (np.arange(-(2**11), 2**11, dtype=np.int32) << 20)[None] + 2**19
    )
    first, last = (
        envelope.height(cells * envelope.width + end) * factors for end in (0, envelope.width - 1)
    )
    return jax.numpy.maximum(first, last).max(), first.mean(-1).min()


def spread_of_parameters(law, means):
    if law == "poisson":
        return (means,)
    chances = np.random.default_rng(0).choice([1e-6, 0.01, 0.1, 0.3, 0.45, 0.5], means.shape)
    n = np.ceil(np.minimum(means / chances, 2.0**40))
    return n, np.minimum(means / n, 0.5)


@pytest.mark.parametrize("law", ["poisson", "binomial"])
def test_the_hat_covers_the_law_at_every_mean_and_wastes_little(law):
    means = np.concatenate([np.linspace(10.001, 40, 500), np.geomspace(40, 2**39, 1000)])
    with jax.numpy_rank_promotion("allow"):
        worst_fit, least_yield = fit_and_yield(parts(*spread_of_parameters(law, means[:, None])))
    assert worst_fit < 1
    # This is the rate from which `counts.ATTEMPTS` is derived.
    assert least_yield > 0.71


@jax.jit
def searched(parameters, pair):
    with jax.numpy_rank_promotion("allow"):
        return counts.search(count_of(parameters), pair, True)


def search_law(*parameters):
    """The chance of each offset, by bisection on the 62 bits of the uniform."""
    k = np.arange(counts.SEARCH_TERMS)
    below = np.zeros((len(parameters[0]), len(k)), np.int64)
    for bit in reversed(range(62)):
        trial = below + 2**bit
        pair = [(word << 1).astype(np.uint32) for word in divmod(trial, 2**31)]
        below = np.where(np.asarray(searched(parts(*parameters), pair)) > k, trial, below)
    return -np.diff(below, prepend=2**62) / (2**62 - below[:, -1:])


@pytest.mark.parametrize("law", ["poisson", "binomial"])
def test_search_is_within_the_bound_and_keeps_rare_counts(law):
    means = np.concatenate([np.geomspace(1e-12, 1, 100), np.linspace(1, 9.9999, 200)])
    parameters = spread_of_parameters(law, means[:, None])
    chances = search_law(*parameters)
    scipy_law = stats.poisson if law == "poisson" else stats.binom
    truth = scipy_law.pmf(np.arange(counts.SEARCH_TERMS), *parameters)
    assert (abs(chances - truth).sum(-1) + (1 - truth.sum(-1))).max() / 2 < BOUNDS[law]
    above = np.arange(counts.SEARCH_TERMS) > means[:, None]
    np.testing.assert_allclose(chances[above], truth[above], rtol=1e-5, atol=2**-38)
