"""BlackJAX's resampling on keyrng, beside the library as it is and beside its laws."""

import jax.numpy as jnp
import numpy as np
import pytest
from blackjax.smc import resampling
from scipy import stats

from tests.acceleration.patching.libraries.support import (
    KEY,
    SIZE,
    served,
    with_and_without,
)

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.parametrize("name", ["systematic", "stratified", "multinomial"]),
]


def test_ancestors_are_sorted_and_follow_the_weights(name):
    weights = np.array([0, 0.1, 0, 0.55, 0.35, 0])
    ancestors = served(lambda: getattr(resampling, name)(KEY, jnp.asarray(weights), SIZE))
    counts = np.bincount(ancestors, minlength=6)
    assert (np.diff(ancestors) >= 0).all() and not counts[weights == 0].any()
    assert stats.chisquare(counts[weights > 0], SIZE * weights[weights > 0]).pvalue > 1e-6
    assert (abs(counts - SIZE * weights).max() < 2) == (name != "multinomial")


@pytest.mark.parametrize("weights", [[0, 0, 0], [np.nan] * 3, [0, np.nan, 0], []])
def test_without_any_weight_the_answer_is_blackjaxs(name, weights):
    def outcome():
        try:
            return getattr(resampling, name)(KEY, jnp.float32(weights), 4).tolist()
        except Exception as error:
            return type(error)

    ours, theirs = with_and_without(outcome)
    assert ours == theirs


@pytest.mark.parametrize("bad", [np.nan, -1e-9])
@pytest.mark.parametrize("place", [0, 999])
def test_one_bad_weight_spoils_no_other(name, bad, place):
    weights = jnp.full(1000, 1 / 999).at[place].set(bad)
    ancestors = served(lambda: getattr(resampling, name)(KEY, weights, 20 * 999))
    assert set(ancestors) == set(range(1000)) - {place}
