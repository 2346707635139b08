"""What the contract suite does not ask of the samplers that jax.random lacks."""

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


@pytest.mark.thorough
def test_no_noncentrality_gives_the_central_draws():
    np.testing.assert_allclose(
        keyrng.noncentral_chisquare(KEY, 0.7, 0.0, 256), keyrng.chisquare(KEY, 0.7, 256), rtol=1e-6
    )
    np.testing.assert_allclose(
        keyrng.noncentral_f(KEY, 0.7, 3.0, 0.0, 256), keyrng.f(KEY, 0.7, 3.0, 256), rtol=1e-6
    )


@pytest.mark.thorough
def test_no_degrees_of_freedom_leave_an_atom_at_0():
    draws = np.asarray(keyrng.noncentral_chisquare(KEY, 0.0, 3.0, SIZE))
    assert_fits(draws == 0, Projection(None, stats.bernoulli(np.exp(-1.5))))
    assert not jnp.isnan(keyrng.noncentral_f(KEY, 1e-4, 1e-4, 1.0, SIZE)).any()


@pytest.mark.thorough
def test_the_slope_in_the_noncentrality_is_a_ratio_of_densities():
    df, nonc = np.float32([[0.2], [1], [7], [300]]), np.float32([1e-3, 1, 12, 40, 1e4])
    draws, slopes = jax.jvp(
        lambda nonc: keyrng.noncentral_chisquare(KEY, df, nonc, (8, 4, 5)),
        (nonc,),
        (np.ones_like(nonc),),
    )
    above, own = (stats.ncx2.pdf(np.float64(draws), np.float64(df) + i, nonc) for i in (2, 0))
    np.testing.assert_allclose(slopes, above / own, rtol=1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("mu", [[1.0, 0.0, 0.0], [0.0, -2.0, 1.0]])
def test_vonmises_fisher_has_an_unbiased_derivative_in_its_mean(mu):
    """In three dimensions, the mean of the draws is the unit `mu` times the Langevin function."""
    mu, length = np.float32(mu), np.linalg.norm(mu)
    jacobian = jax.jacfwd(lambda mu: keyrng.vonmises_fisher(KEY, mu, 4.0, SIZE).mean(0))(mu)
    turning = (np.eye(3) - np.outer(mu, mu) / length**2) / length
    np.testing.assert_allclose(jacobian, (1 / np.tanh(4) - 1 / 4) * turning, atol=0.015)


@pytest.mark.thorough
@pytest.mark.parametrize("size, d", [(12_000, 3), (2**15, 3), (2**15, 2), (5000, 17)])
def test_rows_are_normalised_at_sizes_where_xla_tiles_their_sums(size, d):
    vector = np.arange(1.0, d + 1)
    lengths = np.linalg.norm(keyrng.vonmises_fisher(KEY, vector, 4.0, size), axis=-1)
    np.testing.assert_allclose(lengths, 1, rtol=1e-6)
    np.testing.assert_allclose(np.exp(keyrng.logdirichlet(KEY, vector, size)).sum(-1), 1, rtol=1e-6)


@pytest.mark.thorough
def test_reverse_mode_equals_forward_mode_at_those_sizes():
    weights = np.random.default_rng(0).random((2**15, 3), np.float32)

    def loss(vector, kappa):
        draws = keyrng.vonmises_fisher(KEY, vector, kappa, 2**15)
        return ((draws + keyrng.logdirichlet(KEY, vector, 2**15)) * weights).mean()

    arguments = np.float32([1, 2, 3]), np.float32(4)
    reverse, forward = (jax.jit(d(loss, (0, 1)))(*arguments) for d in (jax.grad, jax.jacfwd))
    np.testing.assert_allclose(np.hstack(reverse), np.hstack(forward), rtol=1e-3)


def test_logdirichlet_is_the_logarithm_of_dirichlet():
    alpha = [[0.5, 2.0, 7.0], [1e-3, 0.0, 1e-2], [2e-38, 4e-38, 1e-37]]
    logs, shares = (draw(KEY, alpha, (256, 3)) for draw in (keyrng.logdirichlet, keyrng.dirichlet))
    np.testing.assert_allclose(np.exp(logs), shares, rtol=1e-4, atol=1e-37)
    np.testing.assert_array_equal(np.isfinite(logs).all(0), np.array(alpha) > 0)
    # Beside the leader, a logarithm is minus an exponential value over its concentration.
    assert 0.5 < np.median(logs[:, 2, 0][logs[:, 2, 0] < 0]) / (np.log(0.5) / 2e-38) < 2


@pytest.mark.thorough
def test_wishart_takes_a_singular_scale_by_another_method():
    scale = np.ones((2, 2))
    with pytest.raises(ValueError, match=r"scale must be positive definite.*eigh"):
        keyrng.wishart(KEY, 3, scale)
    draws = np.asarray(keyrng.wishart(KEY, 3, scale, 2**12, method="eigh"))
    np.testing.assert_allclose(draws, draws[:, :1, :1] * scale, rtol=1e-3, atol=1e-3)
    assert_fits(draws[:, 0, 0], Projection(None, stats.chi2(3)))


@pytest.mark.thorough
@pytest.mark.parametrize("n", [0, 1])
def test_wishart_takes_the_smallest_matrices(n):
    assert keyrng.wishart(KEY, [3, 4], np.eye(n)).shape == (2, n, n)


@pytest.mark.parametrize(
    "name, parameters, message",
    [
        ("vonmises_fisher", (1.0, 1.0), "mu must have a last axis"),
        ("vonmises_fisher", ([1.0], 1.0), "mu must have a last axis"),
        ("vonmises_fisher", (np.ones((3, 2)), [1.0, 2.0]), "cannot broadcast"),
        ("multivariate_hypergeometric", (5, 1), "colors must have a last axis"),
        ("multivariate_hypergeometric", ([], 0), "colors must have a last axis"),
        ("logdirichlet", (1.0,), "alpha must have a last axis"),
        ("wishart", (3, [1.0, 2.0]), "scale must have shape"),
    ],
)
def test_wrong_shapes_are_named(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        getattr(keyrng, name)(KEY, *parameters)
