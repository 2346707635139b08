"""Brownian paths, of which any part can be drawn at any time."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng._src.arguments import (
    Numbers,
    Parameter,
    Shape,
    ShapeLike,
    as_float_dtype,
    as_floats,
    as_shape,
    known_value,
    narrowed,
    require,
    result_shape,
    static_size,
    working_dtype,
)
from keyrng._src.keys.keys import clone
from keyrng._src.keys.source import Source
from keyrng._src.laws.brownian import brownian_law, most_levels
from keyrng._src.samplers.compiled import compiled
from keyrng._src.samplers.paths.dyadic_times import interval_between, levels_for


def brownian(
    key: jax.Array,
    t0: Parameter,
    t1: Parameter,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    *,
    span: Sequence[Parameter] = (0.0, 1.0),
    tol: Parameter | None = None,
    levy_area: bool = False,
) -> Any:
    """The increment W(t1) - W(t0) of the one Brownian path that the key defines on a span.

    Use the same key for every call on one path. The calls may come in any order, and their
    increments add up. The span is halved until its pieces are no longer than `tol`, and times that
    lie in different pieces have the exact joint law. A finer `tol` refines the same path.

    The method is Levy and Ciesielski's construction, with the conditional laws of Jelincic, Foster
    and Kidger (2024). Its time grows with the logarithm of `tol`. The times have no derivative.

    A short increment keeps its relative accuracy anywhere in the span. The area takes a second
    pass.

    Args:
        key: The path's key.
        t0: The first time, within the span.
        t1: The second time. If it is before `t0`, the increment changes its sign.
        shape: The shape of the path's value at one time: fewer than 2**32 independent components.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        span: The first and the last time of the path.
        tol: The resolution in time: at least 2**-24 of the span in float32, and 2**-53 in float64.
            By default it is that least value.
        levy_area: Whether to give the space-time Levy area too: the mean over the interval of the
            path's distance above its chord. It has a twelfth of the increment's variance.

    Returns:
        The increment, or the pair of it and the area. The times, the span and `tol` may be arrays,
        whose common shape then comes before `shape`. Invalid traced ones give NaN.

    Examples:
        >>> key = keyrng.key(0)
        >>> steps = keyrng.brownian(key, [0.0, 0.3], [0.3, 1.0], (2,))
        >>> bool(jnp.allclose(steps.sum(0), keyrng.brownian(key, 0, 1, (2,)), atol=1e-6))
        True
    """
    shape, dtype = as_shape(shape), as_float_dtype(dtype)
    if (static_size(shape) or 0) >= 2**32:
        raise ValueError(f"shape must have fewer than 2**32 elements, got {shape}; split the key")
    if not isinstance(levy_area, int | np.bool_):
        raise TypeError(f"levy_area must be True or False, known at trace time; got {levy_area!r}")
    if not (isinstance(span, Sequence) or getattr(span, "ndim", 0)) or len(span) != 2:
        raise ValueError(f"span must be a pair of times, such as (0.0, 1.0); got {span!r}")
    time_dtype = jax.dtypes.canonicalize_dtype(float) if dtype != np.float64 else dtype
    given = {"t0": t0, "t1": t1, "span[0]": span[0], "span[1]": span[1], "tol": tol}
    times = {name: as_floats(x, name, time_dtype) for name, x in given.items() if x is not None}
    result_shape(None, **times)
    levels = _checked_levels(times, working_dtype(dtype))
    # Every call on one path takes the same key, which `jax_debug_key_reuse` must not count.
    key = clone(key) if jax.config.jax_debug_key_reuse else key  # type: ignore[attr-defined]
    static = {"shape": shape, "dtype": dtype, "levels": levels, "levy_area": bool(levy_area)}
    return _brownian(key, *times.values(), **static)


def _is_span(begin: Any, end: Any) -> Any:
    length = end - begin
    return (length >= np.finfo(length.dtype).tiny) & (length <= 1 / np.finfo(length.dtype).tiny)


def _is_within(t: Any, begin: Any, end: Any) -> Any:
    """A time that a few roundings have put outside counts as the span's end."""
    slack = (abs(begin) + abs(end)) * (4 * np.finfo(t.dtype).eps)
    return (t >= begin - slack) & (t <= end + slack)


def _is_resolved(tol: Any, begin: Any, end: Any, dtype: np.dtype) -> Any:
    return (tol > 0) & (levels_for(end - begin, tol) <= most_levels(dtype))


def _checked_levels(times: dict[str, Numbers], work: np.dtype) -> int | None:
    """Raise if a known time is invalid. The tree's depth, if it is known."""
    span = {name: times[name] for name in ("span[0]", "span[1]")}
    require(_is_span, "span must run from a finite time to a later one", **span)
    for name in "t0", "t1":
        require(
            _is_within,
            f"{name} must lie within the span; widen span",
            **{name: times[name]},
            **span,
        )
    if "tol" not in times:
        return None
    rule = f"tol must be at least 2**-{most_levels(work)} of the span, for {work} to resolve it" + (
        "" if work == np.float64 else "; ask for float64 for more"
    )
    require(
        lambda tol, begin, end: _is_resolved(tol, begin, end, work), rule, tol=times["tol"], **span
    )
    tol, begin, end = (known_value(x) for x in (times["tol"], *span.values()))
    if tol is None or begin is None or end is None:
        return None
    return int(np.max(levels_for(np.asarray(end - begin), tol), initial=0))


@compiled
def _brownian(
    source: Source,
    *times: jax.Array,
    shape: Shape,
    dtype: np.dtype,
    levels: int | None,
    levy_area: bool,
) -> Any:
    work = working_dtype(dtype)

    def between(
        t0: jax.Array, t1: jax.Array, begin: jax.Array, end: jax.Array, tol: Any = None
    ) -> Any:
        is_valid = _is_span(begin, end) & _is_within(t0, begin, end) & _is_within(t1, begin, end)
        if tol is None:
            depth = jnp.asarray(most_levels(work), f"i{t0.dtype.itemsize}")
        else:
            is_valid &= _is_resolved(tol, begin, end, work)
            depth = jnp.minimum(levels_for(end - begin, tol), most_levels(work))
        early, late = (jnp.clip(f(t0, t1), begin, end) for f in (jnp.minimum, jnp.maximum))
        interval, is_empty = interval_between(early, late, (begin, end), depth, work)
        scale = jnp.where(is_empty, 0, jnp.sqrt(end - begin))
        scale = jnp.where(is_valid, scale, np.nan).astype(work)

        def draw(is_area: bool, factor: jax.Array) -> jax.Array:
            values = source.draw(brownian_law(is_area, levels), shape, work, *interval)
            return narrowed(factor * values, dtype)

        increment = draw(False, jnp.where(t1 < t0, -scale, scale))
        return (increment, draw(True, scale)) if levy_area else increment

    return _broadcasting(between, *map(lax.stop_gradient, times))


def _broadcasting(function: Any, *arrays: jax.Array) -> Any:
    """A function of scalars, mapped over the arrays' common shape."""
    rank = max(array.ndim for array in arrays)
    if rank == 0:
        return function(*arrays)
    arrays = tuple(lax.broadcast_to_rank(array, rank) for array in arrays)
    axes = [None if array.shape[0] == 1 else 0 for array in arrays]
    rows = (array[0] if axis is None else array for array, axis in zip(arrays, axes, strict=True))
    size = None if 0 in axes else 1
    return jax.vmap(lambda *row: _broadcasting(function, *row), tuple(axes), axis_size=size)(*rows)
