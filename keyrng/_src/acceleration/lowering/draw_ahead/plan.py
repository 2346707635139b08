"""Which operations of a scan's body can be done ahead, and for how many steps at once."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from keyrng._src.arguments import static_size
from keyrng._src.jax_support.internals.loops import (
    Body,
    Operation,
    Scan,
    Value,
    flat_body,
    has_own_placement,
    leaf_equations,
)
from keyrng._src.laws.integers import BLOCK

MOST_BYTES = 2**19
"""What is drawn ahead stays in an L2 cache until the loop reads it."""
_MOST_STEPS = 512
_LEAST_STEPS = 16
"""With fewer steps at once, the further loops cost about what the kernels save."""

_KEY_DERIVATIONS = frozenset({"random_split", "random_fold_in"})
# Under `vmap`, these compute each step's elements as they did before. A sum or a product of
# matrices may add in another order, and control flow would run for the slowest step.
_MOVABLE = _KEY_DERIVATIONS | frozenset(
    """
    abs add and argmax argmin atan2 atanh bitcast_convert_type broadcast_in_dim ceil clamp clz
    concatenate convert_element_type copy cos div dynamic_slice eq erf erf_inv erfc exp exp2 expm1
    floor gather ge gt integer_pow iota is_finite keyrng_consume keyrng_draw keyrng_rows le log
    log1p logistic lt max min mul mulhi ne neg nextafter not optimization_barrier or pad
    population_count pow random_bits random_clone random_seed random_unwrap random_wrap reduce_and
    reduce_max reduce_min reduce_or reduce_precision rem reshape rev round rsqrt select_n
    shift_left shift_right_arithmetic shift_right_logical sign sin slice split sqrt square squeeze
    stack stop_gradient sub tan tanh transpose unstack xor
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Plan:
    """How a body is split. Each list of operations is in the body's order."""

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

    @property
    def draws(self) -> list[Operation]:
        return [operation for operation in self.ahead if _draws_values(operation)]

    @property
    def is_wide(self) -> bool:
        """Whether any number has 64 bits."""
        values = (value for each in self.body.operations for value in (*each.inputs, *each.outputs))
        return any(
            isinstance(v.aval.dtype, np.dtype) and v.aval.dtype.itemsize >= 8 for v in values
        )


def _derives_keys(equation: Any) -> bool:
    name = equation.primitive.name
    return name in _KEY_DERIVATIONS or (
        name == "keyrng_draw" and equation.params["request"].law is BLOCK
    )


def _is_generator(equation: Any) -> bool:
    return equation.primitive.name in ("keyrng_draw", "random_bits") or _derives_keys(equation)


def _draws_values(operation: Operation) -> bool:
    return _is_generator(operation.equation) and not _derives_keys(operation.equation)


def _sums_pairs(equation: Any) -> bool:
    """Two terms add up alike in either order. NumPyro normalises every Beta draw by such a sum."""
    if equation.primitive.name != "reduce_sum":
        return False
    return equation.invars[0].aval.size == 2 * equation.outvars[0].aval.size


def _is_movable(operation: Operation) -> bool:
    return all(
        (leaf.primitive.name in _MOVABLE or _sums_pairs(leaf))
        and not (leaf.effects or has_own_placement(leaf))
        for leaf in leaf_equations(operation.equation)
    )


def _size(value: Value) -> int:
    return value.aval.size * value.aval.dtype.itemsize


def _needed_for(
    results: Iterable[Value], operations: list[Operation], given: Collection[Value] = ()
) -> list[Operation]:
    """The operations that the results come from, back to the given values."""
    wanted, needed = set(results).difference(given), []
    for operation in reversed(operations):
        if not wanted.isdisjoint(operation.outputs):
            wanted.update(value for value in operation.inputs if value not in given)
            needed.append(operation)
    return needed[::-1]


def _computable(body: Body, varying: Iterable[Value]) -> set[Value]:
    """What follows from these inputs by movable operations, or from the fixed ones by any."""
    fixed, found = set(body.fixed), set(varying)
    for operation in body.operations:
        inputs = {value for value in operation.inputs if value.constant is None} - fixed
        if not inputs and not operation.equation.effects:
            fixed.update(operation.outputs)
        elif inputs <= found and _is_movable(operation):
            found.update(operation.outputs)
    return fixed | found


