"""The random float32 tensors of burn-jit 0.16.1, the GPU backends of burn.

A key stands for the backend's one global generator. Each function returns a tensor and the key for
the next random tensor, of whatever kind. Values depend on the size of the tensor, not its shape.
"""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from keyrng._src.arguments import ShapeLike, as_shape
from keyrng.compat import _fma, _libm
from keyrng.compat._bridge import (
    Layout,
    chunks,
    on_host,
    to_gaussian,
    to_interval,
    words_layout,
)
from keyrng.compat._gradients import draw_on_host
from keyrng.compat._inputs import (
    FLOAT32,
    Seed,
    as_count,
    as_scalar,
    as_seed,
    from_words,
    read_count,
    require_single,
    require_type,
    to_words,
)
from keyrng.compat._std_rng import std_rng_words

__all__ = ["Key", "bernoulli", "key", "normal", "uniform"]

_CUBE_SIDE = 16
_LANES = _CUBE_SIDE**2  # threads in a cube
_STEPS = 128  # values made by each thread

# One row for each of a thread's three Tausworthe generators.
_FEEDBACK_SHIFT, _DOWN_SHIFT, _UP_SHIFT, _KEPT_BITS = np.array(
    [(13, 19, 12, 0xFFFFFFFE), (2, 25, 4, 0xFFFFFFF8), (3, 11, 17, 0xFFFFFFF0)], np.uint32
).T[..., np.newaxis, np.newaxis]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Key:
    """The backend's generator, as an immutable pytree. Make one with `key`.

    Attributes:
        seed: The words of the seed.
        call: The words of the number of tensors drawn so far.

    Examples:
        >>> from keyrng.compat import burn
        >>> burn.key(42, call=3).call.tolist()
        [3, 0]
    """

    seed: Any  # both are uint32[2], low first
    call: Any


def key(seed: ArrayLike | Seed, call: ArrayLike = 0) -> Key:
    """Make the key of a backend that has been seeded.

    Args:
        seed: An integer of up to 64 bits.
        call: How many random tensors the backend has drawn since.

    Returns:
        The key for the next tensor.

    Examples:
        >>> from keyrng.compat import burn
        >>> print(burn.uniform(burn.key(42), 3)[0])
        [0.33610713 0.33988473 0.14931735]
    """
    seed, position = as_seed(seed, "seed"), as_count(call, "call")
    return Key(jnp.asarray(seed.words), jnp.asarray(position.words))


def uniform(
    key: Key,
    shape: ShapeLike = (),
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    fma: ArrayLike = False,
) -> tuple[jax.Array, Key]:
    """Draw float32 values from `Distribution::Uniform`; `high` can occur.

    Args:
        key: The key of the backend.
        shape: The shape of the result.
        low: The lower bound, a scalar.
        high: The upper bound, a scalar.
        fma: Whether to match a GPU compiler that fuses the final multiply and add. With the
            default bounds it makes no difference.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import burn
        >>> y, key = burn.uniform(burn.key(42), 3, low=-1.0, high=1.0)
        >>> print(y)
        [-0.32778573 -0.32023054 -0.7013653 ]
    """
    bounds = as_scalar(low, "low"), as_scalar(high, "high")
    source = key, as_scalar(fma, "fma")
    values, call = draw_on_host(_fill_uniform, _outputs(key, shape), source, to_interval, bounds)
    return values, Key(key.seed, call)


def normal(
    key: Key, shape: ShapeLike = (), mean: ArrayLike = 0.0, scale: ArrayLike = 1.0
) -> tuple[jax.Array, Key]:
    """Draw float32 values from `Distribution::Normal`.

    A GPU's own `log`, `sin` and `cos` move the last bits.

    Args:
        key: The key of the backend.
        shape: The shape of the result.
        mean: The mean, a scalar.
        scale: The standard deviation, a scalar.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import burn
        >>> y, key = burn.normal(burn.key(42), 3)
        >>> print(y)
        [ 1.3964283 -1.419995   1.8878545]
    """
    parameters = as_scalar(mean, "mean"), as_scalar(scale, "scale")
    values, call = draw_on_host(_fill_normal, _outputs(key, shape), key, to_gaussian, parameters)
    return values, Key(key.seed, call)


def bernoulli(key: Key, shape: ShapeLike = (), p: ArrayLike = 0.5) -> tuple[jax.Array, Key]:
    """Draw float32 zeros and ones from `Distribution::Bernoulli`.

    Args:
        key: The key of the backend.
        shape: The shape of the result.
        p: The probability of a 1, a scalar.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import burn
        >>> flips, key = burn.bernoulli(burn.key(42), 6, p=0.5)
        >>> print(flips)
        [1. 1. 1. 0. 1. 1.]
    """
    values, call = on_host(_fill_bernoulli, _outputs(key, shape), key, as_scalar(p, "p"))
    return values, Key(key.seed, call)


