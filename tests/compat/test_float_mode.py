"""Emulations compute in the IEEE default mode, whatever mode the caller or the importer was in."""

import platform
import sys
from unittest import mock

import pytest

from keyrng.compat import _float_mode
from tests.support import run_python


@pytest.mark.thorough
@pytest.mark.skipif(
    (platform.libc_ver()[0], platform.machine()) != ("glibc", "x86_64"),
    reason="sets the mode through the layout of glibc's fenv_t on x86-64",
)
def test_the_mode_at_import_and_at_the_call_does_not_matter():
    script = """
import ctypes, sys, keyrng, numpy as np
c, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
c.fesetround(int(sys.argv[1], 16) >> 3 & 0xC00)
c.fegetenv(environment)
environment[7] |= int(sys.argv[1], 16)
c.fesetenv(environment)
with_library, ctypes.CDLL = ctypes.CDLL, None  # importing must not need the C library
from keyrng.compat import burn, ort
ctypes.CDLL = with_library
for y, _ in ort.normal(ort.key(5), 9, scale=1e-40), burn.normal(burn.key(5), 9, 0.1, 0.7):
    print(np.asarray(y).view(np.uint32).tolist())
c.fegetenv(environment)
assert environment[7] & 0xE040 == int(sys.argv[1], 16)
"""
    # MXCSR: flush subnormal results and inputs to zero, and round downward.
    assert run_python("-c", script, "A040").stdout == run_python("-c", script, "0").stdout


@pytest.fixture
def library(monkeypatch):
    library = mock.Mock()
    monkeypatch.setattr(_float_mode, "c_library", lambda: library)
    return library


def test_macos_is_given_its_default_environment(library):
    with mock.patch.object(sys, "platform", "darwin"), _float_mode.ieee_arithmetic():
        library.fesetenv.assert_called_once_with(library._FE_DFL_ENV)
    assert library.fesetenv.call_args == library.fegetenv.call_args


def test_windows_clears_and_restores_its_control_bits(library):
    library._controlfp.return_value = 0x01000000
    with mock.patch.object(sys, "platform", "win32"), _float_mode.ieee_arithmetic():
        library._controlfp.assert_called_with(0, 0x03000300)
    library._controlfp.assert_called_with(0x01000000, 0x03000300)
