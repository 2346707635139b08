"""The primitive between samplers and backends: (keys, starts, parameters) to values."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
from jax import lax

from keyrng._src.arguments import Shape, static_size
from keyrng._src.backends.choice import place_of, why_no_kernel
from keyrng._src.backends.inventory import listed_kernels
from keyrng._src.backends.jnp_lowering import draw_in_pallas, draw_with_jnp
from keyrng._src.backends.library import REMEDIES, load_library
from keyrng._src.backends.native_lowering import MAX_AXES, cuts_for, native_call
from keyrng._src.backends.request import Request
from keyrng._src.backends.rules import batch_shape, batched_primitive, lower_plainly, result_type
from keyrng._src.backends.task import Task, register_task
from keyrng._src.jax_support.internals.lowering import (
    Context,
    Lowered,
    lower_fun,
    register_lowering,
)
from keyrng._src.jax_support.internals.pallas import in_pallas
from keyrng._src.jax_support.internals.types import ArrayType, in_words
from keyrng._src.jax_support.workarounds.fusion import (
    BARRIERS_HOLD,
    computed_once,
    gathered_in_place,
)
from keyrng._src.laws.integers import BLOCK
from keyrng._src.laws.platform import lowering_for

draw_p = batched_primitive("keyrng_draw")
_MOST_GATHERED = 64


def draw(request: Request, keys: jax.Array, starts: Any, *parameters: Any) -> jax.Array:
    """Bind the primitive. It has no derivative: samplers that need one define it themselves."""
    if in_pallas():
        return draw_in_pallas(request, keys, starts, *parameters)
    rank = keys.ndim - 1 + len(request.shape)
    aligned = (lax.broadcast_to_rank(lax.stop_gradient(p), rank) for p in parameters)
    return draw_p.bind(keys, starts, *aligned, request=request)


@draw_p.def_abstract_eval
def _output_type(*operands: ArrayType, request: Request) -> ArrayType:
    batch = batch_shape(operands)
    shared_ranks = [len(batch), len(batch), *(parameter.ndim for parameter in operands[2:])]
    shape = batch + request.shape + request.element_shape
    return result_type(shape, request.dtype, operands, shared_ranks)


class DrawTask(Task):
    """A law's values for a batch of keys."""

    request: Request

    @property
    def batch(self) -> Shape:
        """The axes that `vmap` has added."""
        return batch_shape(self.operands)

    @property
    def platforms(self) -> tuple[str, ...]:
        kernels = self.request.law.kernels
        return kernels.platforms if self.request.dtype.name in kernels.dtypes else ()

    @property
    def size(self) -> int | None:
        return static_size(self.batch + self.request.shape)

    @property
    def is_long(self) -> bool:
        return self.request.law.is_long

    def define(self, *operands: jax.Array) -> jax.Array:
        return draw_with_jnp(self.request, self.batch, *operands)

    def suits_devices(self, devices: int) -> bool:
        # If XLA cannot share the kernel's work at all, every device would do all of it.
        divides = math.prod(self.batch + cuts_for(self.request.shape, devices)) > 1
        return len(self.request.shape) <= MAX_AXES and (divides or self.request.backend == "native")

    def require_kernel(self, platform: str) -> None:
        law, dtype, library = self.request.law, self.request.dtype.name, load_library(platform)
        if library and (law.name, dtype) not in listed_kernels(library.handle):
            raise RuntimeError(
                f"{law} declares a {platform} kernel for {dtype}, which {library.path} lacks; "
                'backend "jnp" needs no kernel'
            )


def _lower_draw(
    ctx: Context, *operands: Lowered, request: Request, platform: str
) -> Sequence[Lowered]:
    task, place = DrawTask(request, tuple(map(in_words, ctx.avals_in))), place_of(ctx, platform)
    if why_no_kernel(task, place) is None:
        rule: Any = native_call(request, task.batch, place.devices).lower
    elif platform == "cpu":
        rule = lower_fun(functools.partial(_stored, task, place.devices), multiple_results=False)
    else:
        rule = lower_fun(task.define, multiple_results=False)
    with lowering_for(platform):
        return lower_plainly(rule, ctx, *operands)


def _stored(task: DrawTask, devices: int, *operands: jax.Array) -> jax.Array:
    """Keep XLA from fusing a draw into a broadcast, which would repeat it for every copy."""
    values = task.define(*operands)
    if BARRIERS_HOLD:
        # A block has been stored already.
        return values if task.request.law is BLOCK else computed_once(values)
    is_small = devices == 1 and 1 < (static_size(values.shape) or 0) <= _MOST_GATHERED
    return computed_once(gathered_in_place(values) if is_small else values)


register_task(draw_p, DrawTask)
register_lowering(draw_p, functools.partial(_lower_draw, platform="other"))
for _platform in REMEDIES:
    register_lowering(draw_p, functools.partial(_lower_draw, platform=_platform), _platform)
