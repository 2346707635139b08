"""Checks of values that are known before a program runs, and that the host can read for free."""

import contextlib
import contextvars
import functools
import math
import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from keyrng._src.jax_support.internals.types import ConcreteArray, is_traced

Numbers = jax.Array | np.ndarray

_FEW = 32
"""Up to this many numbers, Python reduces a list faster than NumPy can start."""

_MOST_REMEMBERED = 64
_last_read: dict[int, tuple[weakref.ref, Any]] = {}
"""The extremes of JAX arrays, which cannot change. Reading one adds a tenth to an eager draw."""

_PLAIN = {float, int, bool, str, *(type(np.dtype(code)) for code in ("f4", "f8", "i4", "i8"))}

_checks_values = contextvars.ContextVar("keyrng_checks_values", default=True)


@contextlib.contextmanager
def unchecked_values() -> Iterator[None]:
    """Treat every value as traced, so that no sampler raises because of one. Per thread."""
    token = _checks_values.set(False)
    try:
        yield
    finally:
        _checks_values.reset(token)


def checks_values() -> bool:
    """False inside `unchecked_values`."""
    return _checks_values.get()


def is_on_host(value: object) -> bool:
    """False for a JAX array that is traced, on an accelerator, or shared with other processes."""
    if type(value) is ConcreteArray:
        return _is_cpu(value.sharding)
    if not isinstance(value, jax.Array):
        return True
    return not is_traced(value) and _is_cpu(value.sharding)


@functools.lru_cache(maxsize=64)
def _is_cpu(sharding: jax.sharding.Sharding) -> bool:
    device: Any = next(iter(sharding.device_set))
    return sharding.is_fully_addressable and device.platform == "cpu"


def known_value(value: Numbers) -> np.ndarray | None:
    """The value to check, or None if it must count as traced.

    Reading an accelerator's array would stall the program until the device has caught up.
    """
    return np.asarray(value) if _checks_values.get() and is_on_host(value) else None


def extremes(value: Numbers) -> tuple[Any, Any] | None:
    """The least and greatest element as Python numbers, or None if unknown or empty.

    Both are NaN if any element is. Every check of a range goes through here.
    """
    if type(value) is not ConcreteArray or not _checks_values.get():
        return _read_extremes(value)
    seen = _last_read.get(id(value))
    if seen is None or seen[0]() is not value:
        if len(_last_read) >= _MOST_REMEMBERED:
            _last_read.clear()
        seen = _last_read[id(value)] = weakref.ref(value), _read_extremes(value)
    return seen[1]


def _read_extremes(value: Numbers) -> tuple[Any, Any] | None:
    known = known_value(value)
    if known is None or not known.size:
        return None
    if known.size > _FEW:
        if known.dtype.itemsize == 2:
            # NumPy reduces half precision one element at a time, and converts it much faster.
            known = known.astype(np.int32 if known.dtype.kind in "iu" else np.float32)
        return known.min().item(), known.max().item()
    numbers = sorted(known.ravel().tolist())
    # A NaN shows in the sum, and so do infinities of both signs.
    if math.isnan(sum(numbers)) and any(map(math.isnan, numbers)):
        return math.nan, math.nan
    return numbers[0], numbers[-1]


def lies_between(low: float, high: float, values: Numbers) -> bool:
    """Whether no value is known to be NaN or outside the open interval."""
    ends = extremes(values)
    return ends is None or (low < ends[0] and ends[1] < high)


def is_known_below(low: Numbers, high: Numbers, below: Callable[..., Any] = operator.lt) -> bool:
    """Whether both are known, and in this order throughout. A quick check of most calls."""
    lows, highs = extremes(low), extremes(high)
    if lows is None or highs is None:
        return False
    if below(lows[1], highs[0]):
        return True
    return (
        low.shape == high.shape
        and np.count_nonzero(below(np.asarray(low), np.asarray(high))) == low.size
    )


def has_known_nan(values: Numbers) -> bool:
    """Whether some value is known to be NaN."""
    ends = extremes(values)
    return ends is not None and math.isnan(ends[0])


def require_within(least: float, most: float, rule: str, **parameter: Numbers) -> None:
    """Raise `ValueError(rule)` if the one parameter is known to leave [least, most] or be NaN."""
    ((name, value),) = parameter.items()
    for end in extremes(value) or ():
        if not least <= end <= most:
            raise ValueError(f"{rule}; got {name}={value.dtype.type(end)!s}")


def require(condition: Callable[..., Any], rule: str, **parameters: Numbers) -> None:
    """Raise `ValueError(rule)` unless `condition(*parameters)` holds, if they are all known."""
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


def cached_for_numbers(check: Callable[..., Any]) -> Callable[..., Any]:
    """Remember a check's results for Python numbers: it takes longer than a small eager draw.

    Arrays and containers bypass the cache.
    """

    @functools.lru_cache(maxsize=256, typed=True)
    def cached(is_checked: bool, is_x64: bool, *arguments: Any) -> Any:
        return check(*arguments)

    @functools.wraps(check)
    def call(*arguments: Any) -> Any:
        for argument in arguments:
            if type(argument) is ConcreteArray or _may_hold_array(argument):
                return check(*arguments)
        return cached(_checks_values.get(), jax.enable_x64.value, *arguments)

    return call


def _may_hold_array(value: object) -> bool:
    if type(value) in _PLAIN or isinstance(value, np.dtype):
        return False
    if type(value).__hash__ is None or isinstance(value, tuple):
        return True
    return hasattr(value, "__array__") or hasattr(value, "__jax_array__")
