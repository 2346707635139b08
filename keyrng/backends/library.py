"""Finds and loads the native libraries, and registers their handlers with XLA."""

import ctypes
import functools
import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from keyrng._arguments import require_choice
from keyrng.backends.stamp import is_current

TARGET = "keyrng_draw"
ISAS = ("avx512", "avx2", "baseline")
"""The CPU's instruction sets, fastest first."""

ISA_CAP = os.environ.get("KEYRNG_ISA", "").strip().lower() or ISAS[0]
require_choice(ISA_CAP, "KEYRNG_ISA", ISAS)

REMEDIES = {
    "cpu": "install GCC or Clang and then reinstall keyrng",
    "cuda": "reinstall keyrng with nvcc on the path and `-C cmake.define.KEYRNG_CUDA=ON`",
}
"""For each platform that can have a library, how to get it."""


@dataclass
class Library:
    """One platform's kernels."""

    path: Path
    handle: ctypes.CDLL
    isa: str | None = None

    def has_kernel(self, law: str, dtype: np.dtype) -> bool:
        """Whether a kernel draws the law in this dtype."""
        return self.handle.keyrng_has_kernel(law.encode(), dtype.name.encode())

    def select_isa(self, cap: str) -> str:
        """Switch the CPU kernels to the best instruction set that is no newer than the cap."""
        allowed = ISAS[ISAS.index(cap) :]
        self.isa = next(isa for isa in allowed if self.handle.keyrng_select_isa(isa.encode()))
        return self.isa


def library_path(platform: str) -> Path | None:
    """Where the platform's library is installed, if it is."""
    spec = importlib.util.find_spec("keyrng_native")
    folders = (spec and spec.submodule_search_locations) or []
    paths = (Path(folder, f"libkeyrng_{platform}.so") for folder in folders)
    return next((path for path in paths if path.exists()), None)


@functools.cache
def load_library(platform: str) -> Library | None:
    """The platform's library, ready for use, or None if it was not built."""
    path = library_path(platform)
    if path is None:
        return None
    library = Library(path, ctypes.CDLL(str(path)))
    library.handle.keyrng_has_kernel.restype = ctypes.c_bool
    if platform == "cpu":
        library.handle.keyrng_select_isa.restype = ctypes.c_bool
        library.select_isa(ISA_CAP)
    for function in library.handle.keyrng_stamp, library.handle.keyrng_handlers:
        function.restype = ctypes.c_char_p
    if not is_current(library.handle.keyrng_stamp().decode()):
        raise RuntimeError(f"{path} is stale; run `python tools/rebuild.py`")
    for name in library.handle.keyrng_handlers().decode().split():
        handler = jax.ffi.pycapsule(getattr(library.handle, name))
        jax.ffi.register_ffi_target(
            name, handler, platform="CUDA" if platform == "cuda" else platform
        )
        jax.ffi.register_ffi_target_as_batch_partitionable(name)
    return library
