"""Tracers and abstract arrays."""

from collections.abc import Hashable, Iterable
from typing import Any

from jax._src import core


def varying_axes(aval: Any) -> frozenset[Hashable]:
    """The `shard_map` axes along which a value differs between devices."""
    return aval.mat.varying


def array_type(shape: tuple, dtype: Any, sharding: Any, varying: Iterable[Hashable]) -> Any:
    """An abstract array with an explicit sharding and `shard_map` axes."""
    manual = core.ManualAxisType(varying=frozenset(varying))
    return core.ShapedArray(shape, dtype, sharding=sharding, manual_axis_type=manual)


def in_words(aval: Any) -> Any:
    """The type of a key array's words. Any other type stays as it is."""
    return core.physical_aval(aval)


def plain_type(shape: tuple, dtype: Any) -> Any:
    """An abstract array with no sharding."""
    return core.ShapedArray(shape, dtype)


def is_traced(value: object) -> bool:
    """Whether the value is unknown until the program runs."""
    return isinstance(value, core.Tracer)
