"""One key is one Brownian path, whatever is asked of it."""

import functools
import itertools
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from scipy import stats

import keyrng
from tests.support import assert_same, host

KEY = keyrng.key(8)
SPAN = (-1.0, 2.5)
COUNT = 2**16
DTYPES = pytest.mark.parametrize(
    "dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.thorough)]
)


@functools.partial(jax.jit, static_argnums=(3, 4))
def pieces(t0, t1, tol, count, dtype):
    return keyrng.brownian(KEY, t0, t1, count, dtype, span=SPAN, tol=tol, levy_area=True)


def wide_pieces(t0, t1, tol, count, dtype):
    with jax.enable_x64(dtype == np.float64):
        times = (np.asarray(x, dtype) for x in (t0, t1, tol))
        return [host(x).astype(float) for x in pieces(*times, count, dtype)]


@DTYPES
@given(
    times=st.lists(
        st.floats(*SPAN, width=32) | st.sampled_from([*SPAN, 0.75]), min_size=3, max_size=3
    ),
    tol=st.sampled_from([9.0, 0.2, 1e-3, 1e-6]),
)
def test_increments_and_areas_add_up_by_chens_relation(dtype, times, tol):
    s, t, u = times
    (w_st, w_tu, w_su), (h_st, h_tu, h_su) = wide_pieces([s, t, s], [t, u, u], tol, 50, dtype)
    bound = 128 * np.finfo(dtype).eps * (SPAN[1] - SPAN[0]) ** 0.5
    np.testing.assert_allclose(w_st + w_tu, w_su, rtol=0, atol=bound)
    joined = (t - s) * h_st + (u - t) * h_tu + ((u - t) * w_st - (t - s) * w_tu) / 2
    np.testing.assert_allclose(joined, (u - s) * h_su, rtol=0, atol=bound * (SPAN[1] - SPAN[0]))


def exact_covariance(intervals):
    """Of each W and then each H. Both are integrals of white noise against a linear weight."""
    nodes, weights = np.polynomial.legendre.leggauss(2)
    edges = np.unique(intervals)
    t = ((edges[:-1] + edges[1:])[:, None] + np.diff(edges)[:, None] * nodes).ravel() / 2
    dt = (np.diff(edges)[:, None] * weights).ravel() / 2
    inside = [(a < t) & (t < b) for a, b in intervals]
    levers = [((a + b) / 2 - t) / (b - a) for a, b in intervals]
    kernels = np.concatenate([inside, np.multiply(inside, levers)])
    return kernels * dt @ kernels.T


def assert_covariance(draws, expected):
    deviations = np.sqrt(np.diag(expected))
    errors = (draws @ draws.T / draws.shape[1] - expected) / np.outer(deviations, deviations)
    assert abs(errors).max() < 5 * (2 / draws.shape[1]) ** 0.5


@DTYPES
@pytest.mark.parametrize("tol", [0.5, 1e-4])
def test_the_joint_law_at_times_that_are_not_dyadic(dtype, tol):
    """At the coarse tolerance each time has a leaf of its own. Some intervals are disjoint."""
    intervals = np.array(list(itertools.combinations([-0.9, -0.2, 0.37, 1.01, 2.41], 2)))
    draws = np.concatenate(wide_pieces(*intervals.T, tol, COUNT, dtype))
    assert_covariance(draws, exact_covariance(intervals))
    mixture = np.arange(20) % 3 - 0.5
    deviation = (mixture @ exact_covariance(intervals) @ mixture) ** 0.5
    assert stats.kstest(mixture @ draws / deviation, "norm").pvalue > 1e-6


def test_components_and_keys_are_independent(key):
    def path(key):
        return jnp.concatenate(keyrng.brownian(key, 0.1, 0.35, 3, tol=2**-9, levy_area=True))

    draws = host(jax.vmap(jax.vmap(path))(keyrng.split(key, (COUNT, 2)))).reshape(COUNT, -1).T
    assert_covariance(draws.astype(float), np.diag(np.tile(np.repeat([1 / 4, 1 / 48], 3), 2)))


@pytest.mark.parametrize("span", [(0, 1), (0.1, 1000.7)], ids=str)
def test_a_short_increment_late_in_the_span_keeps_its_accuracy_in_float32(span):
    """Float64 draws the same path. A difference of two values of it would be off by 1e-4."""
    span = np.float32(span)
    times = span[1] * np.float32([1 - 2**-17, 1 - 2**-18])
    draw = functools.partial(keyrng.brownian, KEY, *times, 10**4, span=span, tol=span[1] * 2**-21)
    single = host(draw("float32"))
    with jax.enable_x64(True):
        double = host(draw("float64"))
    assert np.median(abs(single - double)) < 1e-5 * double.std()
    assert abs(single.var() / np.diff(times)[0] - 1) < 0.06


