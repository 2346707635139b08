"""Draws that between them take every path through a kernel, and what jnp makes of them."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from keyrng.backends.primitive import draw
from keyrng.backends.request import Request
from keyrng.generators import PHILOX, THREEFRY
from keyrng.generators.stream import Stream
from keyrng.laws.exponential import EXPONENTIAL, GUMBEL
from keyrng.laws.integers import BERNOULLI, BITS, BLOCK, RANDINT
from keyrng.laws.normal import NORMAL
from keyrng.laws.uniform import SIGNED, UNIFORM
from tests.support import assert_close, assert_same

UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
DTYPES = {
    BLOCK: ("uint32",),
    BITS: UNSIGNED,
    UNIFORM: FLOATS,
    NORMAL: FLOATS,
    SIGNED: FLOATS[2:],
    EXPONENTIAL: FLOATS[2:],
    GUMBEL: FLOATS[2:],
    BERNOULLI: ("bool",),
    RANDINT: ("int8", "uint16", "int32", "uint64"),
}
PARAMETER_COUNTS = {BERNOULLI: 1, RANDINT: 2}

every_kernel = pytest.mark.parametrize(
    ("law", "dtype", "generator"),
    [
        (law, jnp.dtype(dtype), generator)
        for law, dtypes in DTYPES.items()
        for dtype in dtypes
        for generator in (THREEFRY, PHILOX)
    ],
    ids=str,
)


class Layout(NamedTuple):
    """Rows with a key each. There is one start for all of them, or one each."""

    rows: int
    length: int
    starts: tuple[int, ...] = (0,)
    per_element: bool = False


def layouts(piece, scale):
    """`piece` elements fill 16 bytes. Most layouts have a little over `scale` pieces."""
    # A counter carries at element 2**32, 2**33 or 2**34, by the number of elements in a block.
    carries = (2**32 - 400, 2**33 - 400, 2**34 - 400)
    odd = (2**32 - 3, 2**33 - 2, 2**34 - 1)
    return [
        Layout(1, scale * piece + 3),
        Layout(6, (scale // 6 + 1) * piece + 1, (*carries, *odd)),
        Layout(scale // 3 + 1, 2 * piece + 1, (2**40,)),
        Layout(scale + 1, 1, (5 * 2**32,)),
        Layout(5, 3 * piece, (2**34 - 4,)),
        Layout(3, 9 * piece + 1, (2**62 + 1,), per_element=True),
    ]


def words_of(numbers):
    return (numbers >> np.uint64(32)).astype(np.uint32), numbers.astype(np.uint32)


def operands(law, dtype, generator, layout):
    rng = np.random.default_rng(layout.rows)
    keys = rng.integers(2**32, size=(layout.rows, generator.key_words), dtype=np.uint32)
    starts = np.stack(words_of(np.array(layout.starts, np.uint64)), -1)
    word = np.uint64 if dtype.itemsize == 8 else np.uint32
    shape = (PARAMETER_COUNTS.get(law, 0), layout.rows, layout.length if layout.per_element else 1)
    return keys, starts, *rng.integers(np.iinfo(word).max, size=shape, dtype=word)


def by_definition(law, dtype, generator, cases):
    """The law in jnp, given each element's own key, index and parameters."""
    columns = []
    for layout, (keys, _, *parameters) in cases:
        index = np.array(layout.starts, np.uint64)[:, None] + np.arange(layout.length, dtype="u8")
        arrays = np.broadcast_arrays(*words_of(index), *keys.T[..., None], *parameters)
        columns.append([array.ravel() for array in arrays])

    @jax.jit
    def define(high, low, *rest):
        stream = Stream(generator, rest[: generator.key_words], (high, low))
        return law.define(stream, dtype, *rest[generator.key_words :])

    return np.asarray(define(*map(np.concatenate, zip(*columns, strict=True))))


def kernel_check(law, dtype, generator, scale):
    """A function that runs the kernel on every layout, and compares the values with jnp's."""
    request = functools.partial(Request, law, generator, dtype=dtype, backend="native")
    element_shape = request(()).element_shape
    piece = 16 // np.empty(element_shape, dtype).nbytes
    cases = [(each, operands(law, dtype, generator, each)) for each in layouts(piece, scale)]
    expected = by_definition(law, dtype, generator, cases)

    @jax.jit
    def draw_all(arrays):
        return [
            draw(request((layout.length,)), *own)
            for (layout, _), own in zip(cases, arrays, strict=True)
        ]

    def check():
        draws = draw_all([arrays for _, arrays in cases])
        actual = np.concatenate([np.asarray(each).reshape(-1, *element_shape) for each in draws])
        (assert_close if law in (NORMAL, EXPONENTIAL, GUMBEL) else assert_same)(actual, expected)
        return len(draws)

    return check
