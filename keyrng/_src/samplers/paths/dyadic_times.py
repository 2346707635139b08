"""Times as places in a dyadic tree over a span."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.jax_support.workarounds.fusion import stack_by_selection
from keyrng._src.jax_support.workarounds.rounding import rounded_to_float32
from keyrng._src.laws.brownian import most_levels, top_levels
from keyrng._src.numerics.float_pairs import Pair, dekker_product_less, divide, two_sum
from keyrng._src.numerics.float_triples import Triple
from keyrng._src.samplers.paths.elapsed_times import Moment, Timeline

_Floats = TypeVar("_Floats", np.ndarray, jax.Array)


class _Place(NamedTuple):
    """The leaf that a time lies in, and the fraction in [0, 1) of it that lies before the time."""

    leaf: jax.Array
    fraction: Triple
    further: jax.Array
    """How many levels the time lies below that leaf."""


def levels_for(length: _Floats, tol: _Floats) -> _Floats:
    """The least n >= 0 with length / 2**n <= tol, for positive floats of NumPy or of JAX.

    Their bits give it exactly, where a quotient could round across a power of two.
    """
    integer, digits = f"i{length.dtype.itemsize}", jnp.finfo(length.dtype).nmant
    return (-((tol.view(integer) - length.view(integer)) >> digits)).clip(0)


def _off_edge(excess: jax.Array, whole: jax.Array) -> jax.Array:
    """What is left of a quotient's rounding must not move a time off the edge of a leaf."""
    return abs(excess) > abs(whole) * (4 * jnp.finfo(whole.dtype).eps ** 2)


