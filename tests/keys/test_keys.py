"""Seeds, derived keys, and the kinds of key that samplers take."""

import hashlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keyrng
from tests.support import assert_same, host


def distinct(keys):
    return len({host(key).tobytes() for key in keys}) == len(keys)


def test_threefry_keys_have_the_dtype_of_jax():
    assert keyrng.key(0).dtype == jax.random.key(0).dtype
    assert keyrng.key_impl(keyrng.key(0)) == "threefry2x32"
    assert keyrng.key_impl(keyrng.key(0, "philox")) == "keyrng_philox"


@given(seed=st.integers(-(2**63), 2**64 - 1))
def test_seeds_are_taken_modulo_2_to_the_64(seed):
    high, low = divmod(seed % 2**64, 2**32)
    assert host(keyrng.key(seed)).tolist() == [high, low]
    assert host(keyrng.key(seed, "philox")).tolist() == [low, high, 0, 0]


@pytest.mark.parametrize("impl", ["threefry2x32", "philox", "rbg"])
def test_wide_seeds_are_not_cut_down(impl):
    assert distinct([keyrng.key(seed, impl) for seed in (1, 2**32 + 1, 2**40 + 1)])


@pytest.mark.parametrize("seed", [np.int8(-3), np.int32(-3), np.uint32(2**32 - 3), np.int64(2**40)])
def test_seeds_of_any_integer_type(impl, seed, x64):
    expected = keyrng.key(int(seed), impl)
    assert_same(keyrng.key(seed, impl), expected)
    assert_same(keyrng.key(jnp.asarray(seed), impl), expected)
    assert_same(jax.jit(lambda seed: keyrng.key(seed, impl))(seed), expected)


@pytest.mark.thorough
def test_fold_in_tells_all_data_apart(key):
    data = [0, 1, 49, np.int64(2**32 + 1), 2**32, 2**64 - 1, "", b"", "1", b"1", "1\0", "é", "e"]
    assert distinct([key, *(keyrng.fold_in(key, item) for item in data)])


@pytest.mark.parametrize("data", [0, 7, 2**32 - 1, 2**32, 2**64 - 1])
def test_fold_in_ignores_tracing_and_x64(key, data):
    expected = keyrng.fold_in(key, data)
    with jax.enable_x64(True):
        assert_same(jax.jit(keyrng.fold_in)(key, np.uint64(data)), expected)


def test_fold_in_of_a_traced_negative_integer_takes_its_bits(key):
    assert_same(jax.jit(keyrng.fold_in)(key, np.int32(-1)), keyrng.fold_in(key, 2**32 - 1))


@pytest.mark.parametrize(("data", "tag"), [("layer", 0xC0000002), (b"layer", 0xC0000003)])
def test_fold_in_of_text_chains_its_digest(data, tag):
    words = host(keyrng.key(3))
    for word in np.frombuffer(hashlib.sha256(b"layer").digest(), "<u4")[:4]:
        words = keyrng.threefry2x32(words, [tag, word])
    assert_same(keyrng.fold_in(keyrng.key(3), data), words)


def test_words_round_trip(key):
    keys = keyrng.split(key, (2, 3))
    words = keyrng.key_data(keys)
    for again in (
        keyrng.wrap_key_data(words, keyrng.key_impl(keys)),
        keyrng.wrap_key_data(words.tolist(), dtype=keys.dtype),
        keyrng.clone(keys),
    ):
        assert again.dtype == keys.dtype
        assert_same(again, keys)


@pytest.mark.parametrize("convert", [jnp.asarray, np.asarray])
def test_raw_keys_count_as_threefry(convert):
    raw, typed = convert(keyrng.PRNGKey(4)), keyrng.key(4)
    assert_same(raw, jax.random.PRNGKey(4))
    assert_same(keyrng.normal(raw, (3,)), keyrng.normal(typed, (3,)))
    assert keyrng.split(raw).dtype == keyrng.fold_in(raw, "a").dtype == np.uint32
    assert_same(keyrng.split(raw), keyrng.split(typed))


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["rbg", "philox4x32"])
def test_keys_of_other_implementations(name):
    key = jax.random.key(1, impl=name)
    assert_same(keyrng.key(1, name), key)
    assert_same(keyrng.bits(key, (5,)), jax.random.bits(key, (5,)))
    assert_same(keyrng.split(key), jax.random.split(key))
    assert distinct([keyrng.fold_in(key, data) for data in (1, 2**32 + 1, "1", b"1")])
    assert np.std(keyrng.normal(key, (10_000,))) == pytest.approx(1, abs=0.03)
    with pytest.raises(ValueError, match="offset needs"):
        keyrng.normal(key, offset=1)


@pytest.mark.parametrize("use", [keyrng.split, keyrng.bits, keyrng.uniform, keyrng.normal])
def test_reuse_is_caught(impl, use):
    with jax.debug_key_reuse(True):
        key = keyrng.key(0, impl)
        use(keyrng.fold_in(key, 1)), use(keyrng.clone(key)), use(key)
        with pytest.raises(jax.errors.KeyReuseError):
            use(key)
        with pytest.raises(jax.errors.KeyReuseError):
            jax.jit(lambda key: (use(key), keyrng.bernoulli(key)))(keyrng.key(1, impl))


def test_every_bit_of_a_wide_seed_counts(impl):
    seeds = [5, 2**64 + 5, 2**100 + 5, -(2**64) + 5, -(2**63) - 1, 2**63 - 1, 0, 2**64]
    words = {tuple(keyrng.key_data(keyrng.key(seed, impl)).tolist()) for seed in seeds}
    assert len(words) == len(seeds)
    high, low = np.frombuffer(hashlib.sha256(b"\5" + bytes(7) + b"\1").digest()[:8], "<u4")
    assert keyrng.key(2**64 + 5, impl) == keyrng.key(int(high) << 32 | int(low), impl)


@pytest.mark.thorough
def test_a_raw_key_follows_the_default_implementation():
    raw = np.arange(4, dtype=np.uint32)
    uses = [
        keyrng.split,
        lambda key: keyrng.fold_in(key, 3),
        lambda key: keyrng.fold_in(key, "name"),
        lambda key: keyrng.split_like(key, [0])[0],
    ]
    for name in "rbg", "unsafe_rbg":
        with jax.default_prng_impl(name), jax.numpy_dtype_promotion("standard"):
            typed = jax.random.wrap_key_data(raw, impl=name)
            assert_same(keyrng.split(raw), jax.random.split(raw))
            for use in uses:
                assert use(raw).dtype == np.uint32
                assert_same(use(raw), use(typed))
            assert_same(keyrng.uniform(raw, 3), keyrng.uniform(typed, 3))
