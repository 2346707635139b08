"""`categorical`'s temperature, top-k, top-p and min-p, as a scale and a floor for each row."""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import Shape, as_real, require_within, working_dtype
from keyrng._src.jax_support.workarounds import accuracy
from keyrng._src.picks.cutoff import cutoff
from keyrng._src.picks.primitive import on_rows

_ALMOST_ONE = 1 + 2.0**-20
"""A computed share may exceed 1 by rounding."""
_MOST_ENTRIES = 2**31 - 1
_DOMAINS = {
    "temperature": (0, np.inf, "must not be negative"),
    "top_k": (-1, np.inf, "must be positive, or 0 or -1 to keep everything"),
    "top_p": (0, _ALMOST_ONE, "must lie in [0, 1]"),
    "min_p": (0, _ALMOST_ONE, "must lie in [0, 1]"),
}


class Truncation(NamedTuple):
    """Each is None, or an array that broadcasts to the rows."""

    temperature: Any
    top_k: Any
    top_p: Any
    min_p: Any


def as_truncation(given: Truncation, rows: Shape, axis: int) -> Truncation | None:
    """The checked settings, or None if there are none."""
    if isinstance(given.temperature, int | float) and given.temperature == 1:
        given = given._replace(temperature=None)
    if all(value is None for value in given):
        return None
    return Truncation._make(
        None if value is None else _as_setting(value, name, rows, axis)
        for name, value in zip(Truncation._fields, given, strict=True)
    )


def _as_setting(value: Any, name: str, rows: Shape, axis: int) -> Any:
    setting = as_real(value, name)
    if name == "top_k" and not jnp.issubdtype(setting.dtype, np.integer):
        raise TypeError(f"top_k must be an integer or an array of them, got {setting.dtype}")
    least, most, rule = _DOMAINS[name]
    require_within(least, most, f"{name} {rule}", **{name: setting})
    # People who divide logits by a temperature give it an axis for the categories.
    if setting.ndim == len(rows) + 1 and setting.shape[axis] == 1:
        setting = setting.squeeze(axis)
    aligned = zip(reversed(setting.shape), reversed(rows), strict=False)
    if setting.ndim > len(rows) or any(size not in (1, row) for size, row in aligned):
        raise ValueError(
            f"{name} must be a scalar or have one value per row of logits, shape {rows}; "
            f"got shape {setting.shape}"
        )
    if name == "top_k" and isinstance(setting, np.ndarray) and setting.dtype.itemsize == 8:
        return np.where(setting < -1, -2, np.minimum(setting, _MOST_ENTRIES).astype(np.int32))
    return setting


def scale_and_floor(logits: jax.Array, given: Truncation | None) -> tuple[Any, ...]:
    """For each row, 1 / temperature and the least logit that is kept; or nothing, for None.

    Invalid settings give a scale of 0. Nothing here makes a NaN or divides by 0, for `checkify`.
    """
    if given is None:
        return ()
    real = working_dtype(logits.dtype)
    limits = jnp.finfo(real)

    def per_row(setting: Any, dtype: Any = real) -> Any:
        return lax.broadcast_to_rank(setting.astype(dtype), logits.ndim - 1)[..., None]

    # Only the settings that were given are traced, which keeps compilation short.
    one: Any = np.ones((1,) * logits.ndim, real)
    temperature, scale, top_k, dropped, gap = (
        one,
        one,
        0 * one.astype(np.int32),
        0 * one,
        -np.inf * one,
    )
    conditions = []
    if given.temperature is not None:
        temperature = jnp.minimum(per_row(given.temperature), 1 / limits.tiny)
        scale = jnp.where(temperature > 0, 1 / jnp.maximum(temperature, limits.tiny), np.inf)
        conditions.append(temperature >= 0)
    if given.top_k is not None:
        most = min(jnp.iinfo(given.top_k.dtype).max, _MOST_ENTRIES)
        least = -2 if jnp.issubdtype(given.top_k.dtype, np.signedinteger) else 0
        top_k = per_row(jnp.clip(given.top_k, least, most), np.int32)
        conditions.append(top_k >= -1)
    # Both shares give way by a few roundings, so that 0.5 + 0.3 reaches a top_p of 0.8.
    if given.top_p is not None:
        top_p = per_row(given.top_p)
        dropped = jnp.where(top_p < 1, 1 - top_p * (1 - 2 * limits.eps), 0)
        conditions += [top_p >= 0, top_p <= _ALMOST_ONE]
    if given.min_p is not None:
        min_p = per_row(given.min_p)
        gap = accuracy.log(jnp.clip(min_p, limits.tiny, 1)) * (1 + 4 * limits.eps)
        gap = jnp.where(min_p > 0, gap * temperature, -np.inf)
        conditions += [min_p >= 0, min_p <= _ALMOST_ONE]

    scale = jnp.where(functools.reduce(operator.and_, conditions), scale, 0)
    if given.top_k is None and given.top_p is None and given.min_p is None:
        return scale, gap
    return scale, on_rows(
        cutoff(given.top_k is not None, given.top_p is not None),
        logits,
        scale,
        top_k,
        dropped,
        gap,
        dtype=real,
    )
