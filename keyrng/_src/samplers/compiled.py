"""What every sampler does between checking its arguments and drawing."""

import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from keyrng._src.arguments import FLOATS, Shape, as_counter, checks_values, known_value, static_size
from keyrng._src.generators.stream import unstack
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.workarounds.pallas import jit_outside_pallas
from keyrng._src.jax_support.workarounds.rounding import settled
from keyrng._src.keys.keys import check_key, typed_if_foreign
from keyrng._src.keys.source import generator_of, is_typed, open_key
from keyrng._src.numerics.wide import to_wide

OutSharding = NamedSharding | PartitionSpec | None
_WIDE = frozenset(map(np.dtype, ("float64", "int64", "uint64", "complex128")))


def compiled(body: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `body(source, *arrays, **static)` into a jitted function of a key.

    The result is called as `f(key, *arrays, start=None, out_sharding=None, **static)`. The body's
    keyword-only arguments are static. It need not think of `out_sharding`: its result is
    constrained, and XLA's partitioner carries that back to the draws.
    """
    parameters = inspect.signature(body).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]

    def run(key: jax.Array, start: Any, arrays: tuple, out_sharding: Any, *static: Any) -> Any:
        check_key(key)
        source = open_key(key)
        if start is not None:
            source = dataclasses.replace(source, start=start)
        sample = functools.partial(body, **dict(zip(names, static, strict=True)))
        return with_sharding(sample, out_sharding)(source, *jax.tree.map(_settled_if_half, arrays))

    run.__name__ = body.__name__.lstrip("_")
    jitted = jax.jit(run, static_argnums=range(3, 4 + len(names)))

    pick = operator.itemgetter(*names)
    options_from = pick if len(names) > 1 else lambda static: (pick(static),)

    def call(
        key: jax.Array, *arrays: Any, start: Any = None, out_sharding: Any = None, **static: Any
    ) -> Any:
        options = options_from(static)
        is_wide = static.get("dtype") in _WIDE and not jax.enable_x64.value
        if jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            # A draw stays one step, so `debug_nans` sees its result and not its masked branches.
            with jax.disable_jit(False):
                return call(key, *arrays, start=start, out_sharding=out_sharding, **static)
        if is_wide:
            # `jax_explicit_x64_dtypes` has let the dtype through, but `jit` would narrow operands.
            with jax.enable_x64(True):
                return call(key, *arrays, start=start, out_sharding=out_sharding, **static)
        if start is None and out_sharding is None and is_typed(key) and not in_pallas():
            # The cases below take as long to rule out as a small draw takes.
            return jitted(key, None, arrays, None, *options)
        check_key(key)
        key = typed_if_foreign(key)
        if not (out_sharding is None or isinstance(out_sharding, OutSharding)):
            raise TypeError(
                f"out_sharding must be a NamedSharding or a PartitionSpec, got {out_sharding!r}"
            )
        if isinstance(out_sharding, NamedSharding) and out_sharding.mesh.empty:
            # This is `jax.typeof(x).sharding` where no mesh is in force.
            out_sharding = None
        if start is not None and generator_of(key) is None:
            raise ValueError(f"offset needs a ThreeFry or keyrng Philox key, got a {key.dtype}")
        if in_pallas():
            return run(key, start, jax.tree.map(_scalar_in_jax, arrays), out_sharding, *options)
        if isinstance(out_sharding, NamedSharding) and _is_explicit_off_mesh(out_sharding):
            mesh = out_sharding.mesh
            mesh = mesh.update(axis_types=(AxisType.Auto,) * len(mesh.axis_names))
            automatic = NamedSharding(mesh, out_sharding.spec)
            return jax.device_put(jitted(key, start, arrays, automatic, *options), out_sharding)
        return jitted(key, start, arrays, out_sharding, *options)

    return call


def is_zero(value: Any) -> bool:
    """Whether a parameter is Python's 0, which a body can know without being sent it."""
    return type(value) in (int, float) and value == 0


def _settled_if_half(array: Any) -> Any:
    is_half = getattr(array, "dtype", None) in FLOATS[:2]
    return settled(array) if is_half and not in_pallas() else array


def _scalar_in_jax(value: Any) -> Any:
    return value if np.ndim(value) else jnp.asarray(value)


def _is_explicit_off_mesh(sharding: NamedSharding) -> bool:
    """Whether the sharding has explicit axes, which JAX cannot type while no mesh is in force."""
    return bool(sharding.mesh.explicit_axes) and jax.sharding.get_abstract_mesh().empty


def with_sharding(sample: Callable[..., Any], sharding: OutSharding) -> Callable[..., Any]:
    """The function with its result constrained, and with XLA left to shard the steps before."""
    if sharding is None:
        return sample
    mesh = (
        jax.sharding.get_abstract_mesh() if isinstance(sharding, PartitionSpec) else sharding.mesh
    )
    if mesh.empty:
        raise ValueError(
            "out_sharding needs a mesh: pass a NamedSharding, or call jax.set_mesh first"
        )

    spec = sharding if isinstance(sharding, PartitionSpec) else sharding.spec
    if not mesh.explicit_axes:
        return lambda *arguments: jax.lax.with_sharding_constraint(sample(*arguments), sharding)

    def constrained(*arguments: Any) -> Any:
        return jax.lax.with_sharding_constraint(sample(*arguments), spec)

    # Only explicit axes belong in the result's type.
    def explicit_part(axes: Any) -> tuple | None:
        names = axes if isinstance(axes, tuple) else (axes,)
        return tuple(name for name in names if name in mesh.explicit_axes) or None

    typed = NamedSharding(mesh, PartitionSpec(*map(explicit_part, spec)))
    return jax.sharding.auto_axes(constrained, axes=mesh.explicit_axes, out_sharding=typed)


def sharding_of_gather(
    asked: OutSharding, like: Any = None, arrange: Callable[[tuple], tuple] = tuple
) -> OutSharding:
    """The sharding asked for, or else that of `like`, with its axes arranged as in the result.

    JAX does not work out the explicit sharding of a gather, so a sampler that gathers names one.
    """
    if asked is not None or not jax.sharding.get_abstract_mesh().explicit_axes:
        return asked
    spec = jax.typeof(like).sharding.spec if isinstance(like, jax.Array) else None
    return PartitionSpec(*(arrange(tuple(spec)) if spec else ()))


def start_at(offset: Any, shape: Shape) -> Any:
    """A sampler's `offset` as the start of a source, or None for the default."""
    if type(offset) is not int:
        offset = as_counter(offset, "offset")
    if isinstance(offset, int):
        if offset == 0:
            return None
        _check_offset(offset, shape)
        return to_wide(offset % 2**63)
    if (known := known_value(offset)) is not None:
        _check_offset(int(known), shape)
    return _start_words(offset)


def _check_offset(offset: int, shape: Shape) -> None:
    size = static_size(shape) or 1
    if (offset < 0 or offset + size > 2**63) and checks_values():
        raise ValueError(
            f"offset must lie in [0, 2**63 - {size}] for {size} elements, got {offset}; "
            "a stream ends at 2**63, so split the key for more"
        )


@jit_outside_pallas
def _start_words(offset: jax.Array) -> jax.Array:
    high, low = unstack(to_wide(offset))
    # Keeping an unchecked offset below 2**63 keeps it out of the reserved counters.
    return jnp.stack([high & np.uint32(2**31 - 1), low])
