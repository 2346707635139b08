"""Pins the streams that the sampler contract does not. A line here never changes."""

import json

import numpy as np
import pytest

import keyrng
from tests.support import ROOT, assert_close, assert_same, host

pytestmark = pytest.mark.last_bits

WEIGHTS = np.arange(1.0, 301.0, dtype=np.float32)
STREAMS = {
    "key": lambda key: key,
    "split": lambda key: keyrng.split(key, 100)[::33],
    "fold_in": lambda key: keyrng.fold_in(key, 7),
    "fold_in wide": lambda key: keyrng.fold_in(key, 2**40 + 7),
    "fold_in str": lambda key: keyrng.fold_in(key, "dropout é"),
    "fold_in bytes": lambda key: keyrng.fold_in(key, b"\x00\xff"),
    "far bits": lambda key: keyrng.bits(key, 4, "uint32", offset=2**63 - 4),
    "complex normal": lambda key: keyrng.normal(key, 2, "complex64").view(np.float32),
    "lines": lambda key: keyrng.permutation(key, np.arange(140).reshape(2, 70), 1, True)[:, :3],
    "distinct": lambda key: keyrng.choice(key, 4 * 10**9, 4, replace=False),
    "distinct by weight": lambda key: keyrng.choice(key, 300, 4, False, WEIGHTS),
    "distinct by logit": lambda key: keyrng.categorical(key, WEIGHTS / 99, -1, 4, False),
}


@pytest.mark.parametrize("name", STREAMS)
def test_stream_is_as_released(key, impl, backend, name):
    pinned = json.loads((ROOT / "tests/data/streams.json").read_text())[f"{impl} {name}"]
    values = host(STREAMS[name](key))
    check = assert_close if values.dtype == np.float32 else assert_same
    check(values, np.array(pinned, values.dtype))
