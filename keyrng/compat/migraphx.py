"""The test and benchmark data of MIGraphX (ROCm 6.2 to 7.2.4, 64-bit Linux)."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from keyrng._src.arguments import (
    FLOATS,
    INTEGERS,
    ShapeLike,
    as_exact_dtype,
    as_shape,
    require_choice,
)
from keyrng.compat._bridge import Layout, on_host
from keyrng.compat._inputs import FLOAT32, Seed, as_seed

__all__ = ["generate"]

_SEED_MASK = 521288629
_TILE_STEPS = 16

_State = tuple[np.ndarray, ...]  # one uint64 array for each state word, with an entry per lane


def generate(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    seed: ArrayLike | Seed = 0,
    mode: str = "legacy",
    generator: str = "xorshf96",
) -> jax.Array:
    """Make the tensor that MIGraphX's `generate_argument` makes for a standard (row-major) shape.

    Args:
        shape: The shape of the output.
        dtype: A float, integer or boolean type; float32 by default. Floats lie in [-1, 1].
        seed: An integer of up to 64 bits.
        mode: "legacy", where floats take only 32 values, or "random".
        generator: "xorshf96", or "xorshift", which MIGraphX defines but does not use.

    Returns:
        The tensor.

    Examples:
        >>> from keyrng.compat import migraphx
        >>> print(migraphx.generate(4, seed=0))
        [0.4375 0.75   0.1875 0.25  ]
    """
    require_choice(mode, "mode", ("legacy", "random"))
    require_choice(generator, "generator", tuple(_GENERATORS))
    output = Layout(
        as_shape(shape), as_exact_dtype(dtype, (*FLOATS, *INTEGERS, np.dtype(bool)), FLOAT32)
    )
    (values,) = on_host(_Fill(_GENERATORS[generator], mode), [output], as_seed(seed, "seed"))
    return values


@dataclasses.dataclass(frozen=True)
class _Generator:
    """A generator whose step is linear in the bits of its state, so that it can jump ahead."""

    unseeded_words: tuple[int, ...]  # the seed goes in one more word, which is also the output
    step: Callable[..., _State]
    multiplier: int = 1


def _xorshf96(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> _State:
    x = x ^ (x << 16)
    x ^= x >> 5
    x ^= x << 1
    return y, z, x ^ y ^ z


def _xorshift(x: np.ndarray) -> _State:
    x = x ^ (x >> 12)
    x ^= x << 25
    return (x ^ (x >> 27),)


_GENERATORS = {
    "xorshf96": _Generator((123456789, 362436069), _xorshf96),
    "xorshift": _Generator((), _xorshift, 0x2545F4914F6CDD1D),
}


@dataclasses.dataclass(frozen=True)
class _Fill:
    """Cuts the stream into about sqrt(size) consecutive lanes and advances them all together."""

    generator: _Generator
    mode: str

    def __call__(self, out: np.ndarray, seed: Seed) -> None:
        doublings = max(out.size.bit_length() // 2 - 1, 0)
        steps = 1 << doublings
        full_lanes, rest = divmod(out.size, steps)
        state = _lane_starts(self.generator, int(seed), full_lanes + 1, doublings)
        rows, tail = out[: out.size - rest].reshape(full_lanes, steps), out[out.size - rest :]
        # Several steps are stored at once, since each lane's values go to a different cache line.
        tile = np.empty((min(steps, _TILE_STEPS), full_lanes + 1), np.uint64)
        for first in range(0, steps, len(tile)):
            for words in tile:
                state = self.generator.step(*state)
                np.multiply(state[-1], self.generator.multiplier, out=words)
            values = _element_values(tile, out.dtype, self.mode).T
            span = slice(first, first + len(tile))
            rows[:, span] = values[:-1]
            tail[span] = values[-1, : tail[span].size]


def _element_values(words: np.ndarray, dtype: np.dtype, mode: str) -> np.ndarray:
    """Numbers that are exact in `dtype`, or round to it as MIGraphX rounds them."""
    size, is_legacy = dtype.itemsize, mode == "legacy"
    if dtype.kind == "b":
        return words & 1
    if dtype.kind == "u":
        return _low_bits(words, 5 * size if is_legacy else 8 * size - 1)
    if dtype.kind == "i":
        bits = 5 * size if is_legacy else 6 * size - 1
        return 2 ** (bits - 1) - _low_bits(words, bits)
    bits = 5 if is_legacy else 8 * size - 1
    values = _low_bits(words, bits) * 2.0 ** (1 - bits) - 1
    if size == 2:  # MIGraphX's half types truncate; none of these values is subnormal in them
        values.view(np.int64)[...] &= -1 << (52 - jnp.finfo(dtype).nmant)
    return values


def _low_bits(words: np.ndarray, count: int) -> np.ndarray:
    return words.view(np.int64) & (2**count - 1)


def _lane_starts(generator: _Generator, seed: int, lanes: int, doublings: int) -> _State:
    """The states after 0, 1, ..., `lanes` - 1 times 2**doublings steps."""
    start = (*generator.unseeded_words, _SEED_MASK ^ seed)
    bits = _to_bits(tuple(np.array([word], np.uint64) for word in start))
    while len(bits) < lanes:
        later = _multiply(bits[: lanes - len(bits)], _jump_matrix(generator, doublings))
        bits = np.concatenate([bits, later])
        doublings += 1
    return _from_bits(bits)


@functools.cache
def _jump_matrix(generator: _Generator, doublings: int) -> np.ndarray:
    """Row i holds the bits of the state that lies 2**doublings steps after the lone bit i."""
    if doublings:
        half = _jump_matrix(generator, doublings - 1)
        return _multiply(half, half)
    lone_bits = np.eye(64 * (len(generator.unseeded_words) + 1), dtype=np.uint8)
    return _to_bits(generator.step(*_from_bits(lone_bits)))


def _multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The product of bit matrices. The sums are at most 192, so floats and bytes hold them."""
    return (left.astype(np.float32) @ right.astype(np.float32)).astype(np.uint8) & 1


def _to_bits(state: _State) -> np.ndarray:
    return np.unpackbits(np.stack(state, axis=1).view(np.uint8), axis=1)


def _from_bits(bits: np.ndarray) -> _State:
    return tuple(np.packbits(bits, axis=1).view(np.uint64).T.copy())
