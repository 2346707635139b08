"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) on NumPy arrays."""

import numpy as np

from keyrng.compat._inputs import to_words

MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], np.uint32)


def philox_blocks(
    key: int, low: np.ndarray, high: np.ndarray, multipliers: tuple[int, int] = MULTIPLIERS
) -> np.ndarray:
    """The words of n blocks, in shape (4, n), from the uint64 halves of their counters."""
    (c0, c1), (c2, c3) = _halves(low), _halves(high)
    round_key = to_words(key)
    for _ in range(10):
        low0, high0 = _halves(c0.astype(np.uint64) * multipliers[0])
        low1, high1 = _halves(c2.astype(np.uint64) * multipliers[1])
        c0, c1, c2, c3 = high1 ^ c1 ^ round_key[0], low1, high0 ^ c3 ^ round_key[1], low0
        round_key += _KEY_STEPS
    return np.stack([c0, c1, c2, c3])


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return values.astype(np.uint32), (values >> 32).astype(np.uint32)
