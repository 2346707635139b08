"""Numbers of about 48 bits, as sums of two float32, which work with x64 off and on TPUs.

Every product here is exact or negligible, so it does not matter whether XLA fuses it with a sum.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.jax_support.workarounds.rounding import rounded_to_float32


class Pair(NamedTuple):
    """The nearest float32, and what the number exceeds it by."""

    high: jax.Array
    low: jax.Array


def fast_two_sum(a: jax.Array, b: jax.Array) -> Pair:
    """The exact sum, by Fast2Sum (Dekker, 1971), for |a| >= |b| or a = 0."""
    total = a + b
    return Pair(total, (a - total) + b)


def two_sum(a: jax.Array, b: jax.Array) -> Pair:
    """The exact sum of any two floats."""
    is_larger = abs(a) >= abs(b)
    return fast_two_sum(jnp.where(is_larger, a, b), jnp.where(is_larger, b, a))


def to_pair(x: jax.Array) -> Pair:
    """The pair of a real array. Its low half is a scalar 0 if float32 holds the whole dtype."""
    if x.dtype.itemsize == 8:
        x = x.astype(np.float64)
        high = rounded_to_float32(x)
        return Pair(high.astype(np.float32), (x - high).astype(np.float32))
    if x.dtype in (np.int32, np.uint32):
        end = x & 0xFF
        return fast_two_sum((x - end).astype(np.float32), end.astype(np.float32))
    return Pair(x.astype(np.float32), jnp.zeros((), np.float32))


def unrounded(value: Any, whole: bool = False) -> Any:
    """The parameter in a form that `jit` will not round, even with x64 off.

    A 64-bit number on the host becomes the two halves of a pair. Anything else stays as it is.
    With `whole`, its fraction is dropped first, since rounding could carry that into the integer.
    """
    if not isinstance(value, np.ndarray) or value.dtype.itemsize < 8:
        return value
    if value.ndim == 0:
        number = min(max(float(value), -1e38), 1e38)
        number = number // 1 if whole else number
        return number, number - float(np.float32(number))
    exact = np.floor(value) if whole else value
    with np.errstate(all="ignore"):
        high = exact.astype(np.float32)
        low = (exact - high).astype(np.float32)
    return (high, low) if np.count_nonzero(low) else high


def as_pair(value: Any, whole: bool = False) -> Pair:
    """The pair of what `unrounded` gave, with no derivative."""
    if isinstance(value, tuple):
        return Pair(*(part.astype(np.float32) for part in value))
    value = lax.stop_gradient(value)
    return to_pair(jnp.floor(value) if whole and value.dtype == np.float64 else value)


def _split_digits(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    mask = np.uint64(2**64 - 2**27) if x.dtype == np.float64 else np.uint32(2**32 - 2**12)
    top = lax.bitcast_convert_type(lax.bitcast_convert_type(x, mask.dtype) & mask, x.dtype)
    return top, x - top


def dekker_product_less(a: jax.Array, b: jax.Array, c: jax.Array) -> jax.Array:
    """a * b - c for a c near the product, by Dekker's exact product (1971) of their halves."""
    (a_top, a_end), (b_top, b_end) = _split_digits(a), _split_digits(b)
    return a_top * b_top - c + a_top * b_end + a_end * b_top + a_end * b_end


def add(a: Pair, b: Pair) -> Pair:
    """The sum of two numbers that are not negative."""
    high, error = fast_two_sum(jnp.maximum(a.high, b.high), jnp.minimum(a.high, b.high))
    return fast_two_sum(high, error + (a.low + b.low))


def signed_sum(a: Pair, b: Pair) -> Pair:
    """The sum of any two numbers."""
    high, error = two_sum(a.high, b.high)
    return two_sum(high, error + (a.low + b.low))


def multiply(a: Pair, b: Pair) -> Pair:
    """The product. Only exact products enter its high half, so no fused operation can change it."""
    (a_top, a_end), (b_top, b_end) = _split_digits(a.high), _split_digits(b.high)
    middle = two_sum(a_top * b_end, a_end * b_top)
    small = middle.low + a_end * b_end + (a.high * b.low + a.low * b.high)
    return signed_sum(Pair(a_top * b_top, small), Pair(middle.high, jnp.zeros_like(small)))


def split_float64(number: float) -> Pair:
    """The pair of a constant."""
    high = np.float32(number)
    return Pair(jnp.asarray(high), jnp.asarray(np.float32(number - float(high))))


def divide(a: Pair, b: Pair) -> Pair:
    """The quotient."""
    rough = a.high / b.high
    remainder = a.low - dekker_product_less(rough, b.high, a.high) - rough * b.low
    return fast_two_sum(rough, remainder / b.high)
