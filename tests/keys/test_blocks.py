"""The block functions and the streams built on them, against randomgen and jax.random."""

import jax
import numpy as np
import pytest
import randomgen
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special

import keyrng
from tests.support import assert_close, assert_same, host


def number(words):
    return sum(int(word) << 32 * i for i, word in enumerate(words))


def reference(family, key, counter):
    """randomgen's block at a counter. It steps its counter before each block."""
    width = len(counter)
    before = (number(counter) - 1) % 2 ** (32 * width)
    generator = family(key=number(key), counter=before, number=width, width=32)
    return generator.random_raw(width).astype(np.uint32)


def philox_block(key, high, low):
    words = host(key)
    return reference(randomgen.Philox, words[:2], [low, high, *words[2:]])


@pytest.mark.parametrize(
    ("block", "family", "width"),
    [(keyrng.threefry2x32, randomgen.ThreeFry, 2), (keyrng.philox4x32, randomgen.Philox, 4)],
)
@given(data=st.data())
def test_blocks_match_randomgen(block, family, width, backend, data):
    keys = data.draw(arrays(np.uint32, (3, 1, 2)))
    counters = data.draw(arrays(np.uint32, (7, width)))
    expected = [[reference(family, key, counter) for counter in counters] for (key,) in keys]
    assert_same(block(keys, counters), np.array(expected))


def test_fewer_rounds_follow_the_definition():
    # One round by hand. ThreeFry adds the key, then adds and rotates by 13.
    assert keyrng.threefry2x32([1, 2], [3, 4], rounds=0).tolist() == [4, 6]
    assert keyrng.threefry2x32([1, 2], [3, 4], rounds=1).tolist() == [10, (6 << 13) ^ 10]
    first, second = divmod(5 * 0xD2511F53, 2**32), divmod(7 * 0xCD9E8D57, 2**32)
    expected = [second[0] ^ 6 ^ 1, second[1], first[0] ^ 8 ^ 2, first[1]]
    assert keyrng.philox4x32([1, 2], [5, 6, 7, 8], rounds=1).tolist() == expected


def test_philox_is_the_standard_stream(backend, x64):
    key = keyrng.key(20111115, "philox")
    words = host(keyrng.bits(key, (10_000,), "uint32"))
    assert words[-1] == 1955073260  # required of std::philox4x32 by C++26
    generator = randomgen.Philox(key=20111115, counter=2**128 - 1, number=4, width=32)
    assert_same(words, generator.random_raw(10_000).astype(np.uint32))
    assert_same(keyrng.bits(key, (5000,), "uint64"), words.view("<u8"))
    assert_same(keyrng.bits(key, (10_000,), "uint8"), words.astype(np.uint8))


def test_philox_counter_space(backend):
    key = keyrng.split(keyrng.key(5, "philox"))[1]
    assert_same(keyrng.bits(key, (4,), offset=2**62 + 8), philox_block(key, 2**28, 2))
    assert_same(keyrng.split(key, 4)[3], philox_block(key, 0x40000000, 3))
    assert_same(keyrng.fold_in(key, 3), philox_block(key, 0x80000000, 3))
    chained = philox_block(philox_block(key, 0xC0000001, 9), 0xC0000001, 3)
    assert_same(keyrng.fold_in(key, 9 * 2**32 + 3), chained)


def test_threefry_offsets_are_counters(backend):
    key = keyrng.key(5)
    blocks = [reference(randomgen.ThreeFry, host(key), c) for c in ([6, 2**32 - 1], [7, 0])]
    expected = np.bitwise_xor.reduce(blocks, axis=1)
    assert_same(keyrng.bits(key, (2,), offset=7 * 2**32 - 1), expected)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
@pytest.mark.one_generator
def test_bits_belong_to_the_key(key, dtype, backend, x64):
    assert_same(keyrng.bits(key, (3, 67), dtype), jax.random.bits(key, (3, 67), dtype))


@given(seed=st.integers(0, 2**32 - 1), data=st.integers(0, 2**32 - 1))
def test_keys_equal_those_of_jax(impl, backend, seed, data):
    key = keyrng.key(seed, impl)
    assert_same(key, jax.random.key(np.uint32(seed), dtype=key.dtype))
    assert_same(keyrng.split(key, (2, 19)), jax.random.split(key, (2, 19)))
    assert_same(keyrng.fold_in(key, data), jax.random.fold_in(key, np.uint32(data)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_threefry_floats_equal_those_of_jax(dtype, backend, x64):
    key, shape = keyrng.key(7), (50_000,)
    assert_same(keyrng.uniform(key, shape, dtype), jax.random.uniform(key, shape, dtype))
    assert_close(*(lib.uniform(key, shape, dtype, -2, 5) for lib in (keyrng, jax.random)), 7)
    # Normals agree up to JAX's own error, which is measured against SciPy.
    ours, theirs = (host(lib.normal(key, shape, dtype)) for lib in (keyrng, jax.random))
    units = jax.random.uniform(key, shape, dtype, np.nextafter(*np.array([-1, 0], dtype)), 1)
    exact = np.sqrt(2) * special.erfinv(host(units).astype(np.float64))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    assert (abs(ours - theirs) <= abs(theirs - exact) + 8 * np.spacing(abs(ours))).all()


@pytest.mark.parametrize("partitionable", [True, False])
def test_no_flag_changes_the_stream(partitionable):
    with jax.threefry_partitionable(True):
        expected = jax.random.split(jax.random.key(0))
    with jax.threefry_partitionable(partitionable), jax.default_prng_impl("rbg"):
        assert keyrng.uniform(keyrng.key(0)) == pytest.approx(0.947667, abs=1e-6)
        assert_same(keyrng.split(keyrng.key(0)), expected)
