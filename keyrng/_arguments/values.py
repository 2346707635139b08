"""Numbers and arrays as users give them, and checks of those whose values are known."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from keyrng._arguments.dtypes import FLOATS, INTEGERS
from keyrng._jax_internals.types import is_traced

Parameter = ArrayLike | Sequence[Any]
"""A number, an array, or nested lists of numbers."""
Numbers = jax.Array | np.ndarray


def as_real(value: Parameter, name: str) -> Numbers:
    """A real array. Host values stay in NumPy, so that they can be checked even under `jit`."""
    array: Numbers
    if isinstance(value, jax.Array):
        array = value
    elif isinstance(value, list | tuple) and any(map(is_traced, jax.tree.leaves(value))):
        array = jnp.asarray(value)
    else:
        try:
            array = np.asarray(_wide_int_as_float(value))
        except ValueError:
            raise ValueError(f"{name} must be rectangular, but its rows differ in length") from None
    if not (array.dtype in FLOATS or array.dtype in INTEGERS or array.dtype == np.bool_):
        raise TypeError(f"{name} must be a real number or an array of them, got {value!r}")
    return array


def _wide_int_as_float(value: Any) -> Any:
    return float(value) if type(value) is int and not -(2**63) <= value < 2**64 else value


def as_floats(value: Parameter, name: str, dtype: np.dtype) -> Numbers:
    """`as_real`, converted to a float dtype. What overflows becomes infinite."""
    array = as_real(value, name)
    if array.dtype == dtype:
        return array
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def known_value(value: Numbers) -> np.ndarray | None:
    """The value on the host, or None if it is traced or partly held by other processes."""
    if isinstance(value, jax.Array) and (is_traced(value) or not value.is_fully_addressable):
        return None
    return np.asarray(value)


def require(condition: Callable[..., Any], rule: str, **parameters: Numbers) -> None:
    """Raise `ValueError(rule)` unless `condition(*parameters)` holds wherever they are known."""
    known: list[Any] = [known_value(value) for value in parameters.values()]
    if any(value is None for value in known):
        return
    with np.errstate(all="ignore"):
        holds = np.asarray(condition(*known))
    if holds.all() if holds.ndim else holds:
        return
    first = np.unravel_index(np.argmin(holds), holds.shape)
    culprits = np.broadcast_arrays(*known)
    if culprits[0].ndim < holds.ndim:
        first = ()
    got = ", ".join(f"{name}={bad[first]}" for name, bad in zip(parameters, culprits, strict=True))
    raise ValueError(f"{rule}; got {got}")


def require_choice(value: object, name: str, choices: Sequence[object]) -> None:
    """Raise unless the value is one of a few options."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
