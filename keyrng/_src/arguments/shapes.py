"""Shapes and axes."""

import math
import operator
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp

from keyrng._src.arguments.known import Numbers
from keyrng._src.jax_support.internals.types import is_traced

Shape = tuple[int, ...]
ShapeLike = int | Sequence[int]

# XLA counts bytes in 63 bits, and the widest element, a Philox key, has 16.
_MAX_SIZE = 2**59


def static_size(shape: Shape) -> int | None:
    """The number of elements, or None if a dimension is symbolic."""
    size = math.prod(shape)
    return size if isinstance(size, int) else None


def as_shape(shape: ShapeLike, name: str = "shape") -> Shape:
    """A tuple of Python ints or symbolic dimensions. A lone integer means one axis."""
    if type(shape) is tuple and _is_plain(shape):
        return shape
    is_sequence = (
        isinstance(shape, Iterable) and getattr(shape, "ndim", 1) == 1 and type(shape) is not str
    )
    sizes: Any = shape if is_sequence else (shape,)
    clean = tuple([_as_dimension(size, shape, name) for size in sizes])
    if math.prod([size for size in clean if type(size) is int and size]) >= _MAX_SIZE:
        raise ValueError(f"{name} {clean} is larger than any array can be; draw it in pieces")
    return clean


def _is_plain(shape: tuple) -> bool:
    """Whether this is a valid shape of positive Python ints, as most are."""
    count = 1
    for size in shape:
        if type(size) is not int or size <= 0:
            return False
        count *= size
    return count < _MAX_SIZE


def _as_dimension(size: Any, shape: object, name: str) -> Any:
    if type(size) is not int:
        if jax.export.is_symbolic_dim(size):
            return size
        if is_traced(size):
            raise TypeError(f"{name} must be known at trace time; make it a static argument of jit")
        if isinstance(size, bool):
            raise TypeError(f"{name} must be made of integers, got {shape!r}")
        try:
            size = operator.index(size)
        except TypeError:
            raise TypeError(f"{name} must be made of integers, got {shape!r}") from None
    if size < 0:
        raise ValueError(f"{name} must not be negative, got {shape!r}")
    return size


def as_axis(axis: Any, rank: int) -> int:
    """An axis of an array of this rank, counted from the front."""
    try:
        number = operator.index(axis)
    except TypeError:
        raise TypeError(f"axis must be an integer known at trace time, got {axis!r}") from None
    if not -rank <= number < rank:
        raise ValueError(f"axis must lie in [{-rank}, {rank}) for {rank} axes, got {number}")
    return number % rank


def result_shape(shape: ShapeLike | None, **parameters: Numbers | jax.ShapeDtypeStruct) -> Shape:
    """`shape`, to which the parameters must broadcast; if it is None, their common shape."""
    wanted = common = None if shape is None else as_shape(shape)
    for value in parameters.values():
        if (found := value.shape) and found != common:
            if common is not None:
                return _broadcast_shape(wanted, parameters)
            common = found
    return common or ()


def common_shape(draws: Shape, **parameters: Numbers) -> Shape:
    """The broadcast of the draws' shape with those of the parameters, which may be larger."""
    for value in parameters.values():
        if value.shape and value.shape != draws:
            return _broadcast_shape(None, {"draws": SimpleNamespace(shape=draws), **parameters})
    return draws


def _broadcast_shape(wanted: Shape | None, parameters: dict[str, Any]) -> Shape:
    shapes = {name: found for name, value in parameters.items() if (found := value.shape)}
    # Usually each parameter's shape is the end of the result's, and that is quick to see.
    longest = max(shapes.values(), key=len) if wanted is None else wanted
    if all(found == longest[-len(found) :] for found in shapes.values()):
        return longest
    described = " and ".join(f"{name} of shape {found}" for name, found in shapes.items())
    try:
        common = jnp.broadcast_shapes(wanted or (), *shapes.values())
    except ValueError:
        target = "together" if wanted is None else f"to shape {wanted}"
        raise ValueError(f"cannot broadcast {described} {target}") from None
    if wanted is not None and common != wanted:
        raise ValueError(f"cannot broadcast {described} to shape {wanted}; pass shape={common}")
    return common
