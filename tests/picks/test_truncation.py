"""categorical's temperature, top_k, top_p and min_p, against a plain definition in float64."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import keyrng
from tests.picks.test_choices import assert_shares
from tests.support import assert_same, host

KEY = keyrng.key(3)
CHANCES = np.float32([0.2, 0.5, 0, 0.3])


def truncated(row, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    """One row of logits, scaled and masked by sorting."""
    row = row.astype(np.float64) / temperature
    if 0 < top_k < len(row):
        row[row < np.sort(row)[-top_k]] = -np.inf
    if top_p < 1:
        descending = np.sort(row)[::-1]
        row[row < descending[np.argmax(special.softmax(descending).cumsum() >= top_p)]] = -np.inf
    row[np.exp(row - row.max()) < min_p] = -np.inf
    return row


def picked(logits, **settings):
    return set(keyrng.categorical(KEY, logits, shape=(500,), **settings).tolist())


@jax.jit
def with_and_without_settings(logits, settings, masked):
    shape = (20, len(logits))
    return (
        keyrng.categorical(KEY, logits, shape=shape, **settings),
        keyrng.categorical(KEY, masked, shape=shape),
    )


@given(seed=st.integers(0, 2**32), spread=st.sampled_from([0.1, 1, 8]), has_ties=st.booleans())
def test_the_pick_is_that_from_the_scaled_and_masked_logits(backend, seed, spread, has_ties):
    random = np.random.default_rng(seed)
    logits = random.normal(size=(8, 1500))
    logits = np.float32(spread * (logits.round(1) if has_ties else logits))
    logits[random.random(logits.shape) < 0.1] = -np.inf
    settings = {
        "temperature": random.choice([1, 0.5, 0.7, 2], 8),
        "top_k": random.choice([0, 1, 7, 700, 1500], 8),
        "top_p": random.choice([1, 0, 0.3719, 0.9013], 8),
        "min_p": random.choice([0, 0, 0.1, 1], 8),
    }
    masked = np.stack(list(map(truncated, logits, *settings.values())))
    assert_same(*with_and_without_settings(logits, settings, masked))


@pytest.mark.thorough
@pytest.mark.parametrize("replace", [True, False])
def test_several_draws_along_any_axis(replace):
    logits = jnp.asarray(np.random.default_rng(0).normal(size=(2, 40, 3)), jnp.bfloat16)
    temperature = np.float32([0.5, 1, 1.3])
    masked = np.apply_along_axis(truncated, 1, host(logits) / temperature, top_k=20, top_p=0.9)
    where = {"axis": 1, "shape": (3, 2, 3), "replace": replace}
    assert_same(
        keyrng.categorical(KEY, logits, **where, temperature=temperature, top_k=20, top_p=0.9),
        keyrng.categorical(KEY, np.float32(masked), **where),
    )


@pytest.mark.thorough
def test_truncated_logits_are_those_that_are_picked_from(backend):
    logits = jnp.asarray(np.random.default_rng(3).normal(size=(300, 4)), jnp.bfloat16)
    settings = {
        "temperature": [0.7, 1, 2, 0.1],
        "top_k": [50, -1, 7, 0],
        "top_p": [0.9, 0.5, 1, 1],
        "min_p": [0, 0, 0.8, 0.01],
    }
    masked = keyrng.truncated_logits(logits, 0, **settings)
    expected = np.stack(list(map(truncated, host(logits).T, *settings.values())), 1)
    np.testing.assert_allclose(
        masked, expected - expected.max(0, keepdims=True), rtol=1e-6, atol=1e-6
    )
    draw = functools.partial(keyrng.categorical, KEY, axis=0, shape=(500, 4))
    assert_same(draw(logits, **settings), draw(masked))


def test_truncated_logits_have_the_derivatives_of_a_fixed_mask(backend):
    logits, is_kept = np.float32([1, -np.inf, 3, 2, -4]), np.array([True, False, True, True, False])

    def ours(x, temperature):
        return jax.nn.log_softmax(
            keyrng.truncated_logits(x, temperature=temperature, top_k=3, min_p=1e-9)
        )[3]

    def by_hand(x, temperature):
        return jax.nn.log_softmax(x[is_kept] / temperature)[2]

    for actual, expected in zip(
        *(jax.grad(f, (0, 1))(logits, 0.7) for f in (ours, by_hand)), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_truncated_logits_at_the_limits():
    rows = np.float32([[1, 5, 5], [0, np.inf, np.inf], [0, np.nan, 0], [-np.inf] * 3, [0, 1, 2]])
    masked = jax.jit(lambda x, t: keyrng.truncated_logits(x, temperature=t))(
        rows, np.float32([0, 2, 1, 1, -1])
    )
    np.testing.assert_array_equal(
        masked, [[-np.inf, 0, -np.inf], [-np.inf, 0, 0], *[[np.nan] * 3] * 3]
    )
    with pytest.raises(ValueError, match="logits need a value above -inf"):
        keyrng.truncated_logits(rows)


def test_truncated_draws_follow_their_law():
    logits = np.random.default_rng(1).normal(size=300).astype(np.float32)
    settings = {"temperature": 0.8, "top_k": 100, "top_p": 0.95, "min_p": 0.06}
    draws = keyrng.categorical(KEY, logits, shape=(10**5,), **settings)
    assert_shares(draws, special.softmax(truncated(logits, **settings)))


def test_boundaries_that_are_met_exactly():
    with np.errstate(divide="ignore"):
        logits = np.log(CHANCES)
    for top_p, kept in (
        (0, {1}),
        (0.5, {1}),
        (0.8, {1, 3}),
        (0.801, {0, 1, 3}),
        (1 + 1e-7, {0, 1, 3}),
    ):
        assert picked(logits, top_p=top_p) == kept
    for min_p, kept in (0.4, {0, 1, 3}), (0.6, {1, 3}), (0.601, {1}), (1, {1}):
        assert picked(logits, min_p=min_p) == kept
    ties = np.float32([0.0, 1, -0.0, -1])
    assert picked(ties, top_k=2) == picked(ties, top_p=0.6) == {0, 1, 2}
    assert picked(ties, top_k=2**40) == {0, 1, 2, 3}
    # top_p measures what top_k has left: 0.5 of 0.8.
    assert picked(logits, top_k=np.int8(2), top_p=0.6) == {1}


def test_a_top_k_of_minus_one_keeps_everything():
    logits = np.random.default_rng(2).normal(size=(3, 50)).astype(np.float32)
    draw = functools.partial(keyrng.categorical, KEY, logits, shape=(99, 3))
    assert_same(draw(top_k=-1), draw())
    assert_same(jax.jit(draw)(top_k=np.int32([5, -1, 1])), draw(top_k=[5, 0, 1]))


@pytest.mark.parametrize("replace", [True, False])
def test_a_shift_of_the_logits_changes_no_pick(backend, replace):
    """The last three are ranked below one that is far above them."""
    logits = np.float32([[0, 1, 2, -1, -3], [9e3, 0, 1, 2, -np.inf]] * 2000)

    @jax.jit
    def draw(x, min_p):
        return keyrng.categorical(KEY, x, -1, (3, len(x)), replace, temperature=0.3, min_p=min_p)

    # The second cutoff lies 1.9 below the largest logit, and floats near 4e6 are 0.25 apart.
    for min_p in 0, np.exp(-1.9 / 0.3):
        assert_same(draw(logits - np.float32(4e6), min_p), draw(logits, min_p))
    assert_shares(draw(logits - np.float32(4e6), 0)[0, ::2], special.softmax(logits[0] / 0.3))


def test_wide_logits_are_subtracted_before_they_are_rounded():
    logits = np.array([[0, 1, 2, -5000]] * 500)
    for options in {}, {"temperature": 0.3, "shape": (2, 500), "replace": False}:
        expected = keyrng.categorical(KEY, np.float32(logits), **options)
        assert_same(keyrng.categorical(KEY, logits - 4e12, **options), expected)
        assert_same(keyrng.categorical(KEY, jnp.asarray(logits + 2**30), **options), expected)


def test_logits_whose_difference_overflows_keep_their_shares(backend):
    draws = keyrng.categorical(KEY, np.float32([-2e38, 2e38]), shape=(10**4,), temperature=8e37)
    assert_shares(draws, special.softmax([-2.5, 2.5]))


def test_extreme_temperatures(backend):
    logits = np.float32([1e4, 3e4, -np.inf, 3e4])
    assert picked(logits, temperature=0.0) == {1}
    assert picked(logits, temperature=1e-36) == {1, 3}
    assert picked(logits, temperature=np.inf) == {0, 1, 3}


def test_a_temperature_of_zero_ranks_without_replacement():
    logits = np.float32([[1, 3e9, -np.inf, 3e9, 2]] * 3)
    order = keyrng.categorical(KEY, logits, -1, (4, 3), False, temperature=[[0], [1e-36], [0]])
    assert order[:, 0].tolist() == order[:, 2].tolist() == [1, 3, 4, 0]
    assert order[2:, 1].tolist() == [4, 0]


def test_settings_under_vmap():
    logits, ks = np.arange(5, dtype=np.float32) / 9, np.arange(4)
    draws = jax.vmap(lambda k: keyrng.categorical(KEY, logits, shape=(500,), top_k=k))(ks)
    assert draws.min(1).tolist() == [0, 4, 3, 2]


def test_nothing_is_sorted_on_jnp():
    with keyrng.backend("jnp"):
        draw = jax.jit(lambda x: keyrng.categorical(KEY, x, top_k=5, top_p=0.9, min_p=0.1))
        program = draw.lower(np.zeros((2, 20), np.float32)).as_text()
    assert "stablehlo.sort" not in program
    assert "top_k" not in program


@pytest.mark.parametrize("replace", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_invalid_traced_settings_spoil_only_their_row(replace):
    settings = {
        "temperature": np.float32([1, -1, np.nan, 1, 1, 1, 1]),
        "top_k": np.int32([-1, 0, 0, -2, 0, 0, 0]),
        "top_p": np.float32([1, 1, 1, 1, 1.1, np.nan, 1]),
        "min_p": np.float32([0, 0, 0, 0, 0, 0, -0.1]),
    }
    draw = jax.jit(lambda s: keyrng.categorical(KEY, jnp.zeros((7, 3)), replace=replace, **s))
    assert (draw(settings) >= 0).tolist() == [True] + [False] * 6


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"temperature": -0.1}, ValueError, "temperature must not be negative"),
        ({"top_k": -2}, ValueError, "top_k must be positive, or 0 or -1 to keep everything"),
        ({"top_k": 2.5}, TypeError, "top_k must be an integer"),
        ({"top_p": 90}, ValueError, r"top_p must lie in \[0, 1\]"),
        ({"min_p": np.nan}, ValueError, "min_p must lie in"),
        ({"top_p": [0.5] * 4}, ValueError, "top_p must be a scalar or have one value per row"),
        ({"top_k": 1, "shape": (2, 2), "replace": False}, ValueError, "from 1 logits that top_k"),
    ],
)
def test_bad_settings(settings, error, message):
    with pytest.raises(error, match=message):
        keyrng.categorical(KEY, np.stack([CHANCES] * 2), **settings)
