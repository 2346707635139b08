"""Which operations of a scan's body are done ahead, and for how many steps at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn

from keyrng._src.acceleration.lowering.draw_ahead.body import (
    Body,
    Operation,
    Value,
    flat_body,
    needed_for,
)
from keyrng._src.acceleration.lowering.draw_ahead.memory import (
    MOST_BYTES,
    may_unroll,
    steps_that_fit,
)
from keyrng._src.acceleration.lowering.draw_ahead.movable import (
    Trait,
    fixed_values,
    may_move,
    movable_values,
    storable_values,
)
from keyrng._src.backends.primitive import DrawTask
from keyrng._src.backends.task import task_of
from keyrng._src.jax_support.internals.jaxprs import Scan, all_equations, called_parameter
from keyrng._src.jax_support.internals.types import (
    in_words,
    is_array_on_device,
    is_key_type,
)
from keyrng._src.laws.integers import BLOCK

_MOST_STEPS = 512
_LEAST_STEPS = 16
"""With fewer steps at once, the further loops cost about what the kernels save."""

UNUSUAL_TYPE = "the loop has a reference, host memory, an explicit sharding or a symbolic shape"
STAYS = "it needs the loop's state, lies in a branch or a checkpoint, or follows what cannot move"


@dataclass(frozen=True)
class Plan:
    """How a body is split. Each list of operations is in the body's order."""

    scan: Scan
    body: Body
    chained: list[int]
    """The places of the carried keys and counters that need nothing from the rest of the state."""
    chain: list[Operation]
    """Their next values, which must be found one step after the other."""
    ahead: list[Operation]
    """What is done for many steps at once."""
    handed_over: list[Value]
    """The results of that which the rest needs."""
    rest: list[Operation]
    steps: int


def draws_values(equation: JaxprEqn) -> bool:
    """Whether keyrng computes this, and it is no key."""
    task = task_of(equation)
    return task is not None and not (isinstance(task, DrawTask) and task.request.law is BLOCK)


def _has_draw(operations: Sequence[Operation]) -> bool:
    return any(draws_values(operation.equation) for operation in operations)


def _is_opened(program: ClosedJaxpr) -> bool:
    """A call never moves as a whole, so that each array in it is counted."""
    leaves = [each for each in all_equations(program.eqns) if not called_parameter(each)]
    return any(map(task_of, leaves)) or all(map(may_move, leaves))


def _independent_state(body: Body, fixed: set[Value]) -> list[int]:
    """The carried keys and integers whose next values need no draw, no float and no other state."""
    places = [
        place
        for place, value in enumerate(body.carried)
        if (is_key_type(value.aval) or np.issubdtype(value.aval.dtype, np.integer))
        and not _has_draw(needed_for([body.next_carried[place]], body.operations))
    ]
    while True:
        known = movable_values(body, fixed, [*body.scanned, *(body.carried[p] for p in places)])
        exact = fixed | {value for value, trait in known.items() if trait is Trait.EXACT}
        kept = [place for place in places if body.next_carried[place] in exact]
        if kept == places:
            return places
        places = kept


def _moved(body: Body, movable: dict[Value, Trait], fixed: set[Value]) -> list[Operation]:
    """The draws that can move, with what they need and what follows from them without growing."""
    candidates = [each for each in body.operations if any(v in movable for v in each.outputs)]
    drawn = {value for each in candidates if task_of(each.equation) for value in each.outputs}
    moved = set(needed_for(drawn, candidates))
    at_hand = fixed | {value for each in moved for value in (*each.inputs, *each.outputs)}
    for operation in candidates:
        sources = [in_words(value.aval).size for value in operation.inputs if value in drawn]
        is_ready = sources and at_hand.issuperset(operation.inputs)
        if is_ready and all(in_words(v.aval).size <= sum(sources) for v in operation.outputs):
            moved.add(operation)
            drawn.update(operation.outputs)
            at_hand.update(operation.outputs)
    return [operation for operation in candidates if operation in moved]


def _chained(body: Body, independent: list[int], moved: list[Operation]) -> list[int]:
    """Of the independent state, the part that the moved operations need at any step."""
    operations, places = moved, None
    while True:
        used = {value for operation in operations for value in operation.inputs}
        if places:
            used.update(body.next_carried[place] for place in places)
        found = [place for place in independent if body.carried[place] in used]
        if found == places:
            return found
        places = found
        operations = moved + needed_for(
            [body.next_carried[place] for place in places], body.operations
        )


def plan_for(scan: Scan) -> Plan | str:
    """The plan, or the reason why the loop is left as it is."""
    if not isinstance(scan.length, int) or not _LEAST_STEPS <= scan.length < 2**31 - _MOST_STEPS:
        return f"the loop has under {_LEAST_STEPS} steps, or a number that keyrng cannot count"
    if not 0 < scan.unroll < scan.length:
        return "the loop is fully unrolled"
    if not any(map(draws_values, all_equations(scan.body.eqns))):
        return "keyrng lacks the key's generator"
    if any(each.primitive.name == "random_gamma" for each in all_equations(scan.body.eqns)):
        return "JAX's gamma would round otherwise in another loop"
    body = flat_body(scan, _is_opened)
    if not all(is_array_on_device(value.aval) for value in body.values):
        return UNUSUAL_TYPE
    fixed = fixed_values(body)
    independent = _independent_state(body, fixed)
    movable = movable_values(body, fixed, [*body.scanned, *(body.carried[p] for p in independent)])
    moved = _moved(body, movable, fixed)
    if not _has_draw(moved):
        return STAYS
    chained = _chained(body, independent, moved)

    results = [value for place, value in enumerate(body.next_carried) if place not in chained]
    results += body.stacked
    effects = [operation for operation in body.operations if operation.equation.effects]
    wanted = [*results, *(value for operation in effects for value in operation.inputs)]
    history = [body.carried[place] for place in chained]
    storable = storable_values(body, independent, movable)
    early = history + [value for each in moved for value in each.outputs if value in storable]
    needed = {*effects, *needed_for(wanted, body.operations, set(early))}
    rest = [operation for operation in body.operations if operation in needed]
    read = {*results, *(value for operation in rest for value in operation.inputs)}
    handed_over = [value for value in early if value in read]
    ahead = needed_for(handed_over, body.operations)
    if not _has_draw([operation for operation in ahead if operation.outputs[0] in movable]):
        return STAYS

    if not may_unroll(rest, scan.unroll):
        scan = scan._replace(unroll=1)
    most = min(_MOST_STEPS, steps_that_fit(ahead, {*history, *handed_over}, fixed)) // scan.unroll
    if most * scan.unroll < _LEAST_STEPS:
        return f"the draws of {_LEAST_STEPS} steps would not fit in {MOST_BYTES // 1024} KiB"
    # Chunks of equal length waste the fewest draws in the last one.
    trips = scan.length // scan.unroll
    steps = -(-trips // -(-trips // most)) * scan.unroll
    chain = needed_for([body.next_carried[place] for place in chained], body.operations)
    return Plan(scan, body, chained, chain, ahead, handed_over, rest, steps)
