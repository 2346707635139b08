"""ONNX Runtime's CPU kernels in NumPy. Each fills its outputs, the engine's next state last."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from keyrng._src.arguments import working_dtype
from keyrng.compat._bisect import fill_by_bisection
from keyrng.compat._bridge import chunks
from keyrng.compat._engines import Engine
from keyrng.compat._inputs import FLOAT32, Seed, read_count
from keyrng.compat.ort._keys import Key
from keyrng.compat.ort._stdlib import LIBRARIES, LINUX, Library


def check_bounds(low: Any, high: Any) -> None:
    if not np.float32(low) <= np.float32(high):
        raise ValueError(f"low must not exceed high, or ONNX Runtime aborts; got {low} and {high}")


def check_scale(scale: Any) -> None:
    if not np.float32(scale) > 0:
        raise ValueError(f"scale must be above 0, or ONNX Runtime aborts; got {scale}")


def check_ratio(ratio: Any) -> None:
    if not 0 <= np.float32(ratio) < 1:
        raise ValueError(f"ratio must be from 0 to below 1 as a float32, got {ratio}")


def fill_uniform(out: np.ndarray, state: np.ndarray, key: Key, low: Any, high: Any) -> None:
    check_bounds(low, high)
    with _running(key, state) as (library, engine):
        library.fill_uniform(out, engine, *_attributes(out, low, high))


def fill_normal(out: np.ndarray, state: np.ndarray, key: Key, mean: Any, scale: Any) -> None:
    check_scale(scale)
    with _running(key, state) as (library, engine):
        library.fill_normal(out, engine, *_attributes(out, mean, scale))


def fill_bernoulli(out: np.ndarray, state: np.ndarray, key: Key, p: np.ndarray) -> None:
    p = p.reshape(-1)
    with _running(key, state) as (library, engine):
        for start, part in chunks(out):
            unit = library.canonical(engine, part.size, working_dtype(p.dtype))
            part[:] = unit > p[start : start + part.size]


def fill_multinomial(out: np.ndarray, state: np.ndarray, key: Key, logits: np.ndarray) -> None:
    sums = _running_weights(logits)
    with _running(key, state) as (library, engine):

        def targets_of(totals: np.ndarray) -> np.ndarray:
            return library.canonical(engine, totals.size, totals.dtype) * totals

        fill_by_bisection(out, sums, targets_of, np.less_equal)


def fill_dropout(
    out: np.ndarray, mask: np.ndarray, source: tuple[Seed, Seed], x: np.ndarray, ratio: Any
) -> None:
    check_ratio(ratio)
    seed, run = source
    x, ratio = x.reshape(-1), np.float32(ratio)
    kept_share = working_dtype(x.dtype).type(1 - ratio)
    library = LIBRARIES[LINUX]
    engine_seed = (int(seed) + read_count(run.words, "run")) % 2**64
    engine = library.resume(library.engine_type.seeded_state(engine_seed))
    for start, part in chunks(out):
        span = slice(start, start + part.size)
        mask[span] = library.canonical(engine, part.size, FLOAT32) >= ratio
        part[:] = mask[span].astype(kept_share.dtype) * x[span] / kept_share


@contextlib.contextmanager
def _running(key: Key, next_state: np.ndarray) -> Iterator[tuple[Library, Engine]]:
    """Resume a key's engine, and afterwards record where it stopped."""
    library = LIBRARIES[key.stdlib]
    if not library.engine_type.is_reachable(key.state):  # the polar method might never end
        raise ValueError("key holds a state that no seed leads to; make it with ort.key")
    engine = library.resume(key.state)
    yield library, engine
    next_state[:] = engine.state()


def _attributes(out: np.ndarray, *values: Any) -> list[Any]:
    """Attributes are stored in float32, and widened before any arithmetic."""
    return [working_dtype(out.dtype).type(np.float32(value)) for value in values]


def _running_weights(logits: np.ndarray) -> np.ndarray:
    """Each row's left-to-right sums of exp(logit - largest)."""
    weights = logits.astype(np.float32, copy=False).astype(np.float64)
    weights[~np.isfinite(weights)] = -np.inf
    weights -= weights.max(axis=1, keepdims=True, initial=np.finfo(np.float32).min)
    np.exp(weights, out=weights)
    return np.cumsum(weights, axis=1, out=weights)