def _place(elapsed: Pair, length: Pair, leaves: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The leaf, and the fraction as one float.

    The quotient is taken to twice a float's digits. Otherwise its rounding would be a large part
    of a short interval late in the span.
    """
    inverse = 1 / length.high
    rough = elapsed.high * inverse
    rest = elapsed.low - dekker_product_less(rough, length.high, elapsed.high) - rough * length.low
    whole = jnp.round(rough * leaves)
    excess = (rough * leaves - whole) + rest * inverse * leaves
    excess = jnp.where(_off_edge(excess, whole), excess, 0)
    carry = jnp.floor(excess)
    is_over = excess - carry >= 1
    integer = f"i{rough.dtype.itemsize}"
    leaf = whole.astype(integer) + carry.astype(integer) + is_over.astype(integer)
    return leaf, jnp.where(is_over, 0, excess - carry)


def _deep_place(time: Moment, line: Timeline, leaves: jax.Array) -> tuple[jax.Array, Triple]:
    """The leaf, and the fraction to twice the digits of the time.

    Floats crowd around 0, so times near it are measured from there.
    """
    length, origin = line.end.elapsed, jnp.clip(0, line.begin, line.end.rounded)
    from_origin = two_sum(time.rounded, -origin)
    is_near = (abs(from_origin.high) < time.elapsed.high / 256) & ~time.is_exact
    leaf, base = (
        jnp.where(is_near, x, 0) for x in _place(two_sum(origin, -line.begin), length, leaves)
    )
    # The factor `leaves` goes where it can neither overflow nor underflow.
    shrink = jnp.where(length.high > 1, 1 / leaves, 1)
    halves = zip(from_origin, time.elapsed, strict=True)
    offset = Pair(*(jnp.where(is_near, *half) * (shrink * leaves) for half in halves))
    high, low = divide(offset, Pair(length.high * shrink, length.low * shrink))
    whole = jnp.round(high)
    high, low = two_sum(high - whole, low)
    excess = Triple(*(jnp.where(_off_edge(high, whole), x, 0) for x in (high, low, 0 * low)))
    fraction = excess.plus(base)
    carry = jnp.floor(fraction.high)
    carry = jnp.where((carry == fraction.high) & (fraction.middle < 0), carry - 1, carry)
    leaf += whole.astype(leaf.dtype) + carry.astype(leaf.dtype)
    is_over = leaf >= leaves.astype(leaf.dtype)
    return leaf, Triple(*(jnp.where(is_over, 0, part) for part in fraction.plus(-carry)))


def _narrowed(fraction: Triple, dtype: np.dtype) -> Triple:
    if fraction.high.dtype == dtype:
        return fraction
    parts = []
    for _ in range(3):
        parts.append(rounded_to_float32(fraction.high))
        fraction = fraction.plus(-parts[-1])
    return Triple(*(part.astype(dtype) for part in parts))


def _levels_apart(time: Moment, length: jax.Array) -> jax.Array:
    """The depth at which no other time shares a leaf with this one, whatever its dtype.

    Times that `jit` does not round lie closer than floats: near the span's start, and as integers.
    """
    floats = jnp.finfo(length.dtype)
    size = jnp.minimum(abs(time.rounded), 2 * time.elapsed.high).view(f"i{length.dtype.itemsize}")
    power_below = ((size - 1).clip(0) >> floats.nmant << floats.nmant).view(length.dtype)
    return levels_for(length, jnp.clip(power_below * floats.eps, floats.tiny, 1))


def _top_place(time: Moment, line: Timeline, depth: jax.Array, dtype: np.dtype) -> _Place:
    leaf, fraction = _place(time.elapsed, line.end.elapsed, (1 << depth).astype(line.begin.dtype))
    zero = jnp.zeros((), dtype)
    return _Place(leaf, Triple(fraction.astype(dtype), zero, zero), 0 * leaf)


def _deep_places(line: Timeline, depth: jax.Array, dtype: np.dtype) -> list[_Place]:
    """Each end goes no deeper than its time needs, and keeps its top place if that is enough."""
    top = jnp.minimum(depth, top_levels(dtype))

    def locate(time: Moment) -> jax.Array:
        needed = jnp.minimum(depth, _levels_apart(time, line.end.elapsed.high))
        further = needed.clip(top, most_levels(dtype)) - top
        leaf, parts = _deep_place(time, line, (1 << top).astype(line.begin.dtype))
        places = _Place(leaf, _narrowed(parts, dtype), further), _top_place(time, line, top, dtype)
        numbers = zip(*map(jax.tree.leaves, places), strict=True)
        return stack_by_selection([jnp.where(further > 0, a, b).astype(dtype) for a, b in numbers])

    # In a loop with one result, XLA compiles this once, and not for each end and parameter.
    rows = lax.map(locate, jax.tree.map(lambda *ends: jnp.stack(ends), line.early, line.late))
    return [
        _Place(row[0].astype(top.dtype), Triple(*row[1:4]), row[4].astype(top.dtype))
        for row in rows
    ]


def interval_of(
    line: Timeline, depth: jax.Array, dtype: np.dtype, is_deep: bool
) -> tuple[list[jax.Array], jax.Array]:
    """The parameters of a Brownian law, and whether the interval is empty."""
    if is_deep:
        early, late = _deep_places(line, depth, dtype)
    else:
        early, late = (_top_place(time, line, depth, dtype) for time in (line.early, line.late))
    is_empty = jnp.asarray(True)
    ranks = list(zip((early.leaf, *early.fraction), (late.leaf, *late.fraction), strict=True))
    for a, b in reversed(ranks if is_deep else ranks[:2]):
        is_empty = (a > b) | ((a == b) & is_empty)
    depth = jnp.minimum(depth, top_levels(dtype))
    leaves, first, after = 1 << depth, early.leaf, late.leaf
    start, end = early.fraction.high, late.fraction.high
    # Ends that both lie on a coarser grid stop there, so a finer tolerance changes no bit.
    edges = first | after | leaves
    skipped = jnp.where((start == 0) & (end == 0), lax.population_count((edges & -edges) - 1), 0)
    skipped = jnp.where(is_empty, depth, skipped)
    first, after = jnp.where(is_empty, 0, first), jnp.where(is_empty, leaves, after)
    start, end = jnp.where(is_empty, 0, start), jnp.where(is_empty, 0, end)
    last = after - (end == 0).astype(after.dtype)
    numbers = depth - skipped, (leaves + first) >> skipped, (leaves + last) >> skipped
    unsigned = f"u{dtype.itemsize}"
    interval = [
        *(number.astype(unsigned) for number in numbers),
        start,
        jnp.where(end == 0, 1, end),
    ]
    for place in (early, late) if is_deep else ():
        below = *place.fraction[1:], place.further.astype(unsigned)
        interval += [jnp.where(is_empty, 0, x) for x in below]
    return interval, is_empty
