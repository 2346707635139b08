"""categorical and choice: shares, impossible picks, shapes and cost."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from jax.sharding import AxisType, NamedSharding
from scipy import special, stats

import keyrng
from tests.support import assert_same, host

pytestmark = pytest.mark.one_generator


def assert_shares(draws, probabilities):
    counts = np.bincount(np.ravel(draws), minlength=len(probabilities))
    is_possible = probabilities > 0
    assert not counts[~is_possible].any()
    expected = probabilities[is_possible] / probabilities.sum() * counts.sum()
    assert stats.chisquare(counts[is_possible], expected).pvalue > 1e-5


def test_half_precision_logits_keep_small_shares(key):
    logits = jnp.full(1001, -8, jnp.bfloat16).at[0].set(0)
    share = (keyrng.categorical(key, logits, shape=(10**6,)) > 0).mean(dtype=np.float32)
    assert share == pytest.approx(0.2512, abs=0.002)


def test_weights_among_a_million(key):
    weights = np.random.default_rng(0).random(10**6, np.float32)
    weights[::2] = 0
    draws = host(keyrng.choice(key, 10**6, (10**6,), p=weights))
    assert weights[draws].min() > 0
    for groups in np.arange(10**6) // 100, np.arange(10**6) % 4099, (weights * 100).astype(int):
        assert_shares(groups[draws], np.bincount(groups, weights))

    # Each small weight is far below the rounding of a sum that holds the large one.
    weights = np.full(10**6, 1e-8, np.float32)
    weights[12345] = 1
    draws = host(keyrng.choice(key, 10**6, (10**6,), p=weights))
    groups = np.where(weights == 1, 100, np.arange(10**6) % 100)
    assert_shares(groups[draws], np.bincount(groups, weights))


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1, 3e37, 1e300])
def test_weights_of_any_scale(scale):
    weights = np.array([1, 0, 4, 5.0])
    scaled = weights * scale if abs(np.log10(scale)) > 38 else jnp.float32(weights * scale)
    assert_shares(keyrng.choice(keyrng.key(0), 4, (10**4,), p=scaled), weights)


def test_batches_of_logits_along_any_axis(key):
    logits = np.random.default_rng(1).normal(size=(2, 7, 1)).astype(np.float32)
    logits[1, 3] = -np.inf
    draws = host(keyrng.categorical(key, logits, 1, (20_000, 2, 3)))
    for row in range(2):
        assert_shares(draws[:, row], special.softmax(logits[row, :, 0].astype(float)))
    assert_same(keyrng.categorical(key, logits, 1, (2, 3)), draws[0])
    assert keyrng.categorical(key, logits, axis=1).shape == (2, 1)


@pytest.mark.parametrize("logits", [np.uint64([1, 200]), np.uint8([1, 200]), [1e300, 2e300]])
def test_logits_of_any_type_and_size(logits):
    assert keyrng.categorical(keyrng.key(0), logits, shape=5).tolist() == [1] * 5


def test_infinite_logits_share_everything(key):
    draws = keyrng.categorical(key, [np.inf, 5, np.inf], shape=(1000,))
    assert_shares(draws, np.array([1.0, 0, 1]))


@pytest.mark.parametrize(
    "draw",
    [
        lambda key, p: keyrng.choice(key, 4, (2,), replace=False, p=p),
        lambda key, p: keyrng.categorical(key, jnp.log(p), shape=(2,), replace=False),
    ],
    ids=["choice", "categorical"],
)
def test_draws_without_replacement_follow_one_another(key, draw):
    p = np.array([0.5, 0, 0.3, 0.2])
    draws = host(jax.vmap(draw, (0, None))(keyrng.split(key, 50_000), p))
    chances = [
        (i != j) * p[i] * p[j] / (1 - p[i]) for i, j in itertools.product(range(4), repeat=2)
    ]
    assert_shares(draws @ [4, 1], np.array(chances))


@pytest.mark.thorough
@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("p", [None, [1, 2, 3, 4, 5]])
def test_choice_takes_entries_along_an_axis(replace, p):
    key, a = keyrng.key(0), np.arange(30.0, dtype=np.float32).reshape(2, 5, 3)
    indices = keyrng.choice(key, 5, (2, 2), replace, p)
    assert_same(keyrng.choice(key, a, (2, 2), replace, p, axis=1), a[:, host(indices)])
    assert keyrng.choice(key, a, 0, replace, p, axis=-2).shape == (2, 0, 3)
    assert keyrng.choice(key, a, (), replace, p, axis=1).shape == (2, 3)


def test_choice_from_a_range_ignores_the_axis_as_jax_does():
    key = keyrng.key(0)
    assert jax.random.choice(key, 5, (3,), axis=1).shape == (3,)
    assert_same(keyrng.choice(key, 5, (3,), axis=1), keyrng.choice(key, 5, (3,)))


def test_traced_bad_weights_give_what_is_documented():
    key = keyrng.key(0)
    logits = np.float32([[0, np.nan, 0], [-np.inf] * 3, [-np.inf, 0, -np.inf]])
    for replace, last in (True, [1, 1]), (False, [1, -1]):
        draw = jax.jit(lambda x, r=replace: keyrng.categorical(key, x, shape=(2, 3), replace=r))
        assert draw(logits).T.tolist() == [[-1, -1], [-1, -1], last]
        pick = jax.jit(lambda p, r=replace: keyrng.choice(key, jnp.ones(2), p=p, replace=r))
        for p in [0, 0], [-1, 2], [np.nan, 1], [np.inf, 1]:
            assert np.isnan(pick(np.float32(p)))


@pytest.mark.parametrize("convert", [np.asarray, jnp.float32], ids=["float64", "float32"])
def test_weights_too_small_for_float32_keep_their_turn(convert):
    p = convert([1, 1e-50, 1e-300, 0] if convert is np.asarray else [1e30, 1e-20, 1e-44, 0])
    assert keyrng.choice(keyrng.key(0), np.arange(5, 9), (3,), False, p).tolist() == [5, 6, 7]


@pytest.mark.parametrize("replace", [True, False])
def test_subnormal_weights(backend, replace):
    p = np.exp(np.float32([-200, -95, -94]))
    pick = jax.jit(jax.vmap(lambda key, p: keyrng.choice(key, 3, (), replace, p), (0, None)))
    assert_shares(pick(keyrng.split(keyrng.key(0), 10**4), p), np.array([0, 1, np.e]))


@pytest.mark.thorough
@pytest.mark.parametrize("replace", [True, False])
def test_a_weight_that_is_negative_by_rounding_counts_as_zero(replace):
    def pick(p):
        return keyrng.choice(keyrng.key(0), 1001, (50,), replace, p)

    p = np.float32([1e-3] * 1000 + [-1.2e-7])
    for weights in p, p.astype(float):
        assert_same(pick(weights), pick(p.clip(0)))
    assert_same(jax.jit(pick)(p), pick(p.clip(0)))


@pytest.mark.parametrize(
    "forced", [[np.inf], [1e9], [1e300], jnp.float32([1e9]), jnp.float32([3e38])], ids=str
)
def test_a_forced_pick_leaves_the_others_their_shares(forced):
    xp = jnp if isinstance(forced, jax.Array) else np
    logits = xp.concatenate([xp.array([0.0, 1]), xp.array(forced), xp.array([2, -np.inf])])
    draws = host(keyrng.categorical(keyrng.key(0), logits[None], -1, (3, 10**4), False))
    assert (draws[0] == 2).all()
    assert_shares(draws[1], np.exp([0, 1, -np.inf, 2, -np.inf]))
    assert set(draws[2]) == {0, 1, 3}
    assert (draws[2] != draws[1]).all()


def test_equal_logits_far_below_the_largest_come_in_random_order():
    logits = jnp.float32([[-1e9, 0, -1e9, -np.inf, -1e9]])
    draw = jax.jit(lambda x: keyrng.categorical(keyrng.key(0), x, -1, (5, 10**4), False))
    draws = host(draw(logits))
    assert_shares(draws[1], np.array([1.0, 0, 1, 0, 1]))
    assert (draws[4] == -1).all()


@pytest.mark.parametrize("dtype", [jnp.float8_e4m3fn, jnp.float8_e5m2])
def test_float8_logits_and_weights(dtype):
    key, scores = keyrng.key(0), jnp.float32([0.5, 0, 2, 1])
    for draw in (
        lambda x: keyrng.categorical(key, x, shape=(50,)),
        lambda p: keyrng.choice(key, 4, (50,), p=p),
    ):
        assert_same(draw(scores.astype(dtype)), draw(scores))


@pytest.mark.thorough
def test_debugging_tools_raise_no_false_alarm():
    key, logits = keyrng.key(0), jnp.float32([0, -np.inf, 1, -np.inf])

    def draw(x):
        return (
            keyrng.categorical(key, x),
            keyrng.categorical(key, x, shape=(2,), replace=False),
            keyrng.categorical(key, x, temperature=0, top_k=2, top_p=0.5, min_p=0),
            keyrng.choice(key, x, p=jnp.exp(x)),
            keyrng.resample(key, x),
        )

    error, expected = jax.jit(checkify.checkify(draw, checkify.float_checks))(logits)
    assert error.get() is None
    with jax.disable_jit(), jax.debug_nans(True):
        jax.tree.map(assert_same, draw(logits), expected)


@pytest.mark.thorough
def test_one_compilation_serves_a_growing_population(caplog):
    def draw(n):
        key = keyrng.key(0)
        keyrng.choice(key, n, (3,)), keyrng.choice(key, n, (3,), False)
        keyrng.permuted_index(key, [0, 1, 2], n)

    draw(10), draw(100)
    with jax.log_compiles():
        for n in 11, 64, 65, 101, 10**9:
            draw(n)
        assert not caplog.records
        keyrng.choice(keyrng.key(0), 10, (1, 3, 1, 1))
        assert caplog.records


@pytest.mark.thorough
def test_the_program_does_not_grow_with_the_batch(backend):
    for length in 3, 19:
        logits = jax.ShapeDtypeStruct((10**7, length), np.float32)
        compiled = jax.jit(keyrng.categorical).lower(keyrng.key(0), logits).compile()
        assert len(compiled.runtime_executable().serialize()) < 10**6


def test_memory_follows_categories_plus_draws(key):
    def scratch(function, *arguments):
        compiled = jax.jit(function).lower(key, *arguments).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert scratch(lambda key: keyrng.choice(key, 10**8, (10,), replace=False)) < 10**4
    logits = np.zeros(10**5, np.float32)
    assert scratch(lambda key, x: keyrng.categorical(key, x, shape=(10**5,)), logits) < 5 * 10**6


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_sharded_logits(kind):
    key, mesh = keyrng.key(0), jax.make_mesh((4,), ("x",), (kind,), devices=jax.devices("cpu")[:4])
    logits = np.random.default_rng(2).normal(size=(8, 5)).astype(np.float32)
    expected = keyrng.categorical(key, logits)
    with jax.set_mesh(mesh):
        sharded = jax.device_put(logits, NamedSharding(mesh, jax.P("x")))
        assert_same(keyrng.categorical(key, sharded), expected)
        assert_same(keyrng.categorical(key, sharded, out_sharding=jax.P("x")), expected)


def test_export_with_symbolic_logits():
    key, shape = keyrng.key(0), jax.export.symbolic_shape("batch, categories")
    exported = jax.export.export(jax.jit(keyrng.categorical))(
        key, jax.ShapeDtypeStruct(shape, "f4")
    )
    logits = np.random.default_rng(3).normal(size=(50, 11)).astype(np.float32)
    assert_same(exported.call(key, logits), keyrng.categorical(key, logits))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k: keyrng.categorical(k, 1.0), "logits must have an axis"),
        (lambda k: keyrng.categorical(k, []), "no logits"),
        (lambda k: keyrng.categorical(k, [0, np.nan]), "logits need .* no NaN"),
        (lambda k: keyrng.categorical(k, [-np.inf] * 2), "logits need a value above -inf"),
        (lambda k: keyrng.categorical(k, np.zeros((3, 2)), shape=(2,)), "cannot broadcast"),
        (lambda k: keyrng.categorical(k, [0, -np.inf], shape=2, replace=False), "from 1 logits"),
        (lambda k: keyrng.choice(k, 0), "no entries in a"),
        (lambda k: keyrng.choice(k, 3, 4, replace=False), "4 distinct draws from 3"),
        (lambda k: keyrng.choice(k, 3, p=[1, 1]), "p must have one weight per entry"),
        (lambda k: keyrng.choice(k, 2, p=[1, -1]), "p must be finite and not negative"),
        (lambda k: keyrng.choice(k, 2, p=[0, 0]), "no positive weights"),
        (lambda k: keyrng.choice(k, 2, 2, False, [1, 0]), "from 1 positive weights"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(keyrng.key(0))
