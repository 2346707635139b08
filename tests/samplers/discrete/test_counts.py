"""What is particular to poisson, binomial and multinomial."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import AxisType, PartitionSpec
from scipy import stats

import keyrng
from keyrng._src.laws.counts import sum_as
from tests.support import assert_same, each_isa, use_backend

KEY = keyrng.key(7)
SIZE = 2**16
ODD_VALUES = [np.nan, np.inf, -np.inf, -1, 0, 1e-44, 1e-38, 0.5, 1, 1.5, 10, 2**31, 2**40, 3e38]

poisson = jax.jit(keyrng.poisson, static_argnums=(2, 3))
binomial = jax.jit(keyrng.binomial, static_argnums=(3, 4))


@pytest.fixture(autouse=True)
def native():
    """The kernels compile fastest, and the contract suite ties the jnp definition to them."""
    with use_backend("native"):
        yield


def assert_moments(draws, law):
    scores = (np.asarray(draws, np.float64) - law.mean()) / law.std()
    assert abs(scores.mean()) < 5 / scores.size**0.5
    assert abs(scores.var() - 1) < 5 * ((2 + law.stats("k")) / scores.size) ** 0.5


@pytest.mark.parametrize("lam", [1e6, 1e7, 1e8, 1e9])
def test_large_rates_keep_their_variance_and_their_low_bits(lam):
    draws = np.asarray(keyrng.poisson(KEY, lam, (SIZE,)))
    assert_moments(draws, stats.poisson(lam))
    assert stats.chisquare(np.bincount(draws % 512)).pvalue > 1e-6


def test_many_trials_of_a_rare_event_keep_their_variance():
    assert_moments(keyrng.binomial(KEY, 1e8, 1e-6, (SIZE,)), stats.binom(10**8, 1e-6))


def test_changing_one_n_changes_one_draw():
    n = np.full(8, 50, np.float32)
    before = np.asarray(keyrng.binomial(KEY, n, 0.3))
    n[3] = 1e6
    assert (np.asarray(keyrng.binomial(KEY, n, 0.3)) != before).nonzero()[0].tolist() == [3]


@pytest.mark.parametrize("form", [int, float, np.int32, np.uint32, jnp.int32, lambda n: [n]])
def test_n_is_never_rounded(form):
    n = 2**30 + 1
    assert keyrng.binomial(KEY, form(n), 1, dtype="int32") == n


def test_float64_parameters_are_rounded_only_where_it_does_not_matter():
    rounded = keyrng.binomial(KEY, 1000, np.float32(0.7), (SIZE,))
    assert_same(keyrng.binomial(KEY, 1000, 0.7, (SIZE,)), rounded)
    # In float32 this p is 1, and this rate is 1e9.
    successes = keyrng.binomial(KEY, 10**9 + 1, 1 - 1e-9, (SIZE,), int)
    assert_moments(10**9 + 1 - successes, stats.binom(10**9 + 1, 1e-9))
    moved = keyrng.poisson(KEY, 1e9 + 31, (SIZE,)) - keyrng.poisson(KEY, 1e9, (SIZE,))
    assert abs(np.mean(np.asarray(moved).clip(-300, 300)) - 31) < 3


def test_64_bit_mode_gives_the_same_draws_and_reaches_further():
    draws = np.asarray(keyrng.poisson(KEY, 1e9 + 31, (SIZE,)))
    with jax.enable_x64(True):
        np.testing.assert_array_equal(poisson(KEY, 1e9 + 31, (SIZE,)), draws)
        assert_moments(poisson(KEY, 1e12 + 3e4, (SIZE,)), stats.poisson(1e12 + 3e4))
        failures = 10**12 + 1 - np.asarray(binomial(KEY, 10**12 + 1, 1 - 2e-11, (SIZE,)))
        assert_moments(failures, stats.binom(10**12 + 1, 2e-11))


def test_multinomial_reaches_its_limit_in_64_bit_mode(x64):
    draws = jax.jit(keyrng.multinomial)(KEY, np.array([2**40, 2**40 + 1]), np.ones(2))
    np.testing.assert_array_equal(np.asarray(draws).sum(-1), [2**40, np.nan])


@pytest.mark.parametrize("dtype", ["int64", "uint64", "float64"])
def test_jnp_sums_exactly_in_64_bits(x64, dtype):
    total = jax.jit(sum_as, static_argnums=2)(
        *np.float32([[2**40, np.nan], [-3, 0]]), np.dtype(dtype)
    )
    assert_same(total, np.array([2**40 - 3, np.nan if dtype == "float64" else -1]).astype(dtype))


@pytest.mark.parametrize(("n", "p"), [(5, 0.9), (30, 0.3), (100, 0.3), (2**30, 0.6)])
def test_shared_and_per_element_parameters_give_the_same_draws(key, n, p):
    n, p, size = np.float32(n), np.float32(p), 3001
    for _ in each_isa():
        each = binomial(key, np.full(size, n), np.full(size, p))
        assert_same(each, binomial(key, n, p, (size,)))
        assert_same(poisson(key, np.full(size, n * p)), poisson(key, n * p, (size,)))


def test_constant_parameters_give_the_same_draws_in_jnp():
    """XLA regroups arithmetic on constants, which would lose the low parts."""

    def draw(key):
        return keyrng.binomial(key, 10**9 + 31, 0.7, (256,), int)

    expected = draw(KEY)
    with use_backend("jnp"):
        assert_same(jax.jit(draw)(KEY), expected)


def test_any_traced_binomial_parameters_give_a_count_or_nan(backend):
    n, p = (grid.ravel() for grid in np.meshgrid(*[np.array(ODD_VALUES, np.float32)] * 2))
    valid = (n >= 0) & (n <= 2**40) & (p >= 0) & (p <= 1)
    for _ in each_isa():
        draws = np.asarray(binomial(KEY, n, p))
        np.testing.assert_array_equal(np.isnan(draws), ~valid)
        assert ((draws >= 0) & (draws <= n))[valid].all()
        assert (draws == np.floor(n))[valid & (p == 1)].all()
        assert not draws[valid & (p == 0)].any()


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32"])
def test_traced_counts_stop_at_the_dtypes_maximum(dtype):
    largest, dtype = np.iinfo(dtype).max, np.dtype(dtype)
    rates = np.repeat(np.array([3, largest, 1e12, np.nan], np.float32), 50)
    with jax.enable_x64(True):
        exact = np.asarray(poisson(KEY, rates))
    expected = np.minimum(exact, largest).astype(dtype)
    assert_same(poisson(KEY, rates, None, dtype), expected)
    high = np.where(exact < 0, np.nan, rates).astype(np.float32)
    low = (exact - high).astype(np.float32)
    assert_same(jax.jit(sum_as, static_argnums=2)(high, low, dtype), expected)


def test_half_precision_rounds_the_float32_count():
    draws = np.asarray(keyrng.binomial(KEY, 1e4, 0.5, (SIZE,)))
    assert_same(keyrng.binomial(KEY, 1e4, 0.5, (SIZE,), "bfloat16"), draws.astype(jnp.bfloat16))


def test_the_kernels_need_no_scratch_memory():
    each = jax.ShapeDtypeStruct((10**6,), np.float32)
    for lowered in (poisson.lower(KEY, each), binomial.lower(KEY, each, each)):
        assert lowered.compile().memory_analysis().temp_size_in_bytes < 10**4


@pytest.mark.parametrize("name", ["binomial", "multinomial"])
def test_derivatives_are_zero_as_in_jax(name):
    p = np.float32([0.3, 0.7])

    def loss(n, p):
        return (getattr(keyrng, name)(KEY, n, p) * p).sum()

    by_n, by_p = jax.jit(jax.grad(loss, (0, 1)))(100.0, p)
    assert by_n == 0
    assert_same(by_p, getattr(keyrng, name)(KEY, 100.0, p))


@given(
    n=st.integers(0, 2**31 - 1),
    p=st.lists(st.sampled_from([0, 1e-20, 1e-7, 0.3, 1, 7e11]), min_size=19, max_size=19).filter(
        any
    ),
)
def test_multinomial_counts_sum_to_n_and_avoid_weight_zero(n, p):
    draws = np.asarray(keyrng.multinomial(KEY, np.int32(n), np.float32(p), dtype=int))
    assert draws.sum(dtype=np.int64) == n and draws.min() >= 0
    assert not draws[np.equal(p, 0)].any()


def test_multinomial_fits_with_many_categories():
    weights = np.random.default_rng(0).uniform(0.01, 1, 251)
    draws = keyrng.multinomial(KEY, 2 * 10**9 + 1, weights, dtype=int)
    expected = weights / weights.sum() * (2 * 10**9 + 1)
    assert 1e-6 < stats.chisquare(np.asarray(draws), expected).pvalue < 1 - 1e-6


def test_multinomial_chances_keep_more_digits_than_float32():
    """In float32 the two calls have the same weights. Their means are 18.75 apart."""
    draw = functools.partial(keyrng.multinomial, KEY, np.full(SIZE, 2 * 10**9), dtype=int)
    moved = np.asarray(draw([1 + 5e-8, 3]))[:, 0] - np.asarray(draw([1 + 1e-12, 3]))[:, 0]
    assert abs(moved.clip(-300, 300).mean() - 18.75) < 2


@pytest.mark.parametrize(
    "p",
    [np.float32([1, 3]) * np.float32(unit) for unit in (2.0**-147, 1e-33, 1e38)]
    + [np.array([1, 3]) * unit for unit in (1e-300, 1e300)],
    ids=str,
)
def test_multinomial_weights_may_be_on_any_scale(p):
    draws = keyrng.multinomial(KEY, np.full(SIZE, 100), p)
    assert_moments(np.asarray(draws)[:, 0], stats.binom(100, 0.25))


def test_a_last_chance_below_zero_by_rounding_is_zero():
    tenths = np.full(10, 0.1, np.float32)
    last = 1 - tenths.cumsum()[-1]
    assert last < 0
    expected = keyrng.multinomial(KEY, 1000, np.append(tenths, np.float32(0)))
    for draw in (keyrng.multinomial, jax.jit(keyrng.multinomial)):
        assert_same(draw(KEY, 1000, np.append(tenths, last)), expected)


@pytest.mark.parametrize("p", [(3,), (3, 3)], ids=str)
@pytest.mark.parametrize("shape", [(), (3,), (4,), (3, 3), (4, 3), (4, 3, 3)], ids=str)
def test_the_shape_of_multinomial_means_what_it_means_to_jax(p, shape):
    def result_by(module):
        return jax.eval_shape(lambda: module.multinomial(KEY, 10.0, jnp.ones(p), shape=shape)).shape

    try:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            expected = result_by(jax.random)
    except ValueError:
        with pytest.raises(ValueError, match="shape"):
            result_by(keyrng)
    else:
        assert result_by(keyrng) == expected


@pytest.mark.parametrize(("dtype", "lam"), [("int4", 5), ("uint4", 14), ("int8", 120)])
def test_a_known_rate_need_only_fit_its_dtype(dtype, lam):
    expected = np.minimum(keyrng.poisson(KEY, lam, (999,)), jnp.iinfo(dtype).max)
    assert keyrng.poisson(KEY, lam, (999,), dtype).tolist() == expected.tolist()


def test_a_traced_rate_beyond_the_greatest_is_invalid_in_64_bits(x64, backend):
    assert poisson(KEY, np.array([2e12, np.inf, -1e-9])).tolist() == [-1, -1, 0]


def test_an_invalid_multinomial_row_spoils_no_other():
    draw = jax.jit(functools.partial(keyrng.multinomial, dtype="int8", unroll=True))
    n = np.array([9, 2**31, np.nan, 9, 9, 1000, 9.9], np.float32)
    p = np.array([[1, 1], [1, 1], [1, 1], [np.nan, 1], [0, 0], [0, 1], [1, 0]], np.float32)
    draws = np.asarray(draw(KEY, n, p))
    assert draws[1:].tolist() == [[-1, -1]] * 4 + [[0, 127], [9, 0]]
    assert_same(draws[0], draw(KEY, np.full_like(n, 9), np.ones_like(p))[0])


@pytest.mark.thorough
@pytest.mark.parametrize("sharded", range(3), ids=["keys", "n", "p"])
def test_multinomial_takes_any_one_argument_sharded(sharded):
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Explicit,), devices=jax.devices("cpu")[:4])
    arguments, rows = [KEY, np.full(4, 9), np.ones((4, 3), np.float32)], PartitionSpec("x")
    draw = keyrng.multinomial
    if sharded == 0:
        arguments[0] = keyrng.split(KEY, 4)
        draw = jax.shard_map(
            lambda keys, n, p: keyrng.multinomial(keys[0], n, p),
            in_specs=(rows, PartitionSpec(), PartitionSpec()),
            out_specs=rows,
        )
    with jax.set_mesh(mesh):
        arguments[sharded] = jax.device_put(arguments[sharded], rows)
        draws = jax.jit(draw)(*arguments)
    assert draws.sharding.spec[0] == "x"
    assert (np.asarray(draws).sum(-1) == 9).all()


def test_a_symbolic_number_of_categories_is_refused():
    p = jax.ShapeDtypeStruct(jax.export.symbolic_shape("k"), np.float32)
    with pytest.raises(ValueError, match="symbolic"):
        jax.eval_shape(keyrng.multinomial, KEY, 9, p)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "error", "message"),
    [
        ("poisson", [3e9], {}, ValueError, r"lam .* fit in int32"),
        ("poisson", [[1, 128]], {"dtype": "int8"}, ValueError, r"\[0, 127\].*lam=128"),
        ("poisson", [jnp.float16(np.inf)], {}, ValueError, "lam must lie"),
        ("poisson", [10**30], {}, ValueError, "lam must lie"),
        ("poisson", [3], {"dtype": float}, TypeError, "dtype must be"),
        ("poisson", [3], {"method": "fast"}, ValueError, "method must be"),
        ("poisson", ["3"], {}, TypeError, "lam must be a real"),
        ("binomial", [2**40 + 1, 0.5], {}, ValueError, "n must lie"),
        ("binomial", [10, 1.0001], {}, ValueError, "p must lie"),
        ("binomial", [1e6, 0.5], {"dtype": "float16"}, ValueError, "float16 cannot hold"),
        ("multinomial", [2**31, [1, 1]], {}, ValueError, "64-bit mode"),
        ("multinomial", [5, 0.5], {}, ValueError, "last axis"),
        ("multinomial", [5, []], {}, ValueError, "last axis"),
        ("multinomial", [[0, 5], [0, 0]], {}, ValueError, "positive weight unless its n is 0"),
        ("multinomial", [[5, 6], [1, 1]], {"shape": (3,)}, ValueError, "broadcast n"),
        ("multinomial", [[5, 6], np.ones((3, 2))], {}, ValueError, "broadcast"),
        ("multinomial", [999, [1, 1]], {"dtype": "uint8"}, ValueError, "uint8 cannot hold"),
        ("multinomial", [5, [1, 1]], {"unroll": -1}, ValueError, "unroll"),
    ],
)
def test_bad_input_is_explained(name, arguments, options, error, message):
    with pytest.raises(error, match=message):
        getattr(keyrng, name)(KEY, *arguments, **options)
