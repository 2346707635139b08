"""`torch.nn.init.trunc_normal_`, which draws whole tensors until every element is accepted."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keyrng._src.arguments import working_dtype
from keyrng.compat.pytorch._keys import Generator, Key, resumed
from keyrng.compat.pytorch._tensors import EVERYWHERE, Places, rounded

_LEAST_MASS_FOR_NORMALS = 0.3
_MOST_TRIES_PER_VALUE = 10**4
_MOST_ROUNDS = 30 * _MOST_TRIES_PER_VALUE

Attempt = Callable[[np.ndarray, Places], np.ndarray]
"""Fills a tensor with candidates, and tells which of those at these places are rejected."""


def check_truncation(*parameters: Any) -> None:
    mean, std, a, b = map(float, parameters)
    if not (math.isfinite(mean) and 0 < std < math.inf):
        raise ValueError(f"mean must be finite and std above 0 and finite, got {mean} and {std}")
    if not a <= b:
        raise ValueError(f"a must not exceed b, got {a} and {b}")
    if _mass(mean, std, a, b) > _LEAST_MASS_FOR_NORMALS:
        return
    # The density falls off within about std / (1 + distance) of its peak on [a, b].
    distance = abs(max(a, min(mean, b)) - mean) / std
    if not (b - a) / std * (1 + distance) < _MOST_TRIES_PER_VALUE:
        raise ValueError(
            f"PyTorch draws uniformly from [a, b] = [{a}, {b}] here, and would reject nearly "
            "everything; move the far bound closer to the mean"
        )


def fill_trunc_normal(out: np.ndarray, state: np.ndarray, key: Key, *parameters: Any) -> None:
    check_truncation(*parameters)
    numbers = [float(value) for value in parameters]
    method = _normal_attempt if _mass(*numbers) > _LEAST_MASS_FOR_NORMALS else _uniform_attempt
    with resumed(key, state) as generator:
        attempt = method(generator, *numbers)
        pending, candidates = np.flatnonzero(attempt(out, EVERYWHERE)), np.empty_like(out)
        for _ in range(_MOST_ROUNDS):
            if not pending.size:
                return
            is_rejected = attempt(candidates, pending)
            out[pending] = candidates[pending]
            pending = pending[is_rejected]
    raise ValueError(f"in {out.dtype}, PyTorch never accepts a value in [a, b]; use a wider dtype")


def _mass(mean: float, std: float, a: float, b: float) -> float:
    below_a, below_b = ((1 + math.erf((x - mean) / std / math.sqrt(2))) / 2 for x in (a, b))
    return below_b - below_a


def _normal_attempt(generator: Generator, mean: float, std: float, a: float, b: float) -> Attempt:
    def attempt(tensor: np.ndarray, places: Places) -> np.ndarray:
        generator.normal(tensor, mean, std, places)
        x = tensor[places]
        return (x < rounded(a, x.dtype)) | (x > rounded(b, x.dtype))

    return attempt


def _uniform_attempt(generator: Generator, mean: float, std: float, a: float, b: float) -> Attempt:
    log_peak = -0.5 * ((max(a, min(mean, b)) - mean) / std) ** 2

    def attempt(tensor: np.ndarray, places: Places) -> np.ndarray:
        dtype, working, units = tensor.dtype, working_dtype(tensor.dtype), np.empty_like(tensor)
        generator.uniform(tensor, a, b, places)
        generator.uniform(units, 0, 1, places)
        # Every step rounds to the dtype, and so do the numbers that are subtracted.
        centred = tensor[places] - rounded(mean, dtype)
        z = rounded(centred.astype(working, copy=False) / working.type(std), dtype)
        log_density = z * z * rounded(-0.5, dtype) - rounded(log_peak, dtype)
        return rounded(np.log(units[places].astype(np.float64)), dtype) > log_density

    return attempt
