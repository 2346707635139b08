"""sobol, against SciPy's points and against nested scrambling with real coins."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.experimental import checkify
from jax.sharding import AxisType, PartitionSpec
from scipy import stats
from scipy.stats import qmc

import keyrng
from keyrng._src.quasirandom import scrambling
from keyrng._src.quasirandom.directions import MAX_DIMENSIONS, direction_numbers
from tests.support import assert_same

pytestmark = [pytest.mark.one_generator, pytest.mark.filterwarnings("ignore:The balance")]
KEY = keyrng.key(13)


def replicates(key, count, shape, dtype="float32"):
    points = jax.jit(jax.vmap(lambda key: keyrng.sobol(key, shape, dtype)))(
        keyrng.split(key, count)
    )
    return np.asarray(points).astype(np.float64)


def owen_replicates(count, digits, dimensions):
    """2**digits of SciPy's points, scrambled with one coin for each string of leading digits."""
    rng = np.random.default_rng(0)
    cells = (qmc.Sobol(dimensions, scramble=False).random_base2(digits) * 2**digits).astype(int)
    scrambled = np.tile(cells, (count, 1, 1))
    for level in range(digits):
        coins = rng.integers(2, size=(count, 2**level, dimensions))
        flips = coins[:, cells >> (digits - level), np.arange(dimensions)]
        scrambled ^= flips << (digits - 1 - level)
    return (scrambled + rng.random(scrambled.shape)) / 2**digits


def smooth_errors(points):
    return (np.exp(points) / (np.e - 1)).prod(axis=-1).mean(axis=-1) - 1


def test_all_direction_numbers_are_scipys():
    # No public method reaches the late ones without computing billions of points.
    expected = qmc.Sobol(MAX_DIMENSIONS, scramble=False, bits=32)._sv
    assert_same(direction_numbers(MAX_DIMENSIONS), expected.T)


@pytest.mark.parametrize(
    "shape, offset",
    [((1, 1), 0), ((64, MAX_DIMENSIONS), 0), ((1000, 7), 37), ((1025, 3), 2**20 - 500)],
)
def test_unscrambled_points_are_scipys(shape, offset):
    engine = qmc.Sobol(shape[1], scramble=False)
    expected = (engine.fast_forward(offset) if offset else engine).random(shape[0])
    points = keyrng.sobol(KEY, shape, scramble=False, offset=offset)
    assert_same(points, expected.astype(np.float32))


@given(st.integers(0, 2**32 - 24))
def test_any_point_follows_from_its_index(offset):
    directions = qmc.Sobol(5, scramble=False, bits=32)._sv
    index = offset + np.arange(24)[:, None, None]
    words = np.bitwise_xor.reduce(((index ^ index >> 1) >> np.arange(32) & 1) * directions, axis=2)
    with jax.enable_x64(True):
        assert_same(keyrng.sobol(KEY, (24, 5), scramble=False, offset=offset), words / 2**32)
    truncated = keyrng.sobol(KEY, (24, 5), scramble=False, offset=offset)
    assert_same(truncated, np.float32((words >> 8) / 2**24))


