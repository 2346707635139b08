"""How float dtypes lay out their bits."""

import functools
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np


@dataclass(frozen=True)
class FloatFormat:
    """A float dtype's fields, and the codes (bit patterns) of its special values."""

    bits: int
    mantissa_bits: int
    bias: int
    sign: int
    """The mask of the sign bit, or 0 if there is none."""
    largest: int
    infinity: int | None
    nan: int | None
    has_zero: bool
    has_negative_zero: bool


@functools.cache
def float_format(dtype: np.dtype) -> FloatFormat:
    """The format of a dtype, as its conversions in NumPy show it."""
    limits = jnp.finfo(dtype)

    def code(value: float) -> int:
        return int(np.array(value).astype(dtype).view(f"uint{8 * dtype.itemsize}"))

    def converted(value: float) -> float:
        return float(np.array(value).astype(dtype))

    return FloatFormat(
        bits=limits.bits,
        mantissa_bits=limits.nmant,
        bias=code(1.0) >> limits.nmant,
        sign=2 ** (limits.bits - 1) if converted(-1.0) == -1 else 0,
        largest=code(float(limits.max)),
        infinity=code(np.inf) if np.isinf(converted(np.inf)) else None,
        nan=code(np.nan) if np.isnan(converted(np.nan)) else None,
        has_zero=converted(0.0) == 0,
        has_negative_zero=code(-0.0) != code(0.0),
    )
