"""NumPyro's own samplers on keyrng, beside the library as it is and beside SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import distributions as dist
from scipy import stats

import keyrng
from keyrng._src.acceleration.patching import Reason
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
from tests.acceleration.patching.support import reasons_of

pytestmark = pytest.mark.thorough
NAN, INF = np.nan, np.inf
TRIALS = filled(7, ("int32", "uint8", "float32"))
GENERATED = {
    "Binomial": {"total_count": TRIALS, "probs": filled(0.3)},
    "BetaBinomial": {
        "total_count": TRIALS,
        "concentration0": filled(2.0),
        "concentration1": filled(3.0),
    },
    "Multinomial": {"total_count": TRIALS, "probs": filled(0.25, last=(4,))},
    "Categorical": {"probs": filled(0.25, last=(4,))},
    "VonMises": {"loc": filled(0.5), "concentration": filled(2.0)},
    "TruncatedNormal": {
        "loc": filled(0.5),
        "low": st.none() | filled(0.0),
        "high": st.none() | filled(2.0),
    },
}


@pytest.mark.parametrize("name", GENERATED)
@settings(max_examples=8)
@given(data=st.data(), shape=SAMPLE_SHAPES, x64=st.booleans())
def test_types_and_errors_are_numpyros(name, data, shape, x64):
    arguments = data.draw(st.fixed_dictionaries(GENERATED[name]))
    with jax.enable_x64(x64):
        ours, theirs = with_and_without(
            lambda: outcome(lambda: getattr(dist, name)(**arguments).sample(KEY, shape))
        )
    assert ours == theirs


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


@pytest.mark.parametrize(
    "bounds", [{"low": 0.5}, {"high": 0.5}, {"low": -1.0, "high": 2.0}], ids=str
)
def test_the_truncated_normal_has_numpyros_derivatives(bounds):
    def mean(parameters):
        return dist.TruncatedNormal(**parameters).sample(KEY, (2000,)).mean()

    point = {"loc": 0.2, "scale": 1.5, **bounds}
    ours, theirs = with_and_without(lambda: jax.jit(jax.grad(lambda x: mean(x)))(point))
    np.testing.assert_allclose(*map(jax.tree.leaves, (ours, theirs)), rtol=1e-3)


def test_other_truncated_laws_and_other_keys_stay_numpyros():
    keyrng.accelerate(samplers=True)
    assert reasons_of(dist.TruncatedCauchy(low=0.0).sample, KEY) == [Reason.OPTION]
    other = jax.random.key(0, impl="rbg")
    assert reasons_of(dist.Categorical(jnp.asarray(P)).sample, other) == [Reason.OTHER_GENERATOR]
