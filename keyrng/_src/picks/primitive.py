"""The primitive for operations on rows of scores, and its lowering to jnp or to a kernel."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from keyrng._src.arguments import Shape, static_size
from keyrng._src.backends.choice import has_cpu_handlers
from keyrng._src.backends.library import load_library
from keyrng._src.backends.native_lowering import cuts_for, partitioning
from keyrng._src.backends.primitive import lower_plainly
from keyrng._src.backends.setting import current_backend
from keyrng._src.jax_support.internals.batching import register_batching
from keyrng._src.jax_support.internals.lowering import (
    is_export,
    lower_fun,
    partition_count,
    program_platforms,
    register_lowering,
)
from keyrng._src.jax_support.internals.types import array_type, plain_type, varying_axes
from keyrng._src.picks.operation import RowOperation

TARGET = "keyrng_pick"
rows_p = Primitive("keyrng_rows")


@dataclass(frozen=True)
class RowRequest:
    """The static description of one use of an operation."""

    operation: RowOperation
    width: int
    dtype: np.dtype
    backend: str


def on_rows(
    operation: RowOperation, *operands: Any, width: int = 1, dtype: DTypeLike = np.int32
) -> jax.Array:
    """The operation's rows of results. The first operand is the scores. It has no derivative."""
    rank = max(operand.ndim for operand in operands)
    aligned = (lax.broadcast_to_rank(lax.stop_gradient(operand), rank) for operand in operands)
    request = RowRequest(operation, width, np.dtype(dtype), current_backend())
    return rows_p.bind(*aligned, request=request)


def _batch_shape(operands: Sequence[Any]) -> Shape:
    return jnp.broadcast_shapes(*(operand.shape[:-1] for operand in operands))


rows_p.def_impl(jax.disable_jit(False)(jax.jit(rows_p.bind, static_argnames="request")))


@rows_p.def_abstract_eval
def _output_type(*operands: Any, request: RowRequest) -> Any:
    meshes = [jax.sharding.get_abstract_mesh(), *(operand.sharding.mesh for operand in operands)]
    mesh = next((mesh for mesh in meshes if not mesh.empty), meshes[0])
    specs = (operand.sharding.spec.partitions[:-1] for operand in operands)
    spec = [next(filter(None, axis), None) for axis in zip(*specs, strict=True)]
    sharding = NamedSharding(mesh, PartitionSpec(*spec, None))
    varying = frozenset().union(*map(varying_axes, operands))
    return array_type((*_batch_shape(operands), request.width), request.dtype, sharding, varying)


def _add_batch_axis(
    operands: Sequence[jax.Array], axes: Sequence[int | None], *, request: RowRequest
) -> tuple[jax.Array, int]:
    leading = [
        operand[None] if axis is None else jnp.moveaxis(operand, axis, 0)
        for operand, axis in zip(operands, axes, strict=True)
    ]
    return rows_p.bind(*leading, request=request), 0


register_batching(rows_p, _add_batch_axis)


class _KernelCall:
    """The custom call, whose buffers all have the same leading axes, which XLA may partition.

    Draws that share their scores are laid end to end in one row, so that the scores are read once.
    Where such draws are the larger part of the work, their axes are first cut into one piece for
    each device that may lie along them.
    """

    def __init__(self, request: RowRequest, operands: Sequence[Any], devices: int) -> None:
        self.request, self.devices = request, devices
        self.batch = self.leading = _batch_shape(operands)
        if request.operation.takes_many_draws:
            rows = _batch_shape([operands[0], *operands[2:]])
            draws = tuple(size // row for size, row in zip(self.batch, rows, strict=True))
            cuts = cuts_for(draws, devices if math.prod(draws) >= operands[0].shape[-1] else 1)
            self.leading = tuple(row * cut for row, cut in zip(rows, cuts, strict=True))
        self.pieces = tuple(n // cut for n, cut in zip(self.batch, self.leading, strict=True))
        rank = len(self.batch)
        self.cuts_first = (*range(0, 2 * rank, 2), *range(1, 2 * rank, 2), 2 * rank)

    def lower(self, ctx: Any, *operands: Any) -> Sequence[Any]:
        """The lowering rule."""
        inputs = [
            plain_type(array.shape, array.dtype)
            for array in jax.eval_shape(self._arrange, *ctx.avals_in)
        ]
        width = math.prod(self.pieces) * self.request.width
        output = plain_type((*self.leading, width), self.request.dtype)
        values = lower_fun(self._arrange)(ctx.replace(avals_out=inputs), *operands)
        attributes = partitioning(self.leading, inputs, output) if self.devices > 1 else None
        result = jax.ffi.ffi_lowering(TARGET, extra_attributes=attributes)(
            ctx.replace(avals_in=inputs, avals_out=[output]),
            *values,
            operation=self.request.operation.name,
        )
        restore = lower_fun(self._restore, multiple_results=False)
        return restore(ctx.replace(avals_in=[output]), *result)

    def _arrange(self, scores: jax.Array, first: jax.Array, *others: jax.Array) -> list[jax.Array]:
        cut_axes = [size for pair in zip(self.leading, self.pieces, strict=True) for size in pair]
        if self.request.operation.takes_many_draws:
            first = jnp.broadcast_to(first, (*self.batch, first.shape[-1])).reshape(*cut_axes, -1)
            first = first.transpose(self.cuts_first).reshape(*self.leading, -1)
        else:
            first = self._setting(first)
        return [self._for_each_row(scores), first, *map(self._setting, others)]

    def _for_each_row(self, operand: jax.Array) -> jax.Array:
        return jnp.broadcast_to(operand, (*self.leading, operand.shape[-1]))

    def _setting(self, operand: jax.Array) -> jax.Array:
        return operand if operand.size == 1 and self.devices == 1 else self._for_each_row(operand)

    def _restore(self, result: jax.Array) -> jax.Array:
        result = result.reshape(*self.leading, *self.pieces, -1)
        return result.transpose(np.argsort(self.cuts_first).tolist()).reshape(*self.batch, -1)


def _uses_kernel(request: RowRequest, operands: Sequence[Any]) -> bool:
    length = operands[0].shape[-1]
    size = static_size((*_batch_shape(operands), length, request.width))
    if request.backend == "jnp" or not request.operation.has_kernel or not size or length >= 2**31:
        return False
    if request.backend == "auto" and size <= request.operation.tiny:
        return False
    # The draw of the random words is what reports a missing library.
    return load_library("cpu") is not None


def _lower(ctx: Any, *operands: Any, request: RowRequest, is_cpu: bool) -> Sequence[Any]:
    def define(*arrays: jax.Array) -> jax.Array:
        results = request.operation.define(*arrays, width=request.width)
        return jnp.broadcast_to(results, (*_batch_shape(arrays), request.width))

    can_call = is_cpu and has_cpu_handlers(program_platforms(ctx)) and not is_export(ctx)
    if can_call and _uses_kernel(request, ctx.avals_in):
        rule: Any = _KernelCall(request, ctx.avals_in, partition_count(ctx)).lower
    else:
        rule = lower_fun(define, multiple_results=False)
    return lower_plainly(rule, ctx, *operands)


register_lowering(rows_p, functools.partial(_lower, is_cpu=False))
register_lowering(rows_p, functools.partial(_lower, is_cpu=True), "cpu")
