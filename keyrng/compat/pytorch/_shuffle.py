"""`torch.randperm` on the CPU: a Fisher-Yates shuffle from the front, many swaps at a time."""

import numpy as np

from keyrng.compat._bridge import CHUNK
from keyrng.compat.pytorch._cpu import CpuGenerator

# From this length on, PyTorch shuffles by another method.
MOST_ELEMENTS = (2**32 - 1) // 20 - 1
_LEAST_BATCH = 256


def fill_permutation(out: np.ndarray, generator: CpuGenerator) -> None:
    out[:] = np.arange(out.size, dtype=out.dtype)
    start = 0
    while start < out.size - 1:
        # A batch that is short beside the rest of the array has few swaps that meet.
        count = min(max((out.size - start) // 64, _LEAST_BATCH), CHUNK, out.size - 1 - start)
        places = np.arange(start, start + count)
        _swap_in_order(out, places, places + generator.words(count) % (out.size - places))
        start += count


def _swap_in_order(array: np.ndarray, places: np.ndarray, partners: np.ndarray) -> None:
    """Swap consecutive places with later partners. Only swaps that share an element need a loop."""
    ordered = np.sort(partners)
    is_among_places = partners <= places[-1]
    is_shared = is_among_places | np.isin(partners, ordered[1:][ordered[1:] == ordered[:-1]])
    is_shared[partners[is_among_places] - places[0]] = True
    first, second = places[~is_shared], partners[~is_shared]
    array[first], array[second] = array[second], array[first]
    items = array.data
    for i, j in zip(places[is_shared].tolist(), partners[is_shared].tolist(), strict=True):
        items[i], items[j] = items[j], items[i]
