# ruff: noqa: SIM905
"""Which values of a step can be computed for many steps at once, and keep their bits.

Only what is listed here moves, and the tests try each entry with and without `vmap`. Floats need
more than that: XLA merges neighbouring arithmetic, so a value can round otherwise just because it
was stored. A float therefore reaches the loop only from an operation that XLA merges with nothing.
"""

import enum
from collections import Counter
from collections.abc import Iterable

import numpy as np
from jax.extend.core import JaxprEqn

from keyrng._src.acceleration.lowering.draw_ahead.body import Body, Operation, Value, needed_for
from keyrng._src.backends.task import task_of
from keyrng._src.jax_support.internals.jaxprs import all_equations, has_own_placement
from keyrng._src.jax_support.internals.types import is_key_type
from keyrng._src.keys.source import generator_of

REARRANGING = frozenset(
    """
    broadcast_in_dim concatenate copy dynamic_slice gather keyrng_consume optimization_barrier
    pad pvary random_clone
    random_unwrap random_wrap reshape rev slice split squeeze stack stop_gradient transpose unstack
    """.split()
)
ON_INTEGERS = frozenset(
    """
    abs add and clamp clz convert_element_type div max min mul mulhi neg not or population_count
    random_seed reduce_and reduce_max reduce_min reduce_or reduce_sum rem shift_left
    shift_right_arithmetic shift_right_logical sign sub xor
    """.split()
)
SELECTING = frozenset(
    "bitcast_convert_type clamp eq ge gt is_finite le lt max min ne select_n".split()
)
"""These round nothing, and XLA merges no arithmetic across them."""
CLOSING = frozenset("erf_inv log log1p".split())
"""XLA's code for these ends in a selection."""
IN_JAX_SAMPLERS = CLOSING | frozenset("add convert_element_type mul neg sub".split())
"""The arithmetic that may follow JAX's bits: that of its uniform, normal and exponential."""
ROUNDING = IN_JAX_SAMPLERS | frozenset(
    "abs ceil div exp expm1 floor logistic nextafter round sign sqrt square".split()
)
"""The arithmetic that may lie round keyrng's draws, whose floats depend on the backend anyway."""
OF_PAIRS = frozenset("reduce_max reduce_sum".split())
"""These move if they have two terms, as an operation on the two. NumPyro's Beta has both."""

_KNOWN = REARRANGING | ON_INTEGERS | SELECTING | ROUNDING | {"iota"}
# With fixed inputs, these give the same in every step. `rng_uniform` and callbacks do not.
_REPEATABLE = _KNOWN | frozenset(
    """
    argmax argmin cholesky closed_call cond cos cumsum custom_jvp_call custom_vjp_call dot_general
    dynamic_update_slice eigh erf erfc eval_jaxpr integer_pow jit lgamma platform_index pow
    reduce_precision reduce_prod rsqrt scan scatter scatter-add sin sort svd tan tanh while
    """.split()
)
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


class Trait(enum.Flag):
    """What has gone into a value that changes from step to step."""

    EXACT = 0
    JAX_BITS = enum.auto()
    ROUNDED = enum.auto()
    """Float arithmetic, at any distance. No key may come from that."""
    OPEN = enum.auto()
    """Float arithmetic that XLA could merge with the value's reader."""


def may_move(equation: JaxprEqn) -> bool:
    """Whether the primitive is one that can move at all."""
    return equation.primitive.name in _KNOWN


def _is_plain(equation: JaxprEqn) -> bool:
    # JAX's `rbg` generators give other bits under `vmap`, and others have not been tried.
    types = (value.aval for value in (*equation.invars, *equation.outvars))
    has_foreign_key = any(is_key_type(each) and not generator_of(each) for each in types)
    return not (equation.effects or has_own_placement(equation) or has_foreign_key)


def fixed_values(body: Body) -> set[Value]:
    """The values that are the same in every step."""
    fixed = {*body.fixed, *(value for value in body.values if value.constant is not None)}
    for operation in body.operations:
        if fixed.issuperset(operation.inputs) and all(
            _is_plain(each) and (each.primitive.name in _REPEATABLE or task_of(each))
            for each in all_equations([operation.equation])
        ):
            fixed.update(operation.outputs)
    return fixed


