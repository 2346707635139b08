"""Lowering rules, JAX's tables of them, and what they are told of the program."""

from typing import Any

from jax._src.interpreters import mlir
from jax._src.sharding_impls import SPMDAxisContext

lower_fun = mlir.lower_fun
register_lowering = mlir.register_lowering
ir_attribute = mlir.ir_attribute
parse_attribute = mlir.ir.Attribute.parse


def constrain_to_type(ctx: Any, value: Any, aval: Any) -> Any:
    """Tell the partitioner the explicit sharding that a lowered value's type promises."""
    return mlir.lower_with_sharding_in_types(ctx, value, aval)


def is_export(ctx: Any) -> bool:
    """Whether this lowering is for `jax.export`, whose result must run without keyrng."""
    return ctx.module_context.lowering_parameters.for_export


def program_platforms(ctx: Any) -> tuple[str, ...]:
    """The platforms of the whole program. Under `compute_on`, an operation's own may differ."""
    return tuple(ctx.module_context.platforms)


def partition_count(ctx: Any) -> int:
    """The number of devices among which the partitioner may split the operation being lowered."""
    context = ctx.module_context.axis_context
    if isinstance(context, SPMDAxisContext):
        count = 1
        for name, size in context.mesh.shape.items():
            count *= 1 if name in context.manual_axes else size
        return count
    return context.num_devices


def device_count(ctx: Any) -> int:
    """The number of devices that the program runs on, under `shard_map` too."""
    context = ctx.module_context.axis_context
    return context.mesh.size if isinstance(context, SPMDAxisContext) else context.num_devices


def lowering_rules(platform: str | None) -> dict[Any, Any]:
    """JAX's own table of a platform's lowerings, or of those for all, by primitive.

    Each entry has a `rule`.
    """
    return mlir._lowerings if platform is None else mlir._platform_specific_lowerings[platform]
