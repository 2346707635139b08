"""The primitive between samplers and backends: (keys, starts, parameters) to values."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax

from keyrng._src.arguments import static_size
from keyrng._src.backends.choice import uses_kernel
from keyrng._src.backends.jnp_lowering import draw_in_pallas, draw_with_jnp
from keyrng._src.backends.library import REMEDIES
from keyrng._src.backends.native_lowering import native_call
from keyrng._src.backends.request import Request
from keyrng._src.backends.rules import batch_shape, batched_primitive, lower_plainly, result_type
from keyrng._src.backends.usage import Server, note_served
from keyrng._src.jax_support.internals.lowering import (
    is_export,
    lower_fun,
    partition_count,
    program_platforms,
    register_lowering,
)
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.workarounds.fusion import computed_once, gathered_in_place
from keyrng._src.laws.platform import lowering_for

draw_p = batched_primitive("keyrng_draw")
_MOST_INLINE = 64


def draw(request: Request, keys: jax.Array, starts: Any, *parameters: Any) -> jax.Array:
    """Bind the primitive. It has no derivative: samplers that need one define it themselves."""
    if in_pallas():
        return draw_in_pallas(request, keys, starts, *parameters)
    rank = keys.ndim - 1 + len(request.shape)
    aligned = (lax.broadcast_to_rank(lax.stop_gradient(p), rank) for p in parameters)
    return draw_p.bind(keys, starts, *aligned, request=request)


@draw_p.def_abstract_eval
def _output_type(*operands: Any, request: Request) -> Any:
    batch = batch_shape(operands)
    shared_ranks = [len(batch), len(batch), *(parameter.ndim for parameter in operands[2:])]
    shape = batch + request.shape + request.element_shape
    return result_type(shape, request.dtype, operands, shared_ranks)


def _lower_draw(ctx: Any, *operands: Any, request: Request, platform: str) -> Sequence[Any]:
    batch = batch_shape(ctx.avals_in)
    devices, platforms = partition_count(ctx), program_platforms(ctx)
    is_native = not is_export(ctx) and uses_kernel(request, batch, platform, devices, platforms)
    note_served(request.site, Server.KERNEL if is_native else Server.JNP)
    if is_native:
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


register_lowering(draw_p, functools.partial(_lower_draw, platform="other"))
for _platform in REMEDIES:
    register_lowering(draw_p, functools.partial(_lower_draw, platform=_platform), _platform)
