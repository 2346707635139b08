"""The rules that keyrng's primitives share. Their operands all start with the same batch axes."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from keyrng._src.arguments import Shape
from keyrng._src.jax_support.internals.batching import register_batching
from keyrng._src.jax_support.internals.lowering import Context, Lowered, Rule, constrain_to_type
from keyrng._src.jax_support.internals.types import array_type, in_words, varying_axes


def batched_primitive(name: str) -> Primitive:
    """A primitive with one result and a static `request`, to which `vmap` adds a leading axis."""
    primitive = Primitive(name)
    jitted = jax.jit(primitive.bind, static_argnames="request")

    @primitive.def_impl
    def run_eagerly(*operands: jax.Array, request: Any) -> jax.Array:
        with jax.disable_jit(False):
            return jitted(*operands, request=request)

    def add_batch_axis(
        operands: Sequence[jax.Array], axes: Sequence[int | None], *, request: Any
    ) -> tuple[jax.Array, int]:
        leading = (
            lax.expand_dims(operand, (0,)) if axis is None else jnp.moveaxis(operand, axis, 0)
            for operand, axis in zip(operands, axes, strict=True)
        )
        return primitive.bind(*leading, request=request), 0

    register_batching(primitive, add_batch_axis)
    return primitive


def batch_shape(operands: Sequence[Any]) -> Shape:
    """The broadcast of the leading axes, which are all but the last of the first operand."""
    rank = operands[0].ndim - 1
    return jnp.broadcast_shapes(*(operand.shape[:rank] for operand in operands))


def result_type(
    shape: Shape, dtype: Any, operands: Sequence[Any], shared_ranks: Sequence[int]
) -> Any:
    """A result that is sharded wherever an operand is, along the first axes that the two share."""
    spec: list[Any] = [None] * len(shape)
    mesh = jax.sharding.get_abstract_mesh()
    for operand, rank in zip(operands, shared_ranks, strict=True):
        mesh = operand.sharding.mesh if mesh.empty else mesh
        for axis, partition in enumerate(operand.sharding.spec.partitions[:rank]):
            spec[axis] = spec[axis] or partition
    varying = frozenset().union(*map(varying_axes, operands))
    return array_type(shape, dtype, NamedSharding(mesh, PartitionSpec(*spec)), varying)


@contextlib.contextmanager
def plain_settings(*dtypes: np.dtype) -> Iterator[None]:
    """Trace with no mesh, and with these dtypes, which were perhaps chosen under other settings."""
    is_wide = any(dtype.itemsize == 8 for dtype in dtypes)
    with (
        jax.sharding.use_abstract_mesh(AbstractMesh((), ())),
        jax.enable_x64(is_wide or jax.enable_x64.value),
        jax.numpy_rank_promotion("allow"),
    ):
        yield


def lower_plainly(rule: Rule, ctx: Context, *operands: Lowered) -> Sequence[Lowered]:
    """Run a lowering rule on plain types, and leave sharding to XLA's partitioner."""
    with plain_settings(*(in_words(aval).dtype for aval in (*ctx.avals_in, *ctx.avals_out))):
        *inputs, output = map(in_words, (*ctx.avals_in, *ctx.avals_out))
        (values,) = rule(ctx.replace(avals_in=inputs, avals_out=[output]), *operands)
    return [constrain_to_type(ctx, values, *ctx.avals_out)]
