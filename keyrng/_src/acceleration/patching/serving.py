"""Functions with the interface of another's sampler and the values of keyrng's.

Each is jitted. While it is traced, the original is traced too, which raises its errors and tells
the type of its result. Later calls of the same kind pay for neither.
"""

import functools
import inspect
from collections.abc import Callable, Hashable, KeysView, ValuesView
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import keyrng
from keyrng._src.acceleration.patching.adapters import Adapter, is_unit_bound
from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.arguments import is_traced, static_size, unchecked_values
from keyrng._src.backends.usage import (
    Server,
    call_at_site,
    current_site,
    needs_site,
    note_served,
    unreported,
)
from keyrng._src.generators import GENERATORS, THREEFRY
from keyrng._src.jax_support.internals.loops import is_in_loop
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.internals.samplers import with_weak_type
from keyrng._src.jax_support.internals.types import varying_axes
from keyrng._src.keys.keys import key_dtype
from keyrng._src.samplers.compiled import with_sharding

Sampler = Callable[..., jax.Array]
Options = tuple[tuple[str, Any], ...]
"""The names and values of the arguments that are no arrays."""

_NUMBERS = (float, int, complex, np.ndarray, np.generic, jax.Array)
_KEY_DTYPES = frozenset(map(key_dtype, GENERATORS))
_is_enabled = False


def switch(enabled: bool) -> None:
    """While this is off, a replacement that somebody still holds calls its original."""
    global _is_enabled
    _is_enabled = enabled


def is_enabled() -> bool:
    """Whether keyrng's samplers stand in for others."""
    return _is_enabled


def replacement_for(
    original: Sampler, adapter: Adapter, shortcut: Callable[[dict[str, Any]], Any] | None = None
) -> Sampler:
    """The replacement. If `shortcut(arguments)` gives a result, the adapter is not needed."""
    signature = inspect.signature(original)
    parameters = signature.parameters.values()
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

    def sample(in_loop: bool, options: Options, names: tuple[str, ...], *arrays: Any) -> jax.Array:
        """`in_loop` only keeps the trace for a loop's body apart from the other."""
        return _sample(original, adapter, dict([*options, *zip(names, arrays, strict=True)]))

    sample.__name__ = original.__name__
    jitted = jax.jit(sample, static_argnums=(0, 1, 2))

    def serve(named: dict[str, Any]) -> jax.Array:
        require_served_key(named.get(adapter.key))
        if shortcut and (values := shortcut(named)) is not None:
            return values
        return jitted(is_in_loop(), *_for_jit(named, adapter))

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> jax.Array:
        named = dict(zip(positional, args, strict=False), **kwargs)
        # JAX raises its own error for a call that does not fit its signature.
        if not _is_enabled or len(named) != len(args) + len(kwargs):
            return original(*args, **kwargs)
        if needs_site():
            return call_at_site(adapter.label or original.__name__, replacement, **named)
        try:
            return serve(named)
        except Fallback as fallback:
            reason = fallback.reason
        return _by_original(original, adapter, named, reason)

    # `inspect.getfullargspec` does not follow `__wrapped__`.
    vars(replacement)["__signature__"] = signature
    return replacement


def _by_original(original: Sampler, adapter: Adapter, named: dict[str, Any], reason: Reason) -> Any:
    note_fallback(Server.LIBRARY if adapter.label else Server.JAX, reason)
    return original(**named)


def note_fallback(server: Server, reason: Reason) -> None:
    """Tell any open report why keyrng does not serve the call that is being made."""
    note_served(current_site(), server, f"{reason.cause}; {reason.advice}")


def require_served_key(key: Any) -> None:
    """Raise `Fallback` unless keyrng draws from this key, here."""
    # A kernel that compiles with JAX's samplers need not compile with keyrng's.
    if in_pallas():
        raise Fallback(Reason.PALLAS)
    if not _serves_key(key):
        raise Fallback(Reason.OTHER_GENERATOR)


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


