"""Negative binomial, Zipf, logarithmic and hypergeometric counts, beyond the contract suite."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

import keyrng
from keyrng._src.laws.gamma_rate import rate_at
from keyrng._src.numerics.float_pairs import Pair
from keyrng._src.samplers.discrete.negative_binomial import split_mean
from tests.laws.promise import PART_OF_NEGATIVE_BINOMIAL
from tests.samplers import references
from tests.samplers.contract import Projection
from tests.samplers.fit import assert_fits
from tests.support import assert_same

KEY, SIZE, MOST = keyrng.key(13), 2**16, 2**31 - 1


def pair_of(x):
    return Pair(np.float32(x), np.float32(x - float(np.float32(x))))


@jax.jit
def rate_terms(n, p, y, word):
    anchor, odds, rest = split_mean(n, p)
    return anchor, rate_at(n.high, odds, rest, y, (word, word))


@pytest.mark.parametrize(
    "n, p", [(1, 0.5), (3.99, 1e-12), (16, 1e-7), (1000, 0.3), (10**9 + 31, 0.4), (2**40 - 7, 0.9)]
)
def test_the_negative_binomial_rate_is_a_gamma_value_to_within_the_bound(n, p):
    """By quadrature over the gamma law's y, at a resolution of an eighth of its deviation."""
    centre = n - 1 / 3
    deviation = 1 / (3 * centre**0.5)
    ys = np.linspace(max(-7 * deviation, -0.999), 7 * deviation, 2**18).astype(np.float32)
    exact = ys.astype(np.float64)
    weights = np.exp((3 * n - 1) * np.log1p(exact) - centre * exact * (3 + exact * (3 + exact)))
    words = np.random.default_rng(0).integers(0, 2**32, len(ys), np.uint32)

    def density(places):
        """Weights are shared between the two nearest bins, so that the least shift shows."""
        bins = places / deviation * 32 + 256
        index, share = bins.astype(int), bins % 1
        masses = np.bincount(index, weights * (1 - share), 512)
        masses += np.bincount(index + 1, weights * share, 512)
        return ndimage.gaussian_filter1d(masses, 4) / weights.sum()

    drawn = 0
    for word in (words, ~words):
        rates = sum(map(np.float64, rate_terms(pair_of(n), pair_of(p), ys, word)))
        drawn += density(np.cbrt(rates / (centre * (1 - p) / p)) - 1) / 2
    assert abs(drawn - density(exact)).sum() / 2 < PART_OF_NEGATIVE_BINOMIAL


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name, parameters, law",
    [
        ("zipf", (1.02,), references.zipf(1.02)),
        ("logseries", (1 - 1e-10,), references.logseries(1 - 1e-10)),
        ("negative_binomial", (2.0, 3e-9), stats.nbinom(2, 3e-9)),
    ],
    ids=["zipf", "logseries", "negative_binomial"],
)
def test_counts_past_float32_have_even_digits_in_every_dtype(name, parameters, law):
    sampler = getattr(keyrng, name)
    counts = np.asarray(sampler(KEY, *parameters, SIZE))
    assert_fits(counts, Projection(None, law))
    large = counts[(counts > 2**26) & (counts < MOST)]
    assert len(large) > 1000
    assert_fits(large % 256, Projection(None, stats.randint(0, 256)))
    assert_same(sampler(KEY, *parameters, SIZE, "uint8"), counts.clip(0, 255).astype(np.uint8))
    with jax.enable_x64(True):
        wide = np.asarray(sampler(KEY, *parameters, SIZE, "uint64"))
    assert (wide.clip(0, MOST) != counts).mean() < 1e-3


@pytest.mark.thorough
@pytest.mark.parametrize("name, parameters", [("zipf", (1.02,)), ("negative_binomial", (1, 2e-19))])
def test_64_bit_counts_are_even_to_the_last_digit_and_saturate(name, parameters, x64):
    counts = np.asarray(getattr(keyrng, name)(KEY, *parameters, SIZE, "uint64"))
    beyond = references.zipf(1.02).sf(2.0**64) if name == "zipf" else np.exp(-2e-19 * 2.0**64)
    assert_fits(counts == 2**64 - 1, Projection(None, stats.bernoulli(beyond)))
    large = counts[(counts > 2**58) & (counts < 2**64 - 1)]
    for shift in range(0, 48, 8):
        assert_fits((large >> shift) % 256, Projection(None, stats.randint(0, 256)))


def test_python_floats_keep_their_distance_from_1():
    """Float32 would round each of these to 1."""
    assert (keyrng.logseries(KEY, 1 - 1e-10, SIZE) < MOST).mean() > 0.9
    failures = np.asarray(keyrng.negative_binomial(KEY, 5e9, 1 - 1e-9, SIZE))
    assert_fits(failures, Projection(None, stats.poisson(5)))
    shares = [(keyrng.zipf(keyrng.key(i), 1 + 5e-8, 2**20) < MOST).sum() for i in range(32)]
    assert 10 < sum(shares) < 80  # 37 are expected


@given(st.integers(0, MOST), st.floats(0, 1), st.floats(0, 1))
def test_hypergeometric_counts_are_possible(total, good_share, sample_share):
    good, sample = int(total * good_share), int(total * sample_share)
    counts = np.asarray(keyrng.hypergeometric(KEY, good, total - good, sample, 64))
    assert max(0, sample + good - total) <= counts.min() <= counts.max() <= min(good, sample)


def test_urns_take_counts_as_programs_compute_them():
    clean = keyrng.hypergeometric(KEY, 300, 100, 50, 64)
    for good in (300.0, 0.1 * 3 * 1000, np.float32(299.99997), np.uint64(300), jnp.float16(300)):
        assert_same(keyrng.hypergeometric(KEY, good, np.int8(100), [50], 64), clean)
    traced = jax.jit(lambda good: keyrng.hypergeometric(KEY, good, 100, 50, 64))
    assert_same(traced(299.99997), clean)
    for good in (2.5, 1e10, np.nan):
        assert (traced(good) == -1).all()
        with pytest.raises(ValueError, match="ngood must be a whole number"):
            keyrng.hypergeometric(KEY, good, 100, 50)
    assert (keyrng.hypergeometric(KEY, 1000, 10, 900, 8, "int8") == 127).all()


@pytest.mark.parametrize("colors", [[7], [3, 0], [[1, 2, 3], [4, 0, 2]]])
def test_taking_a_whole_urn_gives_its_colors(colors):
    everything = keyrng.multivariate_hypergeometric(KEY, colors, np.sum(colors, -1))
    assert everything.tolist() == colors
