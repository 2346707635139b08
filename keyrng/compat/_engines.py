"""The two engines behind C++'s `std::default_random_engine`, drawn an array at a time."""

import functools
from typing import Any, Protocol

import numpy as np

MODULUS = 2**31 - 1


class Engine(Protocol):
    """A generator that lives for one host call; keys hold its state in between."""

    def draw(self, count: int) -> np.ndarray:
        """Advance by `count` steps, at least one, and return their outputs."""

    def state(self) -> np.ndarray:
        """The uint32 words from which to carry on."""


class Lehmer:
    """x -> multiplier * x mod (2**31 - 1). A table of powers gives many steps at once."""

    STATE_WORDS = 1

    def __init__(self, multiplier: int, state: np.ndarray) -> None:
        self._multiplier = multiplier
        self._last = int(state[0])

    @staticmethod
    def seeded_state(seed: int) -> np.ndarray:
        return np.array([seed % MODULUS or 1], np.uint32)

    @staticmethod
    def is_reachable(state: np.ndarray) -> bool:
        return 0 < state[0] < MODULUS

    def draw(self, count: int) -> np.ndarray:
        products = _powers(self._multiplier, (count - 1).bit_length())[:count] * self._last
        # 2**31 is 1 modulo 2**31 - 1, so adding the two halves all but reduces the product.
        folded = products.astype(np.uint32)
        folded &= MODULUS
        products >>= 31
        folded += products.astype(np.uint32)
        np.minimum(folded, folded - MODULUS, out=folded)
        self._last = int(folded[-1])
        return folded.view(np.int32)  # converts to float faster than uint32

    def state(self) -> np.ndarray:
        return np.array([self._last], np.uint32)


@functools.cache
def _powers(multiplier: int, doublings: int) -> np.ndarray:
    """The powers 1 to 2**doublings of the multiplier."""
    if doublings == 0:
        return np.array([multiplier], np.uint64)
    half = _powers(multiplier, doublings - 1)
    return np.concatenate([half, half * half[-1] % MODULUS])


class MersenneTwister:
    """MT19937. The state is its 624 words, then the position among them."""

    STATE_WORDS = 625

    def __init__(self, state: np.ndarray) -> None:
        self._generator = np.random.MT19937(0)
        self._generator.state = {
            "bit_generator": "MT19937",
            "state": {"key": state[:-1], "pos": int(state[-1])},
        }

    @staticmethod
    def seeded_state(seed: int) -> np.ndarray:
        # NumPy's legacy seeding is that of C++.
        return _state_words(np.random.RandomState(seed).get_state(legacy=False)["state"])

    @staticmethod
    def is_reachable(state: np.ndarray) -> bool:
        return bool(state[1:-1].any()) and state[-1] < len(state)

    def draw(self, count: int) -> np.ndarray:
        return self._generator.random_raw(count).view(np.int64)

    def state(self) -> np.ndarray:
        return _state_words(self._generator.state["state"])


def _state_words(state: Any) -> np.ndarray:
    return np.append(state["key"], np.uint32(state["pos"]))