@pytest.mark.parametrize("offset", [0, 3 * 2**10, 2**32 - 2**10])
def test_scrambled_points_are_a_net(key, offset):
    """Each coordinate is stratified, and the first 2 and 3 make nets with t = 0 and t = 1."""
    points = np.asarray(keyrng.sobol(key, (2**10, 300), offset=offset))
    assert (np.sort(np.floor(points * 2**10), axis=0) == np.arange(2**10)[:, None]).all()
    boxes = [(a, 10 - a) for a in range(11)]
    boxes += [(a, b, 9 - a - b) for a in range(10) for b in range(10 - a)]
    for digits in boxes:
        bins = [2**count for count in digits]
        counts, _ = np.histogramdd(points[:, : len(bins)], bins, [(0, 1)] * len(bins))
        assert (counts == 2**10 // counts.size).all(), digits


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_values_are_the_centres_of_the_dtypes_cells(dtype, x64):
    cells = 2.0 ** jnp.finfo(dtype).nmant
    finest = np.asarray(keyrng.sobol(KEY, (2**10, 4), "float64"))
    points = np.asarray(keyrng.sobol(KEY, (2**10, 4), dtype))
    assert_same(points.astype(np.float64), (np.floor(finest * cells) + 0.5) / cells)


def test_points_are_uniform_and_differ_independently_after_their_first_unequal_digit(key, x64):
    points = replicates(key, 2**13, (8, 2), "float64")
    digits = (points * 2**52).astype(np.int64)

    def assert_uniform(*parts):
        cells = functools.reduce(lambda cell, part: 16 * cell + (part & 15), parts, 0)
        assert stats.chisquare(np.bincount(cells, minlength=16 ** len(parts))).pvalue > 1e-6

    for shift in range(0, 48, 4):
        for point in (0, 5):
            assert_uniform(digits[:, point, 0] >> shift, digits[:, point, 0] >> shift + 4)
            assert_uniform(digits[:, point, 0] >> shift, digits[:, point, 1] >> shift)
        for other in (1, 3, 7):
            assert_uniform(digits[:, 0, 0] >> shift, digits[:, other, 0] >> shift)


@pytest.mark.thorough
@pytest.mark.parametrize("digits, dimensions", [(4, 1), (8, 1), (7, 3)])
def test_errors_are_distributed_as_under_owens_scrambling(key, digits, dimensions):
    ours = smooth_errors(replicates(key, 2**12, (2**digits, dimensions)))
    owens = smooth_errors(owen_replicates(2**12, digits, dimensions))
    assert stats.ttest_1samp(ours, 0).pvalue > 1e-4
    assert ours.std() / owens.std() == pytest.approx(1, abs=0.06)
    assert stats.kurtosis(ours) == pytest.approx(stats.kurtosis(owens), abs=0.5)
    assert stats.ks_2samp(ours, owens).pvalue > 1e-4


def test_four_points_whose_digits_sum_to_zero_flip_independently(key):
    """Under a linear scramble, the next digits of such points would sum to zero too."""
    points = replicates(key, 2**12, (16, 1))[:, :, 0]
    signs = 1 - 2 * (np.floor(points * 32) % 2)
    # The digits are linear in the index, so indices that sum to zero give such points.
    products = [
        (signs[:, 0] * signs[:, a] * signs[:, b] * signs[:, a ^ b]).mean()
        for a in range(1, 16)
        for b in range(1, a)
    ]
    assert np.abs(products).max() < 4.5 / len(points) ** 0.5


def test_errors_without_the_hash_would_be_told_apart(monkeypatch):
    monkeypatch.setattr(scrambling, "_ROUNDS", 0)
    jax.clear_caches()
    errors = smooth_errors(replicates(KEY, 2**10, (2**6, 1)))
    jax.clear_caches()
    assert stats.kurtosis(errors) > 10


def test_error_falls_near_the_power_of_three_halves(key):
    points, counts = replicates(key, 128, (2**13, 2)), 2 ** np.arange(6, 14)
    errors = [np.sqrt(np.mean(smooth_errors(points[:, :count]) ** 2)) for count in counts]
    # Theory gives n**-1.5 times the root of log n.
    assert -1.55 < np.polyfit(np.log(counts), np.log(errors), 1)[0] < -1.35


def test_offsets_and_fewer_dimensions_select_from_one_array(key):
    whole = np.asarray(keyrng.sobol(key, (2**10, 300)))
    draw = jax.jit(jax.vmap(lambda offset: keyrng.sobol(key, (96, 5), offset=offset)))
    offsets = np.array([0, 1, 31, 32, 777], np.int32)
    assert_same(draw(offsets), np.stack([whole[first : first + 96, :5] for first in offsets]))


def test_traced_offsets_beyond_the_sequence_give_nan():
    draw = jax.jit(lambda offset: keyrng.sobol(KEY, (4, 2), offset=offset))
    last = np.asarray(draw(np.uint32(2**32 - 2)))
    assert_same(last[:2], keyrng.sobol(KEY, (2, 2), offset=2**32 - 2))
    assert np.isnan(last[2:]).all() and np.isnan(draw(-4)).all()


@pytest.mark.thorough
@pytest.mark.parametrize("axis_type", [AxisType.Explicit, AxisType.Auto])
@pytest.mark.parametrize("count, spec", [(1024, ("x",)), (1000, ("x",)), (1024, (None, "x"))])
def test_each_device_computes_its_own_points(axis_type, count, spec):
    def draw(key, offset, sharding=None):
        return keyrng.sobol(key, (count, 8), offset=offset, out_sharding=sharding)

    expected = draw(KEY, 5)
    mesh = jax.make_mesh((4,), ("x",), (axis_type,), devices=jax.devices("cpu")[:4])
    with jax.set_mesh(mesh):
        program = jax.jit(draw, static_argnums=2).lower(KEY, 5, PartitionSpec(*spec)).compile()
        points = program(KEY, 5)
    assert points.addressable_shards[0].data.size == points.size // 4
    # Other counts may leave a cheap first step whole, inside the loop that slices it.
    assert count != 1024 or "[1024,8]" not in program.as_text()
    if spec == ("x",):
        assert not any(name in program.as_text() for name in ("all-", "collective-"))
    assert_same(points, expected)


def test_input_as_users_give_it():
    expected = keyrng.sobol(KEY, (4, 2), offset=3)
    given_loosely = keyrng.sobol(KEY, np.array([4, 2]), float, scramble=np.True_, offset=np.int8(3))
    assert_same(given_loosely, expected)
    assert_same(keyrng.sobol(keyrng.key_data(KEY), [4, 2], offset=jnp.array(3)), expected)
    assert keyrng.sobol(jax.random.key(0, impl="rbg"), (4, 2), offset=3).shape == (4, 2)
    for shape in ((0, 2), (4, 0)):
        assert keyrng.sobol(KEY, shape).shape == shape


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({"shape": 8}, ValueError, r"\(points, dimensions\)"),
        ({"shape": (2, 8, 3)}, ValueError, "vmap"),
        ({"shape": (8, MAX_DIMENSIONS + 1)}, ValueError, "at most 21201 dimensions"),
        ({"shape": (2**32 + 1, 1)}, ValueError, "shape"),
        ({"offset": -1}, ValueError, "offset"),
        ({"offset": 2**32 - 7}, ValueError, "offset"),
        ({"offset": 1.5}, TypeError, "offset"),
        ({"scramble": "no"}, TypeError, "scramble"),
        ({"dtype": "int32"}, TypeError, "dtype"),
    ],
)
def test_errors_name_the_argument(arguments, error, message):
    with pytest.raises(error, match=message):
        keyrng.sobol(KEY, **{"shape": (8, 2)} | arguments)


def test_debugging_tools_raise_no_alarm():
    with jax.debug_nans(), jax.disable_jit(), jax.transfer_guard("disallow"):
        plain = keyrng.sobol(KEY, (4, 2))
    error, checked = checkify.checkify(lambda: keyrng.sobol(KEY, (4, 2)), checkify.all_checks)()
    assert error.get() is None
    assert_same(checked, plain)


@pytest.mark.parametrize("scramble", [True, False])
def test_the_program_does_not_hold_the_points(scramble):
    draw = jax.jit(lambda key: keyrng.sobol(key, (2**20, 16), scramble=scramble))
    program = draw.lower(KEY).compile()
    assert len(program.runtime_executable().serialize()) < 2**20
    assert program.memory_analysis().temp_size_in_bytes < 2**20


@pytest.mark.parametrize("scramble", [False, True])
def test_a_negative_traced_offset_spoils_only_the_points_before_the_first(scramble):
    draw = functools.partial(keyrng.sobol, keyrng.key(1), scramble=scramble)
    points = np.asarray(jax.jit(lambda offset: draw((40, 3), offset=offset))(-2))
    assert np.isnan(points[:2]).all()
    np.testing.assert_array_equal(points[2:], draw((38, 3)))
