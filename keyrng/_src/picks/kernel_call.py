"""An operation on rows as custom calls. csrc/cpu/picks/job.h lists their operands."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import working_dtype
from keyrng._src.backends.native_lowering import cuts_for, partitioning
from keyrng._src.backends.rules import batch_shape
from keyrng._src.jax_support.internals.lowering import (
    lower_fun,
)
from keyrng._src.jax_support.internals.types import plain_type
from keyrng._src.picks.operation import RowRequest

TARGET = "keyrng_pick"
_LONG_ROW = 1024


def _stored_tree_size(length: int) -> int:
    return (2 * length if length < _LONG_ROW else length // 4) + 640


class KernelCall:
    """The custom call, whose buffers all have the same leading axes, which XLA may partition.

    Draws that share their scores are laid end to end in one row, so that the scores are read once.
    Where such draws are the larger part of the work, their axes are first cut into one piece for
    each device that may lie along them.
    """

    def __init__(self, request: RowRequest, operands: Sequence[Any], devices: int) -> None:
        self.request, self.devices = request, devices
        self.batch = self.leading = batch_shape(operands)
        if request.operation.is_random:
            rows = batch_shape([operands[0], *operands[2:]])
            draws = tuple(size // row for size, row in zip(self.batch, rows, strict=True))
            work = math.prod(draws) * max(operands[1].shape[-1] // 2, request.width)
            cuts = cuts_for(draws, devices if work >= operands[0].shape[-1] else 1)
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
        name = self.request.operation.name
        if self._stores_tree(inputs[0]):
            size, real = _stored_tree_size(inputs[0].shape[-1]), working_dtype(inputs[0].dtype)
            tree = plain_type((*self.leading, size), real)
            fixed = [inputs[0], *inputs[2:]], [values[0], *values[2:]]
            values = [*values[:2], *self._call(ctx, "sum_tree", *fixed, tree), *values[2:]]
            name, inputs = "pick_from_tree", [*inputs[:2], tree, *inputs[2:]]
        result = self._call(ctx, name, inputs, values, output)
        restore = lower_fun(self._restore, multiple_results=False)
        return restore(ctx.replace(avals_in=[output]), *result)

    def _stores_tree(self, scores: Any) -> bool:
        """Whether to sum the scores in a call of their own, which XLA can move out of a loop.

        With more draws than this, their own cost hides that of the sums.
        """
        length = scores.shape[-1]
        is_one_long_row = scores.size == length >= _LONG_ROW
        is_few = math.prod(self.pieces) <= 2 + length // 64
        return self.request.operation.name == "pick" and is_one_long_row and is_few

    def _call(
        self, ctx: Any, name: str, inputs: Sequence[Any], values: Sequence[Any], output: Any
    ) -> Sequence[Any]:
        attributes = partitioning(self.leading, inputs, output) if self.devices > 1 else None
        return jax.ffi.ffi_lowering(TARGET, extra_attributes=attributes)(
            ctx.replace(avals_in=inputs, avals_out=[output]),
            *values,
            operation=name,
            width=np.int64(self.request.width),
            are_weights=self.request.operation.are_weights,
            is_lenient=self.request.operation.is_lenient,
        )

    def _arrange(self, scores: jax.Array, first: jax.Array, *others: jax.Array) -> list[jax.Array]:
        cut_axes = [size for pair in zip(self.leading, self.pieces, strict=True) for size in pair]
        if self.request.operation.is_random:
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
