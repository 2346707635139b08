"""`categorical`'s temperature, top-k, top-p and min-p, as a scale and a floor for each row."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._arguments import Shape, as_real, require_within, working_dtype
from keyrng.backends.rows import on_rows
from keyrng.rows.cutoff import CUTOFF

_ALMOST_ONE = 1 + 2.0**-20
"""A computed share may exceed 1 by rounding."""
_MOST_ENTRIES = 2**31 - 1
_DOMAINS = {
    "temperature": (np.inf, "must not be negative"),
    "top_k": (np.inf, "must not be negative; 0 keeps everything"),
    "top_p": (_ALMOST_ONE, "must lie in [0, 1]"),
    "min_p": (_ALMOST_ONE, "must lie in [0, 1]"),
}


class Truncation(NamedTuple):
    """Each is None, or an array that broadcasts to the rows."""

    temperature: Any
    top_k: Any
    top_p: Any
    min_p: Any


_OFF = Truncation(temperature=1.0, top_k=0, top_p=1.0, min_p=0.0)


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
    most, rule = _DOMAINS[name]
    require_within(0, most, f"{name} {rule}", **{name: setting})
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
        return np.where(setting < 0, -1, np.minimum(setting, _MOST_ENTRIES).astype(np.int32))
    return setting


def scale_and_floor(logits: jax.Array, given: Truncation | None) -> tuple[jax.Array, ...]:
    """For each row, 1 / temperature and the least logit that is kept; or nothing, for None.

    Invalid settings give a scale of 0. Nothing here makes a NaN or divides by 0, for `checkify`.
    """
    if given is None:
        return ()
    real = working_dtype(logits.dtype)
    limits = jnp.finfo(real)
    filled = (off if value is None else value for value, off in zip(given, _OFF, strict=True))
    temperature, top_k, top_p, min_p = (x[..., None] for x in jnp.broadcast_arrays(*filled))
    temperature, top_p, min_p = (x.astype(real) for x in (temperature, top_p, min_p))
    is_valid = (temperature >= 0) & (top_k >= 0)
    for share in top_p, min_p:
        is_valid &= (share >= 0) & (share <= _ALMOST_ONE)

    temperature = jnp.minimum(temperature, 1 / limits.tiny)
    scale = jnp.where(temperature > 0, 1 / jnp.maximum(temperature, limits.tiny), np.inf)
    scale = jnp.where(is_valid, scale, 0)
    if given.top_k is None and given.top_p is None and given.min_p is None:
        return scale, jnp.full_like(scale, -np.inf)

    # Both shares give way by a few roundings, so that 0.5 + 0.3 reaches a top_p of 0.8.
    dropped = jnp.where(top_p < 1, 1 - top_p * (1 - 2 * limits.eps), 0)
    gap = jnp.log(jnp.clip(min_p, limits.tiny, 1)) * (1 + 4 * limits.eps) * temperature
    gap = jnp.where(min_p > 0, gap, -np.inf)
    top_k = jnp.minimum(top_k, min(jnp.iinfo(top_k.dtype).max, _MOST_ENTRIES)).astype(np.int32)
    return scale, on_rows(CUTOFF, logits, scale, top_k, dropped, gap, dtype=real)
