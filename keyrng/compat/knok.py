"""The random operations of knok.

A key is one int64 counter, and each element hashes the next count. So keys `k` and `k + 1` give
the same values, one place apart: unlike JAX's keys, nearby ones are not independent.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import ShapeLike, as_exact_dtype, as_shape
from keyrng.compat._bridge import (
    Layout,
    check_early,
    chunks,
    on_host,
    to_interval,
    words_layout,
)
from keyrng.compat._gradients import draw_on_host
from keyrng.compat._inputs import (
    FLOAT32,
    FLOAT_TYPES,
    INDEX_TYPES,
    Seed,
    as_known_integer,
    as_scalar,
    as_seed,
    from_words,
    require_single,
    require_type,
    signed,
    to_words,
)

__all__ = ["Key", "key", "randint", "uniform"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Key:
    """knok's key as an immutable pytree; `int(key)` is its int64 value. Make one with `key`.

    Attributes:
        words: The words of that value.

    Examples:
        >>> from keyrng.compat import knok
        >>> int(knok.key(-5))
        -5
    """

    words: Any  # uint32[2], low first

    def __int__(self) -> int:
        return signed(from_words(self.words))


def key(seed: ArrayLike | Seed) -> Key:
    """Make the key that has this value.

    Args:
        seed: An integer of up to 64 bits.

    Returns:
        The key.

    Examples:
        >>> from keyrng.compat import knok
        >>> int(knok.uniform(knok.key(42), 3)[1])
        45
    """
    return Key(jnp.asarray(as_seed(seed, "seed").words))


def uniform(
    key: Key,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
) -> tuple[jax.Array, Key]:
    """Draw values in [low, high).

    A value that would reach `high` becomes the float just below it, even if that is below `low`.

    Args:
        key: The key for the first element.
        shape: The shape of the result.
        dtype: float32 (the default) or float64.
        low: The lower bound, a scalar.
        high: The upper bound, a scalar.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import knok
        >>> y, key = knok.uniform(knok.key(42), 3)
        >>> print(y)
        [0.9196561 0.3122487 0.6028492]
    """
    dtype = as_exact_dtype(dtype, FLOAT_TYPES, FLOAT32)
    bounds = as_scalar(low, "low", dtype), as_scalar(high, "high", dtype)
    outputs = _outputs(key, shape, dtype)
    values, words = draw_on_host(_fill_uniform, outputs, key, to_interval, bounds)
    return values, Key(words)


def randint(
    key: Key, shape: ShapeLike, low: ArrayLike, high: ArrayLike, dtype: DTypeLike | None = None
) -> tuple[jax.Array, Key]:
    """Draw integers in [low, high), with knok's modulo bias.

    If `low > high`, the range wraps around through the ends of `dtype`.

    Args:
        key: The key for the first element.
        shape: The shape of the result.
        low: The lower bound, a scalar.
        high: The upper bound, a scalar.
        dtype: int32 (the default) or int64. Both bounds must fit it.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import knok
        >>> dice, key = knok.randint(knok.key(42), 4, 1, 7)
        >>> print(dice)
        [2 3 6 3]
    """
    dtype = as_exact_dtype(dtype, INDEX_TYPES, np.int32)
    limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    bounds = as_seed(low, "low", *limits), as_seed(high, "high", *limits)
    check_early(_check_bounds, *bounds)
    values, words = on_host(_fill_randint, _outputs(key, shape, dtype), key, *bounds)
    return values, Key(words)


def _outputs(key: Key, shape: ShapeLike, dtype: np.dtype) -> list[Layout]:
    require_type(key, Key, "key", "knok.key")
    require_single(key.words, (2,), "key")
    return [Layout(as_shape(shape), dtype), words_layout(2)]


def _check_bounds(low: Seed, high: Seed) -> None:
    if int(low) == int(high):
        raise ValueError(
            f"low and high must differ, or knok divides by zero; both are {signed(int(low))}"
        )


def _fill_uniform(out: np.ndarray, next_key: np.ndarray, key: Key, low: Any, high: Any) -> None:
    real = out.dtype.type
    low, high = real(low), real(high)
    below_high = np.nextafter(high, real(-np.inf))
    cells = 2 ** (np.finfo(real).nmant + 1)
    for start, part in chunks(out):
        digits = (_hashes(int(key) + start, part.size) & (cells - 1)).view(np.int64)
        part[:] = to_interval(digits.astype(real) * (1 / cells), low, high)
        part[part >= high] = below_high
    next_key[:] = to_words(int(key) + out.size)


def _fill_randint(out: np.ndarray, next_key: np.ndarray, key: Key, low: Seed, high: Seed) -> None:
    _check_bounds(low, high)
    first, last = (
        as_known_integer(signed(int(bound)), name, np.iinfo(out.dtype).min, np.iinfo(out.dtype).max)
        for name, bound in (("low", low), ("high", high))
    )
    span = (last - first) % 2 ** (8 * out.itemsize)
    for start, part in chunks(out):
        offsets = _hashes(int(key) + start, part.size).astype(f"u{out.itemsize}") % span
        part[:] = offsets.view(out.dtype) + first
    next_key[:] = to_words(int(key) + out.size)


def _hashes(first: int, count: int) -> np.ndarray:
    """The SplitMix64 output for each of `count` consecutive states."""
    v = np.arange(count, dtype=np.uint64) + (first + 0x9E3779B97F4A7C15) % 2**64
    v = (v ^ (v >> 30)) * 0xBF58476D1CE4E5B9
    v = (v ^ (v >> 27)) * 0x94D049BB133111EB
    return v ^ (v >> 31)
