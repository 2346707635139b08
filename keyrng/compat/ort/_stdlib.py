"""How each C++ standard library turns engine words into uniform and normal values."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from keyrng.compat import _libm
from keyrng.compat._bridge import CHUNK, chunks, to_gaussian, to_interval
from keyrng.compat._engines import MODULUS, Engine, Lehmer, MersenneTwister

Canonical = Callable[[Engine, int, np.dtype], np.ndarray]
"""`std::generate_canonical`: so many values on [0, 1], of this dtype, from an engine."""


@dataclasses.dataclass(frozen=True)
class Library:
    """The choices that the C++ standard leaves to an implementation."""

    engine_type: type[Lehmer] | type[MersenneTwister]
    resume: Callable[[np.ndarray], Engine]
    canonical: Canonical
    # The rest describes the polar method, which draws points (a, b) with s = a*a + b*b.
    accepts: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    yields_b_first: bool = False
    rescales_near_origin: bool = False

    def fill_uniform(self, out: np.ndarray, engine: Engine, low: Any, high: Any) -> None:
        """`std::uniform_real_distribution`, computed in the type of the bounds."""
        for _, part in chunks(out):
            part[:] = to_interval(self.canonical(engine, part.size, low.dtype), low, high)

    def fill_normal(self, out: np.ndarray, engine: Engine, mean: Any, scale: Any) -> None:
        """A fresh `std::normal_distribution`, computed in the type of the parameters."""
        filled = 0
        while filled < out.size:
            # Never try more points than are still needed, so the engine stops where C++'s does.
            attempts = min((out.size - filled + 1) // 2, CHUNK)
            standard = self._polar(engine, attempts, mean.dtype)[: out.size - filled]
            out[filled : filled + standard.size] = to_gaussian(standard, mean, scale)
            filled += standard.size

    def _polar(self, engine: Engine, attempts: int, dtype: np.dtype) -> np.ndarray:
        coordinates = self.canonical(engine, 2 * attempts, dtype) * 2 - 1
        a, b = coordinates[0::2], coordinates[1::2]
        s = a * a + b * b
        accepted = np.flatnonzero(self.accepts(a, b, s))
        a, b, s = a[accepted], b[accepted], s[accepted]
        log_s = _libm.log(s)
        if self.rescales_near_origin:
            _rescale_near_origin(a, b, s, log_s)
        factor = np.sqrt(-2 * log_s / s)
        first, second = (b, a) if self.yields_b_first else (a, b)
        standard = np.empty(2 * accepted.size, dtype)
        np.multiply(first, factor, out=standard[0::2])
        np.multiply(second, factor, out=standard[1::2])
        return standard


def _rescale_near_origin(a: np.ndarray, b: np.ndarray, s: np.ndarray, log_s: np.ndarray) -> None:
    """Microsoft's guard against underflow: blow small points up by a power of two, in place."""
    real = s.dtype.type
    near = np.flatnonzero(s <= real(1e-4))
    exponent = np.frexp(np.maximum(np.abs(a[near]), np.abs(b[near])))[1] - 1
    a[near] = np.ldexp(a[near], -exponent)
    b[near] = np.ldexp(b[near], -exponent)
    s[near] = a[near] * a[near] + b[near] * b[near]
    log_s[near] = _libm.log(s[near]) + exponent.astype(real) * (2 * real(np.log(2)))


def _canonical_by_division(
    engine: Engine, count: int, dtype: np.dtype, *, lowest: int, span: int
) -> np.ndarray:
    """Read one draw, or two for float64, as the digits of a fraction. Rounding can give 1."""
    if dtype == np.float32:
        # Either span rounds to a power of two, so this product is the exact quotient.
        return (engine.draw(count) - lowest).astype(dtype) * (1 / np.float32(span))
    digits = (engine.draw(2 * count) - lowest).astype(dtype)
    return (digits[0::2] + digits[1::2] * float(span)) / float(span * span)


_lehmer_canonical = functools.partial(_canonical_by_division, lowest=1, span=MODULUS - 1)


def _clamped_lehmer_canonical(engine: Engine, count: int, dtype: np.dtype) -> np.ndarray:
    values = _lehmer_canonical(engine, count, dtype)
    values[values == 1] = 1 - np.finfo(dtype).epsneg
    return values


def _canonical_by_truncation(engine: Engine, count: int, dtype: np.dtype) -> np.ndarray:
    if dtype == np.float32:
        return (engine.draw(count) >> 8).astype(dtype) * 2.0**-24
    words = engine.draw(2 * count)
    return ((words[0::2] >> 11) + (words[1::2] << 21)).astype(dtype) * 2.0**-53


def _in_closed_disc(a: np.ndarray, b: np.ndarray, s: np.ndarray) -> np.ndarray:
    return (s <= 1) & (s != 0)


def _in_open_disc_off_axes(a: np.ndarray, b: np.ndarray, s: np.ndarray) -> np.ndarray:
    return (s < 1) & (a != 0) & (b != 0)


_MSVC = Library(
    MersenneTwister,
    MersenneTwister,
    _canonical_by_truncation,
    _in_open_disc_off_axes,
    rescales_near_origin=True,
)

LINUX = "libstdc++"
LIBRARIES = {
    LINUX: Library(
        Lehmer,
        functools.partial(Lehmer, 16807),
        _clamped_lehmer_canonical,
        _in_closed_disc,
        yields_b_first=True,
    ),
    "libc++": Library(Lehmer, functools.partial(Lehmer, 48271), _lehmer_canonical, _in_closed_disc),
    "msvc": _MSVC,
    "msvc-17.11": dataclasses.replace(
        _MSVC, canonical=functools.partial(_canonical_by_division, lowest=0, span=2**32)
    ),
}