def test_a_finer_tolerance_refines_the_same_path():
    tol = 3.5 * 2.0 ** -np.array([[3], [4], [11], [24]])
    grid = np.linspace(*SPAN, 9)
    for values in wide_pieces(grid[:-1], grid[1:], tol, 99, np.float32):
        assert (values == values[0]).all()
    w, _ = wide_pieces(SPAN[0], 0.3, tol[:, 0], 10**4, np.float32)
    assert ((w[:3] - w[3]).std(1) < tol[:3, 0] ** 0.5).all()


@pytest.mark.thorough
def test_the_area_leaves_the_increment_as_it_is_and_ignores_the_direction(backend):
    draw = functools.partial(keyrng.brownian, KEY, shape=(2, 3), tol=0.01)
    w, h = draw([0.2, 0.9], [0.9, 0.2], levy_area=True)
    assert w.shape == (2, 2, 3)
    assert_same(w[0], -w[1])
    assert_same(h[0], h[1])
    np.testing.assert_allclose(draw(0.2, 0.9), w[0], atol=1e-6)


@pytest.mark.thorough
def test_float64_resolves_what_float32_cannot(x64):
    t0, t1 = 0.7, 0.7 + 1e-13
    assert abs(keyrng.brownian(KEY, t0, t1, COUNT).var() / (t1 - t0) - 1) < 0.03


def assert_independent_steps(times, **options):
    """Two steps and their areas have the exact law, and the steps add up."""
    s, t, u = times
    w, h = keyrng.brownian(KEY, [s, t, s], [t, u, u], 2**13, levy_area=True, **options)
    first, second = (
        float(Fraction(b.item()) - Fraction(a.item())) for a, b in np.array([[s, t], [t, u]])
    )
    w, h = (host(x).astype(float) / first**0.5 for x in (w, h))
    ratio = second / first
    assert_covariance(np.concatenate([w[:2], h[:2]]), np.diag([1, ratio, 1 / 12, ratio / 12]))
    np.testing.assert_allclose(w[0] + w[1], w[2], rtol=0, atol=1e-3)


def neighbours(t, dtype):
    after = np.nextafter(dtype(t), dtype(np.inf))
    return dtype(t), after, np.nextafter(after, dtype(np.inf))


SPANS = [(0, 1), (0, 1000), (0, 1e20), (-1, 1), (-1, 2), (-1000.3, 0.1), (-7, 0), (-1e-9, 3)]


@example(span=(0, 1), side=True, power=-0.5)
@given(span=st.sampled_from(SPANS), side=st.booleans(), power=st.floats(-28, -0.01))
def test_by_default_neighbouring_floats_have_the_exact_law(span, side, power):
    t = (span[side] or span[not side]) * 10**power
    assume(abs(t) > 1e-29)
    assert_independent_steps(neighbours(t, np.float32), span=span)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("dtype", "t", "span"),
    [
        ("float32", 0.3, (0, 1000)),
        ("float32", -1e-9, (-1, 2)),
        ("float32", 1e-25, (0, 1)),
        ("float64", 1e-3, (0, 1000)),
        ("float64", -1e-40, (-1, 2)),
        ("float64", 1e-280, (0, 1)),
    ],
)
def test_by_default_neighbouring_doubles_have_the_exact_law(x64, dtype, t, span):
    assert_independent_steps(neighbours(t, np.float64), span=span, dtype=dtype)


