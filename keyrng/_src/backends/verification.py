"""Compares a kernel with its law in jnp, at sizes and offsets that take every path through it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import Shape
from keyrng._src.backends.primitive import draw
from keyrng._src.backends.request import Request
from keyrng._src.generators import Generator
from keyrng._src.generators.stream import Stream
from keyrng._src.laws.law import Law

Operands = Sequence[np.ndarray]


class _Layout(NamedTuple):
    """One call: a draw of `shape` for each key. There is one start for all keys, or one each."""

    keys: int
    shape: Shape
    starts: tuple[int, ...]
    parameter_shape: Shape
    """It begins with the axis of keys."""


def _layouts(size: int) -> list[_Layout]:
    # A counter carries at element 2**32, 2**33 or 2**34, by the number of elements in a block.
    carries = (2**32 - 400, 2**33 - 400, 2**34 - 400)
    odd = (2**32 - 3, 2**33 - 2, 2**34 - 1)
    return [
        _Layout(1, (size + 3,), (0,), (1, 1)),
        _Layout(6, (size // 6 + 1,), (*carries, *odd), (6, 1)),
        _Layout(size // 33 + 1, (33,), (2**40,), (size // 33 + 1, 1)),
        _Layout(1031, (), (5 * 2**32,), (1031,)),
        _Layout(5, (48,), (2**34 - 4,), (1, 1)),
        _Layout(3, (1025,), (2**62 + 1,), (3, 1025)),
        _Layout(2, (3, 37, 5), (7,), (1, 3, 1, 5)),
        _Layout(2, (2, 1100), (1,), (1, 2, 1)),
        _Layout(1, (1,), (2**32 - 1,), (1, 1)),
    ]


def _halves(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (numbers >> np.uint64(32)).astype(np.uint32), numbers.astype(np.uint32)


class Comparison:
    """Fixed draws of one law, dtype and generator, with the values that jnp gives them.

    Both jnp and the kernel run on JAX's default device. The longest draws have about `size`
    elements.
    """

    def __init__(self, law: Law, dtype: np.dtype, generator: Generator, size: int = 9000) -> None:
        self.law, self.dtype, self.generator = law, dtype, generator
        self.layouts = _layouts(size)
        self._operands = [self._operands_for(layout) for layout in self.layouts]
        self._is_wide = dtype.itemsize == 8 or any(each.itemsize == 8 for each in self._operands[0])
        with jax.enable_x64(self._is_wide):
            self._expected = self._by_definition()
        self._draw = jax.jit(self._by_kernel)

    def mismatch(self) -> str | None:
        """Runs the kernel, and says how it differs from jnp by more than the law allows, if so."""
        with jax.enable_x64(self._is_wide):
            draws = self._draw(self._operands)
        expected = self._expected
        actual = np.concatenate([np.asarray(each).ravel() for each in draws]).reshape(
            expected.shape
        )
        wrong = np.flatnonzero(~_agree(actual, expected, self.law.kernels.drift))
        if wrong.size <= math.ceil(self.law.kernels.borderline * expected.size):
            return None
        first = wrong[0]
        layout = self.layouts[np.searchsorted(np.cumsum([d.size for d in draws]), first, "right")]
        return (
            f"{wrong.size} of {expected.size} values differ; the first is {actual.flat[first]} "
            f"where jnp gives {expected.flat[first]}, with {layout.keys} keys, shape "
            f"{layout.shape} and offsets {list(layout.starts)}"
        )

    def _operands_for(self, layout: _Layout) -> Operands:
        rng = np.random.default_rng(layout.keys)
        keys = rng.integers(2**32, size=(layout.keys, self.generator.key_words), dtype=np.uint32)
        starts = np.stack(_halves(np.array(layout.starts, np.uint64)), -1)
        unit = rng.random(layout.parameter_shape)
        return keys, starts, *self.law.kernels.parameters(unit, self.dtype)

    def _by_kernel(self, operands: Sequence[Sequence[jax.Array]]) -> list[jax.Array]:
        return [
            draw(Request(self.law, self.generator, layout.shape, self.dtype, "native"), *own)
            for layout, own in zip(self.layouts, operands, strict=True)
        ]

    def _by_definition(self) -> np.ndarray:
        """One flat call of the law, given each element's own key, index and parameters."""
        columns = []
        for layout, (keys, _, *parameters) in zip(self.layouts, self._operands, strict=True):
            per_key = (-1, *(1 for _ in layout.shape))
            steps = np.arange(math.prod(layout.shape), dtype=np.uint64).reshape(layout.shape)
            index = np.array(layout.starts, np.uint64).reshape(per_key) + steps
            words = (word.reshape(per_key) for word in keys.T)
            arrays = np.broadcast_arrays(*_halves(index), *words, *parameters)
            columns.append([array.ravel() for array in arrays])

        @jax.jit
        def define(high: jax.Array, low: jax.Array, *rest: jax.Array) -> jax.Array:
            key, parameters = rest[: self.generator.key_words], rest[self.generator.key_words :]
            stream = Stream(self.generator, key, (high, low))
            return self.law.define(stream, self.dtype, *parameters)

        return np.asarray(define(*map(np.concatenate, zip(*columns, strict=True))))


def _agree(actual: np.ndarray, expected: np.ndarray, drift: float) -> np.ndarray:
    if drift == 0 or not jnp.issubdtype(expected.dtype, np.floating):
        bits = f"u{expected.itemsize}"
        return actual.view(bits) == expected.view(bits)
    bound = drift * float(jnp.finfo(expected.dtype).eps)
    return np.isclose(actual.astype(float), expected.astype(float), bound, bound, equal_nan=True)
