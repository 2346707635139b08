"""`to_string` and `from_string`."""

import zlib

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from jax.extend.random import define_prng_impl

import keyrng
from tests.support import IMPLS, assert_same

SAMPLE = "keyrng1.threefry2x32.2.0000000100000002deadbeef00000004.a9ee69bc"


def with_checksum(fields):
    return f"{fields}.{zlib.crc32(fields.encode()):08x}"


def assert_same_keys(actual, expected):
    assert actual.dtype == expected.dtype
    assert_same(actual, expected)


@pytest.mark.parametrize(
    ("impl", "words", "text"),
    [
        ("threefry2x32", [0, 42], "keyrng1.threefry2x32.000000000000002a.3b435978"),
        ("philox", [42, 0, 0, 0], "keyrng1.philox.0000002a000000000000000000000000.3c103f40"),
        ("rbg", [0, 42, 0, 42], "keyrng1.rbg.000000000000002a000000000000002a.fa68c395"),
        ("threefry2x32", [[1, 2], [0xDEADBEEF, 4]], SAMPLE),
        ("philox", np.zeros((3, 0, 4), int), "keyrng1.philox.3x0..3c301a0d"),
    ],
)
def test_golden_text(impl, words, text):
    keys = keyrng.wrap_key_data(words, impl)
    assert keyrng.to_string(keys) == text
    assert_same_keys(keyrng.from_string(text), keys)


@given(st.sampled_from(IMPLS), st.sampled_from([(), (1,), (0,), (12,), (2, 1, 3)]), st.data())
def test_round_trip(impl, shape, data):
    words = data.draw(arrays(np.uint32, (*shape, keyrng.key_dtype(impl).itemsize // 4)))
    keys = keyrng.wrap_key_data(words, impl)
    before, after = (data.draw(st.text(" \t\r\n", max_size=2)) for _ in range(2))
    assert_same_keys(keyrng.from_string(before + keyrng.to_string(keys) + after), keys)


@pytest.mark.parametrize("impl", ["unsafe_rbg", "philox2x32", "philox4x32", "threefry4x32"])
def test_other_implementations_round_trip(impl):
    width = jax.random.key_dtype(impl).itemsize // 4
    keys = jax.random.wrap_key_data(np.arange(2 * width, dtype=np.uint32).reshape(2, -1), impl=impl)
    assert_same_keys(keyrng.from_string(keyrng.to_string(keys)), keys)


def test_raw_keys_come_back_typed():
    for raw in (jax.random.PRNGKey(3), np.array([0, 3], np.uint32)):
        assert_same_keys(keyrng.from_string(keyrng.to_string(raw)), jax.random.key(3))


def test_writing_a_key_does_not_use_it(impl):
    with jax.debug_key_reuse(True):
        key = keyrng.key(0, impl)
        text = keyrng.to_string(key)
        assert_same(keyrng.bits(key), keyrng.bits(keyrng.from_string(text)))


def test_every_single_slip_is_caught():
    slips = set()
    for i in range(len(SAMPLE)):
        head, tail = SAMPLE[:i], SAMPLE[i:]
        slips |= {head, tail, head + tail[1:], head + tail[:2][::-1] + tail[2:]}
        for other in "0123456789abcdefAx. \n٣\ud800":
            slips |= {head + other + tail[1:], head + other + tail}
    for text in slips:
        if text.strip() != SAMPLE:
            with pytest.raises(ValueError, match=r"^text (is damaged|must come from)"):
                keyrng.from_string(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("42", r"keyrng\.key\(seed\)"),
        ("keyrng2.anything", "format 2 and needs a newer keyrng"),
        (with_checksum("keyrng1.chacha.00000000"), "implementation 'chacha'"),
        (with_checksum("keyrng1.philox.00000000"), "need 32 hexadecimal digits, and it has 8"),
        (with_checksum(f"keyrng1.philox.{10**15}."), "hexadecimal digits, and it has 0"),
        (with_checksum(f"keyrng1.philox.0x{10**30}."), "larger than any array"),
    ],
)
def test_errors_say_what_is_wrong(text, message):
    with pytest.raises(ValueError, match=message):
        keyrng.from_string(text)


def test_wrong_types_are_refused():
    with pytest.raises(TypeError, match="text must be a str"):
        keyrng.from_string(SAMPLE.encode())
    with pytest.raises(TypeError, match="key must be a random key"):
        keyrng.to_string(42)
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(keyrng.to_string)(keyrng.key(0))


def test_an_implementation_without_a_registered_name_is_refused():
    functions = dict.fromkeys(["seed", "split", "random_bits", "fold_in"])
    spec = define_prng_impl(key_shape=(2,), name="unregistered", **functions)
    with pytest.raises(ValueError, match="could not find by name"):
        keyrng.to_string(jax.random.wrap_key_data(np.zeros(2, np.uint32), impl=spec))
