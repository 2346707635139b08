"""Fused multiply-adds, which NumPy lacks.

Both widths follow Boldo and Melquiond, "Emulation of a FMA and correctly rounded sums" (2008): a
second rounding does no harm if the first one was to an odd last bit.
"""

import ctypes
from typing import Any

import numpy as np

from keyrng.compat._float_mode import c_library


def fma(x: np.ndarray, factor: Any, addend: Any) -> np.ndarray:
    """`x * factor + addend`, rounded once to the dtype of `x`, which is float32 or float64.

    The scalars are rounded to that dtype first. A float64 `x` is 0 or within 2**±400.
    """
    factor, addend = x.dtype.type(factor), x.dtype.type(addend)
    if factor in (0, 1):
        return x * factor + addend
    if x.dtype == np.float32:
        return _sum_rounded_to_odd(x * np.float64(factor), addend).astype(np.float32)
    if not (2.0**-500 < abs(factor) < 2.0**500 and abs(addend) < 2.0**1000):
        return _fma_in_c(x, factor, addend)  # Dekker's product could overflow or underflow
    if addend == 0:
        return x * factor + addend
    product, product_error = _two_product(x, factor)
    total, sum_error = _two_sum(product, addend)
    return total + _sum_rounded_to_odd(sum_error, product_error)


def _fma_in_c(x: np.ndarray, factor: float, addend: float) -> np.ndarray:
    function = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", c_library()))
    return np.reshape([function(value, factor, addend) for value in x.flat], x.shape)


def _two_sum(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray]:
    """Knuth's TwoSum: the rounded sum and its exact error."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _two_product(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray]:
    """Dekker's product: the rounded product and its exact error."""
    (a_high, a_low), (b_high, b_low), product = _split(a), _split(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _split(a: Any) -> tuple[Any, Any]:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def _sum_rounded_to_odd(a: Any, b: Any) -> np.ndarray:
    total, error = _two_sum(a, b)
    inexact = np.abs(error) > 0
    overshot = inexact & ((error < 0) != (total < 0))
    return ((total.view(np.int64) - overshot) | inexact).view(np.float64)
