"""The dtypes that samplers draw and compute in."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

FLOATS = tuple(map(np.dtype, (jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64)))
_FLOAT32, _FLOAT64 = FLOATS[2:]
UNSIGNED = tuple(map(np.dtype, (np.uint8, np.uint16, np.uint32, np.uint64)))
INTEGERS = (*map(np.dtype, (np.int8, np.int16, np.int32, np.int64)), *UNSIGNED)
COMPLEX = tuple(map(np.dtype, (np.complex64, np.complex128)))

# float8_e8m0fnu is left out: it holds scales, and has neither a sign nor a zero.
_FLOAT8_FORMATS = ("e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz")
SMALL_FLOATS = tuple(np.dtype(f"float8_{name}") for name in _FLOAT8_FORMATS)
SMALL_INTEGERS = tuple(map(np.dtype, (jnp.int2, jnp.int4, jnp.uint2, jnp.uint4)))
EVERY_FLOAT = FLOATS + SMALL_FLOATS
EVERY_INTEGER = INTEGERS + SMALL_INTEGERS


def as_dtype(
    dtype: DTypeLike | None, allowed: tuple[np.dtype, ...], default: type | np.dtype
) -> np.dtype:
    """One of the allowed dtypes. `default`, `float`, `int` and `complex` follow the x64 flag.

    With x64 off, a 64-bit dtype gives JAX's warning and the 32-bit dtype.
    """
    if dtype is None:
        return _default_dtype(default, jax.enable_x64.value)
    asked = _asked_for(dtype, allowed, default)
    if asked.itemsize < 8 or jax.dtypes.canonicalize_dtype(asked) == asked:
        return asked
    # JAX warns, raises or lets the dtype through, as its flags say.
    return jax.eval_shape(lambda: jnp.zeros((), asked)).dtype


@functools.cache
def _default_dtype(default: type | np.dtype, is_x64: bool) -> np.dtype:
    return jax.dtypes.canonicalize_dtype(default)


def as_exact_dtype(
    dtype: DTypeLike | None, allowed: tuple[np.dtype, ...], default: DTypeLike
) -> np.dtype:
    """Like `as_dtype`, but a 64-bit dtype with x64 off is an error."""
    asked = _asked_for(dtype, allowed, default)
    available = jax.dtypes.canonicalize_dtype(asked)
    if available != asked:
        raise ValueError(
            f"dtype {asked} needs 64-bit mode: ask for {available}, or call "
            'jax.config.update("jax_enable_x64", True)'
        )
    return asked


def _asked_for(
    dtype: DTypeLike | None, allowed: tuple[np.dtype, ...], default: DTypeLike
) -> np.dtype:
    if dtype is None:
        return jax.dtypes.canonicalize_dtype(default)
    try:
        exact = np.dtype(dtype)
    except TypeError:
        exact = None
    if exact is None or exact not in allowed:
        names = ", ".join(option.name for option in allowed)
        raise TypeError(f"dtype must be one of {names}; got {dtype if exact is None else exact!r}")
    is_builtin = dtype is float or dtype is int or dtype is complex
    return jax.dtypes.canonicalize_dtype(exact) if is_builtin else exact


def as_float_dtype(dtype: DTypeLike | None) -> np.dtype:
    """A float dtype of 8 to 64 bits."""
    return as_dtype(dtype, EVERY_FLOAT, float)


def working_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype to compute in: narrower floats are too coarse, so they are only rounded to."""
    return _FLOAT64 if dtype is not _FLOAT32 and dtype == _FLOAT64 else _FLOAT32


def narrowed(values: jax.Array, dtype: np.dtype) -> jax.Array:
    """Floats rounded to a dtype. Where a float8 has no infinity, overflow stops at its ends."""
    if dtype in SMALL_FLOATS and not np.isinf(np.array(np.inf).astype(dtype)):
        largest = float(jnp.finfo(dtype).max)
        values = jnp.clip(values, -largest, largest)
    return values.astype(dtype)
