"""Binary searches in many sorted rows at once."""

from collections.abc import Callable

import numpy as np

from keyrng.compat._bridge import chunks


def fill_by_bisection(
    out: np.ndarray,
    table: np.ndarray,
    targets_of: Callable[[np.ndarray], np.ndarray],
    is_before: np.ufunc,
) -> None:
    """For each element, count the entries of its row of `table` that are before its target.

    `out` is flat, with equally many elements for each row. `targets_of` is called on consecutive
    stretches of it, with the last entry of each element's row.
    """
    (rows, columns), entries = table.shape, table.reshape(-1)
    for start, part in chunks(out):
        row_starts = np.arange(start, start + part.size) // (out.size // rows) * columns
        targets = targets_of(entries[row_starts + (columns - 1)])
        positions, length = row_starts.copy(), columns
        while length > 1:
            half = length // 2
            positions += half * is_before(entries[half:][positions], targets)
            length -= half
        part[:] = positions + is_before(entries[positions], targets) - row_starts
