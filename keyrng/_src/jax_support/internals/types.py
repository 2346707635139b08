"""Tracers and abstract arrays."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, cast

import jax
import numpy as np
from jax.core import AbstractValue, ShapedArray, Tracer
from jax.extend.core import Literal, Var
from jax.sharding import ManualAxisType, NamedSharding
from jax.typing import DTypeLike

from keyrng._src.jax_support.features import Feature

ArrayType = ShapedArray

_QUICK_CHECKS = Feature("quick checks of eager arguments", array="jaxlib._jax:ArrayImpl")
if TYPE_CHECKING:
    ConcreteArray = jax.Array
else:
    ConcreteArray = _QUICK_CHECKS.array if _QUICK_CHECKS.works() else None
"""Comparing a value's type with this is several times as quick as `isinstance` with `jax.Array`."""


def varying_axes(aval: ArrayType) -> frozenset[Hashable]:
    """The `shard_map` axes along which a value differs between devices."""
    return aval.manual_axis_type.varying


def array_type(
    shape: tuple, dtype: DTypeLike, sharding: NamedSharding, varying: Iterable[Hashable]
) -> ArrayType:
    """An abstract array with an explicit sharding and `shard_map` axes."""
    manual = ManualAxisType(varying=frozenset(varying))
    return ShapedArray(shape, dtype, sharding=sharding, manual_axis_type=manual)


def plain_type(shape: tuple, dtype: DTypeLike) -> ArrayType:
    """An abstract array with no sharding."""
    return ShapedArray(shape, dtype)


def type_of(value: Var | Literal) -> ArrayType:
    """The type of a variable that holds an array."""
    return cast(ArrayType, value.aval)


def is_key_type(aval: AbstractValue) -> bool:
    """Whether this is an array of typed keys."""
    return isinstance(aval, ShapedArray) and jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key)


def in_words(aval: AbstractValue) -> ArrayType:
    """The plain type of a key array's words, or of any other array itself."""
    assert isinstance(aval, ShapedArray)
    if is_key_type(aval):
        return plain_type((*aval.shape, aval.dtype.itemsize // 4), np.uint32)
    return plain_type(aval.shape, aval.dtype)


def is_array_on_device(aval: object) -> bool:
    """Whether a shape, a dtype and varying axes are all there is to this type."""
    return (
        type(aval) is ShapedArray
        and all(isinstance(size, int) for size in aval.shape)
        and aval.memory_space == jax.memory.Space.Device
        and not aval.sharding.mesh.explicit_axes
        and aval.manual_axis_type == ManualAxisType(varying=varying_axes(aval))
    )


def is_traced(value: object) -> bool:
    """Whether the value is unknown until the program runs."""
    return isinstance(value, Tracer)