def _for_jit(named: dict[str, Any], adapter: Adapter) -> tuple:
    """The options, the arrays' names and the arrays."""
    options, arrays = [], {}
    for name, value in named.items():
        if name != adapter.key and not adapter.is_array(name, value):
            options.append(
                (name, int(value) if is_unit_bound(name, value) else _as_constant(value))
            )
        elif isinstance(value, _NUMBERS) and not _overflows(value):
            arrays[name] = value
        else:
            raise Fallback(Reason.ARGUMENT_FORM)
    return tuple(options), tuple(arrays), *arrays.values()


def _overflows(value: Any) -> bool:
    """Whether this is a Python integer that `jit` refuses."""
    if type(value) is not int or abs(value) < 2**31:
        return False
    limits = np.iinfo(jax.dtypes.canonicalize_dtype(int))
    return not limits.min <= value <= limits.max


def _as_constant(value: Any) -> Any:
    """A shape, an axis or a flag in a form for `jit`'s cache key."""
    if value is None or type(value) in (int, str, bool):
        return value
    if isinstance(value, (tuple, list, KeysView, ValuesView)):
        return tuple([int(item) if isinstance(item, int) else _as_constant(item) for item in value])
    # JAX mostly refuses a float here, but the cache would take it for the equal integer.
    if isinstance(value, float | np.floating) or is_traced(value):
        raise Fallback(Reason.ARGUMENT_FORM)
    if isinstance(value, np.ndarray | jax.Array):
        return _as_constant(value.tolist())
    if not isinstance(value, Hashable):
        raise Fallback(Reason.ARGUMENT_FORM)
    return value


def _sample(original: Sampler, adapter: Adapter, named: dict[str, Any]) -> jax.Array:
    """keyrng's draw with the type of JAX's, or JAX's draw if the adapter asks for that."""
    expected = _result_type(lambda: original(**named))
    try:
        return _by_keyrng(original, adapter, dict(named), expected)
    except Fallback as fallback:
        return _by_original(original, adapter, named, fallback.reason)


def _by_keyrng(original: Sampler, adapter: Adapter, named: dict[str, Any], expected: Any) -> Any:
    for name in [] if adapter.label else _later_arguments(original.__name__, named):
        if named.pop(name) != inspect.signature(original).parameters[name].default:
            raise Fallback(Reason.LATER_ARGUMENT)
    # The type of JAX's result says what became of this.
    named.pop("out_sharding", None)
    if not adapter.has_dtypes(expected.dtype, named):
        raise Fallback(Reason.DTYPE)
    if static_size(expected.shape) == 0:
        values = jnp.zeros(expected.shape, expected.dtype)
    else:
        with unchecked_values():
            values = _sharded_as(expected, adapter, named)
    if (values.shape, values.dtype) != (expected.shape, expected.dtype):
        raise RuntimeError(
            f"keyrng's {original.__name__} gave {jax.typeof(values)} in place of {expected}; "
            "this is a bug in keyrng, which keyrng.accelerate() without samplers=True avoids"
        )
    if expected.sharding.mesh.explicit_axes and jax.typeof(values).sharding != expected.sharding:
        values = jax.sharding.reshard(values, expected.sharding)
    if axes := varying_axes(expected) - varying_axes(jax.typeof(values)):
        values = jax.lax.pcast(values, tuple(axes), to="varying")
    return with_weak_type(values, expected.weak_type)


def _later_arguments(sampler: str, named: dict[str, Any]) -> list[str]:
    """Those that keyrng's sampler of the same name lacks."""
    spec = inspect.getfullargspec(getattr(keyrng, sampler))
    return [] if spec.varkw else [name for name in named if name not in spec.args + spec.kwonlyargs]


def _sharded_as(expected: Any, adapter: Adapter, named: dict[str, Any]) -> jax.Array:
    """The adapter's draw. Under an explicit mesh XLA shards its steps, as JAX may not type them."""
    if not jax.sharding.get_abstract_mesh().explicit_axes:
        return adapter.draw(expected, **named)
    arrays = {name: value for name, value in named.items() if isinstance(value, jax.Array)}
    draw = with_sharding(lambda own: adapter.draw(expected, **named | own), expected.sharding.spec)
    return draw(arrays)


def _result_type(function: Callable[[], jax.Array]) -> Any:
    with jax.disable_jit(False), unreported():
        return jax.make_jaxpr(function)().out_avals[0]
