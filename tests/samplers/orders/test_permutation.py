"""permutation and permuted_index: a bijection at every size, and a uniform one."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import keyrng
from tests.support import assert_same, each_isa, host, use_backend

pytestmark = pytest.mark.one_generator


def orders(key, n, count):
    return host(jax.vmap(lambda key: keyrng.permutation(key, n))(keyrng.split(key, count)))


def assert_even(counts):
    assert 1e-5 < stats.chisquare(np.ravel(counts)).pvalue < 1 - 1e-5


def parities(orders):
    """The parity of the number of swaps that sort each row."""
    orders, rows = orders.copy(), np.arange(len(orders))
    swaps = np.zeros(len(orders), int)
    for position in range(orders.shape[1]):
        found = (orders == position).argmax(axis=1)
        swaps += found != position
        orders[rows, found] = orders[:, position]
        orders[:, position] = position
    return swaps % 2


@pytest.mark.parametrize("n", [0, 1, 64, 65, 1000, 2**17 + 1])
def test_every_backend_gives_one_bijection(key, n):
    with use_backend("jnp"):
        expected = host(keyrng.permutation(key, n))
    assert_same(np.sort(expected), np.arange(n, dtype=np.int32))
    with use_backend("native"):
        for _ in each_isa():
            assert_same(keyrng.permutation(key, n), expected)


@pytest.mark.parametrize("n", range(2, 7))
def test_all_orders_are_equally_likely(key, n):
    _, counts = np.unique(orders(key, n, 100_000) @ n ** np.arange(n), return_counts=True)
    assert len(counts) == math.factorial(n)
    assert_even(counts)


@pytest.mark.thorough
@pytest.mark.parametrize("n", [8, 17, 64, 65, 128, 129, 256, 257])
def test_parity_and_pairs_are_even(n):
    drawn = orders(keyrng.key(n), n, 2**25 // n + 5 * n * n)
    assert_even(np.bincount(parities(drawn[:4000])))
    for first, second in [(0, 1), (0, n // 2), (n - 2, n - 1), (3, 3 + 2 ** (n.bit_length() // 2))]:
        pairs = np.bincount(drawn[:, first] * n + drawn[:, second], minlength=n * n)
        assert_even(pairs.reshape(n, n)[~np.eye(n, dtype=bool)])


@pytest.mark.parametrize("n", [2**20, 10**9, 2**32, 2**62])
def test_neighbours_part_ways_in_long_orders(key, n, x64):
    entries = host(keyrng.permuted_index(key, np.arange(2**16), n))
    assert len(np.unique(entries)) == len(entries)
    assert 0 <= entries.min() <= entries.max() < n
    for digits in (entries * (32 / n)).astype(int), entries % 32:
        assert_even(np.bincount(digits[::2] * 32 + digits[1::2]))


@jax.jit
def traced_entries(key, index, n):
    return keyrng.permuted_index(key, index, n)


@pytest.mark.thorough
@given(n=st.integers(1, 200) | st.integers(1, 3000))
def test_a_traced_size_gives_a_bijection(key, backend, n):
    entries = host(traced_entries(key, np.arange(-1, 3001), n))
    assert sorted(entries[1 : n + 1]) == list(range(n))
    assert set(entries[n + 1 :]) == {entries[0]} == {-1}


@pytest.mark.thorough
@pytest.mark.parametrize("n", [5, 1000])
def test_permuted_index_picks_from_permutation(key, n, backend):
    order, index = host(keyrng.permutation(key, n)), np.array([[4, 0], [n - 1, 2]])
    assert_same(keyrng.permuted_index(key, index.tolist(), np.int64(n)), order[index])
    assert_same(traced_entries(key, index, n), order[index])
    assert_same(jax.vmap(lambda i: keyrng.permuted_index(key, i, n))(index[1]), order[index[1]])
    assert_same(keyrng.choice(key, n, (2, 2), replace=False), order[:4].reshape(2, 2))
    with jax.enable_x64(True):
        assert_same(traced_entries(key, index, n), order[index].astype(np.int64))


@pytest.mark.thorough
def test_keys_and_sizes_under_vmap(key, backend):
    keys, sizes = keyrng.split(key, 3), np.int32([7, 100, 10**9])
    expected = [traced_entries(k, np.arange(7), n) for k, n in zip(keys, sizes, strict=True)]
    assert_same(
        jax.vmap(traced_entries, (0, None, 0))(keys, np.arange(7), sizes), np.stack(expected)
    )


@pytest.mark.thorough
def test_sizes_beyond_int32(key, backend):
    index = [0, 2**31, 2**32 - 6]
    narrow = keyrng.permuted_index(key, index, 2**32 - 5)
    assert narrow.dtype == np.uint32
    with jax.enable_x64(True):
        assert traced_entries(key, np.array(index), 2**32 - 5).tolist() == narrow.tolist()
        assert traced_entries(key, np.array(index), 2**63 - 1).tolist() == [-1] * 3


def test_arrays_are_shuffled_along_an_axis(key):
    x = np.arange(3 * 70 * 2, dtype=np.float32).reshape(3, 70, 2)
    assert_same(keyrng.permutation(key, x, axis=-2), x[:, host(keyrng.permutation(key, 70))])
    lines = host(keyrng.permutation(key, x, axis=1, independent=True))
    assert_same(np.sort(lines, axis=1), x)
    assert len({tuple(order) for order in np.moveaxis(lines.argsort(1), 1, -1).reshape(6, 70)}) == 6
    assert_same(keyrng.permutation(key, [5, 6, 7]), keyrng.permutation(key, 3) + 5)


def test_a_shuffle_is_differentiable(key):
    weights = jnp.arange(5.0)
    gradient = jax.grad(lambda x: keyrng.permutation(key, x) @ weights)(jnp.ones(5))
    assert_same(gradient[keyrng.permutation(key, 5)], weights)


def test_export_with_a_symbolic_length():
    key, x = keyrng.key(0), jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.int32)
    exported = jax.export.export(jax.jit(keyrng.permutation))(key, x)
    for n in (5, 1000):
        assert_same(exported.call(key, np.arange(n, dtype=np.int32)), keyrng.permutation(key, n))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda k: keyrng.permutation(k, -1), ValueError, "x must not be negative"),
        (lambda k: keyrng.permutation(k, 2.5), TypeError, "x must be made of integers"),
        (lambda k: keyrng.permutation(k, ["a", "b"]), TypeError, "x must"),
        (lambda k: keyrng.permutation(k, [2**40, 1]), ValueError, "x must fit in int32"),
        (lambda k: keyrng.permutation(k, [1, 2], axis=1), ValueError, "axis must lie in"),
        (lambda k: jax.jit(keyrng.permutation)(k, 5), TypeError, "x must be known at trace time"),
        (lambda k: keyrng.permuted_index(k, 5, 5), ValueError, r"index must lie in \[0, 5\)"),
        (lambda k: keyrng.permuted_index(k, [-1], 5), ValueError, "index must lie in"),
        (lambda k: keyrng.permuted_index(k, 1.0, 5), TypeError, "index must be an integer"),
        (lambda k: keyrng.permuted_index(k, 0, 0), ValueError, "n must be at least 1"),
        (lambda k: keyrng.permuted_index(k, 0, 1e9), TypeError, "n must be an integer"),
        (lambda k: keyrng.permuted_index(k, 0, 2**33), ValueError, "needs 64-bit mode"),
        (lambda k: keyrng.permuted_index(k, 0, 2**63), ValueError, r"at most 2\*\*62"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(keyrng.key(0))
