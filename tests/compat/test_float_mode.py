"""Emulations compute in the IEEE default mode, whatever mode the caller or the importer was in."""

import platform
import sys

import numpy as np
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


def test_the_rounding_mode_is_the_default_inside_and_the_callers_after():
    """It tests the code for whichever system it runs on."""
    is_arm = platform.machine() in ("aarch64", "arm64")
    toward_zero = 0x300 if sys.platform == "win32" else 0xC00000 if is_arm else 0xC00
    one, most_of_a_step = np.float32([1]), np.float32([0.75 * 2.0**-23])
    library = _float_mode.c_library()
    assert library.fesetround(toward_zero) == 0
    try:
        with _float_mode.ieee_arithmetic():
            inside = one + most_of_a_step
        after = one + most_of_a_step
    finally:
        library.fesetround(0)
    assert inside > 1 and after == 1
