"""Brownian paths, of which any part can be drawn at any time."""

from collections.abc import Callable, Sequence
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
    as_real,
    as_shape,
    is_traced,
    known_value,
    narrowed,
    require,
    result_shape,
    static_size,
    working_dtype,
)
from keyrng._src.keys.keys import clone
from keyrng._src.keys.source import Source
from keyrng._src.laws.brownian import brownian_law, most_levels, slope_law, top_levels
from keyrng._src.samplers.compiled import compiled
from keyrng._src.samplers.paths.dyadic_times import interval_of, levels_for
from keyrng._src.samplers.paths.elapsed_times import (
    Parts,
    Times,
    checked_length,
    parts_of,
    timeline,
    unrounded_times,
)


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

    A short increment keeps its relative accuracy anywhere in the span. Python numbers and integers
    are measured from the span's start before they are rounded, so timestamps work with x64 off.
    The area takes a second pass.

    Args:
        key: The path's key.
        t0: The first time, within the span.
        t1: The second time. If it is before `t0`, the increment changes its sign.
        shape: The shape of the path's value at one time: fewer than 2**32 independent components.
        dtype: A float dtype. The default is float32, or float64 with x64 on.
        span: The first and the last time of the path.
        tol: The resolution in time. By default, any two times that their dtype tells apart have
            the exact law, down to 2**-126 of the span in float32 and 2**-1022 in float64.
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
    given = {"t0": t0, "t1": t1, "span[0]": span[0], "span[1]": span[1]}
    reals = {name: as_real(x, name) for name, x in given.items()}
    ends = [lax.stop_gradient(x) if is_traced(x) else x for x in reals.values()]
    result_shape(None, **reals, **({} if tol is None else {"tol": as_real(tol, "tol")}))
    times, levels = unrounded_times(ends, time_dtype_for(dtype)), None
    length = checked_length(ends, times)
    if tol is not None:
        tol, levels = _checked_tolerance(as_real(tol, "tol"), length, times.epsilons.dtype)
    return increments(key, times, tol, shape, dtype, levels, bool(levy_area), is_share=False)


def time_dtype_for(dtype: np.dtype) -> np.dtype:
    """The float that times are computed in, for a path of this dtype."""
    return dtype if dtype == np.float64 else jax.dtypes.canonicalize_dtype(float)


def _checked_tolerance(
    tol: Numbers, length: np.ndarray | None, dtype: np.dtype
) -> tuple[Numbers, int | None]:
    """The tolerance as a float of the times, and a bound on the tree's depth if one is known."""
    require(lambda tol: tol > 0, "tol must be positive", tol=tol)
    if isinstance(tol, np.ndarray):
        tol = np.asarray(np.where(tol > 0, np.maximum(tol.astype(float), np.finfo(dtype).tiny), 0))
    tol = as_floats(tol, "tol", dtype)
    known = known_value(tol)
    if known is None or length is None:
        return tol, None
    return tol, int(np.max(levels_for(length, known), initial=0))


def increments(
    key: jax.Array,
    times: Times,
    tol: Numbers | None,
    shape: Shape,
    dtype: np.dtype,
    levels: int | None,
    levy_area: bool,
    *,
    is_share: bool,
) -> Any:
    """`brownian` without its checks, and with a derivative by the span.

    With `is_share`, `tol` is a share of the span. `levels` bounds the depth, if a bound is known.
    """
    # Every call on one path takes the same key, which `jax_debug_key_reuse` must not count.
    key = clone(key) if jax.config.jax_debug_key_reuse else key  # type: ignore[attr-defined]
    if levels is None or levels > top_levels(working_dtype(dtype)):
        levels = most_levels(working_dtype(dtype))
    static = {"shape": shape, "dtype": dtype, "levels": levels, "levy_area": levy_area}
    return _brownian(key, times, tol, **static, is_share=is_share)


@compiled
def _brownian(
    source: Source,
    times: Times,
    tol: jax.Array | None,
    *,
    shape: Shape,
    dtype: np.dtype,
    levels: int,
    levy_area: bool,
    is_share: bool,
) -> Any:
    work = working_dtype(dtype)
    is_deep = levels > top_levels(work)
    laws = [brownian_law(is_area, is_deep, levels) for is_area in (False, True)[: 1 + levy_area]]

    def locate(epsilons: jax.Array, parts: list[Parts], tol: jax.Array | None) -> tuple:
        """The timeline, the laws' parameters, and the factor on each law's draws."""
        line = timeline(parts, epsilons, 0 * epsilons[0] if tol is None else tol, is_share)
        length, is_valid = line.end.elapsed.high, line.is_valid
        depth = jnp.asarray(levels, f"i{length.dtype.itemsize}")
        if tol is not None:
            is_valid &= tol > 0
            depth = jnp.minimum(depth, levels_for(jnp.ones_like(tol) if is_share else length, tol))
        interval, is_empty = interval_of(line, depth, work, is_deep)
        scale = jnp.where(is_valid, jnp.where(is_empty, 0, jnp.sqrt(length)), np.nan).astype(work)
        return line, interval, [jnp.where(line.is_backwards, -scale, scale), scale][: len(laws)]

    @jax.custom_jvp
    def between(source: Source, *times: Any) -> list[jax.Array]:
        _, interval, factors = locate(*times)
        draws = (source.draw(law, shape, work, *interval) for law in laws)
        return [factor * values for factor, values in zip(factors, draws, strict=True)]

    @between.defjvp
    def by_span(primals: tuple, tangents: tuple) -> tuple[list[jax.Array], list[jax.Array]]:
        """A longer span scales the path, and moves each time within its leaf."""
        (source, *times), d_begin, d_end = primals, tangents[2][2][0], tangents[2][3][0]
        line, interval, factors = locate(*lax.stop_gradient(times))
        length, leaves = line.end.elapsed.high, (1 << interval[0]).astype(work)
        stretch, values = (d_end - d_begin) / length, between(*primals)
        slopes = [value * (stretch / 2).astype(work) for value in values]
        for end, time in enumerate((line.early, line.late)):
            move = (-(d_begin + time.elapsed.high * stretch) / length).astype(work)
            move *= jnp.where(interval[3 + end] == end, 0, leaves)
            for i, law in enumerate(laws):
                slope = source.draw(slope_law(law, end), shape, work, *interval)
                slopes[i] += factors[i] * slope * move
        return values, slopes

    parts = [parts_of(time, times.epsilons.dtype) for time in times.values]
    arrays, structure = jax.tree.flatten((parts, lax.stop_gradient(tol)))

    def draw(*scalars: jax.Array) -> list[jax.Array]:
        return between(source, times.epsilons, *jax.tree.unflatten(structure, scalars))

    values = [narrowed(x, dtype) for x in _broadcasting(draw, *arrays)]
    return tuple(values) if levy_area else values[0]


def _broadcasting(function: Callable[..., list[jax.Array]], *arrays: jax.Array) -> list[jax.Array]:
    """A function of scalars, mapped over the arrays' common shape."""
    rank = max(array.ndim for array in arrays)
    if rank == 0:
        return function(*arrays)
    arrays = tuple(lax.broadcast_to_rank(array, rank) for array in arrays)
    axes = [None if array.shape[0] == 1 else 0 for array in arrays]
    rows = (array[0] if axis is None else array for array, axis in zip(arrays, axes, strict=True))
    size = None if 0 in axes else 1
    return jax.vmap(lambda *row: _broadcasting(function, *row), tuple(axes), axis_size=size)(*rows)
