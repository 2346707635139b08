"""Sobol' direction numbers, from the table of Joe and Kuo (2008). See LICENSE-joe-kuo."""

import functools
from importlib.resources import files

import numpy as np

MAX_DIMENSIONS = 21201
INDEX_BITS = 32


@functools.cache
def _table() -> np.ndarray:
    """Polynomials in row 0 and initial numbers below, as tools/pack_joe_kuo.py describes."""
    with (files(__package__) / "joe_kuo.npz").open("rb") as file:
        low, middle, high = np.load(file)["planes"].astype(np.uint32)
    return low | middle << 8 | high << 16


def direction_numbers(dimensions: int) -> np.ndarray:
    """A uint32 fraction for each bit of the index (rows) and each dimension (columns)."""
    polynomials, *initial = _table()[:, :dimensions]
    degrees = np.frexp(polynomials)[1] - 1
    # The first dimension, of degree 0, is van der Corput's sequence: all its numbers are 1.
    numbers = np.ones((INDEX_BITS, dimensions), np.uint32)
    numbers[: len(initial), 1:] = np.array(initial)[:, 1:]
    for degree in np.unique(degrees[1:]).tolist():
        columns = slice(*np.searchsorted(degrees, [degree, degree + 1]))
        lags = np.arange(1, degree + 1, dtype=np.uint32)[:, None]
        weights = (polynomials[columns] >> (degree - lags) & 1) << lags
        # Sobol's recurrence, as in Bratley and Fox (1988).
        for bit in range(degree, INDEX_BITS):
            earlier = numbers[bit - degree : bit, columns][::-1]
            numbers[bit, columns] = np.bitwise_xor.reduce(weights * earlier) ^ earlier[-1]
    return numbers << np.arange(INDEX_BITS, dtype=np.uint32)[::-1, None]
