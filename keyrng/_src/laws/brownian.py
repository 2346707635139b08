"""Increments and areas of a Brownian path on [0, 1]. csrc/laws/brownian.h is the twin.

The path is a dyadic tree, as in Levy and Ciesielski's construction. A node is an interval with its
increment W and its space-time Levy area H. Two normals split it into two parts, by the conditional
law in Jelincic, Foster and Kidger, "Single-seed generation of Brownian paths and integrals for
adaptive and high order SDE solvers" (2024). The root is node 1, and the children of node n are 2n
and 2n + 1. That number is the counter of its normals, and counter 0 gives the root's own W and H.

Both ends of an interval walk down to their leaves. Once they have parted, each collects the
siblings that lie inside the interval. So an increment is a sum of terms of about its own size, and
never the difference of two large values. H is carried even where only W is wanted, since the path
would otherwise depend on what is asked of it.

A leaf's number leads through the `top_levels`. In the deep laws an end may then walk on, by the
binary digits of its place within that leaf.
"""

import dataclasses
import functools
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.workarounds.fusion import computed_once
from keyrng._src.laws.law import WIDE_FLOATS, Kernels, Law
from keyrng._src.laws.normal import normal_double, normal_float
from keyrng._src.numerics.float_triples import Triple

_Tree = TypeVar("_Tree", bound=tuple)
_ROOT_TWELFTH = 12**-0.5
_LEVELS_PER_KEY = 60
"""A node this far below a root is the root of a subtree with its own key, so that numbers fit."""


def top_levels(dtype: np.dtype) -> int:
    """The depth at which a leaf is as short as the spacing of the floats just below 1."""
    return jnp.finfo(dtype).nmant + 1


def most_levels(dtype: np.dtype) -> int:
    """The greatest depth. A leaf there is shorter than the least normal float."""
    return jnp.finfo(dtype).maxexp + 12


class _Node(NamedTuple):
    w: jax.Array
    h: jax.Array


class _Side(NamedTuple):
    """The pieces on one side of the point where the two ends part."""

    w: jax.Array
    moment: jax.Array
    """The sum of length * H, and of W times how far its centre lies before that point."""
    length: jax.Array

    def add(self, is_inside: ArrayLike, piece: _Node, length: jax.Array, sign: int) -> "_Side":
        """`sign` is 1 before that point, and -1 after it."""
        lever = sign * (self.length + 0.5 * length)
        terms = piece.w, length * piece.h + lever * piece.w, length
        return _Side(*(jnp.where(is_inside, a + b, a) for a, b in zip(self, terms, strict=True)))


class _End(NamedTuple):
    """One end of the interval, in the node that it has reached."""

    node: _Node
    normals: jax.Array
    length: jax.Array
    """The node's, in the same unit as the side's."""
    root_length: jax.Array
    side: _Side
    place: Triple
    """The fraction of the node that lies before the end."""


def _either(condition: jax.Array, a: _Tree, b: _Tree) -> _Tree:
    return jax.tree.map(functools.partial(jnp.where, condition), a, b)


def _normals(stream: Stream, dtype: np.dtype, high: ArrayLike, low: jax.Array) -> jax.Array:
    """X1 and X2 of the node with these words, along a new first axis.

    In float64 they refine those of float32.
    """

    def words(attempt: ArrayLike) -> jax.Array:
        counter = jnp.broadcast_to(low, stream.shape), stream.index[1]
        return jnp.stack(stream.generator.block(stream.attempt(attempt).key, counter)[:2])

    if dtype == np.float32:
        return computed_once(normal_float(words(2 * high)))
    upper, lower = (words(2 * high + i).astype(np.uint64) for i in range(2))
    return computed_once(normal_double(upper << 32 | lower))


def _words_of(node: jax.Array) -> tuple[ArrayLike, jax.Array]:
    high = 0 if node.dtype == np.uint32 else (node >> 32).astype(np.uint32)
    return high, node.astype(np.uint32)


