"""Lowering rules, JAX's tables of them, and what they are told of the program."""

from collections.abc import Callable, Sequence
from typing import Any

from jax.extend.core import Primitive
from jax.extend.mlir import lower_with_sharding_in_types
from jax.interpreters import mlir

from keyrng._src.jax_support.features import Feature

Context = mlir.LoweringRuleContext
Lowered = mlir.ir.Value
Rule = Callable[..., Sequence[Lowered]]

lower_fun = mlir.lower_fun
register_lowering = mlir.register_lowering
ir_attribute = mlir.ir_attribute
parse_attribute = mlir.ir.Attribute.parse
constrain_to_type = lower_with_sharding_in_types
"""Tells the partitioner the explicit sharding that a lowered value's type promises."""


def is_export(ctx: Context) -> bool:
    """Whether this lowering is for `jax.export`, whose result must run without keyrng."""
    return ctx.module_context.lowering_parameters.for_export


def program_platforms(ctx: Context) -> tuple[str, ...]:
    """The platforms of the whole program. Under `compute_on`, an operation's own may differ."""
    return tuple(ctx.module_context.platforms)


def partition_count(ctx: Context) -> int:
    """The number of devices among which the partitioner may split the operation being lowered."""
    context = ctx.module_context.axis_context
    if isinstance(context, mlir.SPMDAxisContext):
        count = 1
        for name, size in context.mesh.shape.items():
            count *= 1 if name in context.manual_axes else size
        return count
    return context.num_devices


class Override:
    """A rule that runs in place of JAX's own on the CPU, while it is switched on.

    `rule(original, ctx, *operands, **parameters)` may hand the operation on to `original`.
    """

    def __init__(
        self, name: str, primitive: str, rule: Rule, check: Callable[[], bool] = lambda: True
    ) -> None:
        def fits(jax_has: Feature) -> bool:
            return callable(jax_has.rules[jax_has.primitive].rule) and check()

        self._rule, self._displaced, self.is_on = rule, None, False
        self.feature = Feature(
            name,
            fits,
            primitive=f"jax.extend.core.primitives:{primitive}_p",
            rules="jax._src.interpreters.mlir:_lowerings",
            platform_rules="jax._src.interpreters.mlir:_platform_specific_lowerings",
        )

    def switch(self, enabled: bool) -> None:
        """Use the rule, or the very one that JAX had."""
        if enabled == self.is_on or not self.feature.works():
            return
        primitive: Primitive = self.feature.primitive
        rules = self.feature.platform_rules["cpu"]
        if enabled:
            self._displaced = rules.get(primitive)
            register_lowering(primitive, self._lower, "cpu")
        elif self._displaced:
            rules[primitive] = self._displaced
        else:
            del rules[primitive]
        self.is_on = enabled

    def _lower(self, ctx: Context, *operands: Lowered, **parameters: Any) -> Sequence[Lowered]:
        original = self._displaced or self.feature.rules[self.feature.primitive]
        return self._rule(original.rule, ctx, *operands, **parameters)


class _Cache(dict):
    """JAX lowers equal operations once. Those under another note must not count as equal."""

    note: object = None


def can_carry_notes() -> bool:
    """Whether JAX keeps its lowered operations where `with_note` expects them."""
    fields = mlir.ModuleContext.__dataclass_fields__.keys()
    return fields >= {"lowering_cache", "cached_primitive_lowerings"}


def with_note(ctx: Context, note: object) -> Context:
    """A context in which `note_of` gives this note, to every rule at any depth."""
    cache = _Cache()
    cache.note = note
    module = ctx.module_context.replace(lowering_cache=cache, cached_primitive_lowerings={})
    return ctx.replace(module_context=module)


def note_of(ctx: Context) -> Any:
    """The innermost note round the operation being lowered, or None."""
    return getattr(getattr(ctx.module_context, "lowering_cache", None), "note", None)
