"""stochastic_round, against a search in the list of each dtype's values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.experimental import checkify
from jax.sharding import AxisType, PartitionSpec

import keyrng
from keyrng._src.samplers.discrete.stochastic_round import TARGETS
from tests.support import assert_same, each_isa, use_backend

NARROW = [d.name for d in TARGETS if jnp.issubdtype(d, np.floating) and d.itemsize <= 2]
WHOLE = [d.name for d in TARGETS if jnp.issubdtype(d, np.integer)]
KEY = keyrng.key(13)


def wide(array):
    with np.errstate(invalid="ignore"):
        return np.asarray(array).astype(np.float64)


def every_value(dtype):
    limits = jnp.finfo(dtype)
    return np.arange(2**limits.bits, dtype=f"uint{max(limits.bits, 8)}").view(dtype)


def magnitudes(dtype):
    values = wide(every_value(dtype))
    return np.unique(abs(values[np.isfinite(values)]))


def moves_out(key, share):
    return np.asarray(keyrng.bits(key, share.shape, "uint32")) < np.floor(share * 2**32)


def expected_float(key, x, dtype):
    """What the docs promise, in float64."""
    x, grid = wide(x), magnitudes(dtype)
    with np.errstate(all="ignore"):
        cast = wide(x.astype(dtype))
        infinity, nan, minus_one = wide(np.array([np.inf, np.nan, -1]).astype(dtype))
    size = np.nan_to_num(abs(x) if minus_one == -1 else x).clip(grid[0], grid[-1])
    above = np.searchsorted(grid, size).clip(1)
    low, high = grid[above - 1], grid[above]
    rounded = np.where(moves_out(key, (size - low) / (high - low)), high, low)
    rounded = np.copysign(rounded, x) if minus_one == -1 else rounded
    if np.isinf(infinity):
        return np.where(np.isfinite(cast), rounded, cast)
    if np.isnan(nan):
        return np.where(np.isfinite(x), rounded, np.nan)
    return np.where(np.isnan(x), 0, rounded)


def awkward_values(target, source):
    """Values in every gap of the target, their ends, and bit patterns of all kinds."""
    rng, grid = np.random.default_rng(0), magnitudes(target)
    gap = np.resize(np.arange(len(grid) - 1), 2**15)
    between = grid[gap] + rng.random(len(gap)) * np.diff(grid)[gap]
    tiny = grid[1] * 2.0 ** rng.uniform(-14, 1, 2**13)
    huge = grid[-1] + (grid[-1] - grid[-2]) * np.arange(17) / 8
    with np.errstate(over="ignore"):
        sizes = np.r_[between, tiny, huge, grid[gap], grid[-1], np.inf, np.nan].astype(source)
    patterns = np.frombuffer(rng.bytes(2**14 * sizes.itemsize), source)
    # NaNs whose payload lies wholly in the bits that are dropped, or fills them.
    infinity = np.array([np.inf], source).view(f"uint{8 * sizes.itemsize}")
    return np.r_[
        sizes, -sizes, patterns, (infinity + 1).view(source), (~(0 * infinity)).view(source)
    ]


@pytest.mark.parametrize("source", ["float32", pytest.param("float64", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("dtype", NARROW)
def test_floats_round_to_a_neighbour_with_the_exact_chance(dtype, source):
    x = awkward_values(dtype, source)
    with jax.enable_x64(source == "float64"):
        rounded = keyrng.stochastic_round(KEY, x, dtype)
    assert rounded.dtype == dtype
    np.testing.assert_array_equal(wide(rounded), expected_float(KEY, x, dtype))
    if np.signbit(wide(np.array(-0.0).astype(dtype))) and dtype != "float8_e8m0fnu":
        is_number = ~np.isnan(wide(rounded)) & ~np.isnan(x)
        assert (np.signbit(wide(rounded)) == np.signbit(x))[is_number].all()


def test_every_backend_gives_the_same_bfloat16(key):
    x = awkward_values("bfloat16", "float32")
    with use_backend("jnp"):
        expected = np.asarray(keyrng.stochastic_round(key, x, "bfloat16"))
    np.testing.assert_array_equal(wide(expected), expected_float(key, x, "bfloat16"))
    with use_backend("native"):
        for _ in each_isa():
            rounded = np.asarray(keyrng.stochastic_round(key, x, "bfloat16"))
            assert_same(rounded.view(np.uint16), expected.view(np.uint16))


@pytest.mark.parametrize(
    "source, dtype",
    [
        ("bfloat16", "float16"),
        ("bfloat16", "float8_e8m0fnu"),
        ("bfloat16", "bfloat16"),
        ("float16", "bfloat16"),
        ("float16", "float8_e5m2"),
        ("float8_e5m2", "float8_e4m3fn"),
        ("float8_e8m0fnu", "bfloat16"),
    ],
)
def test_every_narrow_input(source, dtype):
    x = every_value(source)
    traced = jax.jit(lambda x: keyrng.stochastic_round(KEY, x, dtype))(x)
    for rounded in (traced, keyrng.stochastic_round(KEY, x, dtype)):
        np.testing.assert_array_equal(wide(rounded), expected_float(KEY, x, dtype))


@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_a_cast_just_before_is_not_skipped(half):
    x = np.linspace(100, 120, 4096, dtype=np.float32)
    rounded = jax.jit(lambda x: keyrng.stochastic_round(KEY, x.astype(half), "int8"))(x)
    assert_same(rounded, keyrng.stochastic_round(KEY, x.astype(half), "int8"))


def test_float64_rounds_to_float32(x64):
    x = np.array([1 + 2.0**-25, -(2.0**-151), 2.0**-149, 1e39, np.nan])
    rounded = wide(keyrng.stochastic_round(KEY, np.tile(x, (2**14, 1)), "float32"))
    assert set(rounded[:, 0]) == {1, 1 + 2.0**-23}
    np.testing.assert_allclose((rounded[:, :2] - [1, 0]).mean(0), x[:2] - [1, 0], rtol=0.06)
    np.testing.assert_array_equal(rounded[:, 2:], np.tile([2.0**-149, np.inf, np.nan], (2**14, 1)))


@pytest.mark.parametrize(
    "dtype, source",
    [(dtype, "float32") for dtype in WHOLE]
    + [(d, "float64") for d in ("int32", "int64", "uint64")],
)
def test_integers_round_and_saturate(dtype, source):
    limits, rng = jnp.iinfo(dtype), np.random.default_rng(0)
    ends = np.add.outer([float(limits.min), float(limits.max)], np.linspace(-2, 2, 101)).ravel()
    spread = rng.normal(size=4000) * 2.0 ** rng.uniform(-10, limits.bits + 2, 4000)
    x = np.r_[ends, spread, 1e38, -1e38, 1e-40, np.inf, -np.inf, np.nan].astype(source)
    x = np.r_[x, np.nextafter(x, 0)]
    with jax.enable_x64("64" in dtype + source):
        rounded = keyrng.stochastic_round(KEY, x, dtype)
    share, whole = np.modf(np.nan_to_num(wide(x)))
    unbounded = whole + np.sign(share) * moves_out(KEY, abs(share))
    assert rounded.dtype == dtype
    assert rounded.tolist() == [min(max(int(v), limits.min), limits.max) for v in unbounded]


@given(st.lists(st.integers(-(2**31), 2**31 - 1), min_size=4, max_size=4))
def test_integer_input_stays_exact(numbers):
    x = jnp.array(numbers, np.int32)
    assert keyrng.stochastic_round(KEY, x, "uint32").tolist() == [max(n, 0) for n in numbers]
    assert keyrng.stochastic_round(KEY, x, "int4").tolist() == np.clip(numbers, -8, 7).tolist()


def test_input_as_users_give_it():
    assert keyrng.stochastic_round(KEY, [2**40, 2**24 + 1], int).tolist() == [2**31 - 1, 2**24 + 1]
    assert keyrng.stochastic_round(KEY, 2**40, jnp.bfloat16) == 2.0**40
    assert keyrng.stochastic_round(KEY, 1e300, "float16") == np.inf
    assert keyrng.stochastic_round(KEY, jnp.array([True, False]), "float16").tolist() == [1, 0]
    assert keyrng.stochastic_round(KEY, np.float16(0.1), "float32") == np.float32(np.float16(0.1))
    assert keyrng.stochastic_round(KEY, np.zeros((0, 3)), "bfloat16").shape == (0, 3)
    assert keyrng.stochastic_round(jax.random.key(0, impl="rbg"), 2.5, "int8").item() in (2, 3)


@pytest.mark.parametrize(
    "x, dtype, name", [(1.0, None, "dtype"), (1.0, bool, "dtype"), (1j, "float16", "x")]
)
def test_errors_name_the_argument(x, dtype, name):
    with pytest.raises(TypeError, match=f"^{name} must"):
        keyrng.stochastic_round(KEY, x, dtype)


@pytest.mark.one_generator
@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_offset_continues_a_longer_array(key, dtype):
    x = np.linspace(-9, 9, 600, dtype=np.float32).reshape(6, 100)
    rest = jax.jit(lambda offset: keyrng.stochastic_round(key, x[2:], dtype, offset=offset))(200)
    assert_same(rest, keyrng.stochastic_round(key, x, dtype)[2:])


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn"])
def test_gradients_pass_straight_through(dtype):
    x, weights = np.float32([0.3, -1e-30, 1e30, 2]), np.float32([1, -2, 0.5, 3])

    def total(x):
        return (weights * keyrng.stochastic_round(KEY, x, dtype).astype(np.float32)).sum()

    assert_same(jax.grad(total)(x), weights)
    assert_same(jax.jacfwd(total)(x), weights)
    curvature = jax.hessian(lambda x: total(x * x))(x)
    assert_same(curvature, np.diag(2 * weights))


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
@pytest.mark.parametrize("axis_type", [AxisType.Explicit, AxisType.Auto])
def test_each_device_rounds_its_own_shard(dtype, axis_type):
    x = np.linspace(-9, 9, 1024, dtype=np.float32).reshape(8, 128)
    expected = keyrng.stochastic_round(KEY, x, dtype)
    mesh = jax.make_mesh((4,), ("x",), (axis_type,), devices=jax.devices("cpu")[:4])
    with jax.set_mesh(mesh):
        sharded = jax.device_put(x, PartitionSpec(None, "x"))
        program = jax.jit(lambda x: keyrng.stochastic_round(KEY, x, dtype)).lower(sharded).compile()
        followed = program(sharded)
        placed = keyrng.stochastic_round(KEY, x, dtype, out_sharding=PartitionSpec("x"))
    assert not any(name in program.as_text() for name in ("all-", "collective-", "[8,128]"))
    for rounded, shard in ((followed, (8, 32)), (placed, (2, 128))):
        assert rounded.sharding.shard_shape(x.shape) == shard
        assert_same(rounded, expected)


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_debugging_tools_raise_no_alarm(dtype):
    x = jnp.array([np.inf, 0.3, -np.inf])
    with jax.debug_nans(), jax.disable_jit(), jax.transfer_guard("disallow"):
        plain = keyrng.stochastic_round(KEY, x, dtype)
    check = checkify.checkify(
        lambda x: keyrng.stochastic_round(KEY, x, dtype), checkify.float_checks
    )
    error, checked = check(x)
    assert error.get() is None
    assert_same(checked, plain)
