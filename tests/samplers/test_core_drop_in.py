"""Keys and the core samplers take what jax.random takes, and answer alike eagerly and traced."""

import functools
import inspect
from fractions import Fraction

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.experimental import checkify
from jax.sharding import AxisType

import keyrng
from keyrng._src.arguments import SMALL_FLOATS, SMALL_INTEGERS
from keyrng._src.keys.source import open_key
from keyrng._src.laws.normal import full_tailed_normal
from keyrng._src.samplers.discrete.bernoulli import _fine_threshold
from tests.support import assert_same, host

KEY = keyrng.key(11)
JAX_NAMES = [name for name in dir(jax.random) if not name.startswith("_")]


@pytest.mark.parametrize("name", JAX_NAMES)
def test_every_name_and_parameter_of_jax_random_is_there(name):
    theirs, ours = getattr(jax.random, name), getattr(keyrng, name)
    if not inspect.isfunction(theirs):
        assert ours is theirs
        return
    own = inspect.signature(ours).parameters
    for position, parameter in enumerate(inspect.signature(theirs).parameters.values()):
        assert own[parameter.name].default == parameter.default, parameter
        if parameter.kind is not parameter.KEYWORD_ONLY:
            assert list(own)[position] == parameter.name
            assert own[parameter.name].kind is parameter.kind


@pytest.mark.parametrize(
    ("sample", "wide"),
    [
        (keyrng.bits, "uint64"),
        (keyrng.uniform, "float64"),
        (keyrng.normal, "complex128"),
        (functools.partial(keyrng.randint, minval=0, maxval=9), "int64"),
    ],
)
def test_a_64_bit_dtype_without_x64_warns_and_narrows(sample, wide):
    with pytest.warns(UserWarning, match="will be truncated"):
        narrowed = sample(KEY, (3,), dtype=wide)
    assert_same(narrowed, sample(KEY, (3,), dtype=jax.dtypes.canonicalize_dtype(wide)))


@pytest.mark.parametrize(
    "dtype",
    [
        pytest.param(dtype, marks=[] if dtype == jnp.float8_e4m3fn else pytest.mark.thorough)
        for dtype in SMALL_FLOATS
    ],
    ids=str,
)
def test_float8_draws_are_rounded_float32_draws(dtype):
    grid = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
    grid = np.unique(grid[np.isfinite(grid)])
    for bounds in [(0, 1), (-2, 2)]:
        exact = host(keyrng.uniform(KEY, 5000, "float32", *bounds))
        draws = host(keyrng.uniform(KEY, 5000, dtype, *bounds))
        assert draws.dtype == dtype
        below = grid[np.searchsorted(grid, exact, "right") - 1]
        np.testing.assert_array_equal(draws.astype(np.float32), below)
    normals = host(keyrng.normal(KEY, 5000, dtype)).astype(np.float32)
    rounded = host(keyrng.normal(KEY, 5000)).astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(normals, rounded)


def test_explicit_64_bit_dtypes_where_jax_allows_them():
    def draws():
        return keyrng.uniform(KEY, 3, "float64", 0.1, 0.7), keyrng.randint(
            KEY, 3, 0, 2**40, "int64"
        )

    with jax.enable_x64(True):
        expected = draws(), jax.jit(draws)()
    before = jax.config.jax_explicit_x64_dtypes
    jax.config.update("jax_explicit_x64_dtypes", "allow")
    try:
        jax.tree.map(assert_same, (draws(), jax.jit(draws)()), expected)
    finally:
        jax.config.update("jax_explicit_x64_dtypes", before)


def test_shapes_and_data_as_programs_compute_them():
    assert keyrng.normal(KEY, (n + 1 for n in range(2))).shape == (1, 2)
    assert keyrng.normal(KEY, {"rows": 1, "columns": 2}.values()).shape == (1, 2)
    fold = jax.jit(lambda x: keyrng.key_data(keyrng.fold_in(KEY, x.shape[0])))
    exported = jax.export.export(fold)(jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "f4"))
    assert_same(exported.call(np.zeros(3, "f4")), keyrng.fold_in(KEY, 3))


