"""NumPyro's own samplers on keyrng, beside the library as it is and beside SciPy."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpyro import distributions as dist
from scipy import special, stats

import keyrng
from keyrng._src.acceleration.patching import Reason
from tests.acceleration.patching.libraries.support import (
    KEY,
    SIZE,
    assert_law,
    served,
    with_and_without,
)
from tests.acceleration.patching.support import reasons_of
from tests.samplers.cases.truncation import Restricted

pytestmark = pytest.mark.thorough
NAN, INF = np.nan, np.inf

P = np.array([0.1, 0, 0.2, 0.3, 0.4])
LAWS = {
    "binomial": (lambda: dist.Binomial(200, 0.7), stats.binom(200, 0.7)),
    "binomial by logits": (lambda: dist.Binomial(9, logits=0.0), stats.binom(9, 0.5)),
    "beta-binomial": (lambda: dist.BetaBinomial(2.0, 3.0, 40), stats.betabinom(40, 2, 3)),
    "categorical": (
        lambda: dist.Categorical(jnp.asarray(P)),
        stats.rv_discrete(values=(range(5), P)),
    ),
    "von Mises": (lambda: dist.VonMises(0.0, 30.0), stats.vonmises_line(30)),
    "far tail": (lambda: dist.TruncatedNormal(1.0, 2.0, low=31.0), stats.truncnorm(15, INF, 1, 2)),
    "far left tail": (lambda: dist.TruncatedNormal(high=-20.0), stats.truncnorm(-INF, -20)),
    "between": (lambda: dist.TruncatedNormal(low=8.0, high=9.0), stats.truncnorm(8, 9)),
}


@pytest.mark.parametrize("name", LAWS)
def test_laws(name):
    make, law = LAWS[name]
    assert_law(served(lambda: make().sample(KEY, (SIZE,))), law)


def test_multinomial_takes_a_billion_trials():
    counts = served(lambda: dist.Multinomial(10**9, jnp.asarray(P)).sample(KEY, (SIZE,)))
    assert (counts.sum(-1) == 10**9).all() and not counts[:, 1].any()
    assert_law(
        counts[:, 0], stats.binom(10**9, float(np.float32(P)[0] / np.float32(P).sum(dtype=float)))
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: dist.Binomial(
            jnp.array([5, 5, 5, 5, 5, 0, -2]), jnp.array([0, 1, -1, 2, NAN, 0.5, 0.5])
        ),
        lambda: dist.Categorical(jnp.array([[0, 0, 0], [0, NAN, 1], [0, 0, 2], [0, INF, 1]])),
        lambda: dist.Multinomial(
            jnp.array([3, 3, 0, 4]), jnp.array([[0, 0], [1, NAN], [1, 1], [0, 1]])
        ),
        lambda: dist.VonMises(jnp.array([NAN, 0]), jnp.array([1, NAN])),
        lambda: dist.TruncatedNormal(jnp.array([NAN, 0]), low=jnp.array([1, NAN])),
    ],
)
def test_masked_and_invalid_entries_get_numpyros_answers(make):
    with dist.distribution.validation_enabled(False):
        np.testing.assert_array_equal(*with_and_without(lambda: make().sample(KEY, (3,))))


def test_the_truncated_normal_has_numpyros_derivatives():
    def mean(parameters):
        return dist.TruncatedNormal(**parameters).sample(KEY, (2000,)).mean()

    point = {"loc": 0.2, "scale": 1.5, "low": -1.0, "high": 2.0}
    ours, theirs = with_and_without(lambda: jax.jit(jax.grad(lambda x: mean(x)))(point))
    np.testing.assert_allclose(*map(jax.tree.leaves, (ours, theirs)), rtol=1e-3)


@pytest.mark.parametrize(
    "name, parameters, whole, low, high",
    [
        ("Gamma", (2.5, 2.0), stats.gamma(2.5, scale=0.5), 60.0, None),
        ("StudentT", (4.0, 1.0, 2.0), stats.t(4, 1, 2), 600.0, None),
        ("Cauchy", (1.0, 2.0), stats.cauchy(1, 2), None, -1e9),
        ("Laplace", (1.0, 2.0), stats.laplace(1, 2), -400.0, -398.0),
        ("Laplace", (-3.0, 1e-7), stats.expon(0, 1e-7), 0.0, 1.0),
        ("Logistic", (1.0, 2.0), stats.logistic(1, 2), 400.0, 402.0),
    ],
)
@pytest.mark.thorough
def test_truncated_laws_are_right_in_far_tails(name, parameters, whole, low, high):
    def draw():
        if name == "Gamma":
            return dist.TruncatedGamma(*parameters, low=low, high=high).sample(KEY, (SIZE,))
        base = getattr(dist, name)(*parameters)
        return dist.TruncatedDistribution(base, low, high).sample(KEY, (SIZE,))

    assert_law(served(draw), Restricted(whole, low or -np.inf, high or np.inf))


def test_equal_bounds_give_their_value_as_in_numpyro():
    law = dist.TruncatedCauchy(1.0, 2.0, low=3.0, high=3.0, validate_args=False)
    assert (served(lambda: law.sample(KEY, (9,))) == 3).all()


def test_other_truncated_laws_and_other_keys_stay_numpyros():
    keyrng.accelerate(samplers=True)
    assert reasons_of(dist.TruncatedDistribution(dist.SoftLaplace(0.0, 1.0), 0.0).sample, KEY) == [
        Reason.OPTION
    ]
    other = jax.random.key(0, impl="rbg")
    assert reasons_of(dist.Categorical(jnp.asarray(P)).sample, other) == [Reason.OTHER_GENERATOR]


@pytest.mark.parametrize("logit", [15.0, 20.0, -15.0, np.float16(9), np.float16(-15)])
def test_a_chance_near_an_end_keeps_its_digits(logit):
    counts = served(lambda: dist.Binomial(10**8, logits=logit).sample(KEY, (SIZE,)))
    rarer = 10**8 - counts if logit > 0 else counts
    assert_law(rarer, stats.binom(10**8, special.expit(-abs(float(logit)))))


def test_compounds_keep_the_digits_of_a_chance_near_one():
    counts = served(lambda: dist.BetaBinomial(1e7, 1.0, 10**8).sample(KEY, (SIZE,)))
    # This beta-binomial law is geometric, up to 1e-6.
    assert_law(10**8 - counts, stats.nbinom(1, 1 / 11))
    logits = jnp.array([0.0, 15.0, 0.0])
    counts = served(lambda: dist.Multinomial(10**8, logits=logits).sample(KEY, (SIZE,)))
    for rare in counts.T[::2]:
        assert_law(rare, stats.binom(10**8, 1 / (2 + np.exp(15))))


def test_logits_give_the_values_of_their_chance_where_its_rounding_does_not_matter():
    keyrng.accelerate(samplers=True)
    by_logits = dist.Binomial(500, logits=jnp.linspace(-20, 20, 4000))
    assert (by_logits.sample(KEY) == dist.Binomial(500, by_logits.probs).sample(KEY)).all()


@pytest.mark.parametrize(
    ("count", "total"), [(9.999999, 10), (10.000001, 10), (9.5, 9), (np.float32([0.9999999]), 1)]
)
def test_a_count_that_is_whole_up_to_rounding_is_whole(count, total):
    law = dist.Multinomial(count, jnp.asarray(P), validate_args=False)
    assert (served(lambda: law.sample(KEY, (3,))).sum(-1) == total).all()


def test_a_subclass_that_is_no_sound_pytree_is_served():
    class Named(dist.LeftTruncatedDistribution):
        pytree_data_fields = ("title",)

    law = Named(dist.Normal(), 1.0)
    law.title = "length"
    expected = served(lambda: dist.TruncatedNormal(low=1.0).sample(KEY, (5,)))
    np.testing.assert_array_equal(served(lambda: law.sample(KEY, (5,))), expected)
    law.icdf = lambda q: -q
    assert (law.sample(KEY, (5,)) < 0).all()


def test_a_subclass_of_the_base_distribution_is_not_skipped():
    class Shifted(dist.Normal):
        def icdf(self, q):
            return super().icdf(q) + 100

    keyrng.accelerate(samplers=True)
    law = dist.TruncatedDistribution(Shifted(), high=0.0)
    assert law.sample(KEY) > 90 and reasons_of(law.sample, KEY) == [Reason.OVERRIDE]


def offsets_by_mpmath(quantiles, start, room):
    """How far beyond `start` these quantiles of a standard normal on `room` lie."""

    def offset(quantile):
        def tail(x):
            return mpmath.ncdf(-start - x)

        goal = mpmath.log((1 - quantile) * tail(0) + quantile * (tail(room) if room < INF else 0))
        return mpmath.findroot(lambda x: mpmath.log(tail(x)) - goal, 0, solver="newton")

    with mpmath.workdps(60):
        start, room = mpmath.mpf(start), mpmath.mpf(room)
        return np.float64([offset(mpmath.mpf(float(quantile))) for quantile in quantiles])


# The distance of loc from 0, the scale, and the length of an interval that begins or ends at 0.
CANCELLING = [(3, 0.001, 1), (3, 0.3, INF), (5, 1, 1e-6), (1e6, 1, INF), (0.5, 1000, 1e-3)]


@pytest.mark.parametrize("side", [1, -1])
def test_values_next_to_a_bound_far_from_loc_are_resolved(side):
    gap, scale, length = np.float32(CANCELLING).T[:, :, None]

    def draw(gap, scale, length):
        low, high = (0.0, length) if side > 0 else (-length, 0.0)
        return side * dist.TruncatedNormal(-side * gap, scale, low=low, high=high).sample(
            KEY, (SIZE,)
        )

    rows = served(lambda: jax.vmap(draw)(gap, scale, length))[..., 0]
    levels = np.linspace(0.05, 0.95, 10)
    for values, (gap, scale, length) in zip(rows, CANCELLING, strict=True):
        assert len(np.unique(values)) > 0.95 * SIZE and 0 < values.min() < values.max() <= length
        quantiles = scale * offsets_by_mpmath(levels, gap / scale, length / scale)
        # By the inequality of Dvoretzky, Kiefer and Wolfowitz, chance 1e-6 of failing.
        assert abs((values[:, None] < quantiles).mean(0) - levels).max() < (7.3 / SIZE) ** 0.5


def test_other_laws_are_resolved_next_to_a_bound_far_from_loc():
    def draws(high):
        bases = dist.Cauchy(5.0, 1.0), dist.Laplace(-5.0, 1.0), dist.Logistic(5.0, 1.0)
        laws = [dist.TruncatedDistribution(base, 0.0, high) for base in bases]
        laws.append(dist.TruncatedDistribution(dist.StudentT(1e6, 3.0, 1e-6), high=0.0))
        return [law.sample(KEY, (SIZE,)) for law in laws]

    (*flat, tail), (*slopes, _) = served(lambda: jax.jvp(draws, [1e-6], [1.0]))
    for values, slope in zip(flat, slopes, strict=True):
        # Over this interval each density changes by a share of at most 1e-6.
        assert_law(values, stats.uniform(0, 1e-6))
        np.testing.assert_allclose(slope, values / 1e-6, atol=1e-4)
    # This far out, the t density falls as the power df + 1 of the distance from loc.
    assert_law(-tail, stats.lomax(1e6, scale=3))


def test_derivatives_next_to_a_bound_far_from_loc():
    def mean(loc, scale, low):
        # The second element does not cancel.
        law = dist.TruncatedNormal(jnp.stack([loc, 0.0]), scale, low=low)
        return law.sample(KEY, (SIZE,)).mean(0)[0]

    # The mean is low + scale**2 / (low - loc), up to a share of 1e-6.
    slopes = served(lambda: jax.grad(mean, (0, 1, 2))(-3.0, 0.001, 0.0))
    np.testing.assert_allclose(slopes, [1e-6 / 9, 0.002 / 3, 1], rtol=5 / SIZE**0.5)


def test_a_vanishing_scale_gives_the_nearest_value():
    law = dist.TruncatedNormal(jnp.array([-90.0, 0.5, 90.0]), 1e-37, low=0.0, high=1.0)
    assert served(lambda: law.sample(KEY)).tolist() == [0, 0.5, 1]
