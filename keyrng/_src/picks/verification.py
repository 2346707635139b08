"""Compares the kernels for weighted picks with their jnp definitions, on this machine."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.backends.setting import backend
from keyrng._src.keys.keys import key as make_key
from keyrng._src.picks.categorical import categorical
from keyrng._src.picks.choice import choice
from keyrng._src.picks.resample import resample

BORDERLINE = 1e-5
"""The fraction of weighted picks that may differ between backends."""


class PickComparison(NamedTuple):
    """How many of one job's picks differ between the kernel and jnp."""

    name: str
    differing: int
    total: int

    @property
    def agrees(self) -> bool:
        """Whether no more differ than rounding explains."""
        return self.differing <= BORDERLINE * self.total


def _jobs() -> Iterator[tuple[str, Callable[..., jax.Array], Any]]:
    random = np.random.default_rng(0)

    def logits(*shape: int, dtype: Any = np.float32) -> np.ndarray:
        values = np.where(random.random(shape) < 0.1, -np.inf, 2 * random.normal(size=shape))
        values[..., 0] = 0
        return values.astype(dtype)

    yield "categorical, short rows", categorical, logits(400_000, 5)
    yield (
        "categorical, long rows with truncation",
        lambda key, x: categorical(key, x, temperature=0.8, top_k=200, top_p=0.9, min_p=0.01),
        logits(40, 10_001, dtype=jnp.bfloat16),
    )
    yield "choice", lambda key, p: choice(key, len(p), (10**6,), p=p), np.exp(logits(3001))
    yield (
        "without replacement",
        lambda key, x: categorical(key, x, -1, (9, 300), False),
        logits(300, 501),
    )
    yield "resample", resample, logits(400_001)


def compare_pick_kernels() -> Iterator[PickComparison]:
    """One comparison for each way through the CPU kernels, with the selected instruction set."""
    with jax.default_device(jax.devices("cpu")[0]):
        for name, draw, scores in _jobs():
            picks = []
            for setting in "native", "jnp":
                with backend(setting):
                    picks.append(np.asarray(draw(make_key(0), scores)))
            yield PickComparison(name, int((picks[0] != picks[1]).sum()), picks[0].size)
