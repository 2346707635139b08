"""The primitive for operations on rows of scores, and its lowering to jnp or to a kernel."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from keyrng._src.arguments import static_size
from keyrng._src.backends.choice import place_of, why_no_kernel
from keyrng._src.backends.rules import batch_shape, batched_primitive, lower_plainly, result_type
from keyrng._src.backends.setting import current_backend
from keyrng._src.backends.task import Task, register_task
from keyrng._src.jax_support.internals.lowering import (
    Context,
    Lowered,
    lower_fun,
    register_lowering,
)
from keyrng._src.jax_support.internals.types import ArrayType, in_words
from keyrng._src.laws.platform import lowering_for
from keyrng._src.picks.kernel_call import KernelCall
from keyrng._src.picks.operation import RowOperation, RowRequest

rows_p = batched_primitive("keyrng_rows")


def on_rows(
    operation: RowOperation, *operands: Any, width: int = 1, dtype: DTypeLike = np.int32
) -> jax.Array:
    """The operation's rows of results. The first operand is the scores. It has no derivative."""
    rank = max(operand.ndim for operand in operands)
    aligned = (lax.broadcast_to_rank(lax.stop_gradient(operand), rank) for operand in operands)
    request = RowRequest(operation, width, np.dtype(dtype), current_backend())
    return rows_p.bind(*aligned, request=request)


@rows_p.def_abstract_eval
def _output_type(*operands: ArrayType, request: RowRequest) -> ArrayType:
    batch = batch_shape(operands)
    shape = (*batch, request.width)
    return result_type(shape, request.dtype, operands, [len(batch)] * len(operands))


class RowTask(Task):
    """An operation's results for a batch of rows."""

    request: RowRequest

    @property
    def platforms(self) -> tuple[str, ...]:
        return ("cpu",) if self.request.operation.has_kernel else ()

    @property
    def size(self) -> int | None:
        length = self.operands[0].shape[-1]
        size = static_size((*batch_shape(self.operands), length + self.request.width - 1))
        return size if size and self.request.width and 0 < length < 2**31 else None

    def define(self, *operands: jax.Array) -> jax.Array:
        results = self.request.operation.define(*operands, width=self.request.width)
        return jnp.broadcast_to(results, (*batch_shape(operands), self.request.width))


def _lower(
    ctx: Context, *operands: Lowered, request: RowRequest, platform: str
) -> Sequence[Lowered]:
    task, place = RowTask(request, tuple(map(in_words, ctx.avals_in))), place_of(ctx, platform)
    if platform == "cpu" and why_no_kernel(task, place) is None:
        rule: Any = KernelCall(request, ctx.avals_in, place.devices).lower
    else:
        rule = lower_fun(task.define, multiple_results=False)
    with lowering_for(platform):
        return lower_plainly(rule, ctx, *operands)


register_task(rows_p, RowTask)
register_lowering(rows_p, functools.partial(_lower, platform="other"))
for _platform in "cpu", "tpu":
    register_lowering(rows_p, functools.partial(_lower, platform=_platform), _platform)