def _half(node: _Node, x: jax.Array, root_length: jax.Array, sign: ArrayLike) -> _Node:
    """The left half for a `sign` of 1, and the right half for -1."""
    z, n = 0.25 * root_length * x[0], _ROOT_TWELFTH / 2 * root_length * x[1]
    return _Node(0.5 * node.w + sign * (1.5 * node.h + z), 0.25 * node.h - 0.5 * z + sign * n)


def _part(end: _End, share: jax.Array, rest: jax.Array, sign: int) -> _Node:
    """The left `share` = 1 - `rest` of the node for a `sign` of 1. For -1, the right one."""
    (w, h), x, product = end.node, end.normals, share * rest
    # The root's derivative at 0 would spoil that of the other end.
    bridge = jnp.where(product > 0, jnp.sqrt(jnp.where(product > 0, product, 1)), 0)
    bridge, norm = bridge * end.root_length, jnp.sqrt(share**3 + rest**3)
    noise = sign * _ROOT_TWELFTH * rest * x[1] - 0.5 * share * share * x[0]
    w = share * w + sign * (6 * share * rest * h + bridge * norm * x[0])
    return _Node(w, share * share * h + bridge / norm * noise)


def _walk_down(stream: Stream, dtype: np.dtype, levels: int, *interval: jax.Array) -> list[_End]:
    """The two ends in their leaves."""
    depth, first, last, start, end = interval

    def normals_of(node: jax.Array) -> jax.Array:
        return _normals(stream, dtype, *_words_of(node))

    def descend(walk: tuple, level: jax.Array) -> tuple[tuple, None]:
        goes_on = depth > level
        below = jnp.where(goes_on, depth - level - 1, 0)
        child_a, child_b = first >> below, last >> below
        is_apart = goes_on & (child_a >> 1 != child_b >> 1)
        a_goes_left, b_goes_left = child_a & 1 == 0, child_b & 1 == 0
        x_a, x_b = normals_of(child_a >> 1), normals_of(child_b >> 1)
        a, b, before, after, length = walk
        root = jnp.sqrt(length)
        before = before.add(is_apart & a_goes_left, _half(a, x_a, root, -1), length / 2, 1)
        after = after.add(is_apart & ~b_goes_left, _half(b, x_b, root, 1), length / 2, -1)
        a = _half(a, x_a, root, jnp.where(a_goes_left, dtype.type(1), -1))
        b = _half(b, x_b, root, jnp.where(b_goes_left, dtype.type(1), -1))
        return _either(goes_on, (a, b, before, after, length / 2), walk), None

    whole = normals_of(jnp.zeros_like(first))
    root, zero = _Node(whole[0], _ROOT_TWELFTH * whole[1]), jnp.zeros_like(whole[0])
    walk = root, root, _Side(zero, zero, zero), _Side(zero, zero, zero), zero + 1
    a, b, before, after, length = lax.scan(descend, walk, lax.iota(depth.dtype, levels))[0]
    return [
        _End(node, normals_of(leaf), length, jnp.sqrt(length), side, Triple(at + zero, zero, zero))
        for node, leaf, side, at in ((a, first, before, start), (b, last, after, end))
    ]


class _Address(NamedTuple):
    """The key of a node's subtree, and the two words of its number there."""

    key: list[jax.Array]
    high: jax.Array
    low: jax.Array

    def child(self, stream: Stream, is_right: jax.Array, level: jax.Array) -> "_Address":
        """`level` is the child's."""
        high, low = self.high << 1 | self.low >> 31, self.low << 1 | is_right.astype(np.uint32)

        def as_root() -> _Address:
            subtree = dataclasses.replace(stream, key=self.key).attempt(high | np.uint32(2**31))
            return _Address(list(subtree.attempt(low).key), high * 0, low * 0 + 1)

        return lax.cond(
            level % _LEVELS_PER_KEY == 0, as_root, lambda: _Address(self.key, high, low)
        )


