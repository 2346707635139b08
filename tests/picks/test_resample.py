"""resample, against a plain definition in float64 and by its laws."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import keyrng
from tests.picks.test_choices import assert_shares
from tests.support import assert_same, host

KEY = keyrng.key(4)
METHODS = ("systematic", "stratified", "multinomial")
PINNED = {
    ("threefry2x32", "systematic"): [2, 3, 4, 5, 6, 6, 2, 3, 4, 5, 6, 6],
    ("threefry2x32", "stratified"): [2, 3, 4, 5, 5, 6, 2, 2, 4, 4, 5, 6],
    ("threefry2x32", "multinomial"): [4, 3, 2, 3, 5, 3, 3, 2, 6, 3, 5, 4],
    ("philox", "systematic"): [1, 3, 4, 5, 5, 6, 1, 3, 4, 5, 6, 6],
    ("philox", "stratified"): [1, 3, 4, 5, 6, 6, 1, 3, 4, 5, 6, 6],
    ("philox", "multinomial"): [6, 1, 6, 4, 3, 5, 1, 0, 4, 6, 6, 5],
}


def searched(key, log_weights, num, method):
    words = host(keyrng.bits(key, 1 if method == "systematic" else num, np.uint32))
    points = (np.arange(num) + (words + 1.0) / 2**32) / num
    return np.searchsorted(special.softmax(log_weights.astype(float)).cumsum(), points)


def excess_of_counts(ancestors, log_weights):
    expected = len(ancestors) * special.softmax(log_weights.astype(float))
    return abs(np.bincount(ancestors, minlength=len(log_weights)) - expected).max()


@pytest.mark.parametrize(("method", "bound"), [("systematic", 1), ("stratified", 2)])
@given(seed=st.integers(0, 2**32), spread=st.sampled_from([0, 1, 30]), holes=st.floats(0, 0.999))
def test_ancestors_hold_their_points(backend, method, bound, seed, spread, holes):
    random, key = np.random.default_rng(seed), keyrng.key(seed)
    log_weights = np.float32(spread * random.normal(size=3001) - 500)
    log_weights[np.arange(3001) != seed % 3001] -= np.where(random.random(3000) < holes, np.inf, 0)
    ancestors = host(keyrng.resample(key, log_weights, 2000, method))
    assert ancestors.tolist() == searched(key, log_weights, 2000, method).tolist()
    assert excess_of_counts(ancestors, log_weights) < bound


@pytest.mark.parametrize(
    "backend", ["native", pytest.param("jnp", marks=pytest.mark.thorough)], indirect=True
)
def test_counts_among_ten_million(backend):
    log_weights = np.random.default_rng(0).standard_normal(10**7, np.float32)
    log_weights[[5, 7_000_001, 9_000_000]] = 17.1, 16.3, 15.7
    log_weights[::3] = -np.inf
    ancestors = host(keyrng.resample(KEY, log_weights))
    assert (ancestors % 3).all()
    assert excess_of_counts(ancestors, log_weights) < 1


@pytest.mark.parametrize("method", METHODS)
def test_each_row_is_unbiased_and_independent(method):
    chances = np.array([0.15, 0, 0.6, 0.25])
    with np.errstate(divide="ignore"):
        rows = np.tile(np.log(chances), (20_000, 1))
    ancestors = host(keyrng.resample(KEY, rows, 3, method))
    assert_shares(
        ancestors[np.arange(20_000), np.random.default_rng(0).integers(3, size=20_000)], chances
    )


@pytest.mark.parametrize("method", METHODS)
def test_streams_stay_put(key, impl, method):
    rows = np.log(np.float32([[1, 2, 3, 4, 5, 6, 7]] * 2))
    assert keyrng.resample(key, rows, 6, method).ravel().tolist() == PINNED[impl, method]


def test_multinomial_is_categorical():
    log_weights = np.linspace(-3, 0, 50, dtype=np.float32)
    assert_same(
        keyrng.resample(KEY, log_weights, 70, "multinomial"),
        keyrng.categorical(KEY, log_weights, shape=(70,)),
    )


@pytest.mark.thorough
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_nan_has_no_weight(backend, method, dtype):
    log_weights = np.zeros(3000, jax.numpy.dtype(dtype))
    log_weights[[0, 3, 2999]] = np.nan, -np.nan, np.nan
    expected = keyrng.resample(
        KEY, np.nan_to_num(np.float32(log_weights), nan=-np.inf), None, method
    )
    assert not np.isin(expected, [-1, 0, 3, 2999]).any()
    assert_same(keyrng.resample(KEY, log_weights, None, method), expected)
    assert_same(
        jax.jit(keyrng.resample, static_argnums=(2, 3))(KEY, log_weights, None, method), expected
    )


@pytest.mark.thorough
@pytest.mark.parametrize("method", METHODS)
def test_a_traced_row_without_weight_has_equal_ones(backend, method):
    draw = jax.jit(lambda rows: keyrng.resample(KEY, rows, None, method))
    rows = np.float32([[-np.inf] * 1030, [np.nan] * 1030, [np.nan, -np.inf] * 515])
    assert_same(draw(rows), draw(np.zeros_like(rows)))
    assert method == "multinomial" or (draw(rows) == np.arange(1030)[None]).all()


@pytest.mark.parametrize("method", METHODS[:2])
def test_shared_weights_are_not_copied_for_each_key(method):
    keys, log_weights = keyrng.split(KEY, 50), np.linspace(-3, 0, 2500, dtype=np.float32)
    draw = jax.jit(jax.vmap(lambda key, x: keyrng.resample(key, x, 9, method), (0, None)))
    assert "50x2500" not in draw.lower(keys, log_weights).as_text()
    assert draw(keys, log_weights).tolist() == [
        searched(k, log_weights, 9, method).tolist() for k in keys
    ]


def test_limits():
    rows = np.float32([[0, np.inf, 9, np.inf], [1e38] * 4])
    assert jax.jit(keyrng.resample)(KEY, rows).tolist() == [[1, 1, 3, 3], [0, 1, 2, 3]]
    assert keyrng.resample(KEY, [-1e300, -2e300], np.int64(3)).tolist() == [0, 0, 0]
    assert keyrng.resample(KEY, []).shape == keyrng.resample(KEY, [0.0], 0).shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((1.0,), ValueError, "log_weights must have an axis"),
        (([-np.inf, np.nan],), ValueError, "log_weights need a value above -inf"),
        (([], 3), ValueError, "no log_weights"),
        (([0], -1), ValueError, "num must not be negative"),
        (([0], 1.5), TypeError, "num must be made of integers"),
        (([0], 2**31), ValueError, r"num must be below 2\*\*31"),
        (([0], 1, "residual"), ValueError, "method must be one of"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        keyrng.resample(KEY, *arguments)
