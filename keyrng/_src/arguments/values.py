"""Numbers and arrays as users give them."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from keyrng._src.arguments.dtypes import FLOATS, INTEGERS
from keyrng._src.arguments.known import Numbers, is_on_host
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.internals.types import ConcreteArray, is_traced
from keyrng._src.jax_support.workarounds.rounding import widened_exactly

Parameter = ArrayLike | Sequence[Any]
"""A number, an array, or nested lists of numbers."""

_COMMON = frozenset((*FLOATS, *INTEGERS, np.dtype(bool)))


def as_real(value: Parameter, name: str) -> Numbers:
    """A real array. Host values stay in NumPy, so that they can be checked even under `jit`.

    Floats of 8 bits or fewer become float32, and integers of fewer than 8 bits become int8.
    """
    array: Numbers
    if type(value) is ConcreteArray or isinstance(value, jax.Array):
        array = value
    elif hasattr(value, "__jax_array__") or (
        isinstance(value, list | tuple) and not all(map(is_on_host, jax.tree.leaves(value)))
    ):
        array = jnp.asarray(value)
    else:
        try:
            array = np.asarray(_wide_int_as_float(value))
        except ValueError:
            raise ValueError(f"{name} must be rectangular, but its rows differ in length") from None
    if array.dtype in _COMMON:
        return array
    is_small = array.dtype.itemsize == 1
    if jax.dtypes.issubdtype(array.dtype, np.floating):
        return array.astype(np.float32 if is_small else np.float64)
    if jax.dtypes.issubdtype(array.dtype, np.integer) and array.dtype.kind != "m":
        return array.astype(np.int8 if is_small else array.dtype.newbyteorder("="))
    raise TypeError(f"{name} must be a real number or an array of them, got {value!r}")


def _wide_int_as_float(value: Any) -> Any:
    return float(value) if type(value) is int and not -(2**63) <= value < 2**64 else value


def as_floats(value: Parameter, name: str, dtype: np.dtype) -> Numbers:
    """`as_real`, converted to a float dtype. What overflows becomes infinite."""
    if type(value) is ConcreteArray and value.dtype == dtype:
        return value
    array = as_real(value, name)
    if array.dtype == dtype:
        return array
    if is_traced(array) and array.dtype in FLOATS[:2] and dtype.itemsize > 2 and not in_pallas():
        return widened_exactly(jnp.asarray(array), dtype)
    with np.errstate(over="ignore"):
        return array.astype(dtype)
