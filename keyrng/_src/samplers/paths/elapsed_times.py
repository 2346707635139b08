"""How far times lie from the start of a span, with the digits that `jit` would round away.

Python numbers and integers have more digits than JAX's floats, and late spans need them: 1.7e9 + 10
is 1.7e9 in float32. Where those digits hardly matter, a time counts as its rounded value, so that
it means the same whether it is known or traced.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import Numbers, as_floats, known_value, require
from keyrng._src.numerics.float_pairs import Pair, signed_sum, two_sum

Parts = tuple[jax.Array, ...]
"""Floats whose sum is a time. The first is its rounded value."""

_NAMES = "t0", "t1", "span[0]", "span[1]"


class _Split(NamedTuple):
    """A host array with three floats along a new first axis, whose sum is each time."""

    parts: np.ndarray


class Times(NamedTuple):
    """An interval's ends and then the span's, in a form that `jit` does not round."""

    values: tuple[jax.Array | _Split, ...]
    epsilons: np.ndarray
    """The precision of the dtype that each came in, or 0 for integers."""


class Moment(NamedTuple):
    """A time within the span."""

    rounded: jax.Array
    elapsed: Pair
    is_exact: jax.Array
    """Whether `elapsed` is that of the time as it was given, and not of the rounded one."""


class Timeline(NamedTuple):
    """An interval within a span."""

    early: Moment
    late: Moment
    begin: jax.Array
    end: Moment
    is_backwards: jax.Array
    is_valid: jax.Array


def _split(time: np.ndarray, dtype: np.dtype) -> np.ndarray:
    high = time.astype(dtype)
    if time.dtype in (np.int64, np.uint64):
        last_digits = time % 2048
        rest = (time - last_digits).astype(float) - high + last_digits
    else:
        rest = time.astype(float) - high
    middle = rest.astype(dtype)
    return np.array([high, middle, rest - middle], dtype)


def unrounded_times(given: list[Numbers], dtype: np.dtype) -> Times:
    """`dtype` is the float that times are computed in."""

    def unrounded(time: Numbers, name: str) -> jax.Array | _Split:
        if isinstance(time, np.ndarray):
            return _Split(_split(time, dtype))
        return time if time.dtype.kind in "iu" else jnp.asarray(as_floats(time, name, dtype))

    epsilons = [0 if x.dtype.kind in "iub" else float(jnp.finfo(x.dtype).eps) for x in given]
    with np.errstate(all="ignore"):
        return Times(tuple(map(unrounded, given, _NAMES)), np.array(epsilons, dtype))


def parts_of(time: jax.Array | _Split, dtype: np.dtype) -> Parts:
    """The parts of one of `Times.values`, inside `jit`."""
    if isinstance(time, _Split):
        return tuple(jnp.unstack(time.parts))
    if time.dtype.kind == "f" or time.dtype.itemsize < 4:
        return (time.astype(dtype),)
    last_digits = time & 2047
    return two_sum((time - last_digits).astype(dtype), last_digits.astype(dtype))


def _is_span(length: Numbers, dtype: np.dtype) -> Numbers:
    return (length >= np.finfo(dtype).tiny) & (length <= 1 / np.finfo(dtype).tiny)


def _is_within(
    elapsed: Numbers, length: Numbers, begin: Numbers, end: Numbers, epsilons: Numbers, i: int
) -> Numbers:
    """Time i counts as the span's end if a few roundings have put it outside.

    In a late span these would be much of its length. Then only the end's own rounding counts.
    """
    xp = epsilons.__array_namespace__()
    size = xp.abs(begin) + xp.abs(end)
    own = xp.maximum(epsilons[i], epsilons[2:].max())
    several = 4 * xp.maximum(own, np.finfo(epsilons.dtype).eps) * size
    slack = xp.maximum(xp.minimum(several, length / 128), own / 2 * size)
    return (elapsed >= -slack) & (elapsed <= length + slack)


def _known_parts(time: jax.Array | _Split, dtype: np.dtype) -> np.ndarray | None:
    known = known_value(time.parts if isinstance(time, _Split) else time)
    if known is None:
        return None
    return (known if isinstance(time, _Split) else _split(known, dtype)).astype(float)


@np.errstate(all="ignore")
def checked_length(given: list[Numbers], times: Times) -> np.ndarray | None:
    """Raise if a known time is invalid. The most that a known span may be taken to last."""
    dtype = times.epsilons.dtype
    *ends, begin, end = (_known_parts(time, dtype) for time in times.values)
    if begin is None or end is None:
        return None

    def elapsed(time: np.ndarray) -> np.ndarray:
        return (time[0] - begin[0]) + (time[1] - begin[1]) + (time[2] - begin[2])

    span, length = dict(zip(_NAMES[2:], given[2:], strict=True)), elapsed(end)
    rule = "span must run from a finite time to a later one"
    require(lambda *_: _is_span(length, dtype), rule, **span)
    for i, time in enumerate(ends):
        if time is not None:
            holds = _is_within(elapsed(time), length, begin[0], end[0], times.epsilons, i)
            rule = f"{_NAMES[i]} must lie within the span; widen span"
            require(lambda *_, holds=holds: holds, rule, **{_NAMES[i]: given[i]}, **span)
    return np.asarray(np.maximum(length, end[0] - begin[0]), dtype)


def _is_before(a: Pair, b: Pair) -> jax.Array:
    return (a.high < b.high) | ((a.high == b.high) & (a.low < b.low))


def _either(condition: jax.Array, a: Moment, b: Moment) -> Moment:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), a, b)


def _exact_elapsed(time: Parts, begin: Parts, epsilon: jax.Array) -> Pair:
    """A float of JAX's is measured from the rounded start, where a solver's first time lies."""
    elapsed = rounded = two_sum(time[0], -begin[0])
    if len(time) == 1:
        return rounded
    zero = jnp.zeros_like(time[0])
    for own, start in itertools.zip_longest(time[1:], begin[1:], fillvalue=zero):
        elapsed = signed_sum(elapsed, two_sum(own, -start))
    is_finer = epsilon < np.finfo(epsilon.dtype).eps
    return Pair(*(jnp.where(is_finer, *halves) for halves in zip(elapsed, rounded, strict=True)))


def timeline(parts: list[Parts], epsilons: jax.Array, tol: jax.Array, is_share: bool) -> Timeline:
    """`tol` is a time, or with `is_share` a share of the span."""
    begin, dtype = parts[2], epsilons.dtype
    exact = {i: _exact_elapsed(parts[i], begin, epsilons[i]) for i in (0, 1, 3)}
    length = exact[3].high
    tol = jnp.minimum(tol * length if is_share else tol, length)

    def moment(i: int) -> Moment:
        """Rounding hardly matters if it is small beside the tolerance, or the elapsed time."""
        high, low = two_sum(parts[i][0], -begin[0])
        rounded = Moment(parts[i][0], Pair(high, low), jnp.asarray(False))
        if len(parts[i]) == 1:
            return rounded
        error = (exact[i].high - high) + (exact[i].low - low)
        leeway = 2 * np.finfo(dtype).eps * exact[i].high
        leeway = jnp.where(epsilons[i] == 0, jnp.minimum(leeway, 0.5), leeway)
        is_exact = abs(error) > jnp.maximum(tol / 64, leeway)
        if i == 3:
            # A tree that is a little longer than the span serves it as well.
            is_exact &= (error > 0) | (error < -length / 1024)
        return _either(is_exact, Moment(parts[i][0], exact[i], jnp.asarray(True)), rounded)

    zero, end = jnp.zeros((), dtype), moment(3)
    start = Moment(begin[0], Pair(zero, zero), jnp.asarray(False))

    def clipped(time: Moment) -> Moment:
        time = _either(_is_before(end.elapsed, time.elapsed), end, time)
        return _either(time.elapsed.high < 0, start, time)

    is_valid = jnp.asarray(_is_span(length, dtype))
    for i in 0, 1:
        is_valid &= _is_within(exact[i].high, length, begin[0], end.rounded, epsilons, i)
    t0, t1 = clipped(moment(0)), clipped(moment(1))
    is_backwards = _is_before(t1.elapsed, t0.elapsed)
    early, late = _either(is_backwards, t1, t0), _either(is_backwards, t0, t1)
    return Timeline(early, late, begin[0], end, is_backwards, is_valid)