def test_small_dtypes_as_parameters():
    half = jnp.full(50, 0.5, jnp.float8_e4m3fn)
    assert_same(keyrng.bernoulli(KEY, half), keyrng.bernoulli(KEY, 0.5, (50,)))
    assert_same(keyrng.uniform(KEY, 50, maxval=half), keyrng.uniform(KEY, 50, maxval=0.5))
    assert_same(keyrng.randint(KEY, 50, 0, jnp.array(7, jnp.int4)), keyrng.randint(KEY, 50, 0, 7))


@pytest.mark.parametrize("dtype", SMALL_INTEGERS, ids=str)
def test_small_integers_cover_their_range(dtype):
    limits = jnp.iinfo(dtype)
    draws = [keyrng.randint(KEY, 500, -100, jnp.int32(100), dtype)]
    draws += [keyrng.bits(KEY, 500, dtype)] if limits.min == 0 else []
    for values in map(host, draws):
        assert values.dtype == dtype
        assert set(values.astype(int)) == set(range(limits.min, limits.max + 1))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (0, 0, "int32"),
        (-1000, 1000, "int8"),
        (-3, 300, "uint8"),
        (200, 300, "int8"),
        (-300, -200, "int8"),
        (-2.5, 3.9, "int32"),
        (0.0, 4.0, "uint8"),
        (-1e9, 1e9, "int8"),
        (False, True, "int32"),
    ],
)
def test_randint_gives_the_values_that_jax_gives(low, high, dtype):
    def draw(low, high):
        return keyrng.randint(KEY, (4096,), low, high, dtype)

    eager = draw(low, high)
    assert set(eager.tolist()) == set(jax.random.randint(KEY, (4096,), low, high, dtype).tolist())
    assert_same(jax.jit(draw)(low, high), eager)
    assert_same(draw(np.array(low), np.array(high)), eager)


BOUNDS = st.floats(width=32, allow_nan=False) | st.integers(-300, 300).map(float)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["int8", "uint32", "int32"])
@given(low=BOUNDS, high=BOUNDS)
def test_float_bounds_are_truncated_and_clipped(dtype, low, high):
    limits = np.iinfo(dtype)
    least = int(np.clip(np.trunc(low), limits.min, limits.max))
    end = max(least + 1, int(np.clip(np.trunc(high), limits.min, limits.max + 1)))
    expected = keyrng.randint(KEY, 8, least, end, dtype)
    for kind in (np.float64, jnp.float32):
        assert_same(keyrng.randint(KEY, 8, kind(low), kind(high), dtype), expected)


def test_a_computed_chance_is_clipped():
    chances = np.float32([np.exp(0.3), np.inf, -0.1, np.nan])
    for mode in ("low", "high"):
        for p in (chances, chances.astype(float), jnp.asarray(chances)):
            assert keyrng.bernoulli(KEY, p, mode=mode).tolist() == [True, True, False, False]
        assert keyrng.bernoulli(KEY, jnp.exp(0.3), mode=mode)
        assert keyrng.bernoulli(KEY, 1 + 2e-16, mode=mode)
        assert not keyrng.bernoulli(KEY, 0.3 - 0.1 - 0.2, mode=mode)


def test_uniform_bounds_that_rounding_reversed_give_minval():
    low = np.nextafter(np.float32(0.3), np.float32(1))
    for draw in (keyrng.uniform, jax.jit(keyrng.uniform, static_argnums=1)):
        assert draw(KEY, (), minval=low, maxval=np.float32(0.3)) == low


def long_words(key, size):
    """The 64 bits of each element under `mode="high"`, as Python integers."""
    second = open_key(key).part(0).words
    halves = (keyrng.bits(k, size) for k in (key, keyrng.wrap_key_data(second, dtype=key.dtype)))
    return [high << 32 | low for high, low in zip(*(h.tolist() for h in halves), strict=True)]


@pytest.mark.one_generator
def test_fine_bernoulli_compares_64_bits(key):
    """Each chance is next to its element's own fraction, so the second word decides."""
    words = long_words(key, 64)
    for direction in (0, 1):
        p = np.nextafter([word / 2**64 for word in words], direction)
        expected = [word < int(Fraction(x) * 2**64) for word, x in zip(words, p, strict=True)]
        assert sum(expected) == pytest.approx(64 * direction, abs=1)
        assert keyrng.bernoulli(key, p, mode="high").tolist() == expected
        assert keyrng.bernoulli(key, float(p[0]), mode="high") == expected[0]
        with jax.enable_x64(True):
            traced = jax.jit(functools.partial(keyrng.bernoulli, mode="high"))(key, p)
        assert traced.tolist() == expected


