"""IEEE arithmetic on this thread, whatever mode it was in.

XLA's threads flush subnormals to zero, and so does any thread on which a library built with
`-ffast-math` was loaded, or `torch.set_flush_denormal(True)` was called.
"""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator

import numpy as np

_FloatEnvironment = ctypes.c_uint64 * 16  # room for any platform's fenv_t
# _MCW_DN | _MCW_RC. With these bits clear, Windows keeps subnormals and rounds to nearest.
_WINDOWS_MODE_BITS = 0x03000300


@functools.cache
def c_library() -> ctypes.CDLL:
    """The C library with its maths functions. It is loaded at the first draw, not on import."""
    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


@contextlib.contextmanager
def ieee_arithmetic() -> Iterator[None]:
    """Compute as C does by default: silently, rounding to nearest, and with subnormals."""
    default_mode = _windows_default_mode if sys.platform == "win32" else _posix_default_mode
    with default_mode(c_library()), np.errstate(all="ignore"):
        yield


@contextlib.contextmanager
def _posix_default_mode(library: ctypes.CDLL) -> Iterator[None]:
    previous = _FloatEnvironment()
    library.fegetenv(previous)
    # FE_DFL_ENV is a macro: the address of a symbol on macOS, and -1 in glibc and musl.
    library.fesetenv(library._FE_DFL_ENV if sys.platform == "darwin" else ctypes.c_void_p(-1))
    try:
        yield
    finally:
        library.fesetenv(previous)


@contextlib.contextmanager
def _windows_default_mode(library: ctypes.CDLL) -> Iterator[None]:
    previous = library._controlfp(0, 0)
    library._controlfp(0, _WINDOWS_MODE_BITS)
    try:
        yield
    finally:
        library._controlfp(previous, _WINDOWS_MODE_BITS)
