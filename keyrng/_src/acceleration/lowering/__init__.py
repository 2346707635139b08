"""Puts keyrng's rules in JAX's table of CPU lowerings, and takes them out."""

import functools
from collections.abc import Callable
from typing import Any

from jax.extend.core import Primitive, primitives

from keyrng._src.acceleration.lowering import same_values
from keyrng._src.acceleration.lowering.draw_ahead import lower_scan
from keyrng._src.jax_support.internals.lowering import lowering_rules, register_lowering

_RULES: dict[Primitive, Callable[..., Any]] = {**same_values.RULES, primitives.scan_p: lower_scan}
"""A rule that gives None leaves the operation to JAX."""

_displaced: dict[Primitive, Any] = {}
"""While acceleration is on, the CPU rule that each primitive had before, if any."""


def _lower(primitive: Primitive, ctx: Any, *operands: Any, **parameters: Any) -> Any:
    results = _RULES[primitive](ctx, *operands, **parameters)
    if results is not None:
        return results
    original = _displaced.get(primitive) or lowering_rules(None)[primitive]
    return original.rule(ctx, *operands, **parameters)


def switch(enabled: bool) -> None:
    """Use keyrng's rules, or the very ones that JAX had."""
    if enabled == bool(_displaced):
        return
    rules = lowering_rules("cpu")
    for primitive in _RULES:
        if enabled:
            _displaced[primitive] = rules.get(primitive)
            register_lowering(primitive, functools.partial(_lower, primitive), "cpu")
        elif original := _displaced.pop(primitive):
            rules[primitive] = original
        else:
            del rules[primitive]