@given(p=st.floats(0, 1, width=32, exclude_max=True))
def test_a_float32_threshold_is_exact(p):
    high, low = jax.jit(_fine_threshold, static_argnums=1)(np.float32(p), jnp)
    assert int(high) << 32 | int(low) == int(Fraction(p) * 2**64)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_full_tailed_normals_are_accurate_and_symmetric(dtype, x64):
    words = np.r_[0, 1, 2.0 ** np.linspace(1, 62.99, 200)].astype(np.uint64)
    halves = (words >> np.uint64(32)).astype(np.uint32), words.astype(np.uint32)
    transform = jax.jit(functools.partial(full_tailed_normal, dtype=np.dtype(dtype)))
    with mpmath.workdps(50):
        units = [mpmath.mpf(2 * int(word) + 1) / 2**64 - 1 for word in words]
        exact = np.array([float(mpmath.sqrt(2) * mpmath.erfinv(u)) for u in units])
    values = host(transform(*halves))
    assert (abs(values - exact) <= 4 * np.finfo(dtype).eps * (abs(exact) + 1)).all()
    assert_same(transform(*(~half for half in halves)), -values)


@pytest.mark.thorough
def test_full_tails_hold_their_share():
    """Of 2**30 draws, 27 are expected beyond 5.45 on each side, where the default has none."""

    @jax.jit
    def tails(offset):
        draws = keyrng.normal(keyrng.key(0, "philox"), 2**22, mode="highest", offset=offset)
        return jnp.stack([jnp.sum(draws < -5.45), jnp.sum(draws > 5.45)])

    counts = sum(host(tails(piece * 2**22)) for piece in range(2**8))
    assert ((counts > 10) & (counts < 48)).all()


@pytest.mark.thorough
@pytest.mark.one_generator
def test_a_short_draw_has_the_bits_of_a_long_one(key):
    """Under "auto" the short one runs on jnp, and the long one on a kernel."""
    keys = keyrng.split(key, 300)

    @functools.partial(jax.jit, static_argnums=1)
    def draws(key, size):
        return [
            keyrng.uniform(key, size, minval=-0.7, maxval=3.1),
            keyrng.normal(key, size),
            keyrng.normal(key, size, "bfloat16"),
            keyrng.normal(key, size, mode="high"),
        ]

    for each in keys:
        for short, long in zip(draws(each, 4), draws(each, 4096), strict=True):
            np.testing.assert_array_equal(short, host(long)[:4])


def test_scaled_uniforms_round_alike_however_the_bounds_arrive():
    def numbers(key, size):
        return keyrng.uniform(key, size, minval=0.1, maxval=0.7)

    def arrays(key, size):
        return keyrng.uniform(key, size, minval=np.full(size, 0.1), maxval=np.full(size, 0.7))

    forms = numbers, arrays, jax.jit(numbers, static_argnums=1)
    for key in keyrng.split(KEY, 50):
        long = host(numbers(key, 4096))
        for draw in forms:
            assert_same(draw(key, 4), long[:4])
        assert_same(arrays(key, 4096), long)


@pytest.mark.one_generator
def test_negative_array_data_folds_in_as_traced_data_does(key):
    expected = jax.random.fold_in(key, jnp.int32(-5))
    for data in (jnp.int32(-5), np.int32(-5), np.int8(-5), np.array(-5), 2**32 - 5):
        assert_same(keyrng.fold_in(key, data), expected)
    assert_same(keyrng.fold_in(key, np.True_), keyrng.fold_in(key, 1))
    with jax.enable_x64(True):
        traced = jax.jit(keyrng.fold_in)(key, np.int64(-5))
        assert_same(keyrng.fold_in(key, np.int64(-5)), traced)
        assert_same(keyrng.fold_in(key, 2**64 - 5), traced)


