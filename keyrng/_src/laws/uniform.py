"""Uniform floats."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.generators.stream import Stream
from keyrng._src.laws.law import ALL_FLOATS, WIDE_FLOATS, Kernels, Law
from keyrng._src.numerics.wide import Wide


def unit_float(word: jax.Array) -> jax.Array:
    """A multiple of 2**-23 in [0, 1)."""
    return (word >> 9).astype(np.int32).astype(np.float32) * 2.0**-23


def unit_double(word: jax.Array) -> jax.Array:
    """A multiple of 2**-52 in [0, 1)."""
    return (word >> 12).astype(np.int64).astype(np.float64) * 2.0**-52


def signed_float(word: jax.Array) -> jax.Array:
    """The word as a signed fraction in [-1/2, 1/2]: never 0, and with every bit kept near 0."""
    return (word.astype(np.int32).astype(np.float32) + 0.5) * 2.0**-32


def signed_double(wide: Wide) -> jax.Array:
    """`signed_float` for 64 bits."""
    high, low = wide[0].astype(np.int32).astype(np.float64), wide[1].astype(np.float64)
    return (high + (low + 0.5) * 2.0**-32) * 2.0**-32


def shares(signed: jax.Array) -> tuple[jax.Array, jax.Array]:
    """u and 1 - u, from a `SIGNED` uniform."""
    return jnp.where(signed > 0, signed, 1 + signed), jnp.where(signed > 0, 1 - signed, -signed)


def round_down(x: jax.Array, dtype: np.dtype) -> jax.Array:
    """The largest number of a narrower float dtype that is at most the float32 x.

    This works on the bits because XLA may drop a conversion to a narrower float and back.
    """
    limits = jnp.finfo(dtype)
    dropped = np.uint32(2 ** (23 - limits.nmant) - 1)
    bits = lax.bitcast_convert_type(x, np.uint32)
    bits = jnp.where(x < 0, bits + dropped, bits) & ~dropped
    rounded = lax.bitcast_convert_type(bits, np.float32)
    if dtype != jnp.bfloat16:
        # Subnormals are evenly spaced. Those of bfloat16 are float32's own, which XLA flushes.
        tiny, step = float(limits.tiny), float(limits.smallest_subnormal)
        rounded = jnp.where(abs(x) < tiny, jnp.floor(x * (1 / step)) * step, rounded)
    return rounded.astype(dtype)


def _uniform(stream: Stream, dtype: np.dtype) -> jax.Array:
    if dtype == np.float64:
        return unit_double(stream.long_words())
    unit = unit_float(stream.words())
    return unit if dtype == np.float32 else round_down(unit, dtype)


def _signed(stream: Stream, dtype: np.dtype) -> jax.Array:
    return (
        signed_double(stream.wide_words()) if dtype == np.float64 else signed_float(stream.words())
    )


UNIFORM = Law("uniform", _uniform, Kernels(ALL_FLOATS))
SIGNED = Law("signed", _signed, Kernels(WIDE_FLOATS))
"""A uniform u as its distance from the nearer end: u below 1/2, and u - 1 above.

Inverse distribution functions of it keep the whole word's resolution in both tails.
"""