def _walk_on(
    stream: Stream, ends: list[_End], leaves: tuple[jax.Array, ...], further: tuple[jax.Array, ...]
) -> tuple[list[_End], jax.Array]:
    """The ends up to `further` levels below their leaves, and whether they have parted."""
    dtype = ends[0].length.dtype
    top, most = top_levels(dtype), most_levels(dtype)
    # Lengths count in a small unit from here on, so that no moment underflows.
    unit = 2.0 ** (jnp.finfo(dtype).maxexp * 3 // 4)

    def wishes(level: jax.Array, a: _End, b: _End) -> tuple[jax.Array, jax.Array]:
        """An end on the edge of its node has nothing more to learn."""
        is_inside = a.place.high > 0, (b.place.high < 1) | (b.place.middle < 0)
        below = (level - top).astype(further[0].dtype)
        return (further[0] > below) & is_inside[0], (further[1] > below) & is_inside[1]

    def step(
        end: _End, address: _Address, level: jax.Array, is_apart: jax.Array, sign: int
    ) -> tuple[_End, _Address, jax.Array]:
        doubled = Triple(*(2 * part for part in end.place))
        past = doubled.plus(-jnp.ones_like(doubled.high))
        is_right = past.high >= 0 if sign == 1 else past.high > 0
        half = functools.partial(_half, end.node, end.normals, end.root_length)
        length, address = end.length / 2, address.child(stream, is_right, level + 1)
        child = _End(
            half(jnp.where(is_right, dtype.type(-1), 1)),
            _normals(dataclasses.replace(stream, key=address.key), dtype, *address[1:]),
            length,
            jnp.sqrt(length) * unit**-0.5,
            end.side.add(is_apart & (is_right != (sign == 1)), half(-sign), length, sign),
            _either(is_right, past, doubled),
        )
        return child, address, is_right

    def keep(goes_on: jax.Array, child: _End, end: _End) -> _End:
        return jax.tree.map(
            lambda a, b: lax.select(jnp.broadcast_to(goes_on, a.shape), a, b), child, end
        )

    def descend(state: tuple) -> tuple:
        level, a, b, at_a, at_b, is_apart = state
        a_wishes, b_wishes = wishes(level, a, b)
        a_goes, b_goes = a_wishes | b_wishes & ~is_apart, b_wishes | a_wishes & ~is_apart
        child_a, at_a, a_is_right = step(a, at_a, level, is_apart, 1)
        child_b, at_b, b_is_right = step(b, at_b, level, is_apart, -1)
        is_apart |= a_goes & (a_is_right != b_is_right)
        return level + 1, keep(a_goes, child_a, a), keep(b_goes, child_b, b), at_a, at_b, is_apart

    def goes_on(state: tuple) -> jax.Array:
        return (state[0] < most) & jnp.logical_or(*wishes(*state[:3])).any()

    def rescaled(end: _End) -> _End:
        w, moment, length = end.side
        return end._replace(length=end.length * unit, side=_Side(w, moment * unit, length * unit))

    def filled(words: ArrayLike) -> jax.Array:
        return jnp.broadcast_to(jnp.asarray(words, np.uint32), stream.shape)

    key = [filled(word) for word in stream.key]
    addresses = [_Address(key, *map(filled, _words_of(leaf))) for leaf in leaves]
    is_apart = jnp.broadcast_to(leaves[0] != leaves[1], stream.shape)
    state: tuple = np.int32(top), *map(rescaled, ends), *addresses, is_apart
    _, a, b, _, _, is_apart = lax.while_loop(goes_on, descend, state)
    return [a, b], is_apart


def _over(
    stream: Stream, dtype: np.dtype, *interval: jax.Array, is_area: bool, levels: int
) -> jax.Array:
    """From the fraction `start` of the leaf `first` to the fraction `end` of the leaf `last`.

    In a deep law, each end's two lower parts of that fraction and its further levels follow.
    """
    _, first, last, _, _, *deep = interval
    a, b = _walk_down(stream, dtype, min(levels, top_levels(dtype)), *interval[:5])
    is_apart = first != last
    if deep:
        a, b = (
            end._replace(place=Triple(*jnp.broadcast_arrays(end.place.high, *parts)))
            for end, parts in ((a, deep[:2]), (b, deep[3:5]))
        )
        (a, b), is_apart = _walk_on(stream, [a, b], (first, last), (deep[2], deep[5]))

    start, end = a.place.high, b.place.high
    before = a.side.add(True, _part(a, 1 - start, start, -1), (1 - start) * a.length, 1)
    after = b.side.add(True, _part(b, end, 1 - end, 1), end * b.length, -1)
    # Within one leaf, the part before `start` is taken away from the part before `end`.
    head, skipped = _part(a, start, 1 - start, 1), start * a.length
    taken_away = _Side(-head.w, skipped * (0.5 * head.w - head.h), -skipped)
    before = _either(is_apart, before, taken_away)
    w = before.w + after.w
    if not is_area:
        return w
    moment = before.moment + after.moment + 0.5 * w * (after.length - before.length)
    length = after.length + before.length
    # The derivative of a plain quotient would square the length, which may overflow.
    unit = lax.stop_gradient(length)
    return jnp.where(length == 0, 0, (moment / unit) * (2 - length / unit))


def _intervals(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    """Of every depth: within one leaf, between neighbours and far apart, on and off the edges."""
    digits = [unit * 97**place % 1 for place in range(5)]
    depth = np.floor(digits[0] * (top_levels(dtype) + 1))
    first = np.floor(digits[1] * 2**depth)
    last = first + np.floor((2**depth - first) ** digits[2]) - 1
    numbers = (x.astype(np.uint64) for x in (depth, first, last))
    depth, first, last = (x.astype(f"u{dtype.itemsize}") for x in numbers)
    start, end = np.maximum(digits[3] - 0.7, 0), np.minimum(digits[4] + 0.7, 1)
    leaves = depth.dtype.type(1) << depth
    return [depth, leaves + first, leaves + last, start.astype(dtype), end.astype(dtype)]


def _deep_intervals(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    """Over one to three leaves of the last top level, with ends at many depths below it."""
    digits = [unit * 89**place % 1 for place in range(5)]
    unsigned, top = np.dtype(f"u{dtype.itemsize}"), top_levels(dtype)
    first = (2**top + np.floor(digits[0] * (2**top - 4)).astype(np.uint64)).astype(unsigned)
    last = first + (3 * digits[3]).astype(unsigned)
    start = np.maximum(digits[1] - 0.6, 0).astype(dtype)
    end = np.minimum(digits[2] + 0.5, 1).astype(dtype)
    interval, small = [np.full_like(first, top), first, last, start, end], 2.0 ** -(top + 3)
    for place, digit in (start, digits[4]), (end, digits[3] * 3 % 1):
        interval += [-place * small, place * small**2, (70 * digit**4).astype(unsigned)]
    return interval


@functools.cache
def brownian_law(is_area: bool, is_deep: bool, levels: int = 64) -> Law:
    """The law of W, or of H. Its jnp form walks no more than `levels` of the top levels."""
    define = functools.partial(_over, is_area=is_area, levels=levels)
    name = f"brownian_{'deep_' * is_deep}{'area' if is_area else 'increment'}"
    kernels = Kernels(WIDE_FLOATS, _deep_intervals if is_deep else _intervals, drift=128)
    return Law(name, define, kernels, is_long=True)


@functools.cache
def slope_law(law: Law, end: int) -> Law:
    """The derivative of a Brownian law by the fraction of its leaf at which end 0 or 1 lies."""

    def define(stream: Stream, dtype: np.dtype, *interval: jax.Array) -> jax.Array:
        def value(place: jax.Array) -> jax.Array:
            return law.define(stream, dtype, *interval[: 3 + end], place, *interval[4 + end :])

        return jax.jvp(value, [interval[3 + end]], [jnp.ones_like(interval[3 + end])])[1]

    return Law(f"{law.name}_slope", define)


BROWNIAN_INCREMENT, BROWNIAN_AREA = brownian_law(False, False), brownian_law(True, False)
DEEP_BROWNIAN_INCREMENT, DEEP_BROWNIAN_AREA = brownian_law(False, True), brownian_law(True, True)
