"""Tracers and abstract arrays."""

from collections.abc import Hashable, Iterable
from typing import Any

from jax._src import array, config, core
from jax._src.random import prng

ConcreteArray = array.ArrayImpl
"""Comparing a value's type with this is several times as quick as `isinstance` with `jax.Array`."""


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


def is_eager_on(key: object) -> bool:
    """Whether this is a typed key outside every transformation, with `jit` enabled."""
    return (
        type(key) is prng.PRNGKeyArray
        and core.trace_ctx.trace is core.eval_trace
        and not config.disable_jit.value
    )
