"""The memory that drawing ahead takes."""

from keyrng._src.acceleration.lowering.draw_ahead.body import Operation, Value
from keyrng._src.jax_support.internals.jaxprs import all_equations
from keyrng._src.jax_support.internals.types import ArrayType

MOST_BYTES = 2**19
"""What is drawn ahead stays in an L2 cache until the loop reads it."""


def _bytes_of(aval: object) -> int:
    return aval.size * aval.dtype.itemsize if isinstance(aval, ArrayType) else 0


def _copies_scores(operation: Operation, fixed: set[Value]) -> bool:
    """Steps share the scores of their picks only if nothing but the random words changes."""
    if operation.name != "keyrng_rows":
        return False
    is_random = operation.equation.params["request"].operation.is_random
    return not (is_random and fixed.issuperset(operation.inputs[2:]))


def steps_that_fit(ahead: list[Operation], kept: set[Value], fixed: set[Value]) -> int:
    """How many can be drawn at once, by the most that is alive at one time if XLA fuses nothing."""
    alive, most = kept, sum(_bytes_of(value.aval) for value in kept)
    for operation in reversed(ahead):
        if not fixed.issuperset(operation.outputs):
            touched = {*operation.inputs, *operation.outputs}
            counted = touched if _copies_scores(operation, fixed) else touched - fixed
            most = max(most, sum(_bytes_of(value.aval) for value in alive | counted))
        alive = alive.difference(operation.outputs) | set(operation.inputs) - fixed | kept
    return MOST_BYTES // max(most, 1)


def may_unroll(rest: list[Operation], unroll: int) -> bool:
    """With their draws at hand, XLA holds the arrays of all unrolled steps at one time."""
    equations = all_equations([operation.equation for operation in rest])
    made = sum(_bytes_of(value.aval) for each in equations for value in each.outvars)
    return unroll * made <= MOST_BYTES // 8
