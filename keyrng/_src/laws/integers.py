"""The laws of integers: blocks, bits, bernoulli and randint."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.generators.stream import Stream, stack, stored_stack
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.workarounds.fusion import BARRIERS_HOLD, computed_once_in_pairs
from keyrng._src.laws.law import ALL_INTEGERS, ALL_UNSIGNED, Kernels, Law
from keyrng._src.laws.platform import is_for_cpu
from keyrng._src.numerics.wide import high_product


def _block(stream: Stream, dtype: np.dtype) -> jax.Array:
    if BARRIERS_HOLD and not in_pallas() and is_for_cpu():
        return stack(computed_once_in_pairs(stream.blocks()))
    return stored_stack(stream.blocks())


def _bits(stream: Stream, dtype: np.dtype) -> jax.Array:
    if dtype == np.float32:
        return lax.bitcast_convert_type(stream.words(), dtype)
    return stream.long_words() if dtype.itemsize == 8 else stream.words().astype(dtype)


def _bernoulli(stream: Stream, dtype: np.dtype, threshold: jax.Array) -> jax.Array:
    """The threshold is floor(p * 2**32), or the largest word for certainty."""
    return jnp.minimum(stream.words(), np.uint32(2**32 - 2)) < threshold


def _add_carrying(a: tuple[jax.Array, jax.Array], b: jax.Array) -> tuple[jax.Array, jax.Array]:
    low = a[1] + b
    return a[0] + (low < b).astype(b.dtype), low


def _times_count(word: jax.Array, last: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The high and low words of word * (last + 1), whose second factor may not fit in a word."""
    return _add_carrying((high_product(word, last), word * last), word)


def _randint(stream: Stream, dtype: np.dtype, lowest: jax.Array, last: jax.Array) -> jax.Array:
    """lowest + floor(x * (last + 1)), for a fraction x of twice the parameters' width.

    This is Lemire's multiply-shift (2019). The longer fraction takes the place of his rejection.
    """
    if dtype.itemsize == 8:
        high, low = stream.long_words(), stream.attempt(0).long_words()
    else:
        high, low = stream.wide_words()
    step, _ = _add_carrying(_times_count(high, last), _times_count(low, last)[0])
    return (lowest + step).astype(dtype)


def _any_words(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    word = np.dtype(np.uint64 if dtype.itemsize == 8 else np.uint32)
    return [(share * 2.0 ** (8 * word.itemsize)).astype(word) for share in (unit, unit**4)]


BLOCK = Law("block", _block, Kernels(("uint32",)))
"""Its output has a last axis of key words."""
BITS = Law("bits", _bits, Kernels((*ALL_UNSIGNED, "float32")))
"""As float32, it gives the 32-bit words under that type."""
BERNOULLI = Law("bernoulli", _bernoulli, Kernels(("bool",), lambda *case: _any_words(*case)[:1]))
RANDINT = Law("randint", _randint, Kernels(ALL_INTEGERS, _any_words))
