"""The kernels for rows of scores against their jnp definitions, on every instruction set."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType, NamedSharding

import keyrng
from keyrng._src.arguments import working_dtype
from keyrng._src.picks.gumbel_top_k import GUMBEL_TOP_K_BY_WEIGHTS
from keyrng._src.picks.kernel_call import TARGET
from keyrng._src.picks.primitive import on_rows
from keyrng._src.picks.sum_tree import SORTED_PICKS
from keyrng._src.picks.verification import BORDERLINE, compare_pick_kernels
from keyrng._src.picks.weighing import AS_LOGITS
from tests.support import assert_same, each_isa, host, use_backend

KEY = keyrng.key(11)


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


def make_logits(shape, dtype, seed=0):
    """Logits with holes. Where there are many rows, the first are of every unusual kind."""
    random = np.random.default_rng(seed)
    logits = np.where(random.random(shape) < 0.1, -np.inf, 2 * random.normal(size=shape))
    logits[..., -1] = 1
    if logits.ndim == 2 and len(logits) > 6:
        logits[0, -1], logits[1], logits[2, ::2], logits[3] = np.nan, -np.inf, np.inf, -3
        logits[4] = logits[4].round()
    return logits.astype(jnp.dtype(dtype))


def assert_kernel_agrees(draw, *arguments):
    with jax.enable_x64(arguments[0].dtype == np.float64):
        draw = jax.jit(draw)
        with use_backend("jnp"):
            definition = host(draw(*arguments))
        with use_backend("native"):
            assert TARGET in draw.lower(*arguments).as_text()
            for isa in each_isa():
                assert (host(draw(*arguments)) != definition).mean() <= BORDERLINE, isa


# Short rows, batches of longer ones, few draws from a row with and without fused levels, and many
# draws, with and without threads.
@pytest.mark.parametrize(
    ("rows", "length", "draws", "dtype"),
    [
        (1001, 3, 1, "float16"),
        (37, 21, 3, "float64"),
        (37, 145, 2, "float32"),
        (9, 16_391, 5, "bfloat16"),
        thorough(2001, 33, 1, "bfloat16"),
        thorough(17, 2048, 1, "float32"),
        thorough(3, 203, 2, "float32"),
        (7, 301, 2001, "float32"),
        thorough(70_001, 4, 1, "float32"),
        thorough(19, 128, 7, "bfloat16"),
        thorough(3, 1, 2, "float32"),
        thorough(9, 203, 2, "float16"),
        thorough(9, 1025, 3, "float64"),
        thorough(9, 77, 300, "float64"),
        (1, 4099, 61, "float32"),
        thorough(1, 1025, 5, "float64"),
        thorough(1, 600_001, 9000, "float16"),
        thorough(1, 70_001, 200_003, "float32"),
    ],
)
def test_picks_by_logits(rows, length, draws, dtype):
    logits = make_logits((rows, length), dtype)
    assert_kernel_agrees(lambda x: keyrng.categorical(KEY, x, shape=(draws, rows)), logits)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("length", "draws", "dtype"),
    [
        (7, 3, "float32"),
        (1031, 2, "float32"),
        thorough(1031, 500, "bfloat16"),
        thorough(130, 2, "float16"),
        thorough(9, 2, "float64"),
        thorough(2000, 5, "float64"),
    ],
)
def test_picks_by_weights(length, draws, dtype):
    limits = jnp.finfo(dtype)
    weights = np.exp(make_logits((40, length), "float64").clip(max=3) - 3)
    weights[2, 0] = np.inf
    weights[5] *= float(limits.tiny) / 2
    weights[6] *= float(limits.max)
    weights[7:10, 1] = [-1e-7 * weights[7].max(), -0.3, -0.0]
    keys = keyrng.split(KEY, len(weights))
    pick = jax.vmap(lambda key, p: keyrng.choice(key, length, (draws,), p=p))
    assert_kernel_agrees(lambda p: pick(keys, p), weights.astype(limits.dtype))

    # Both backends get the same noise, whose own last bits could swap two ranks.
    noise = (
        np.random.default_rng(0)
        .gumbel(size=weights.shape)
        .astype(real := working_dtype(limits.dtype))
    )

    def rank(p):
        logits = on_rows(AS_LOGITS, p, width=length, dtype=real)
        return on_rows(GUMBEL_TOP_K_BY_WEIGHTS, p, noise, logits, width=draws)

    assert_kernel_agrees(rank, weights.astype(limits.dtype))


@pytest.mark.parametrize(
    ("length", "dtype"),
    [
        (6, "float32"),
        (4099, "bfloat16"),
        thorough(4099, "float32"),
        thorough(2050, "float64"),
        thorough(150, "float16"),
        thorough(40, "float64"),
    ],
)
def test_truncation(length, dtype):
    rows, random = 300, np.random.default_rng(1)
    options = {
        "temperature": [1, 1, 0.7, 3, 0, 1e-38, np.inf, 1e-3, -1],
        "top_k": [0, 0, 1, 3, 50, length - 1, length, 10**9],
        "top_p": [1, 1, 0, 0.31, 0.9, 0.999],
        "min_p": [0, 0, 0, 0.05, 1],
    }
    settings = {name: random.choice(values, rows) for name, values in options.items()}
    logits = make_logits((rows, length), dtype)
    logits[10:20] = np.sort(logits[10:20].astype(float))

    def draw(x, settings):
        return keyrng.categorical(KEY, x, shape=(4, rows), **settings)

    assert_kernel_agrees(draw, logits, settings)


@pytest.mark.parametrize(
    ("length", "k", "dtype"),
    [
        (37, 3, "float32"),
        (1031, 40, "bfloat16"),
        thorough(5, 5, "float16"),
        thorough(300, 300, "float64"),
    ],
)
def test_picks_without_replacement(length, k, dtype):
    rows = 60
    logits = make_logits((rows, length), dtype)
    logits[10:30, 2:] -= logits.dtype.type(3e4)
    temperature = np.resize(np.float32([1, 1, 0.7, 0, 1e-30, np.inf, -1]), rows)

    def draw(x, temperature):
        return keyrng.categorical(KEY, x, -1, (k, rows), False, temperature=temperature)

    assert_kernel_agrees(draw, logits, temperature)


@pytest.mark.thorough
def test_sorted_picks():
    words = np.random.default_rng(0).integers(2**32, size=(3, 9, 2 * 70), dtype=np.uint32)
    weights = np.exp(make_logits((9, 50), "float32"))
    assert_kernel_agrees(lambda p: on_rows(SORTED_PICKS, p, words, width=70), weights)


def test_the_weights_of_a_loop_are_summed_once():
    def minibatches(keys, p):
        return jax.lax.map(lambda key: keyrng.choice(key, len(p), (8,), p=p), keys)

    arguments = keyrng.split(KEY, 3), np.ones(50_000, np.float32)
    program = jax.jit(minibatches).lower(*arguments).compile().as_text()
    loop, entry = program.split("ENTRY")
    assert ("sum_tree" in entry, "sum_tree" in loop, "pick_from_tree" in loop) == (
        True,
        False,
        True,
    )


@pytest.mark.parametrize(
    ("shape", "num", "method", "dtype"),
    [
        ((9, 2500), 1777, "systematic", "float32"),
        ((9, 13), 100, "stratified", "bfloat16"),
        thorough((600_001,), None, "stratified", "float32"),
        thorough((9, 1025), 1, "systematic", "float16"),
        thorough((9, 1024), 70_001, "stratified", "float64"),
    ],
)
def test_resampling(shape, num, method, dtype):
    log_weights = make_logits(shape, dtype)
    log_weights[..., 1000:2100] = -np.inf
    assert_kernel_agrees(lambda x: keyrng.resample(KEY, x, num, method), log_weights)


@pytest.mark.thorough
@settings(max_examples=12)
@given(length=st.integers(1, 128) | st.integers(129, 3000), rows=st.integers(1, 40))
def test_few_draws_are_the_start_of_many(length, rows):
    """The kernel takes another way through the same tree for each."""
    logits = make_logits((rows, length), "float32", seed=length)
    with use_backend("native"):
        draw = jax.jit(lambda x: [keyrng.categorical(KEY, x, shape=(n, rows)) for n in (2, 40)])
        for _ in each_isa():
            few, many = map(host, draw(logits))
            assert_same(few, many[:2])


@pytest.mark.parametrize("kind", [AxisType.Auto, thorough(AxisType.Explicit)])
def test_rows_are_sharded_without_communication(kind):
    def draw(x):
        return keyrng.categorical(KEY, x, top_p=0.9), keyrng.resample(KEY, x)

    mesh = jax.make_mesh((4,), ("x",), (kind,), devices=jax.devices("cpu")[:4])
    logits = make_logits((4, 50), "float32")
    with use_backend("native"):
        expected = jax.jit(draw)(logits)
        with jax.set_mesh(mesh):
            sharded = jax.device_put(logits, NamedSharding(mesh, jax.P("x")))
            compiled = jax.jit(draw).lower(sharded).compile()
            assert TARGET in compiled.as_text()
            assert "all-gather" not in compiled.as_text()
            for actual, whole in zip(compiled(sharded), expected, strict=True):
                assert_same(actual, whole)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_sharded_draws_and_categories(kind):
    mesh = jax.make_mesh((4,), ("x",), (kind,), devices=jax.devices("cpu")[:4])
    logits = make_logits((4, 48), "float32")
    with use_backend("native"):
        expected = host(keyrng.categorical(KEY, logits, shape=(100, 4), top_k=9))
        with jax.set_mesh(mesh):
            by_category = jax.device_put(logits, NamedSharding(mesh, jax.P(None, "x")))
            assert_same(keyrng.categorical(KEY, by_category, top_k=9), expected[0])
            spread = keyrng.categorical(
                KEY, logits, shape=(100, 4), top_k=9, out_sharding=jax.P("x")
            )
            assert_same(spread, expected)
            own_rows = jax.shard_map(
                lambda x: keyrng.categorical(KEY, x, top_k=9),
                in_specs=jax.P("x"),
                out_specs=jax.P("x"),
            )(jax.device_put(logits, NamedSharding(mesh, jax.P("x"))))
        alone = [keyrng.categorical(KEY, row, top_k=9) for row in logits]
        assert_same(own_rows, np.stack(alone))


@pytest.mark.thorough
def test_an_export_needs_no_kernel():
    def draw(x):
        return keyrng.categorical(KEY, x, top_k=3, top_p=0.9), keyrng.resample(KEY, x)

    logits = make_logits((9, 11), "float32")
    shape = jax.export.symbolic_shape("rows, length")
    exported = jax.export.export(jax.jit(draw))(jax.ShapeDtypeStruct(shape, np.float32))
    assert TARGET not in exported.mlir_module()
    for actual, expected in zip(exported.call(logits), jax.jit(draw)(logits), strict=True):
        assert_same(actual, expected)


def test_the_handler_refuses_buffers_that_do_not_match():
    call = jax.ffi.ffi_call(TARGET, jax.ShapeDtypeStruct((3, 2), np.int32))
    with pytest.raises(Exception, match="do not suit"):
        options = {"width": np.int64(1), "are_weights": False, "is_lenient": False}
        host(call(np.zeros((3, 5), "f4"), np.zeros((3, 2), "u4"), operation="pick", **options))


@pytest.mark.thorough
def test_the_comparison_that_users_can_run():
    assert [comparison.agrees for comparison in compare_pick_kernels()] == [True] * 5
