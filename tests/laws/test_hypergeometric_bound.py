"""The total variation of hypergeometric counts: the binomial's computed chances, thinned."""

import itertools

import jax
import numpy as np
import pytest

from keyrng._src.laws import counts
from keyrng._src.laws.hypergeometric import chance_to_keep, urn_of
from tests.laws.promise import TOTAL_VARIATION
from tests.laws.test_counts_bound import rejection_law, search_law
from tests.samplers.references import hypergeometric_chances

LEAST_YIELD = 0.48
"""The rate from which the law's `ATTEMPTS` is derived."""


@jax.jit
def thinning(good, bad, sample, excursions):
    with jax.numpy_rank_promotion("allow"):
        urn = urn_of(good, bad, sample)
        return urn, chance_to_keep(urn, excursions)


def binomial_of(good, bad, sample):
    """The proposal's n and p, in exact arithmetic."""
    margins = np.minimum(good, bad), np.minimum(sample, good + bad - sample)
    return np.minimum(*margins), np.maximum(*margins) / (good + bad)


def distance(urn, values, chances):
    order = np.argsort(values)
    truth = hypergeometric_chances(values[order], *urn)
    assert not chances[order][truth == 0].any()
    return abs(chances[order] / chances.sum() - truth).sum() / 2


@pytest.mark.thorough
@pytest.mark.parametrize(
    "urn",
    [(20, 20, 20), (700, 500, 1100), (10**9, 31, 5 * 10**8), (10**9 + 7, 10**9 - 31, 10**9 - 333)],
    ids=str,
)
def test_rejection_is_within_the_bound(urn):
    proposed, chances, _ = rejection_law(*binomial_of(*urn))
    base = np.float32(binomial_of(*urn)[0]) * np.float32(binomial_of(*urn)[1]) // 1
    found, keep = jax.device_get(thinning(*np.int32(urn), (proposed - base).astype(np.float32)))
    assert found.binomial.base == base
    keep = np.where(chances > 0, keep, 0)
    assert keep.max() <= 1
    assert (chances * keep).sum() > LEAST_YIELD
    assert distance(urn, found.origin + found.sign * proposed, chances * keep) < TOTAL_VARIATION


def test_search_is_within_the_bound():
    """For every urn of up to 12 items of each kind, and for random ones of any size."""
    small = [
        (good, bad, sample)
        for good, bad in itertools.product(range(1, 13), repeat=2)
        for sample in range(1, good + bad)
    ]
    rng = np.random.default_rng(0)
    good, bad = (1e9 ** rng.random((2, 600))).astype(int)
    sample = np.clip(10 * rng.random(600) * (good + bad) / good, 1, good + bad - 1).astype(int)
    urns = np.concatenate([small, np.column_stack([good, bad, sample])])
    columns, k = urns.T[..., None], np.arange(counts.SEARCH_TERMS)

    proposed = search_law(*binomial_of(*columns))
    found, keep = jax.device_get(thinning(*columns.astype(np.int32), k.astype(np.float32)))
    keep = np.where(proposed > 0, keep, 0)
    assert keep.max() <= 1
    assert (proposed * keep).sum(-1).min() > LEAST_YIELD
    rows = zip(urns, found.origin + found.sign * k, proposed * keep, strict=True)
    assert max(distance(*row) for row in rows) < TOTAL_VARIATION
