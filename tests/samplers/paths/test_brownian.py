"""One key is one Brownian path, whatever is asked of it."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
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


def test_the_jnp_form_has_no_loop_of_unknown_length():
    with keyrng.backend("jnp"):
        program = jax.jit(lambda t, tol: keyrng.brownian(KEY, 0, t, tol=tol)).lower(0.5, 0.1)
    loops = [line for line in program.compile().as_text().splitlines() if " while(" in line]
    assert loops and all("known_trip_count" in line for line in loops)


def test_the_key_may_be_used_again():
    with jax.debug_key_reuse(True):
        jax.make_jaxpr(lambda key: keyrng.brownian(key, 0, 0.5) + keyrng.brownian(key, 0.5, 1))(KEY)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"t1": 1.5}, ValueError, "t1 must lie within the span"),
        ({"tol": 1e-8}, ValueError, r"tol must be at least 2\*\*-24 of the span.*float64"),
        ({"tol": 0}, ValueError, "tol must be at least"),
        ({"tol": np.nan}, ValueError, "tol must be at least"),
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
    assert np.isnan(w[:, 0]).tolist() == [False, True, True, True, True, False]
