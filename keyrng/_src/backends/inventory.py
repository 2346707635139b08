"""Which kernels the laws declare, and which a library holds. The two must agree."""

import ctypes
import functools

import jax.numpy as jnp
import numpy as np

from keyrng._src.laws.catalogue import all_laws
from keyrng._src.laws.law import Law


def declared_kernels(platform: str) -> list[tuple[Law, np.dtype]]:
    """Each law and output dtype that should have a kernel on `"cpu"` or `"cuda"`."""
    return [
        (law, jnp.dtype(dtype))
        for law in all_laws()
        if platform in law.kernels.platforms
        for dtype in law.kernels.dtypes
    ]


@functools.cache
def listed_kernels(library: ctypes.CDLL) -> tuple[tuple[str, ...], ...]:
    """The names of the law and the dtype of each kernel in a library."""
    library.keyrng_kernels.restype = ctypes.c_char_p
    return tuple(tuple(line.split()) for line in library.keyrng_kernels().decode().splitlines())