@pytest.mark.parametrize("is_traced", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_any_tolerance_is_honoured(is_traced):
    for t, step, tol in (1e-3, 1e-3, 1e-4), (1e-20, 1e-22, 1e-23), (1e-3, 1e-5, 1e-37):

        def draw(tol, t=t, step=step):
            return keyrng.brownian(
                KEY, [t, t + step], [t + step, t + 2 * step], COUNT, span=(0, 1e5), tol=tol
            )

        draws = host((jax.jit(draw) if is_traced else draw)(tol)).astype(float)
        assert_covariance(draws / step**0.5, np.eye(2))


@pytest.mark.parametrize(
    ("times", "span", "tol"),
    [
        ((1.7e9 + 10, 1.7e9 + 20, 1.7e9 + 25), (1.7e9, 1.7e9 + 3600), 1.0),
        ((1.7e9 + 3590, 1.7e9 + 3595, 1.7e9 + 3600), (1.7e9, 1.7e9 + 3600), 1.0),
        ((1.7e9 + 63.999, 1.7e9 + 64, 1.7e9 + 64.001), (1.7e9 + 5, 1.7e9 + 65), None),
        ((-1.7e9 + 10, -1.7e9 + 20, -1.7e9 + 25), (-1.7e9, 0), 1.0),
        ((1 + 1e-8, 1 + 2e-8, 1 + 3e-8), (1, 4), 1e-9),
        ((1_700_000_010, 1_700_000_011, 1_700_000_013), (0, 2**31 - 1), None),
        (tuple(17 * 10**17 + t for t in (10, 20, 21)), (17 * 10**17, 17 * 10**17 + 60), None),
    ],
)
def test_times_are_measured_from_the_start_before_they_are_rounded(times, span, tol):
    assert_independent_steps(times, span=span, tol=tol)


@pytest.mark.thorough
def test_traced_integers_are_as_exact_as_known_ones():
    def draw(t0, t1, begin):
        return keyrng.brownian(KEY, t0, t1, COUNT, span=(begin, 1_700_000_060), tol=1)

    times = 1_700_000_010, 1_700_000_020, 1_700_000_001
    assert abs(draw(*times).var() / 10 - 1) < 0.03
    assert_same(jax.jit(draw)(*times), draw(*times))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_end_of_the_span_may_come_in_a_narrower_dtype(x64, dtype):
    def draw(t):
        return keyrng.brownian(KEY, 0, t, 5, span=(0, 0.3), tol=0.01)

    assert_same(draw(dtype(0.3)), draw(0.3))
    assert_same(jax.jit(draw)(dtype(0.3)), draw(0.3))


@pytest.mark.thorough
def test_deep_down_the_backends_and_the_dtypes_draw_one_path(x64):
    t = np.float32([1e-3, 1e-9, 1e-22, 1e-30])

    def draw(backend, dtype):
        with keyrng.backend(backend):
            values = keyrng.brownian(KEY, t, t * np.float32(1.001), 99, dtype, span=(0, 7))
        return host(values) / np.sqrt(t / 1000)[:, None]

    single = draw("auto", "float32")
    np.testing.assert_allclose(draw("jnp", "float32"), single, atol=1e-4)
    assert np.median(abs(draw("auto", "float64") - single), axis=1).max() < 1e-4


def test_the_jnp_form_of_the_top_levels_has_no_loop_of_unknown_length():
    with keyrng.backend("jnp"):
        program = jax.jit(lambda t: keyrng.brownian(KEY, 0, t, tol=1e-6)).lower(0.5)
    loops = [line for line in program.compile().as_text().splitlines() if " while(" in line]
    assert loops and all("known_trip_count" in line for line in loops)


def test_the_key_may_be_used_again():
    with jax.debug_key_reuse(True):
        jax.make_jaxpr(lambda key: keyrng.brownian(key, 0, 0.5) + keyrng.brownian(key, 0.5, 1))(KEY)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"t1": 1.5}, ValueError, "t1 must lie within the span"),
        ({"t0": 1e6, "t1": 1e6 + 1.9, "span": (1e6, 1e6 + 1)}, ValueError, "t1 must lie within"),
        ({"t0": np.float32(999_999.5), "span": (1e6, 1e6 + 1)}, ValueError, "t0 must lie within"),
        ({"tol": 0}, ValueError, "tol must be positive"),
        ({"tol": np.nan}, ValueError, "tol must be positive"),
        ({"span": (1, 1)}, ValueError, "span must run from"),
        ({"span": (0, np.inf)}, ValueError, "span must run from"),
        ({"span": 1.0}, ValueError, "span must be a pair"),
        ({"t0": [0, 0], "t1": [1, 1, 1]}, ValueError, "cannot broadcast t0"),
        ({"shape": (2**16, 2**16)}, ValueError, "fewer than 2"),
        ({"levy_area": "space-time"}, TypeError, "levy_area must be True or False"),
    ],
)
def test_bad_input(change, error, message):
    with pytest.raises(error, match=message):
        keyrng.brownian(KEY, **{"t0": 0, "t1": 1} | change)


def test_an_invalid_traced_tolerance_gives_nan():
    w, _ = wide_pieces(0, 1, [0.1, 1e-9, 0, -1, np.nan, np.inf], 1, np.float32)
    assert np.isnan(w[:, 0]).tolist() == [False, False, True, True, True, False]
