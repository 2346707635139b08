"""The dtypes that samplers draw and compute in."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

FLOATS = tuple(map(np.dtype, (jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64)))
UNSIGNED = tuple(map(np.dtype, (np.uint8, np.uint16, np.uint32, np.uint64)))
INTEGERS = (*map(np.dtype, (np.int8, np.int16, np.int32, np.int64)), *UNSIGNED)
COMPLEX = tuple(map(np.dtype, (np.complex64, np.complex128)))


def as_dtype(
    dtype: DTypeLike | None, allowed: tuple[np.dtype, ...], default: DTypeLike
) -> np.dtype:
    """One of the allowed dtypes. `default`, `float`, `int` and `complex` follow the x64 flag."""
    if dtype is None:
        return jax.dtypes.canonicalize_dtype(default)
    try:
        exact = np.dtype(dtype)
    except TypeError:
        exact = None
    if exact is None or exact not in allowed:
        names = ", ".join(option.name for option in allowed)
        raise TypeError(f"dtype must be one of {names}; got {dtype if exact is None else exact!r}")
    available = jax.dtypes.canonicalize_dtype(exact)
    if available != exact and not any(dtype is builtin for builtin in (float, int, complex)):
        raise ValueError(
            f"dtype {exact} needs 64-bit mode: ask for {available}, or call "
            'jax.config.update("jax_enable_x64", True)'
        )
    return available


def as_float_dtype(dtype: DTypeLike | None) -> np.dtype:
    """A float dtype of 16 to 64 bits."""
    return as_dtype(dtype, FLOATS, float)


def working_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype to compute in: half precision is too coarse, so it is only rounded to."""
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)