def movable_values(body: Body, fixed: set[Value], varying: Iterable[Value]) -> dict[Value, Trait]:
    """All that follows from these inputs and the fixed values, by operations that can move."""
    found = dict.fromkeys(varying, Trait.EXACT)
    readers = Counter(value for each in body.operations for value in each.inputs)
    readers.update([*body.next_carried, *body.stacked])
    for operation in body.operations:
        inputs = [value for value in operation.inputs if value not in fixed]
        if inputs and all(value in found for value in inputs) and _is_plain(operation.equation):
            trait = _trait_after(operation, {value: found[value] for value in inputs})
            # XLA fuses a product into a sum only if nothing else reads it.
            is_shared = any(readers[value] > 1 for value in operation.outputs)
            if trait is not None and not (is_shared and Trait.JAX_BITS | Trait.OPEN in trait):
                found.update(dict.fromkeys(operation.outputs, trait))
    return found


def storable_values(body: Body, independent: list[int], movable: dict[Value, Trait]) -> set[Value]:
    """The movable values that the loop may read from memory, and still round as it did.

    Where JAX's draws meet each other, as in its `wald` and `maxwell`, the rounding follows all the
    code that XLA fuses in. There the loop gets the bits, and keeps the rest.
    """
    stateful = {value for place, value in enumerate(body.carried) if place not in independent}
    drawn: set[Value] = set()
    meeting: list[Value] = []
    for operation in body.operations:
        own = [value for value in operation.inputs if value in drawn]
        if not stateful.isdisjoint(operation.inputs):
            stateful.update(operation.outputs)
        elif operation.name == "random_bits" or (own and operation.name != "dot_general"):
            drawn.update(operation.outputs)
            if not _has_integers(operation.outputs) and (len(own) > 1 or _mixes(operation)):
                meeting += own
    fused = [each for each in body.operations if each.name != "random_bits"]
    kept = {value for each in needed_for(meeting, fused) for value in each.outputs} & drawn
    return {value for value, trait in movable.items() if Trait.OPEN not in trait} - kept


def _mixes(operation: Operation) -> bool:
    """Whether it combines the elements of one operand with themselves, or may do so inside."""
    return operation.name in ("reduce_sum", "square") or operation.name not in _KNOWN


def _trait_after(operation: Operation, varying: dict[Value, Trait]) -> Trait | None:
    """The trait of the results, or None if the operation must stay in the loop."""
    name, before = operation.name, Trait.EXACT
    for trait in varying.values():
        before |= trait
    if task_of(operation.equation):
        keys = () if name == "keyrng_rows" else operation.inputs[:2]
        if any(Trait.ROUNDED in varying.get(value, Trait.EXACT) for value in keys):
            return None
        if name == "random_bits":
            return Trait.JAX_BITS
        # A key is exact, and a float's last bits depend on the backend.
        return before & Trait.ROUNDED if _has_integers(operation.outputs) else Trait.ROUNDED
    if name in REARRANGING or (
        name in ON_INTEGERS and _has_integers([*operation.inputs, *operation.outputs])
    ):
        return before
    floats = [v for v in (*operation.inputs, *operation.outputs) if not _has_integers([v])]
    # XLA computes narrower floats in float32, and rounds them only where it stores them.
    if any(value.aval.dtype not in _FLOATS for value in floats):
        return None
    if name in SELECTING:
        # JAX's uniform ends in a maximum, and whether XLA regroups its bounds depends on the loop.
        is_uniform = Trait.JAX_BITS in before and not _has_integers(operation.outputs)
        return before | Trait.OPEN if is_uniform else before & ~Trait.OPEN
    if not _keeps_rounding(operation, varying, Trait.JAX_BITS in before):
        return None
    is_closed = name in CLOSING or _has_integers(operation.outputs)
    return (before | Trait.ROUNDED) & ~Trait.OPEN | (Trait.EXACT if is_closed else Trait.OPEN)


def _keeps_rounding(operation: Operation, varying: dict[Value, Trait], of_jax_bits: bool) -> bool:
    if of_jax_bits:
        # XLA regroups constants, but after `vmap` only those that are scalars.
        others = [value for value in operation.inputs if value not in varying]
        is_chain = len(operation.inputs) == len(others) + 1
        return operation.name in IN_JAX_SAMPLERS and is_chain and _are_scalars(others)
    if operation.name == "div":
        # After `vmap` a fixed divisor is a broadcast, which XLA replaces by its reciprocal.
        return operation.inputs[1] in varying
    return operation.name in ROUNDING or is_of_pairs(operation)


def is_of_pairs(operation: Operation) -> bool:
    """Whether this reduces one axis of two elements."""
    if operation.name not in OF_PAIRS:
        return False
    shape = operation.inputs[0].aval.shape
    return [shape[axis] for axis in operation.equation.params["axes"]] == [2]


def _are_scalars(values: list[Value]) -> bool:
    return all(value.aval.size == 1 for value in values)


def _has_integers(values: list[Value]) -> bool:
    """Keys and booleans count too."""
    return all(is_key_type(each.aval) or each.aval.dtype.kind in "biu" for each in values)
