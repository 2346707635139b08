"""BlackJAX's resampling on keyrng, beside the library as it is and beside its laws."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from blackjax.smc import resampling
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.acceleration.patching.libraries.support import (
    KEY,
    SIZE,
    filled,
    outcome,
    served,
    with_and_without,
)

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.parametrize("name", ["systematic", "stratified", "multinomial"]),
]


@settings(max_examples=8)
@given(
    weights=filled(0.25), count=st.sampled_from([0, 1, 5, np.int32(3), 2.0, -1]), x64=st.booleans()
)
def test_types_and_errors_are_blackjaxs(name, weights, count, x64):
    with jax.enable_x64(x64):
        ours, theirs = with_and_without(
            lambda: outcome(lambda: getattr(resampling, name)(KEY, jnp.asarray(weights), count))
        )
    assert ours == theirs


def test_ancestors_are_sorted_and_follow_the_weights(name):
    weights = np.array([0, 0.1, 0, 0.55, 0.35, 0])
    ancestors = served(lambda: getattr(resampling, name)(KEY, jnp.asarray(weights), SIZE))
    counts = np.bincount(ancestors, minlength=6)
    assert (np.diff(ancestors) >= 0).all() and not counts[weights == 0].any()
    assert stats.chisquare(counts[weights > 0], SIZE * weights[weights > 0]).pvalue > 1e-6
    assert (abs(counts - SIZE * weights).max() < 2) == (name != "multinomial")


@pytest.mark.parametrize("weight", [0.0, np.nan])
def test_weights_that_are_all_invalid_get_blackjaxs_answer(name, weight):
    np.testing.assert_array_equal(
        *with_and_without(lambda: getattr(resampling, name)(KEY, jnp.full(5, weight), 4))
    )
