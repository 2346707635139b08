"""How JAX reaches its own samplers, and the types of their results."""

import sys
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
from jax._src.interpreters import mlir
from jax._src.random import core

from keyrng._src.jax_support.features import Feature

if TYPE_CHECKING:
    from jax.core import ShapedArray as ArrayType
else:
    ArrayType = object

INNER_SAMPLERS = Feature(
    "its samplers in jax.nn.initializers",
    lambda feature: callable(feature.module.normal),
    module="jax._src.nn.initializers:random",
)
"""Where the initializers look samplers up. JAX's samplers call each other neither through this nor
through `jax.random`, so they stay intact when those are changed."""

INITIALIZERS, SCALED_NORMAL = "jax._src.nn.initializers", "_scaled_normal"
"""JAX 0.12's initializers make their normals from `uniform` in this function."""


def initializers_call_normal() -> bool:
    """Whether they do so themselves, as before JAX 0.12."""
    code = getattr(jax.nn.initializers.normal(), "__code__", None)
    return "normal" in getattr(code, "co_names", ())


WEAK_TYPES = Feature(
    "its weakly typed draws",
    lambda feature: jax.eval_shape(lambda: feature.convert(0, weak_type=True)).weak_type,
    convert="jax._src.lax.lax:_convert_element_type",
)


def weakly_typed(array: jax.Array) -> jax.Array:
    """The same values, typed like a Python number. This needs `WEAK_TYPES`."""
    return WEAK_TYPES.convert(array, array.dtype, weak_type=True)


_check_key = core._check_prng_key


def watch_jax_samplers(seen: Callable[[str, Any], None] | None) -> None:
    """Call `seen(name, shape)` whenever a program calls one of `jax.random`'s own functions.

    None ends the watch. Every one of them checks its key first, before it enters any `jit`.
    """

    def check_key(name: str, *arguments: Any, **named: Any) -> Any:
        function = sys._getframe(1)
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(function.f_back))
        if seen is not None and {core.__file__, mlir.__file__}.isdisjoint(files):
            seen(name, function.f_locals.get("shape"))
        return _check_key(name, *arguments, **named)

    vars(core)["_check_prng_key"] = _check_key if seen is None else check_key
