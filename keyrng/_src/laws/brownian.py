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
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.generators.stream import Stream
from keyrng._src.jax_support.workarounds.fusion import computed_once
from keyrng._src.laws.law import WIDE_FLOATS, Kernels, Law
from keyrng._src.laws.normal import normal_double, normal_float

_ROOT_TWELFTH = 12**-0.5


def most_levels(dtype: np.dtype) -> int:
    """The depth at which a leaf is as short as the spacing of the floats just below 1."""
    return jnp.finfo(dtype).nmant + 1


class _Node(NamedTuple):
    w: jax.Array
    h: jax.Array


class _Side(NamedTuple):
    """The pieces on one side of the point where the two ends part."""

    w: Any
    moment: Any
    """The sum of length * H, and of W times how far its centre lies before that point."""
    length: Any

    def add(self, is_inside: Any, piece: _Node, length: jax.Array, sign: int) -> "_Side":
        """`sign` is 1 before that point, and -1 after it."""
        lever = sign * (self.length + 0.5 * length)
        terms = piece.w, length * piece.h + lever * piece.w, length
        return _Side(*(jnp.where(is_inside, a + b, a) for a, b in zip(self, terms, strict=True)))


class _Walk(NamedTuple):
    a: _Node
    b: _Node
    before: _Side
    after: _Side
    length: jax.Array
    """That of the nodes `a` and `b`."""


def _normals(stream: Stream, node: jax.Array) -> jax.Array:
    """X1 and X2, along a new first axis. In float64 they refine those of float32."""

    def words(attempt: Any) -> jax.Array:
        counter = jnp.broadcast_to(node.astype(np.uint32), stream.shape), stream.index[1]
        return jnp.stack(stream.generator.block(stream.attempt(attempt).key, counter)[:2])

    if node.dtype == np.uint32:
        return computed_once(normal_float(words(0)))
    high, low = (words(2 * (node >> 32) + i).astype(np.uint64) for i in range(2))
    return computed_once(normal_double(high << 32 | low))


def _half(node: _Node, x: jax.Array, length: jax.Array, sign: Any) -> _Node:
    """The left half for a `sign` of 1, and the right half for -1."""
    z, n = 0.25 * jnp.sqrt(length) * x[0], _ROOT_TWELFTH / 2 * jnp.sqrt(length) * x[1]
    return _Node(0.5 * node.w + sign * (1.5 * node.h + z), 0.25 * node.h - 0.5 * z + sign * n)


def _part(node: _Node, x: jax.Array, length: jax.Array, r: Any, q: Any, sign: int) -> _Node:
    """The left fraction r = 1 - q for a `sign` of 1. For -1, the right fraction of that size."""
    g, d = jnp.sqrt(r * q) * jnp.sqrt(length), jnp.sqrt(r**3 + q**3)
    w = r * node.w + sign * (6 * r * q * node.h + g * d * x[0])
    return _Node(w, r * r * node.h + g / d * (sign * _ROOT_TWELFTH * q * x[1] - 0.5 * r * r * x[0]))


def _over(
    stream: Stream, dtype: np.dtype, *interval: jax.Array, is_area: bool, levels: int | None
) -> jax.Array:
    """From the fraction `start` of the leaf `first` to the fraction `end` of the leaf `last`."""
    depth, first, last, start, end = interval
    whole = _normals(stream, jnp.zeros_like(first))
    root, zero = _Node(whole[0], _ROOT_TWELFTH * whole[1]), jnp.zeros_like(whole[0])

    def descend(walk: _Walk, level: jax.Array) -> tuple[_Walk, None]:
        goes_on = depth > level
        below = jnp.where(goes_on, depth - level - 1, 0)
        child_a, child_b = first >> below, last >> below
        is_apart = goes_on & (child_a >> 1 != child_b >> 1)
        a_goes_left, b_goes_left = child_a & 1 == 0, child_b & 1 == 0
        x_a, x_b = _normals(stream, child_a >> 1), _normals(stream, child_b >> 1)
        a, b, before, after, length = walk
        before = before.add(is_apart & a_goes_left, _half(a, x_a, length, -1), length / 2, 1)
        after = after.add(is_apart & ~b_goes_left, _half(b, x_b, length, 1), length / 2, -1)
        a = _half(a, x_a, length, jnp.where(a_goes_left, dtype.type(1), -1))
        b = _half(b, x_b, length, jnp.where(b_goes_left, dtype.type(1), -1))
        deeper = _Walk(a, b, before, after, length / 2)
        return jax.tree.map(functools.partial(jnp.where, goes_on), deeper, walk), None

    nothing = _Side(zero, zero, zero)
    every_level = lax.iota(depth.dtype, most_levels(dtype) if levels is None else levels)
    walk = _Walk(root, root, nothing, nothing, zero + 1)
    a, b, before, after, length = lax.scan(descend, walk, every_level)[0]

    x_a, x_b = _normals(stream, first), _normals(stream, last)
    tail = _part(a, x_a, length, 1 - start, start, -1)
    before = before.add(True, tail, (1 - start) * length, 1)
    after = after.add(True, _part(b, x_b, length, end, 1 - end, 1), end * length, -1)
    # Within one leaf, the part before `start` is taken away from the part before `end`.
    head, skipped = _part(a, x_a, length, start, 1 - start, 1), start * length
    taken_away = _Side(-head.w, skipped * (0.5 * head.w - head.h), -skipped)
    before = jax.tree.map(functools.partial(jnp.where, first != last), before, taken_away)
    w = before.w + after.w
    if not is_area:
        return w
    moment = before.moment + after.moment + 0.5 * w * (after.length - before.length)
    return moment / (after.length + before.length)


def _intervals(unit: np.ndarray, dtype: np.dtype) -> list[np.ndarray]:
    """Of every depth: within one leaf, between neighbours and far apart, on and off the edges."""
    digits = [unit * 97**place % 1 for place in range(5)]
    depth = np.floor(digits[0] * (most_levels(dtype) + 1))
    first = np.floor(digits[1] * 2**depth)
    last = first + np.floor((2**depth - first) ** digits[2]) - 1
    numbers = (x.astype(np.uint64) for x in (depth, first, last))
    depth, first, last = (x.astype(f"u{dtype.itemsize}") for x in numbers)
    start, end = np.maximum(digits[3] - 0.7, 0), np.minimum(digits[4] + 0.7, 1)
    leaves = depth.dtype.type(1) << depth
    return [depth, leaves + first, leaves + last, start.astype(dtype), end.astype(dtype)]


@functools.cache
def brownian_law(is_area: bool, levels: int | None = None) -> Law:
    """The law of W, or of H, for depths of up to `levels`, which by default is all."""
    define = functools.partial(_over, is_area=is_area, levels=levels)
    name = "brownian_area" if is_area else "brownian_increment"
    return Law(name, define, Kernels(WIDE_FLOATS, _intervals, drift=128))


BROWNIAN_INCREMENT, BROWNIAN_AREA = brownian_law(False), brownian_law(True)
