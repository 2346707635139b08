"""Coin flips."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from keyrng._src.arguments import (
    Numbers,
    Parameter,
    Precision,
    Shape,
    ShapeLike,
    as_floats,
    as_real,
    cached_for_numbers,
    require_choice,
    require_within,
    result_shape,
    working_dtype,
)
from keyrng._src.keys.source import Source
from keyrng._src.laws.integers import BERNOULLI, BITS
from keyrng._src.samplers.compiled import OutSharding, compiled, start_at
from keyrng._src.samplers.discrete.randint import is_literal

_LARGEST_WORD = np.uint32(2**32 - 1)
_ROUNDING = 2.0**-23


def bernoulli(
    key: jax.Array,
    p: Parameter = 0.5,
    shape: ShapeLike | None = None,
    mode: Precision = "low",
    *,
    offset: ArrayLike = 0,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """Booleans that are true with probability `p`.

    The method compares a whole random word with `p`.

    Args:
        key: A random key.
        p: The probability, which broadcasts to `shape`. An array is clipped to [0, 1], as a
            Metropolis step needs, and NaN counts as 0. A Python number outside [0, 1] raises an
            error.
        shape: The shape of the result. The default is that of `p`.
        mode: With `"low"` the rate is within 2**-32 of `p`, and a Python float counts as float32.
            With `"high"` it is within 2**-64, and a Python or NumPy float64 keeps all its digits.
        offset: Give the elements from this index on, in row-major order, of a longer draw.
        out_sharding: How to shard the result.

    Returns:
        A boolean array.

    Examples:
        >>> keyrng.bernoulli(keyrng.key(0), 0.5, 4).tolist()
        [False, False, True, True]
    """
    require_choice(mode, "mode", (None, "low", "high"))
    chance = _checked_chance(p, mode == "high")
    shape = result_shape(shape, p=chance[0])
    sample = _fine_bernoulli if mode == "high" else _bernoulli
    start = start_at(offset, shape)
    return sample(key, *chance, shape=shape, start=start, out_sharding=out_sharding)


@cached_for_numbers
def _checked_chance(p: Parameter, is_fine: bool) -> tuple[Numbers, ...]:
    """The chance; or the two words of its threshold, where `jit` might round a fine one."""
    chance = as_real(p, "p")
    if is_literal(p):
        require_within(-_ROUNDING, 1 + _ROUNDING, "p must lie in [0, 1]", p=chance)
    if is_fine and isinstance(chance, np.ndarray) and chance.dtype == np.float64:
        return _fine_threshold(chance, np)
    is_weak = type(p) is float or isinstance(p, list | tuple)
    if is_weak or (isinstance(chance, np.ndarray) and chance.dtype != np.float64):
        return (as_floats(chance, "p", np.dtype(np.float32)),)
    return (chance,)


@compiled
def _bernoulli(source: Source, p: jax.Array, *, shape: Shape) -> jax.Array:
    p = p.astype(np.float32 if jax.typeof(p).weak_type else working_dtype(p.dtype))
    scaled = (jnp.where((p > 0) & (p < 1), p, 0) * 2.0**32).astype(np.uint32)
    return source.draw(BERNOULLI, shape, bool, jnp.where(p >= 1, _LARGEST_WORD, scaled))


def _fine_threshold(p: Any, xp: Any) -> tuple[Numbers, Numbers]:
    """The words of floor(p * 2**64), or the largest for certainty. `xp` is NumPy or jnp."""
    scaled = xp.where((p > 0) & (p < 1), p, 0) * 2.0**32
    whole = xp.floor(scaled)
    high, low = (word.astype(np.uint32) for word in (whole, (scaled - whole) * 2.0**32))
    return xp.where(p >= 1, _LARGEST_WORD, high), xp.where(p >= 1, _LARGEST_WORD, low)


@compiled
def _fine_bernoulli(source: Source, *chance: jax.Array, shape: Shape) -> jax.Array:
    threshold: Any = chance
    if len(chance) == 1:
        threshold = _fine_threshold(chance[0].astype(working_dtype(chance[0].dtype)), jnp)
    high, low = threshold
    first = source.draw(BITS, shape, np.uint32)
    wins_a_tie = source.part(0).draw(BERNOULLI, shape, bool, low)
    high = jax.lax.broadcast_to_rank(high, len(shape)) if high.ndim else high
    return (first < high) | ((first == high) & wins_a_tie)
