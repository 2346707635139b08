"""Tells whether a native library was built from the sources of this keyrng."""

import hashlib
from pathlib import Path

from keyrng._src.version import __version__

_SOURCES = Path(__file__).parents[3] / "csrc"
IS_CHECKOUT = (_SOURCES / "call" / "stamp.cc").exists()
_OWN_SOURCES = _SOURCES if IS_CHECKOUT else None


def is_current(stamp: str, sources: Path | None = _OWN_SOURCES) -> bool:
    """Whether a library's stamp names this version and, if given, these C++ sources."""
    version, _, source_hash = stamp.partition(" ")
    return version == __version__ and (sources is None or source_hash == _hash_of(sources))


def _hash_of(sources: Path) -> str:
    """The hash that CMakeLists.txt computes."""
    paths = (path for path in sources.rglob("*") if path.suffix in (".h", ".cc", ".cu"))
    hashes = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)
    return hashlib.sha256(";".join(hashes).encode()).hexdigest()
