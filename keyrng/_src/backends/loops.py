"""Lowers each `while_loop` that draws so that its tasks know of it. A `scan` comes down to one."""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import ClosedJaxpr, JaxprEqn

from keyrng._src.backends.choice import Enclosure, enclosure_by
from keyrng._src.backends.subkeys import with_separate_subkeys
from keyrng._src.backends.task import task_of
from keyrng._src.jax_support.internals.jaxprs import PROGRAMS, all_equations
from keyrng._src.jax_support.internals.lowering import (
    Context,
    Lowered,
    Override,
    Rule,
    can_carry_notes,
    is_export,
    partition_count,
    with_note,
)


def draws(equations: Sequence[JaxprEqn]) -> bool:
    """Whether keyrng may compute anything here. JAX's gamma draws as it is lowered."""
    return any(
        task_of(each) or each.primitive.name == "random_gamma" for each in all_equations(equations)
    )


def prepared(
    test: Sequence[JaxprEqn], body: ClosedJaxpr, devices: int
) -> tuple[ClosedJaxpr, Enclosure]:
    """The body to lower, and what the loop is to the tasks in it."""
    body = with_separate_subkeys(body) if devices == 1 else body
    return body, enclosure_by([*test, *body.eqns])


def _lower_loop(
    original: Rule, ctx: Context, *operands: Lowered, **parameters: Any
) -> Sequence[Lowered]:
    if is_export(ctx) or not PROGRAMS.works():
        return original(ctx, *operands, **parameters)
    test, body = parameters["cond_jaxpr"], parameters["body_jaxpr"]
    if not draws([*test.eqns, *body.eqns]):
        return original(ctx, *operands, **parameters)
    body, enclosure = prepared(test.eqns, body, partition_count(ctx))
    inner = with_note(ctx, enclosure)
    results = original(inner, *operands, **parameters | {"body_jaxpr": body})
    if inner.tokens_out is not None:
        ctx.set_tokens_out(inner.tokens_out)
    return results


SMALL_LOOPS = Override("inline draws in small loops", "while", _lower_loop, can_carry_notes)
# This is always on. It leaves a loop in which keyrng computes nothing just as JAX lowers it.
SMALL_LOOPS.switch(True)
