"""The primitive between samplers and backends: (keys, starts, parameters) to values."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from keyrng._src.arguments import Shape, static_size
from keyrng._src.backends.choice import uses_kernel
from keyrng._src.backends.jnp_lowering import draw_in_pallas, draw_with_jnp
from keyrng._src.backends.library import REMEDIES
from keyrng._src.backends.native_lowering import native_call
from keyrng._src.backends.request import Request
from keyrng._src.jax_support.internals.batching import register_batching
from keyrng._src.jax_support.internals.lowering import (
    constrain_to_type,
    is_export,
    lower_fun,
    partition_count,
    program_platforms,
    register_lowering,
)
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.internals.types import array_type, in_words, plain_type, varying_axes
from keyrng._src.jax_support.workarounds.fusion import computed_once, gathered_in_place
from keyrng._src.laws.platform import lowering_for

draw_p = Primitive("keyrng_draw")
_MOST_INLINE = 64


def draw(request: Request, keys: jax.Array, starts: Any, *parameters: Any) -> jax.Array:
    """Bind the primitive. It has no derivative: samplers that need one define it themselves."""
    if in_pallas():
        return draw_in_pallas(request, keys, starts, *parameters)
    rank = keys.ndim - 1 + len(request.shape)
    aligned = (lax.broadcast_to_rank(lax.stop_gradient(p), rank) for p in parameters)
    return draw_p.bind(keys, starts, *aligned, request=request)


def _batch_shape(operands: Sequence[Any]) -> Shape:
    rank = operands[0].ndim - 1
    return jnp.broadcast_shapes(*(operand.shape[:rank] for operand in operands))


_jitted_draw = jax.jit(draw_p.bind, static_argnames="request")


@draw_p.def_impl
def _run_eagerly(*operands: jax.Array, request: Request) -> jax.Array:
    with jax.disable_jit(False):
        return _jitted_draw(*operands, request=request)


@draw_p.def_abstract_eval
def _output_type(*operands: Any, request: Request) -> Any:
    batch = _batch_shape(operands)
    shape = batch + request.shape + request.element_shape
    # The output is sharded wherever an operand is, except along the axes of words.
    spec: list[Any] = [None] * len(shape)
    mesh = jax.sharding.get_abstract_mesh()
    for number, operand in enumerate(operands):
        mesh = operand.sharding.mesh if mesh.empty else mesh
        shared_rank = len(batch) if number < 2 else operand.ndim
        for axis, partition in enumerate(operand.sharding.spec.partitions[:shared_rank]):
            spec[axis] = spec[axis] or partition
    varying = frozenset().union(*map(varying_axes, operands))
    sharding = NamedSharding(mesh, PartitionSpec(*spec))
    return array_type(shape, request.dtype, sharding, varying)


def _add_batch_axis(
    operands: Sequence[jax.Array], axes: Sequence[int | None], *, request: Request
) -> tuple[jax.Array, int]:
    leading = (
        lax.expand_dims(operand, (0,)) if axis is None else jnp.moveaxis(operand, axis, 0)
        for operand, axis in zip(operands, axes, strict=True)
    )
    return draw_p.bind(*leading, request=request), 0


register_batching(draw_p, _add_batch_axis)


def _lower_draw(ctx: Any, *operands: Any, request: Request, platform: str) -> Sequence[Any]:
    batch = _batch_shape(ctx.avals_in)
    devices, platforms = partition_count(ctx), program_platforms(ctx)
    if not is_export(ctx) and uses_kernel(request, batch, platform, devices, platforms):
        rule: Any = native_call(request, batch, devices).lower
    else:
        define = functools.partial(draw_with_jnp, request, batch)
        if platform == "cpu":
            define = functools.partial(_stored, define, devices)
        rule = lower_fun(define, multiple_results=False)
    with lowering_for(platform):
        return lower_plainly(rule, ctx, *operands)


def _stored(define: Callable[..., jax.Array], devices: int, *operands: jax.Array) -> jax.Array:
    """Keep XLA from fusing a draw into a broadcast, which would repeat it for every copy."""
    values = define(*operands)
    if devices == 1 and 1 < (static_size(values.shape) or 0) <= _MOST_INLINE:
        values = gathered_in_place(values)
    return computed_once(values)


def lower_plainly(rule: Callable[..., Any], ctx: Any, *operands: Any) -> Sequence[Any]:
    """Run a lowering rule on plain types, and leave sharding to XLA's partitioner."""
    avals = [in_words(aval) for aval in (*ctx.avals_in, *ctx.avals_out)]
    # The operands were typed when the draw was traced, perhaps under other settings than today's.
    is_wide = any(aval.dtype.itemsize == 8 for aval in avals)
    with (
        jax.sharding.use_abstract_mesh(AbstractMesh((), ())),
        jax.enable_x64(is_wide or jax.enable_x64.value),
        jax.numpy_rank_promotion("allow"),
    ):
        *inputs, output = (plain_type(aval.shape, aval.dtype) for aval in avals)
        (values,) = rule(ctx.replace(avals_in=inputs, avals_out=[output]), *operands)
    return [constrain_to_type(ctx, values, *ctx.avals_out)]


register_lowering(draw_p, functools.partial(_lower_draw, platform="other"))
for _platform in REMEDIES:
    register_lowering(draw_p, functools.partial(_lower_draw, platform=_platform), _platform)
