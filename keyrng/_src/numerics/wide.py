"""64-bit integers as two uint32 words, high first, which work with x64 off and on TPUs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.jax_support.internals.pallas import in_pallas

Wide = tuple[jax.Array, jax.Array]
"""The high and the low word, as separate arrays."""


def to_wide(number: int | jax.Array) -> Any:
    """The two words of a Python int or an integer scalar, modulo 2**64, as one array."""
    if isinstance(number, int):
        return np.array(divmod(number % 2**64, 2**32), np.uint32)
    if number.dtype.itemsize == 8:
        high = (number >> 32).astype(np.uint32)
    else:
        high = jnp.where(number < 0, np.uint32(2**32 - 1), np.uint32(0))
    return jnp.stack([high, number.astype(np.uint32)])


def add_wide(a: Wide, b: Wide) -> Wide:
    """The sum modulo 2**64."""
    low = a[1] + b[1]
    return a[0] + b[0] + (low < b[1]).astype(np.uint32), low


def multiply_high(a: jax.Array, b: Any) -> jax.Array:
    """The high word of the product of two uint32 or two uint64 arrays.

    `lax.mulhi` will not do: on JAX 0.10.2, a sharded program that holds it fails to compile.
    """
    with jax.enable_x64(True):
        if a.dtype == np.uint32:
            return ((a.astype(np.uint64) * b.astype(np.uint64)) >> 32).astype(np.uint32)
        low = np.uint64(2**32 - 1)
        left = (a >> 32) * (b & low) + (((a & low) * (b & low)) >> 32)
        right = (a & low) * (b >> 32) + (left & low)
        return (a >> 32) * (b >> 32) + (left >> 32) + (right >> 32)


def high_product(a: jax.Array, b: Any) -> jax.Array:
    """`multiply_high`. A Pallas kernel does it by halves, as TPUs have no 64-bit integers."""
    if a.dtype != np.uint32 or not in_pallas():
        return multiply_high(a, b)
    half, mask = np.uint32(16), np.uint32(0xFFFF)
    left = (a >> half) * (b & mask) + (((a & mask) * (b & mask)) >> half)
    right = (a & mask) * (b >> half) + (left & mask)
    return (a >> half) * (b >> half) + (left >> half) + (right >> half)
