"""Functions with the interface of `jax.random`'s samplers and the values of keyrng's.

Each is jitted. While it is traced, JAX's own sampler is traced too, which raises JAX's errors and
tells the type of the result. Later calls of the same kind pay for neither.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from keyrng._src.acceleration.adapters import ADAPTERS, Adapter, is_even_pick_from_range
from keyrng._src.arguments import is_traced, unchecked_values
from keyrng._src.generators import GENERATORS, THREEFRY
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.internals.samplers import with_weak_type
from keyrng._src.keys.keys import key_dtype

Sampler = Callable[..., jax.Array]
Options = tuple[tuple[str, Any], ...]
"""The names and values of the arguments that are no arrays."""

_NUMBERS = (float, int, np.ndarray, np.generic, jax.Array)
_KEY_DTYPES = frozenset(map(key_dtype, GENERATORS))
_is_enabled = False


def switch(enabled: bool) -> None:
    """While this is off, a replacement that somebody still holds calls JAX's function."""
    global _is_enabled
    _is_enabled = enabled
    for replacement in REPLACEMENTS.values():
        # A pickle names the module. If that is JAX's, it opens without keyrng.
        replacement.__module__ = "jax.random" if enabled else __name__


def __getattr__(name: str) -> Sampler:
    if name not in REPLACEMENTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return REPLACEMENTS[name]


def _replacement(original: Sampler, adapter: Adapter) -> Sampler:
    parameters = inspect.signature(original).parameters.values()
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

    def sample(options: Options, names: tuple[str, ...], *arrays: Any) -> jax.Array:
        return _sample(original, adapter, dict([*options, *zip(names, arrays, strict=True)]))

    sample.__name__ = original.__name__
    jitted = jax.jit(sample, static_argnums=(0, 1))

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> jax.Array:
        # A kernel that compiles with JAX's samplers need not compile with keyrng's.
        if _is_enabled and not in_pallas():
            named = dict(zip(positional, args, strict=False), **kwargs)
            is_well_formed = len(named) == len(args) + len(kwargs)
            if is_well_formed and _serves_key(named.get("key")):
                if adapter is ADAPTERS["choice"] and is_even_pick_from_range(named):
                    # `randint` gives the same values, and does not compile anew for each range.
                    shape = named.get("shape", ())
                    return REPLACEMENTS["randint"](named["key"], shape, 0, named["a"])
                if (call := _for_jit(named, adapter)) is not None:
                    return jitted(*call)
        return original(*args, **kwargs)

    return replacement


def _serves_key(key: Any) -> bool:
    """Whether the key is of one of keyrng's generators. Whoever chose another one keeps it."""
    dtype = getattr(key, "dtype", None)
    if dtype in _KEY_DTYPES:
        return True
    if dtype != np.uint32 or not isinstance(key, jax.Array | np.ndarray):
        return False
    # These flags say what raw words mean, but they are no part of jit's cache key.
    if jax.config.jax_legacy_prng_key != "allow":  # type: ignore[attr-defined]
        jax.random.key_data(key)  # It warns or raises.
    return jax.config.jax_default_prng_impl == THREEFRY.name  # type: ignore[attr-defined]


def _for_jit(named: dict[str, Any], adapter: Adapter) -> tuple | None:
    """The options, the arrays' names and the arrays; None if an argument can be neither kind."""
    options, arrays = [], {}
    try:
        for name, value in named.items():
            if name != "key" and not adapter.is_array(name, value):
                options.append((name, _as_constant(value)))
            elif isinstance(value, _NUMBERS) and not _overflows(value):
                arrays[name] = value
            else:
                return None
    except TypeError:
        return None
    return tuple(options), tuple(arrays), *arrays.values()


def _overflows(value: Any) -> bool:
    """Whether this is a Python integer that `jit` refuses."""
    if type(value) is not int or abs(value) < 2**31:
        return False
    limits = np.iinfo(jax.dtypes.canonicalize_dtype(int))
    return not limits.min <= value <= limits.max


def _as_constant(value: Any) -> Any:
    """A shape, an axis or a flag in a form for `jit`'s cache key. TypeError if it has none."""
    if value is None or type(value) in (int, str, bool):
        return value
    if isinstance(value, (tuple, list)):
        return tuple([item if type(item) is int else _as_constant(item) for item in value])
    # JAX mostly refuses a float here, but the cache would take it for the equal integer.
    if isinstance(value, float | np.floating) or is_traced(value):
        raise TypeError
    if isinstance(value, np.ndarray | jax.Array):
        return _as_constant(value.tolist())
    hash(value)
    return value


def _sample(original: Sampler, adapter: Adapter, named: dict[str, Any]) -> jax.Array:
    """keyrng's draw if it has the type of JAX's, and otherwise JAX's."""

    def ours() -> jax.Array:
        arguments = dict(named)
        if not expected.sharding.mesh.explicit_axes:
            # JAX heeds only explicit axes, and Optax passes a sharding even where there is no mesh.
            arguments.pop("out_sharding", None)
        with unchecked_values():
            values = adapter.draw(expected, **arguments)
        if jax.typeof(values).sharding != expected.sharding:
            values = jax.sharding.reshard(values, expected.sharding)
        return with_weak_type(values, expected.weak_type)

    expected = _result_type(lambda: original(**named))
    try:
        is_served = _result_type(ours) == expected
    except Exception:
        # JAX has accepted the call, so this is an argument or a sharding that keyrng lacks.
        is_served = False
    return ours() if is_served else original(**named)


def _result_type(function: Callable[[], jax.Array]) -> Any:
    with jax.disable_jit(False):
        return jax.make_jaxpr(function)().out_avals[0]


ORIGINALS: dict[str, Sampler] = {name: getattr(jax.random, name) for name in ADAPTERS}
REPLACEMENTS = {name: _replacement(ORIGINALS[name], ADAPTERS[name]) for name in ADAPTERS}
