"""Emulations compute in the IEEE default mode, whatever mode the caller or the importer was in."""

import platform

import jax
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


def test_a_thread_that_flushes_subnormals_keeps_them_inside_and_only_there():
    """XLA's threads flush on every system, so this tests the code of whichever one it runs on."""

    def halves(smallest):
        smallest = np.asarray(smallest)
        before = smallest / 2
        with _float_mode.ieee_arithmetic():
            inside = smallest / 2
        return np.stack([before, inside, smallest / 2]).view(np.uint32)

    call = jax.jit(lambda x: jax.pure_callback(halves, jax.ShapeDtypeStruct((3,), np.uint32), x))
    assert call(np.finfo(np.float32).tiny).tolist() == [0, 2**22, 0]