def _independent_state(body: Body) -> list[int]:
    """The carried keys and integers whose next values need no draw, and no other state."""
    kinds = jax.dtypes.prng_key, np.integer
    places = [
        place
        for place, value in enumerate(body.carried)
        if any(jax.dtypes.issubdtype(value.aval.dtype, kind) for kind in kinds)
        and not any(map(_draws_values, _needed_for([body.next_carried[place]], body.operations)))
    ]
    while True:
        known = _computable(body, [*body.scanned, *(body.carried[place] for place in places)])
        kept = [place for place in places if body.next_carried[place] in known]
        if kept == places:
            return places
        places = kept


def _moved(body: Body, independent: list[int], fixed: set[Value]) -> list[Operation]:
    """The draws that can move, with what they need and what follows from them without growing."""
    known = (
        _computable(body, [*body.scanned, *(body.carried[place] for place in independent)]) - fixed
    )
    candidates = [each for each in body.operations if not known.isdisjoint(each.outputs)]
    drawn = {v for each in candidates if _is_generator(each.equation) for v in each.outputs}
    moved = set(_needed_for(drawn, candidates))
    at_hand = fixed | {value for each in moved for value in (*each.inputs, *each.outputs)}
    for operation in candidates:
        sources = [value.aval.size for value in operation.inputs if value in drawn]
        is_ready = all(value in at_hand or value.constant is not None for value in operation.inputs)
        if sources and is_ready and all(v.aval.size <= sum(sources) for v in operation.outputs):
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
        operations = moved + _needed_for(
            [body.next_carried[place] for place in places], body.operations
        )


def _has_static_arrays(body: Body) -> bool:
    values = [*body.fixed, *body.carried, *body.scanned]
    values += [value for operation in body.operations for value in operation.outputs]
    return all(
        type(value.aval).__name__ == "ShapedArray"
        and static_size(value.aval.shape) is not None
        and not value.aval.sharding.mesh.explicit_axes
        for value in values
    )


def plan_for(scan: Scan) -> Plan | None:
    """The plan, or None if the loop would not gain."""
    if (
        not isinstance(scan.length, int)
        or not _LEAST_STEPS <= scan.length < 2**31 - _MOST_STEPS
        or not 0 < scan.unroll < scan.length
    ):
        return None
    body = flat_body(scan, lambda call: any(map(_is_generator, leaf_equations(call))))
    if not any(map(_draws_values, body.operations)) or not _has_static_arrays(body):
        return None
    independent = _independent_state(body)
    moved = _moved(body, independent, fixed=_computable(body, []))
    if not any(map(_draws_values, moved)):
        return None
    chained = _chained(body, independent, moved)

    results = [value for place, value in enumerate(body.next_carried) if place not in chained]
    results += body.stacked
    effects = [operation for operation in body.operations if operation.equation.effects]
    wanted = [*results, *(value for operation in effects for value in operation.inputs)]
    early = [body.carried[place] for place in chained] + [v for each in moved for v in each.outputs]
    needed = {*effects, *_needed_for(wanted, body.operations, set(early))}
    rest = [operation for operation in body.operations if operation in needed]
    read = {*results, *(value for operation in rest for value in operation.inputs)}
    handed_over = [value for value in early if value in read]

    drawn = [value for each in moved if _is_generator(each.equation) for value in each.outputs]
    largest = max(_size(value) for value in early)
    bytes_per_step = largest + sum(map(_size, {*handed_over, *drawn, *early[: len(chained)]}))
    most = min(_MOST_STEPS, MOST_BYTES // max(bytes_per_step, 1)) // scan.unroll
    if most * scan.unroll < _LEAST_STEPS or not handed_over:
        return None
    # Chunks of equal length waste the fewest draws in the last one.
    trips = scan.length // scan.unroll
    steps = -(-trips // -(-trips // most)) * scan.unroll
    chain = _needed_for([body.next_carried[place] for place in chained], body.operations)
    return Plan(
        body, chained, chain, _needed_for(handed_over, body.operations), handed_over, rest, steps
    )
