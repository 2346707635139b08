"""Keys as text: `keyrng1.<generator>[.<shape>].<words>.<checksum>`. Format 1 never changes."""

import math
import re
import reprlib
import zlib

import jax
import numpy as np

from keyrng._src.arguments import as_shape, is_traced
from keyrng._src.generators import PHILOX
from keyrng._src.keys.keys import key_data, key_dtype, key_impl, wrap_key_data

_VERSION = "1"
_NAME = "[A-Za-z0-9_]+"
_FIELDS = re.compile(
    rf"keyrng{_VERSION}\.(?P<impl>{_NAME})"
    r"(?:\.(?P<shape>[0-9]+(?:x[0-9]+)*))?"
    r"\.(?P<words>[0-9a-f]*)"
)


def _checksum(fields: str) -> str:
    return f"{zlib.crc32(fields.encode()):08x}"


def to_string(key: jax.Array) -> str:
    """A key or key array as one line of ASCII, with its generator, its shape and a checksum.

    `from_string` is the inverse, in every later release.

    Args:
        key: A key or an array of keys, outside `jit`. A raw key comes back as the typed key that
            gives the same numbers.

    Returns:
        The text.

    Examples:
        >>> keyrng.to_string(keyrng.key(42))
        'keyrng1.threefry2x32.000000000000002a.3b435978'
    """
    held = key_data(key)
    if is_traced(held) or not held.is_fully_addressable:
        raise TypeError(
            "key must be held whole by this process, and not be traced; call to_string outside "
            "jit and vmap, or in jax.debug.callback, and gather keys that other processes hold"
        )
    words, impl = jax.device_get(held), key_impl(key)
    if not (isinstance(impl, str) and re.fullmatch(_NAME, impl)):
        raise ValueError(
            f"key has the implementation {impl!r}, which from_string could not find by name; "
            "save keyrng.key_data(key)"
        )
    name = "philox" if impl == PHILOX.name else impl
    shape = ["x".join(map(str, words.shape[:-1]))] if words.ndim > 1 else []
    fields = ".".join([f"keyrng{_VERSION}", name, *shape, words.astype(">u4").tobytes().hex()])
    return f"{fields}.{_checksum(fields)}"


def from_string(text: str) -> jax.Array:
    """The keys that `to_string` wrote. Text that was cut or changed raises `ValueError`.

    Args:
        text: What `to_string` gave. White space around it is ignored.

    Returns:
        A typed key or key array.

    Examples:
        >>> key = keyrng.from_string("keyrng1.threefry2x32.000000000000002a.3b435978")
        >>> bool(key == keyrng.key(42))
        True
    """
    if not isinstance(text, str):
        raise TypeError(f"text must be a str from keyrng.to_string, got a {type(text).__name__}")
    impl, shape, digits = _parse(text.strip())
    try:
        width = key_dtype(impl).itemsize // 4
    except ValueError:
        raise ValueError(
            f"text holds a key of the implementation {impl!r}, which JAX {jax.__version__} does "
            "not know; import the library that defines it, or upgrade JAX"
        ) from None
    if len(digits) != (needed := 8 * width * math.prod(shape)):
        raise ValueError(
            f"text is damaged: {impl} keys of shape {shape} need {needed} hexadecimal digits, "
            f"and it has {len(digits)}"
        )
    words = np.frombuffer(bytes.fromhex(digits), ">u4").astype(np.uint32)
    return wrap_key_data(words.reshape(*shape, width), impl)


def _parse(text: str) -> tuple[str, tuple[int, ...], str]:
    """The implementation, shape and hexadecimal digits of text whose checksum is right."""
    version = re.match(r"keyrng([0-9]+)\.", text)
    if version is None:
        raise ValueError(
            f'text must come from keyrng.to_string, and begin with "keyrng{_VERSION}."; got '
            f"{reprlib.repr(text)}. To make a key from a seed, use keyrng.key(seed)"
        )
    if version[1] != _VERSION:
        raise ValueError(
            f"text is damaged, or in format {version[1]} and needs a newer keyrng; this release "
            f"reads format {_VERSION}"
        )
    fields, _, checksum = text.rpartition(".")
    match = _FIELDS.fullmatch(fields)
    if match is None or checksum != _checksum(fields):
        raise ValueError(
            f"text is damaged: {reprlib.repr(text)} does not match its checksum; copy all of "
            "what keyrng.to_string gave, on one line"
        )
    sizes = match["shape"].split("x") if match["shape"] else []
    return match["impl"], as_shape([int(size) for size in sizes], "text's shape"), match["words"]
