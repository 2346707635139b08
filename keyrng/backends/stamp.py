"""Tells whether a native library was built from the sources of this keyrng."""

import functools
import hashlib
from pathlib import Path

from keyrng._version import __version__

_SOURCES = Path(__file__).parents[2] / "csrc"


def is_current(stamp: str) -> bool:
    """Whether a library's stamp names this version and, in a checkout, these C++ sources."""
    version, _, source_hash = stamp.partition(" ")
    is_checkout = (_SOURCES / "call" / "stamp.cc").exists()
    return version == __version__ and (not is_checkout or source_hash == _source_hash())


@functools.cache
def _source_hash() -> str:
    """The hash that CMakeLists.txt computes."""
    sources = (path for path in _SOURCES.rglob("*") if path.suffix in (".h", ".cc", ".cu"))
    hashes = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in sources)
    return hashlib.sha256(";".join(hashes).encode()).hexdigest()
