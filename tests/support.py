"""Helpers that several test modules share."""

import contextlib
import inspect
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import keyrng
from keyrng._src.backends.library import ISA_CAP, ISAS, load_library

ROOT = Path(__file__).parent.parent
IMPLS = ("threefry2x32", "philox")
BACKENDS = (
    "jnp",
    "native",
    pytest.param("gpu-jnp", marks=pytest.mark.gpu),
    pytest.param("gpu-native", marks=pytest.mark.gpu),
)


def impl_for(dtype):
    """The generator that a dtype is tested with, where one will do. Laws see only its words."""
    return IMPLS[0] if np.dtype(dtype).itemsize == 1 or dtype == "bfloat16" else IMPLS[1]


@contextlib.contextmanager
def use_backend(name):
    """One of BACKENDS. "native" raises without a library, so jnp cannot stand in unnoticed."""
    platform, _, setting = name.rpartition("-")
    with jax.default_device(jax.devices(platform or "cpu")[0]), keyrng.backend(setting):
        yield


def each_isa():
    """Switches the CPU kernels, also those of compiled functions, to each instruction set here."""
    library = load_library("cpu")
    try:
        for isa in ISAS[ISAS.index(ISA_CAP) :]:
            if library.select_isa(isa) == isa:
                yield isa
    finally:
        library.select_isa(ISA_CAP)


def jax_samplers():
    """The names of the samplers of the JAX that is installed."""
    for name, function in inspect.getmembers(jax.random, inspect.isfunction):
        takes_a_key = next(iter(inspect.signature(function).parameters), None) == "key"
        if takes_a_key and name not in ("clone", "fold_in", "split"):
            yield name


def host(array):
    """A NumPy array of the values, or of the words if they are keys."""
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array)


def assert_same(actual, expected):
    actual, expected = host(actual), host(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual, expected)


def assert_close(actual, expected, scale=1.0):
    """The promise for floats: within 8 eps (|value| + scale)."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    bound = 8 * float(jnp.finfo(expected.dtype).eps)
    actual, expected = (np.asarray(array).astype(np.float64) for array in (actual, expected))
    np.testing.assert_allclose(actual, expected, rtol=bound, atol=bound * scale)


def run_python(*arguments, check=True, **environment):
    """A fresh interpreter in the checkout, with extra environment variables."""
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env={**os.environ, "JAX_PLATFORMS": "cpu", **environment},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert not check or result.returncode == 0, result.stderr
    return result
