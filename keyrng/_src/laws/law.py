"""What the backends need to know of a law."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import numpy as np

WIDE_FLOATS = ("float32", "float64")
ALL_FLOATS = ("float16", "bfloat16", *WIDE_FLOATS)
ALL_UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
ALL_INTEGERS = ("int8", "int16", "int32", "int64", *ALL_UNSIGNED)


@dataclass(frozen=True)
class Kernels:
    """Which kernels a law has, and how to check them against its jnp form."""

    dtypes: tuple[str, ...]
    """The output dtypes that have a kernel."""
    parameters: Callable[[np.ndarray, np.dtype], Sequence[np.ndarray]] = lambda unit, dtype: ()
    """Valid parameters of many kinds for an output dtype, from float64 uniforms in [0, 1)."""
    drift: float = 0
    """How far a float x may differ from jnp's, in units of eps (|x| + 1)."""
    borderline: float = 0
    """The share of draws that may differ altogether."""
    platforms: tuple[str, ...] = ("cpu", "cuda")


@dataclass(frozen=True, eq=False, repr=False)
class Law:
    """A way to compute each element from its own place in a stream and its own parameters."""

    name: str
    """The name of the native kernels."""
    define: Callable[..., jax.Array]
    """`define(stream, dtype, *parameters)`. The parameters broadcast to the stream's shape."""
    kernels: Kernels = Kernels(())
    is_long: bool = False
    """Whether its jnp form takes seconds to compile, so that a kernel is better even in a loop."""

    def __repr__(self) -> str:
        return self.name
