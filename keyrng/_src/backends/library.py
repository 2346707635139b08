"""Finds and loads the native libraries, and registers their handlers with XLA."""

import ctypes
import functools
import importlib.util
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import jaxlib

from keyrng._src.arguments import require_choice
from keyrng._src.backends.stamp import IS_CHECKOUT, is_current
from keyrng._src.jax_support.features import stepped_aside
from keyrng._src.jax_support.internals.handlers import HANDLERS, register_cpu_handler

TARGET = "keyrng_draw"
ISAS = ("avx512", "avx2", "baseline")
"""The CPU's instruction sets, fastest first."""

ISA_CAP = os.environ.get("KEYRNG_ISA", "").strip().lower() or ISAS[0]
require_choice(ISA_CAP, "KEYRNG_ISA", ISAS)
_HUGE_PAGES = os.environ.get("KEYRNG_HUGE_PAGES", "").strip() or "1"
require_choice(_HUGE_PAGES, "KEYRNG_HUGE_PAGES", ("0", "1"))

REMEDIES = {
    "cpu": "install GCC or Clang (on Windows, Clang) and then reinstall keyrng",
    "cuda": "reinstall keyrng with nvcc on the path and `-C cmake.define.KEYRNG_CUDA=ON`",
}
"""For each platform that can have a library, how to get it."""


@dataclass
class Library:
    """One platform's kernels."""

    path: Path
    handle: ctypes.CDLL
    isa: str | None = None

    @property
    def stamp(self) -> str:
        """The version and the sources that the library was built from."""
        return _text_from(self.handle.keyrng_stamp)

    def select_isa(self, cap: str) -> str:
        """Switch the CPU kernels to the best instruction set that is no newer than the cap."""
        allowed = ISAS[ISAS.index(cap) :]
        self.isa = next(isa for isa in allowed if self.handle.keyrng_select_isa(isa.encode()))
        return self.isa


class _UnusableError(Exception):
    """Why a library cannot be used, and what to do about it."""


def load_library(platform: str) -> Library | None:
    """The platform's library, ready for use, or None if there is a `problem_with` it."""
    found = _search(platform)
    return found if isinstance(found, Library) else None


def problem_with(platform: str) -> str | None:
    """Why the platform has no usable library and how to get one, without a full stop; or None."""
    found = _search(platform)
    return found if isinstance(found, str) else None


def library_path(platform: str) -> Path | None:
    """Where the platform's usable library is, if it has one."""
    library = load_library(platform)
    return library.path if library else None


def _installed_paths(platform: str) -> list[Path]:
    spec = importlib.util.find_spec("keyrng_native")
    folders = (spec and spec.submodule_search_locations) or []
    name = f"libkeyrng_{platform}.{'dll' if sys.platform == 'win32' else 'so'}"
    return [path for folder in folders if (path := Path(folder, name)).exists()]


@functools.cache
def _search(platform: str) -> Library | str:
    """The first library that works, or else what is wrong with the first that was found."""
    paths, problems = _installed_paths(platform), []
    if paths and not HANDLERS.works():
        return stepped_aside[HANDLERS.name]
    # XLA judges a CUDA handler only as the GPU starts, when a refusal would stop JAX itself. The
    # CPU's library is built from the same headers, so its fate tells in advance.
    if paths and platform != "cpu" and (problem := problem_with("cpu")):
        return problem
    for path in paths:
        try:
            return _load(path, platform)
        except _UnusableError as error:
            problems.append(f"keyrng's native library {path} {error}")
    missing = f"keyrng was installed without its native library for {platform}"
    return problems[0] if problems else f"{missing}; {REMEDIES[platform]}"


def _load(path: Path, platform: str) -> Library:
    reinstall = "run `python tools/rebuild.py`" if IS_CHECKOUT else "reinstall keyrng"
    try:
        library = Library(path, handle := ctypes.CDLL(str(path)))
    except OSError as error:
        raise _UnusableError(f"cannot be loaded ({error}); {reinstall} on this machine") from None
    if not (hasattr(handle, "keyrng_stamp") and is_current(library.stamp)):
        raise _UnusableError(f"was built from other sources than this keyrng's; {reinstall}")
    try:
        _register_handlers(handle, platform)
    except jax.errors.JaxRuntimeError as error:
        raise _UnusableError(
            f"is refused by jaxlib {jaxlib.__version__} ({error}); install jaxlib and keyrng of "
            "about the same date, or build keyrng on this jaxlib with `--no-build-isolation`"
        ) from None

    if platform == "cpu":
        handle.keyrng_select_isa.restype = ctypes.c_bool
        library.select_isa(ISA_CAP)
        handle.keyrng_allow_huge_pages(ctypes.c_bool(_HUGE_PAGES == "1"))
    return library


def _register_handlers(handle: ctypes.CDLL, platform: str) -> None:
    for name in _text_from(handle.keyrng_handlers).split():
        # On a CPU the first stage makes room for the call's plan. On a GPU it loads the kernels,
        # which must not happen inside a graph capture.
        first = "instantiate" if platform == "cpu" else "initialize"
        symbols = {first: f"{name}_{first}", "execute": name}
        stages = {stage: jax.ffi.pycapsule(handle[symbol]) for stage, symbol in symbols.items()}
        if platform == "cpu":
            register_cpu_handler(name, stages)
        else:
            jax.ffi.register_ffi_target(name, stages, platform="CUDA")
        jax.ffi.register_ffi_target_as_batch_partitionable(name)


def _text_from(function: "ctypes._NamedFuncPointer") -> str:
    function.restype = ctypes.c_char_p
    return function().decode()


# At import, so that an executable which another process serialised finds its handlers.
for _platform in REMEDIES:
    _search(_platform)
