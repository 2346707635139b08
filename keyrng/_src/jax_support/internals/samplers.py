"""How JAX reaches its own samplers, and the types of their results."""

import sys
import traceback
from collections.abc import Callable
from typing import Any

import jax
from jax._src import random as private_random
from jax._src.interpreters import mlir
from jax._src.lax import lax
from jax._src.nn import initializers
from jax._src.random import core

SAMPLER_MODULES = (jax.random, private_random)
"""Where callers look samplers up. The second serves `jax.nn.initializers`. JAX's samplers call each
other through neither, so they stay intact when these are changed."""

_scaled_normal = getattr(initializers, "_scaled_normal", None)


def initialize_with(normal: Callable[..., jax.Array] | None) -> None:
    """Make `jax.nn.initializers` draw normals with this function, or with None as JAX does.

    JAX 0.12 makes them from `uniform`, which leaves half precision biased and without tails.
    """

    def scaled(key: Any, shape: Any, dtype: Any, scale: Any, out_sharding: Any = None) -> jax.Array:
        assert normal is not None
        return normal(key, shape, dtype, out_sharding=out_sharding) * scale

    if _scaled_normal is not None:
        vars(initializers)["_scaled_normal"] = _scaled_normal if normal is None else scaled


def with_weak_type(array: jax.Array, weak_type: bool) -> jax.Array:
    """The same values, weakly typed like a Python number or not."""
    return lax._convert_element_type(array, array.dtype, weak_type)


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
