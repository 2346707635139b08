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
    e, square, scratch = exponent.astype(np.float32), t * t, np.empty(x.shape)
    y = _horner(t.astype(np.float64), _LOG_TERMS, scratch)
    y *= t
    _fuse(y, square, e * _LN2_TAIL, scratch)
    y -= square * 0.5
    y += t
    y += e * _LN2_HEAD
    return y


def sincos_of_turns(turns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sine and cosine of 2 pi times multiples of 2**-24 in [0, 1)."""
    angle = TWO_PI * turns
    eighths = ((angle * 1.27323954473516).astype(np.int32) + 1) & ~1
    j, (head, middle, tail) = eighths.astype(np.float32), _QUARTER_PI_PARTS
    scratch, x = np.empty(turns.shape), j.copy()
    angle -= j * head
    angle -= j * middle
    _fuse(x, np.float32(-tail), angle, scratch)
    square = x * x
    wide_x, wide_square = x.astype(np.float64), square.astype(np.float64)
    sine = _horner(wide_square, _SINE_TERMS, scratch)
    sine *= square
    _fuse(sine, wide_x, wide_x, scratch)
    cosine = _horner(wide_square, _COSINE_TERMS, scratch)
    cosine *= square
    _fuse(cosine, wide_square, square * -0.5, scratch)
    cosine += 1
    return in_quadrant(sine, cosine, eighths.view(np.uint32) >> 1)


def _horner(x: np.ndarray, terms: tuple[float, ...], scratch: np.ndarray) -> np.ndarray:
    total = np.full(x.shape, terms[0], np.float32)
    for term in terms[1:]:
        _fuse(total, x, float(np.float32(term)), scratch)
    return total


def _fuse(total: np.ndarray, factor: Any, addend: Any, scratch: np.ndarray) -> None:
    """`total = total * factor + addend` for float32 values, by way of a float64 array.

    This rounds twice and is much faster than `fma`. A test shows that the two agree on every one
    of the 2**24 inputs of the functions above.
    """
    scratch[...] = total
    scratch *= factor
    scratch += addend
    total[...] = scratch
