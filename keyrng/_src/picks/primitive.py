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
from keyrng._src.backends.choice import has_cpu_handlers, inline_limit
from keyrng._src.backends.library import load_library
from keyrng._src.backends.rules import batch_shape, batched_primitive, lower_plainly, result_type
from keyrng._src.backends.setting import current_backend
from keyrng._src.backends.usage import Server, current_site, note_served
from keyrng._src.jax_support.internals.loops import is_in_loop
from keyrng._src.jax_support.internals.lowering import (
    is_export,
    lower_fun,
    partition_count,
    program_platforms,
    register_lowering,
)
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
    request = RowRequest(
        operation, width, np.dtype(dtype), current_backend(), is_in_loop(), current_site()
    )
    return rows_p.bind(*aligned, request=request)


@rows_p.def_abstract_eval
def _output_type(*operands: Any, request: RowRequest) -> Any:
    batch = batch_shape(operands)
    shape = (*batch, request.width)
    return result_type(shape, request.dtype, operands, [len(batch)] * len(operands))


def _uses_kernel(request: RowRequest, operands: Sequence[Any]) -> bool:
    length = operands[0].shape[-1]
    size = static_size((*batch_shape(operands), length, request.width))
    if request.backend == "jnp" or not request.operation.has_kernel or not size or length >= 2**31:
        return False
    if request.backend == "auto" and size <= inline_limit(request.operation, request.is_in_loop):
        return False
    # The draw of the random words is what reports a missing library.
    return load_library("cpu") is not None


def _lower(ctx: Any, *operands: Any, request: RowRequest, platform: str) -> Sequence[Any]:
    def define(*arrays: jax.Array) -> jax.Array:
        results = request.operation.define(*arrays, width=request.width)
        return jnp.broadcast_to(results, (*batch_shape(arrays), request.width))

    can_call = platform == "cpu" and has_cpu_handlers(program_platforms(ctx)) and not is_export(ctx)
    if can_call and _uses_kernel(request, ctx.avals_in):
        note_served(request.site, Server.KERNEL)
        rule: Any = KernelCall(request, ctx.avals_in, partition_count(ctx)).lower
    else:
        rule = lower_fun(define, multiple_results=False)
    with lowering_for(platform):
        return lower_plainly(rule, ctx, *operands)


register_lowering(rows_p, functools.partial(_lower, platform="other"))
for _platform in "cpu", "tpu":
    register_lowering(rows_p, functools.partial(_lower, platform=_platform), _platform)
