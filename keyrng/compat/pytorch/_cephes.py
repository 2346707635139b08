"""The float32 logarithm, sine and cosine behind PyTorch's normals on AVX2 and AVX-512.

The polynomials are those of Moshier's Cephes library. A multiply and add is fused exactly where
PyTorch's compiler fused it; where the product is exact, the plain form is the same.
"""

from typing import Any

import numpy as np

from keyrng.compat._libm import TWO_PI, in_quadrant

_LOG_TERMS = (
    *(7.0376836292e-2, -1.1514610310e-1, 1.1676998740e-1, -1.2420140846e-1, 1.4249322787e-1),
    *(-1.6668057665e-1, 2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1),
)
_SINE_TERMS = (-1.9515295891e-4, 8.3321608736e-3, -1.6666654611e-1)
_COSINE_TERMS = (2.443315711809948e-5, -1.388731625493765e-3, 4.166664568298827e-2)
_SQRT_HALF_BITS = 0x3F3504F3
_LN2_HEAD, _LN2_TAIL = 0.693359375, -2.12194440e-4
_QUARTER_PI_PARTS = (0.78515625, 2.4187564849853515625e-4, 3.77489497744594108e-8)


def log(x: np.ndarray) -> np.ndarray:
    """The logarithm of multiples of 2**-24 in (0, 1]."""
    bits = x.view(np.int32)
    exponent = (bits - _SQRT_HALF_BITS) >> 23
    t = (bits - (exponent << 23)).view(np.float32) - 1
    e, square = exponent.astype(np.float32), t * t
    cubic = _fused(_horner(t, _LOG_TERMS) * t, square.astype(np.float64), e * _LN2_TAIL)
    return (t + (cubic - square * 0.5)) + e * _LN2_HEAD


def sincos_of_turns(turns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sine and cosine of 2 pi times multiples of 2**-24 in [0, 1)."""
    angle = TWO_PI * turns
    eighths = ((angle * 1.27323954473516).astype(np.int32) + 1) & ~1
    j, (head, middle, tail) = eighths.astype(np.float32), _QUARTER_PI_PARTS
    x = _fused(j, np.float64(np.float32(-tail)), (angle - j * head) - j * middle)
    square = x * x
    wide_x, wide_square = x.astype(np.float64), square.astype(np.float64)
    sine = _fused(_horner(wide_square, _SINE_TERMS) * square, wide_x, wide_x)
    cosine = _fused(_horner(wide_square, _COSINE_TERMS) * square, wide_square, square * -0.5) + 1
    return in_quadrant(sine, cosine, eighths.view(np.uint32) >> 1)


def _horner(x: np.ndarray, terms: tuple[float, ...]) -> np.ndarray:
    x = x.astype(np.float64, copy=False)
    total: Any = np.float32(terms[0])
    for term in terms[1:]:
        total = _fused(total, x, np.float32(term))
    return total


def _fused(a: Any, b: Any, c: Any) -> np.ndarray:
    """`a * b + c` for float32 values, of which `b` is held in float64.

    This rounds twice and is much faster than `fma`. A test shows that the two agree on every one
    of the 2**24 inputs of the functions above.
    """
    total = a * b
    total += c
    return total.astype(np.float32)
