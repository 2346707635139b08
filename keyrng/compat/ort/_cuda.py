"""The kernels of ONNX Runtime's CUDA provider in NumPy. They compute in float32 for every dtype."""

from typing import Any

import numpy as np

from keyrng.compat._curand import Conversion, Spans, Subsequences, float_normals, float_units
from keyrng.compat._fma import fma
from keyrng.compat._gpus import launched_threads, require_gpu_if_large
from keyrng.compat.ort._cpu import check_ratio
from keyrng.compat.ort._keys import Key

_PER_THREAD = 4


def check_size(key: Key, size: int) -> None:
    if size >= 2**31:
        raise ValueError(f"this draw has {size} values, but the CUDA provider indexes below 2**31")
    require_gpu_if_large(size, _PER_THREAD, key.resident_threads)


def fill_uniform(out: np.ndarray, state: np.ndarray, key: Key, low: Any, high: Any) -> None:
    for span, units in _launch(key, state, out.size, float_units):
        units[units == 1] = 0
        out[span] = fma(units, np.float32(high) - np.float32(low), low)


def fill_normal(out: np.ndarray, state: np.ndarray, key: Key, mean: Any, scale: Any) -> None:
    for span, standard in _launch(key, state, out.size, float_normals):
        out[span] = fma(standard, scale, mean)


def fill_dropout(
    out: np.ndarray, mask: np.ndarray, state: np.ndarray, key: Key, x: np.ndarray, ratio: Any
) -> None:
    check_ratio(ratio)
    x, kept_share = x.reshape(-1), 1 - np.float32(ratio)
    if np.float32(ratio) == 0:
        out[:], mask[:], state[:] = x, True, key.state
        return
    for span, units in _launch(key, state, out.size, float_units):
        mask[span] = units < kept_share
        out[span] = x[span].astype(np.float32) * mask[span] * (1 / kept_share)


def _launch(key: Key, next_state: np.ndarray, size: int, convert: Conversion) -> Spans:
    generator = Subsequences(key.state)
    if size:
        threads = launched_threads(-(-size // _PER_THREAD), key.resident_threads)
        yield from generator.grouped(size, convert, threads)
        generator.skip(-(-size // (_PER_THREAD * threads)))
    next_state[:] = generator.state()
