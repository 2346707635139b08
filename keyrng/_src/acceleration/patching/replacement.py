"""A function with the interface of another's sampler and the values of keyrng's.

Its body is jitted. While that is traced, the original is traced too, which tells whether it takes
the call, and the type of its result. Later calls of the same kind pay for neither.
"""

import functools
import inspect
from collections.abc import Callable

import jax
import jax.numpy as jnp

from keyrng._src.acceleration.marks import marked
from keyrng._src.acceleration.patching.fallback import Fallback, Reason
from keyrng._src.acceleration.patching.jit_arguments import Constants, Layout, join, split
from keyrng._src.acceleration.patching.patch import Arguments, Function, Patch, Result
from keyrng._src.acceleration.patching.served_keys import require_served_key
from keyrng._src.arguments import static_size, unchecked_values
from keyrng._src.jax_support.internals.samplers import WEAK_TYPES, weakly_typed
from keyrng._src.jax_support.internals.types import ArrayType, varying_axes
from keyrng._src.samplers.compiled import with_sharding


def replacement_for(
    patch: Patch, original: Function, owner: object, is_enabled: Callable[[], bool]
) -> Function:
    """What takes the original's place in `owner`, a module or a class."""
    signature = inspect.signature(original)
    parameters = signature.parameters.values()
    positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    is_method = isinstance(owner, type)
    call_original = _unbound(original) if is_method else original
    inherited = {name: getattr(owner, name, None) for name in patch.attributes}

    def body(constants: Constants, layout: Layout, *operands: jax.Array) -> object:
        return _traced(patch, call_original, signature, join(constants, layout, iter(operands)))

    body.__name__ = patch.label
    jitted = jax.jit(body, static_argnums=(0, 1))

    def serve(arguments: Arguments) -> object:
        if patch.key:
            require_served_key(arguments.get(patch.key))
        if is_method and _overrides(arguments.get("self"), inherited):
            raise Fallback(Reason.OVERRIDE)
        if not patch.jit:
            return patch.draw(**arguments)
        if patch.before_jit and (result := patch.before_jit(arguments)) is not None:
            return result
        if isinstance(owner, type):
            arguments["self"] = _as_instance_of(owner, arguments["self"])
        constants, layout, operands = split(arguments, patch)
        return jitted(constants, layout, *operands)

    @functools.wraps(original, updated=("__dict__",) if inspect.isfunction(original) else ())
    def replacement(*args: object, **kwargs: object) -> object:
        arguments = dict(zip(positional, args, strict=False), **kwargs)
        # The original raises its own error for a call that does not fit its signature.
        if not is_enabled() or len(arguments) != len(args) + len(kwargs):
            return call_original(*args, **kwargs)
        try:
            if not jax.config.jax_disable_jit:  # type: ignore[attr-defined]
                return serve(arguments)
            # A draw stays one step, and so gets arrays for Python's and NumPy's numbers.
            with jax.disable_jit(False):
                return serve(arguments)
        except Fallback as fallback:
            reason = fallback.reason
        with marked(patch.label, reason.name):
            return call_original(*args, **kwargs)

    # `inspect.getfullargspec` does not follow `__wrapped__`.
    vars(replacement)["__signature__"] = signature
    return replacement


def _unbound(method: Function) -> Function:
    """A function of `self` and the rest, also for a method that is no plain function."""
    return lambda self, *args, **kwargs: method.__get__(self, type(self))(*args, **kwargs)


def _overrides(instance: object, inherited: dict[str, object]) -> bool:
    """Whether the object or its class has other code for one of these than the original has."""
    kind, own = type(instance), getattr(instance, "__dict__", {})
    return any(
        getattr(kind, name, None) is not usual or (name in own and inspect.isfunction(usual))
        for name, usual in inherited.items()
    )


def _as_instance_of(owner: type, instance: object) -> object:
    """The same fields in the library's own class, since a subclass need not be a sound pytree."""
    if type(instance) is owner:
        return instance
    plain: object = object.__new__(owner)
    vars(plain).update(vars(instance))
    return plain


def _traced(
    patch: Patch, original: Function, signature: inspect.Signature, arguments: Arguments
) -> object:
    """keyrng's draw with the type of the original's, or the original's if the patch asks for it."""
    try:
        expected = jax.make_jaxpr(lambda: original(**arguments))().out_avals[0]
    except Exception:
        # Given the arguments as they came, the original raises its own error, or may yet answer.
        raise Fallback(Reason.ARGUMENT_FORM) from None
    # A draw that names the original's parameters gets them all.
    named = inspect.signature(patch.draw).parameters.keys() & signature.parameters.keys()
    defaults = {name: signature.parameters[name].default for name in named}
    try:
        with marked(patch.label):
            values = _drawn(patch, expected, {**defaults, **arguments})
            return patch.after_draw(values) if patch.after_draw else values
    except Fallback as fallback:
        with marked(patch.label, fallback.reason.name):
            return original(**arguments)


def _drawn(patch: Patch, expected: ArrayType, arguments: Arguments) -> jax.Array:
    if _lacks_dtype(patch, expected, arguments):
        raise Fallback(Reason.DTYPE)
    if expected.weak_type and not WEAK_TYPES.works():
        raise Fallback(Reason.MOVED)
    if static_size(expected.shape) == 0:
        values = jnp.zeros(expected.shape, expected.dtype)
    else:
        with unchecked_values():
            values = _sharded_draw(patch, expected, arguments)
    if (values.shape, values.dtype) != (expected.shape, expected.dtype):
        raise RuntimeError(
            f"keyrng's {patch.name} gave {jax.typeof(values)} in place of {expected}; "
            "this is a bug in keyrng, which keyrng.accelerate() without samplers=True avoids"
        )
    if expected.sharding.mesh.explicit_axes and jax.typeof(values).sharding != expected.sharding:
        values = jax.sharding.reshard(values, expected.sharding)
    if axes := varying_axes(expected) - varying_axes(jax.typeof(values)):
        values = jax.lax.pcast(values, tuple(axes), to="varying")
    if expected.weak_type:
        return weakly_typed(values)
    return values.astype(values.dtype) if jax.typeof(values).weak_type else values


def _lacks_dtype(patch: Patch, expected: ArrayType, arguments: Arguments) -> bool:
    if patch.dtypes is not None and expected.dtype not in patch.dtypes:
        return True
    parameters = [arguments.get(name) for name in {"self", *patch.arrays} - {patch.population}]
    return any(map(jnp.iscomplexobj, jax.tree.leaves(parameters)))


def _sharded_draw(patch: Patch, expected: ArrayType, arguments: Arguments) -> jax.Array:
    """Under an explicit mesh XLA shards the draw's steps, as JAX may not be able to type them."""

    def draw(traced: Arguments) -> jax.Array:
        values = patch.draw(Result(expected.shape, expected.dtype), **{**arguments, **traced})
        assert isinstance(values, jax.Array)
        return values

    if not jax.sharding.get_abstract_mesh().explicit_axes:
        return draw({})
    traced = {
        name: value
        for name, value in arguments.items()
        if name == "self" or isinstance(value, jax.Array)
    }
    return with_sharding(draw, expected.sharding.spec)(traced)