@pytest.mark.parametrize("dtype", ["uint32", pytest.param("uint64", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.one_generator
def test_streams_of_bits(key, count, dtype, x64):
    streams = keyrng.bits(key, (2, 100), dtype, num_streams=count)
    assert len({stream[0, 0].item() for stream in streams}) == count
    later = keyrng.bits(key, (2, 100), dtype, num_streams=count, offset=100)
    assert_same(later[-1][0], streams[-1][1])
    if "num_streams" in inspect.signature(jax.random.bits).parameters:
        theirs = jax.random.bits(key, (2, 100), dtype, num_streams=count)
        assert_same(np.stack(streams), np.stack(theirs))
    elif count == 2 and dtype == "uint32" and keyrng.key_impl(key) == "threefry2x32":
        assert_same(streams[0] ^ streams[1], jax.random.bits(key, (2, 100), dtype))


def test_unordered_bits_are_the_same_bits():
    assert_same(keyrng.bits(KEY, 3, order="unordered"), keyrng.bits(KEY, 3))


def test_raw_keys_of_the_default_implementation():
    threefry = keyrng.normal(keyrng.PRNGKey(1))
    with jax.default_prng_impl("rbg"):
        raw, typed = jax.random.PRNGKey(1), jax.random.key(1)
        assert_same(keyrng.split(raw), jax.random.split(raw))
        assert_same(keyrng.fold_in(raw, 3), jax.random.fold_in(raw, 3))
        assert_same(keyrng.bits(raw, 3), jax.random.bits(raw, (3,)))
        assert_same(keyrng.normal(raw), keyrng.normal(typed))
        assert keyrng.key_impl(raw) == "rbg"
        assert keyrng.wrap_key_data(raw) == typed
        assert_same(keyrng.normal(keyrng.PRNGKey(1)), threefry)
    with pytest.raises(TypeError, match="key must be a random key"):
        keyrng.normal(raw)


def everything(key, low, high, p, step):
    key = keyrng.fold_in(key, step)
    return [
        keyrng.key_data(keyrng.key(step)),
        keyrng.bits(key, (4,), offset=step),
        keyrng.uniform(key, (4,), minval=low, maxval=high),
        keyrng.normal(key, (4,), mode="high"),
        keyrng.bernoulli(key, p, (4,)),
        keyrng.bernoulli(key, p, (4,), "high"),
        keyrng.randint(key, (4,), low, high, "int8"),
    ]


@pytest.mark.thorough
def test_debugging_tools_raise_no_false_alarm():
    arguments = KEY, jnp.full(4, -9), jnp.full(4, 1e30), jnp.full(4, 1.5), jnp.int32(3)
    expected = everything(*arguments)
    with jax.transfer_guard("disallow"):
        guarded = everything(*arguments)
    with jax.disable_jit(), jax.debug_nans(True):
        stepped = everything(*arguments)
    error, checked = jax.jit(checkify.checkify(everything, checkify.float_checks))(*arguments)
    assert error.get() is None
    for results in (guarded, stepped, checked):
        jax.tree.map(assert_same, results, expected)


@pytest.mark.thorough
def test_sharded_parameters_in_shard_map():
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Auto,), devices=jax.devices("cpu")[:4])
    arguments = np.full(4, -9, np.int32), np.float32([1, 5, 9, 70]), np.float32([0, 0.3, 0.6, 1])

    def shard(low, high, p):
        noise = keyrng.normal(KEY, p.shape, out_sharding=jax.typeof(p).sharding)
        return [noise, *everything(KEY, low, high, p, jax.lax.axis_index("x"))]

    mapped = jax.shard_map(shard, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))
    last = jax.jit(everything)(KEY, *(values[3:] for values in arguments), 3)
    for whole, expected in zip(jax.jit(mapped)(*arguments)[1:], last, strict=True):
        assert_same(host(whole)[-len(expected) :], expected)


def test_the_sharding_of_an_unsharded_array_asks_for_nothing():
    sharding = jax.typeof(jnp.zeros(3)).sharding
    assert_same(keyrng.normal(KEY, 3, out_sharding=sharding), keyrng.normal(KEY, 3))


def test_a_single_uniform_takes_on_the_axes_of_single_bounds():
    key, low = keyrng.key(0), np.full((1,), -1, np.float32)
    expected = jax.random.uniform(key, minval=low)
    for uniform in keyrng.uniform, jax.jit(keyrng.uniform):
        np.testing.assert_allclose(uniform(key, minval=low), expected, rtol=1e-6, strict=True)
