"""A draw as a custom call. csrc/call/decode.h states the call's contract."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import Shape
from keyrng._src.backends.jnp_lowering import flat_index, row_major_strides
from keyrng._src.backends.library import TARGET
from keyrng._src.backends.request import Request
from keyrng._src.generators.stream import stack, unstack
from keyrng._src.jax_support.internals.lowering import ir_attribute, lower_fun, parse_attribute
from keyrng._src.jax_support.internals.types import plain_type
from keyrng._src.numerics.wide import add_wide

# These are limits of csrc/call/job.h.
MAX_AXES = 16
_MAX_PARAMETER_AXES = 6


def cuts_for(shape: Shape, devices: int) -> Shape:
    """Into how many pieces to cut each axis, so that any even sharding falls on cuts."""
    return tuple(math.gcd(size, devices) for size in shape)


def _fits_strides(sizes: Shape, output: Shape) -> bool:
    """Whether a kernel can follow a broadcast, once it has merged neighbouring axes of one kind."""
    is_broadcast = (own != size for own, size in zip(sizes, output, strict=True) if size != 1)
    return len(list(itertools.groupby(is_broadcast))) <= _MAX_PARAMETER_AXES


def native_call(request: Request, batch: Shape, devices: int) -> "WholeCall":
    """The call that suits a program for this many devices."""
    return WholeCall(request, batch) if devices == 1 else CutCall(request, batch, devices)


class WholeCall:
    """A call whose result has its final shape, so that a consumer can work on it in place."""

    def __init__(self, request: Request, batch: Shape) -> None:
        self.request, self.batch = request, batch

    def lower(self, ctx: Any, *operands: Any) -> Sequence[Any]:
        """The lowering rule."""
        arranged = jax.eval_shape(self._arrange, *ctx.avals_in)
        inputs = [plain_type(array.shape, array.dtype) for array in arranged]
        values = lower_fun(self._arrange)(ctx.replace(avals_out=inputs), *operands)
        names = {"law": self.request.law.name, "generator": self.request.generator.name}
        return self._call(ctx.replace(avals_in=inputs), values, **names)

    def _call(self, ctx: Any, values: Sequence[Any], **names: str) -> Sequence[Any]:
        length = np.array([math.prod(self.request.shape)], np.int64)
        return jax.ffi.ffi_lowering(TARGET)(ctx, *values, **names, shape=length, is_cut=False)

    def _arrange(self, keys: jax.Array, starts: jax.Array, *parameters: jax.Array) -> list:
        return [self._per_key(keys), self._per_key(starts), *map(self._parameter, parameters)]

    def _parameter(self, parameter: jax.Array) -> jax.Array:
        if parameter.size == 1:
            return parameter.reshape(())
        shape = self.batch + self.request.shape
        if _fits_strides(parameter.shape, shape):
            return parameter
        return jnp.broadcast_to(parameter, shape)

    def _per_key(self, operand: jax.Array) -> jax.Array:
        words = operand.shape[len(self.batch) :]
        if operand.size == math.prod(words):
            return operand.reshape(words)
        return jnp.broadcast_to(operand, self.batch + words)


class CutCall(WholeCall):
    """A call that XLA can partition.

    XLA partitions only leading axes that all operands share. So each axis of the draw is cut into
    as many pieces as there may be devices along it, and the cuts lead. Layouts keep the memory in
    the order of the uncut array, so the transposes around the call move no value. XLA fuses the
    last into the draw's consumer, and makes it a copy if there is none.
    """

    def __init__(self, request: Request, batch: Shape, devices: int) -> None:
        super().__init__(request, batch)
        self.cuts = cuts_for(request.shape, devices)
        self.pieces = tuple(n // cut for n, cut in zip(request.shape, self.cuts, strict=True))
        self.leading = batch + self.cuts
        cut_axes = range(len(batch), len(self.leading))
        interleaved = [axis + step for axis in cut_axes for step in (0, len(self.cuts))]
        self.memory_order = (*range(len(batch)), *interleaved)

    def _call(self, ctx: Any, values: Sequence[Any], **names: str) -> Sequence[Any]:
        axes = self.leading + self.pieces + self.request.element_shape
        output = plain_type(axes, self.request.dtype)
        call = jax.ffi.ffi_lowering(
            TARGET,
            operand_layouts=[None, None, *map(self._layout, ctx.avals_in[2:])],
            result_layouts=[self._layout(output)],
            extra_attributes=partitioning(self.leading, ctx.avals_in, output),
        )
        shape = np.array(self.request.shape, np.int64)
        result = call(ctx.replace(avals_out=[output]), *values, **names, shape=shape, is_cut=True)
        restore = lower_fun(self._restore, multiple_results=False)
        return restore(ctx.replace(avals_in=[output]), *result)

    def _arrange(self, keys: jax.Array, starts: jax.Array, *parameters: jax.Array) -> list:
        keys, starts, *arranged = super()._arrange(keys, starts, *parameters)
        strides = zip(self.pieces, row_major_strides(self.request.shape), strict=True)
        steps = tuple(piece * stride for piece, stride in strides)
        corners = flat_index(self.leading, steps, math.prod(self.request.shape))
        high, low = unstack(starts)
        return [keys, stack(add_wide(corners, (high, low))), *arranged]

    def _per_key(self, operand: jax.Array) -> jax.Array:
        batch, words = operand.shape[: len(self.batch)], operand.shape[len(self.batch) :]
        aligned = operand.reshape(batch + (1,) * len(self.cuts) + words)
        return jnp.broadcast_to(aligned, self.leading + words)

    def _parameter(self, parameter: jax.Array) -> jax.Array:
        """It has every leading axis in full, but keeps a piece of size 1 where it is broadcast."""
        batch, shape = parameter.shape[: len(self.batch)], parameter.shape[len(self.batch) :]
        if math.prod(shape) == 1:
            return self._per_key(parameter.reshape(batch))
        cuts, pieces = (tuple(map(min, shape, sizes)) for sizes in (self.cuts, self.pieces))
        given, kept, whole = (
            tuple(sizes[axis] for axis in self.memory_order)
            for sizes in (batch + cuts + pieces, self.leading + pieces, self.leading + self.pieces)
        )
        sizes = kept if _fits_strides(kept, whole) else whole
        in_memory = jnp.broadcast_to(parameter.reshape(given), sizes)
        return in_memory.transpose(np.argsort(self.memory_order).tolist())

    def _restore(self, result: jax.Array) -> jax.Array:
        shape = self.batch + self.request.shape + self.request.element_shape
        return result.transpose(self._order(result.ndim)).reshape(shape)

    def _order(self, rank: int) -> tuple[int, ...]:
        return (*self.memory_order, *range(len(self.memory_order), rank))

    def _layout(self, aval: Any) -> tuple[int, ...] | None:
        """Minor to major, for an array that has pieces."""
        return self._order(aval.ndim)[::-1] if aval.ndim > len(self.leading) else None


def partitioning(leading: Shape, inputs: Sequence[Any], output: Any) -> dict[str, Any]:
    """Attributes that let both of XLA's partitioners split the leading axes, and no others."""
    sizes = list(leading)

    def factor_name(number: int) -> str:
        return chr(ord("i") + number) if number < 18 else f"z_{number - 17}"

    def factors(aval: Any) -> str:
        own = aval.shape[len(leading) :]
        numbers = [*range(len(leading)), *range(len(sizes), len(sizes) + len(own))]
        sizes.extend(own)
        return f"[{', '.join(map(factor_name, numbers))}]"

    mapping = f"({', '.join(map(factors, inputs))})->({factors(output)})"
    listed = ", ".join(f"{factor_name(number)}={size}" for number, size in enumerate(sizes))
    whole = ", ".join(map(factor_name, range(len(leading), len(sizes))))
    rule = f"#sdy.op_sharding_rule<{mapping} {{{listed}}} need_replication={{{whole}}}, custom>"
    return {
        "mhlo.frontend_attributes": ir_attribute({"num_batch_dims": str(len(leading))}),
        "sdy.sharding_rule": parse_attribute(rule),
    }
