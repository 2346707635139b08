"""TensorFlow Probability's own samplers on keyrng, beside the library as it is and beside SciPy."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from tests.acceleration.patching.libraries.support import (
    KEY,
    SIZE,
    assert_law,
    served,
    with_and_without,
)

pytestmark = pytest.mark.thorough
NAN = np.nan


@pytest.fixture(scope="module")
def tfd():
    with warnings.catch_warnings(action="ignore"):
        from tensorflow_probability.substrates.jax import distributions

        return distributions


LAWS = {
    "Poisson": ((30.0,), stats.poisson(30)),
    "Binomial": ((90.0, 0.0), stats.binom(90, 0.5)),
    "Gamma": ((0.7, 2.0), stats.gamma(0.7, scale=0.5)),
    "Beta": ((2.0, 3.0), stats.beta(2, 3)),
    "Dirichlet": (([2.0, 1.0, 2.0],), stats.beta(2, 3)),
    "NegativeBinomial": ((4.0, 0.0), stats.nbinom(4, 0.5)),
    "StudentT": ((5.0, 0.0, 1.0), stats.t(5)),
    "Multinomial": ((50.0, [0.0] * 4), stats.binom(50, 0.25)),
}


@pytest.mark.parametrize("name", LAWS)
def test_laws(tfd, name):
    arguments, law = LAWS[name]
    draws = served(lambda: getattr(tfd, name)(*arguments).sample(SIZE, KEY))
    assert_law(draws.reshape(SIZE, -1)[:, 0], law)


def test_a_rate_beyond_the_integers(tfd):
    standard = (served(lambda: tfd.Poisson(2.0**34).sample(SIZE, KEY)) - 2.0**34) / 2.0**17
    assert abs(standard.mean()) < 0.03 and abs(standard.std() - 1) < 0.03


@pytest.mark.parametrize(
    "make",
    [
        lambda tfd: tfd.Poisson(jnp.array([0, -1, NAN])),
        lambda tfd: tfd.Poisson(log_rate=jax.lax.optimization_barrier(jnp.array([-np.inf, NAN]))),
        lambda tfd: tfd.Binomial(
            jnp.array([5, 5, 5, 5, 5, 0, -2.0]), probs=jnp.array([0, 1, -1, 2, NAN, NAN, 0.7])
        ),
        lambda tfd: tfd.Gamma(jnp.array([0, -1, NAN, 1, 1, 1]), jnp.array([1, 1, 1, 0, -1, NAN])),
    ],
)
def test_masked_and_invalid_entries_get_tfps_answers(tfd, make):
    np.testing.assert_array_equal(
        *with_and_without(lambda: jax.jit(lambda: make(tfd).sample(3, KEY))())
    )


@pytest.mark.parametrize("concentration", [3.0, 0.01])
def test_gamma_has_derivatives_also_where_its_draws_underflow(tfd, concentration):
    def slopes():
        return jax.jacfwd(lambda *own: tfd.Gamma(*own).sample(SIZE, KEY), (0, 1))(
            concentration, 2.0
        )

    for slope, exact in zip(served(slopes), [0.5, -concentration / 4], strict=True):
        assert abs(slope.mean() - exact) < 5 * slope.std() / SIZE**0.5


def test_a_share_of_tiny_concentrations_has_its_derivative(tfd):
    slope = served(lambda: jax.jacfwd(lambda a: tfd.Beta(a, 0.03).sample(SIZE, KEY))(0.01))
    assert abs(slope.mean() - 0.03 / 0.04**2) < 5 * slope.std() / SIZE**0.5


@pytest.mark.parametrize("logit", [15.0, 18.0, -15.0])
def test_a_chance_near_an_end_keeps_its_digits(tfd, logit):
    counts = served(lambda: tfd.Binomial(1e7, logits=logit).sample(SIZE, KEY))
    rarer = 1e7 - counts if logit > 0 else counts
    assert_law(rarer, stats.binom(10**7, special.expit(-abs(logit))))


def test_small_chances_after_a_large_one_keep_their_digits(tfd):
    logits = [[16.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    counts = served(lambda: tfd.Multinomial(1e7, logits).sample(SIZE, KEY))
    assert (counts.sum(-1) == 1e7).all()
    for rare in counts[:, 0, 1:].T:
        assert_law(rare, stats.binom(10**7, 1 / (2 + np.exp(16))))
    counts = served(lambda: tfd.DirichletMultinomial(1e7, [1e7, 1.0]).sample(SIZE, KEY))
    # This beta-binomial law is geometric, up to 1e-6.
    assert_law(counts[:, 1], stats.nbinom(1, 1 / 2))


def test_a_count_that_is_whole_up_to_rounding_is_whole(tfd):
    counts = jnp.array([9.999999, 10.000001, 9.5])

    def totals():
        shared = tfd.Multinomial(counts, [0.0, 0.0]).sample(seed=KEY).sum(-1)
        sure = tfd.Binomial(counts, probs=1.0), tfd.Binomial(counts, logits=90.0)
        return [shared, *(each.sample(seed=KEY) for each in sure)]

    np.testing.assert_array_equal(served(totals), [[10, 10, 9]] * 3)


def test_parameters_may_be_deferred(tfd):
    from tensorflow_probability.substrates.jax.util import DeferredTensor

    count, chance = (DeferredTensor(jnp.float32(x), jnp.sqrt) for x in (81, 0.25))
    deferred = served(lambda: tfd.Binomial(count, probs=chance).sample(5, KEY))
    assert (deferred == served(lambda: tfd.Binomial(9.0, probs=0.5).sample(5, KEY))).all()
