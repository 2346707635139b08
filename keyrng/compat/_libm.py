"""C maths functions on arrays, with the very roundings of glibc 2.36.

NumPy's own `log`, `sin` and `cos` differ from them, and from one CPU to the next. The float32
constants are those of Arm Optimized Routines (MIT licence), which glibc uses.
"""

import functools
import math
from decimal import Context
from fractions import Fraction

import numpy as np


def _hex_floats(text: str) -> np.ndarray:
    return np.array([float.fromhex(number) for number in text.split()])


# The mantissa range [0.7, 1.4) is cut into 16 cells; these describe the centre of each.
_CENTRE_INVERSE = _hex_floats("""
    0x1.661ec79f8f3bep+0 0x1.571ed4aaf883dp+0 0x1.49539f0f010b0p+0 0x1.3c995b0b80385p+0
    0x1.30d190c8864a5p+0 0x1.25e227b0b8ea0p+0 0x1.1bb4a4a1a343fp+0 0x1.12358f08ae5bap+0
    0x1.0953f419900a7p+0 0x1.0000000000000p+0 0x1.e608cfd9a47acp-1 0x1.ca4b31f026aa0p-1
    0x1.b2036576afce6p-1 0x1.9c2d163a1aa2dp-1 0x1.886e6037841edp-1 0x1.767dcf5534862p-1
""")
_CENTRE_LOG = _hex_floats("""
    -0x1.57bf7808caadep-2 -0x1.2bef0a7c06ddbp-2 -0x1.01eae7f513a67p-2 -0x1.b31d8a68224e9p-3
    -0x1.6574f0ac07758p-3 -0x1.1aa2bc79c8100p-3 -0x1.a4e76ce8c0e5ep-4 -0x1.1973c5a611cccp-4
    -0x1.252f438e10c1ep-5 0x0.0000000000000p+0 0x1.aa5aa5df25984p-5 0x1.c5e53aa362eb4p-4
    0x1.526e57720db08p-3 0x1.bc2860d224770p-3 0x1.1058bc8a07ee1p-2 0x1.4043057b6ee09p-2
""")
_FIRST_CELL_BITS = 0x3F330000
_LN2 = float.fromhex("0x1.62e42fefa39efp-1")
_LOG_TERMS = _hex_floats("-0x1.00ea348b88334p-2 0x1.5575b0be00b6ap-2 -0x1.ffffef20a4123p-2")

_TWO_OVER_PI, _HALF_PI = _hex_floats("0x1.45f306dc9c883p-1 0x1.921fb54442d18p+0")
_SINE_TERMS = _hex_floats("-0x1.555545995a603p-3 0x1.1107605230bc4p-7 -0x1.994eb3774cf24p-13")
_COSINE_TERMS = _hex_floats("""
    -0x1.ffffffd0c621cp-2 0x1.55553e1068f19p-5 -0x1.6c087e89a359dp-10 0x1.99343027bf8c3p-16
""")

TWO_PI = np.float32(float.fromhex("0x1.921fb6p+2"))  # exact, so in any rounding mode

_GRID = 1024


@functools.cache
def _grid_logs() -> tuple[np.ndarray, np.ndarray]:
    """log(i / _GRID) from 1/2 to 1, as heads short enough to add exactly, and their remainders."""
    digits = Context(prec=40)
    logs = [Fraction(digits.ln(digits.divide(i, _GRID))) for i in range(_GRID // 2, _GRID + 1)]
    heads = [Fraction(round(value * 2**40), 2**40) for value in logs]
    return np.array(heads, float), (np.array(logs) - np.array(heads)).astype(float)


def _log_float64(x: np.ndarray) -> np.ndarray:
    """glibc errs by under 0.52 ulp, so it rounds correctly except near a tie. There, ask C."""
    heads, remainders = _grid_logs()
    mantissa, exponent = np.frexp(x)
    scaled = mantissa * _GRID
    nearest = np.rint(scaled)
    cell = nearest.astype(np.intp) - _GRID // 2
    head = heads[cell] - exponent * heads[0]
    step = np.log1p((scaled - nearest) / nearest)
    tail = step + (remainders[cell] - exponent * remainders[0])
    # At least 1/32 ulp for glibc's error, and then room for that of `step`.
    doubt = np.abs(head) * 2.0**-57 + np.abs(step) * 2.0**-50
    result = head + (tail - doubt)
    near_tie = np.flatnonzero(result != head + (tail + doubt))
    result[near_tie] = np.fromiter(map(math.log, x[near_tie].data), float, near_tie.size)
    return result


def log(x: np.ndarray) -> np.ndarray:
    """The logarithm of positive normal numbers, in float32 or float64."""
    if x.dtype == np.float64:
        return _log_float64(x)
    bits = x.view(np.int32)
    offset = bits - _FIRST_CELL_BITS
    exponent = offset >> 23
    cell = ((offset >> 19) & 15).astype(np.intp)
    mantissa = (bits - (exponent << 23)).view(np.float32)
    r = mantissa * _CENTRE_INVERSE[cell] - 1
    square = r * r
    a0, a1, a2 = _LOG_TERMS
    linear = (_CENTRE_LOG[cell] + exponent * _LN2) + r
    return ((a0 * square + (a1 * r + a2)) * square + linear).astype(np.float32)


def log1p(x: np.ndarray) -> np.ndarray:
    """The C library's own `log1p` of flat float64 values. Its errors are too large to predict."""
    return np.fromiter(map(math.log1p, x.data), float, x.size)


def sincosf(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sine and cosine of float32 angles in [0, 2 pi]."""
    angle = x.astype(np.float64)
    quarter_turns = np.floor(angle * _TWO_OVER_PI + 0.5)
    r = angle - quarter_turns * _HALF_PI
    r2 = r * r
    r3, r4 = r * r2, r2 * r2
    s1, s2, s3 = _SINE_TERMS
    c1, c2, c3, c4 = _COSINE_TERMS
    sine = ((r + r3 * s1) + (r3 * r2) * (s2 + r2 * s3)).astype(np.float32)
    cosine = (((1 + r2 * c1) + r4 * c2) + (r4 * r2) * (c3 + r2 * c4)).astype(np.float32)
    return in_quadrant(sine, cosine, quarter_turns.astype(np.uint32))


def in_quadrant(
    sine: np.ndarray, cosine: np.ndarray, quadrant: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The float32 sine and cosine of an angle, after turning it by so many right angles."""
    sine, cosine = sine.view(np.uint32), cosine.view(np.uint32)
    # Odd quadrants swap the two, and two quadrants negate each. Bit masks beat `np.where` here.
    swap = (sine ^ cosine) * (quadrant & 1)
    return (
        (sine ^ swap ^ (quadrant >> 1 << 31)).view(np.float32),
        (cosine ^ swap ^ ((quadrant + 1) >> 1 << 31)).view(np.float32),
    )