def _outputs(key: Key, shape: ShapeLike) -> list[Layout]:
    require_type(key, Key, "key", "burn.key")
    require_single(key.seed, (2,), "key")
    shape = as_shape(shape)
    size = math.prod(shape)
    if size >= 2**32:
        raise ValueError(f"shape {shape} has 2**32 elements or more, which burn cannot index")
    if size and (written := math.prod(_grid(size)) * _LANES * _STEPS) < size:
        raise ValueError(
            f"shape {shape} has {size} elements, but burn launches too few threads for that size "
            f"and leaves all after the first {written} unwritten; draw {written} to get those"
        )
    return [Layout(shape, FLOAT32), words_layout(2)]


def _fill_uniform(
    out: np.ndarray, next_call: np.ndarray, source: tuple[Key, Any], low: Any, high: Any
) -> None:
    key, fma = source
    low, high = np.float32(low), np.float32(high)
    words = _launch(key, next_call, out.size)
    for start, part in chunks(out):
        units = _units(words[start : start + part.size])
        part[:] = _fma.fma(units, high - low, low) if fma else to_interval(units, low, high)


def _fill_bernoulli(out: np.ndarray, next_call: np.ndarray, key: Key, p: Any) -> None:
    words = _launch(key, next_call, out.size)
    for start, part in chunks(out):
        part[:] = _units(words[start : start + part.size]) < np.float32(p)


def _fill_normal(out: np.ndarray, next_call: np.ndarray, key: Key, mean: Any, scale: Any) -> None:
    words = _launch(key, next_call, out.size)
    for start, part in chunks(out):
        # Box-Muller pairs two steps of one thread, which lie a cube's width apart.
        end = start + _round_up(part.size, 2 * _LANES)
        first, second = _units(words[start:end]).reshape(-1, 2, _LANES).swapaxes(0, 1)
        log = np.where(first == 0, np.float32(-np.inf), _libm.log(first))
        radius = np.sqrt(-2 * log) * np.float32(scale)
        sine, cosine = _libm.sincosf(_libm.TWO_PI * second)
        pairs = np.stack([cosine * radius, sine * radius], axis=1)
        part[:] = pairs.reshape(-1)[: part.size] + np.float32(mean)


def _units(words: np.ndarray) -> np.ndarray:
    return words.astype(np.float32) * 2.0**-32


def _launch(key: Key, next_call: np.ndarray, size: int) -> np.ndarray:
    """Take the next four seed words, and return a word for each element."""
    call = read_count(key.call, "call")
    next_call[:] = to_words(call + 1)
    seed_words = std_rng_words(from_words(key.seed), 4 * call, 4)
    return _thread_words(seed_words, size) if size else np.empty(0, np.uint32)


def _thread_words(seed_words: list[int], size: int) -> np.ndarray:
    """Run all threads in step. The result is padded so that every thread ends on an even step."""
    width, _ = _grid(size)
    cubes = _round_up(size, _LANES * _STEPS) // (_LANES * _STEPS)
    steps = min(_STEPS, _round_up(size, 2 * _LANES) // _LANES)
    cube_y, cube_x = np.divmod(np.arange(cubes, dtype=np.uint32)[:, np.newaxis], width)
    lane_y, lane_x = np.divmod(np.arange(_LANES, dtype=np.uint32), _CUBE_SIDE)
    thread = ((cube_y * _CUBE_SIDE + lane_y) * width + cube_x) * _CUBE_SIDE + lane_x

    state = thread * 1000000007 + np.array(seed_words, np.uint32)[:, np.newaxis, np.newaxis]
    taus, lcg = state[:3], state[3]
    words = np.empty((cubes, steps, _LANES), np.uint32)
    for step in range(steps):
        feedback = ((taus << _FEEDBACK_SHIFT) ^ taus) >> _DOWN_SHIFT
        taus = ((taus & _KEPT_BITS) << _UP_SHIFT) ^ feedback
        lcg = lcg * 1664525 + 1013904223
        words[:, step] = taus[0] ^ taus[1] ^ taus[2] ^ lcg
    return words.reshape(-1)


def _grid(size: int) -> tuple[int, int]:
    """The width and height of the grid of cubes, which burn works out in float32."""
    cubes = np.ceil(np.ceil(np.float32(size) / _STEPS) / _LANES)
    width = np.ceil(np.sqrt(cubes))
    return int(width), int(np.ceil(cubes / width))


def _round_up(count: int, multiple: int) -> int:
    return count + -count % multiple
