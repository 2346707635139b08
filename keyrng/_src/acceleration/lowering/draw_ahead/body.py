"""A step of a scan as a flat list of operations."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var

from keyrng._src.jax_support.internals.jaxprs import Scan, called_parameter
from keyrng._src.jax_support.internals.types import ArrayType, type_of


@dataclass(eq=False)
class Value:
    """One array of a step."""

    aval: ArrayType
    constant: Any = None
    depth: float = math.inf
    """Inside how many calls a constant was written."""


@dataclass(eq=False)
class Operation:
    """One equation of a step."""

    equation: JaxprEqn
    inputs: list[Value]
    outputs: list[Value]
    callers: tuple[JaxprEqn, ...]
    """The calls that it was written out of, outermost first."""

    @property
    def name(self) -> str:
        """The primitive's."""
        return self.equation.primitive.name


@dataclass
class Body:
    """A step's inputs, operations and results."""

    fixed: list[Value]
    carried: list[Value]
    scanned: list[Value]
    operations: list[Operation] = field(default_factory=list)
    next_carried: list[Value] = field(default_factory=list)
    stacked: list[Value] = field(default_factory=list)

    @property
    def values(self) -> list[Value]:
        """Every array that the step reads or makes."""
        own = (value for each in self.operations for value in (*each.inputs, *each.outputs))
        return [*self.fixed, *self.carried, *self.scanned, *self.stacked, *own]


def flat_body(scan: Scan, is_opened: Callable[[ClosedJaxpr], bool]) -> Body:
    """The scan's body, with the plain calls of programs that are `is_opened` written out."""
    inputs = [Value(aval) for aval in scan.body.in_avals]
    state_end = scan.fixed + scan.carried
    body = Body(inputs[: scan.fixed], inputs[scan.fixed : state_end], inputs[state_end:])

    def write_out(program: ClosedJaxpr, arguments: list[Value], *callers: JaxprEqn) -> list[Value]:
        values = dict(zip(program.invars, arguments, strict=True))
        for variable, constant in zip(program.constvars, program.consts, strict=True):
            values[variable] = Value(type_of(variable), constant, len(callers))

        def read(atom: Var | Literal) -> Value:
            if isinstance(atom, Literal):
                return Value(type_of(atom), atom.val, len(callers))
            return values[atom]

        for equation in program.eqns:
            operands, called = list(map(read, equation.invars)), called_parameter(equation)
            if called and is_opened(equation.params[called]):
                results = write_out(equation.params[called], operands, *callers, equation)
            else:
                results = [Value(type_of(variable)) for variable in equation.outvars]
                body.operations.append(Operation(equation, operands, results, callers))
            values.update(zip(equation.outvars, results, strict=True))
        return list(map(read, program.outvars))

    outputs = write_out(scan.body, inputs)
    body.next_carried, body.stacked = outputs[: scan.carried], outputs[scan.carried :]
    return body


def needed_for(
    results: Iterable[Value], operations: Sequence[Operation], given: Collection[Value] = ()
) -> list[Operation]:
    """The operations that the results come from, back to the given values."""
    wanted, needed = set(results).difference(given), []
    for operation in reversed(operations):
        if not wanted.isdisjoint(operation.outputs):
            wanted.update(value for value in operation.inputs if value not in given)
            needed.append(operation)
    return needed[::-1]
