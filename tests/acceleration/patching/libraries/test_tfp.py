"""TensorFlow Probability's own samplers on keyrng, beside the library as it is and beside SciPy."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.acceleration.patching.libraries.support import (
    KEY,
    SAMPLE_SHAPES,
    SIZE,
    assert_law,
    filled,
    outcome,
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


REAL = filled(2.0, ("float32", "float64"))
GENERATED = [
    ("Poisson", {"rate": REAL}),
    ("Poisson", {"log_rate": REAL}),
    ("Binomial", {"total_count": REAL, "logits": REAL}),
    ("Gamma", {"concentration": REAL, "rate": REAL}),
    ("Gamma", {"concentration": REAL, "log_rate": REAL}),
    ("NegativeBinomial", {"total_count": REAL, "logits": REAL}),
]


@pytest.mark.parametrize(("name", "kinds"), GENERATED, ids=[name for name, _ in GENERATED])
@settings(max_examples=6)
@given(data=st.data(), shape=SAMPLE_SHAPES, x64=st.booleans())
def test_types_and_errors_are_tfps(tfd, name, kinds, data, shape, x64):
    arguments = data.draw(st.fixed_dictionaries(kinds))
    with jax.enable_x64(x64):
        ours, theirs = with_and_without(
            lambda: outcome(lambda: getattr(tfd, name)(**arguments).sample(shape, KEY))
        )
    assert ours == theirs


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


def test_gamma_keeps_its_derivatives(tfd):
    def mean(concentration, rate):
        return tfd.Gamma(concentration, rate).sample(SIZE, KEY).mean()

    np.testing.assert_allclose(
        served(lambda: jax.grad(mean, (0, 1))(3.0, 2.0)), [0.5, -0.75], rtol=0.02
    )
