"""Loops as JAX traces and lowers them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
from jax._src import core, source_info_util
from jax._src.sharding_impls import UnspecifiedValue

_LOOPS = frozenset({"scan", "fori_loop", "while_body"})
_COMMON = {"jaxpr", "length", "reverse", "unroll"}
_CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "eval_jaxpr": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


def is_in_loop() -> bool:
    """Whether this thread is tracing the body of a `scan`, a `fori_loop` or a `while_loop`."""
    trace = core.trace_ctx.trace
    while trace is not None:
        frame = getattr(trace, "frame", None)
        if frame is not None and getattr(frame.debug_info, "traced_for", None) in _LOOPS:
            return True
        trace = getattr(trace, "parent_trace", None)
    return False


@dataclass(eq=False)
class Value:
    """One array of a loop's body."""

    aval: Any
    constant: Any = None


@dataclass(eq=False)
class Operation:
    """One equation of a loop's body."""

    equation: Any
    inputs: list[Value]
    outputs: list[Value]

    def run(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """Bind the primitive again, with the settings and the source that it was traced with."""
        equation, source = self.equation, self.equation.source_info
        names = source_info_util.current_name_stack() + source.name_stack
        with (
            source_info_util.user_context(source.traceback, name_stack=names),
            equation.ctx.manager,
        ):
            parameters = equation.primitive.get_bind_params(equation.params)
            results = equation.primitive.bind(*arguments, **parameters)
        return results if equation.primitive.multiple_results else [results]


@dataclass
class Body:
    """A step of a scan, as a flat list of operations."""

    fixed: list[Value]
    carried: list[Value]
    scanned: list[Value]
    operations: list[Operation] = field(default_factory=list)
    next_carried: list[Value] = field(default_factory=list)
    stacked: list[Value] = field(default_factory=list)


class Scan(NamedTuple):
    """The parameters of `scan`, whatever the JAX version."""

    jaxpr: Any
    length: int
    is_reversed: bool
    unroll: int
    fixed: int
    carried: int


def read_scan(parameters: dict[str, Any]) -> Scan | None:
    """The scan, or None if its parameters have a form that is not known."""
    further = parameters.keys() - _COMMON
    if further == {"num_consts", "num_carry"}:
        counts = [parameters["num_consts"], parameters["num_carry"]]
    elif further == {"ft_in", "ft_out"}:
        groups = parameters["ft_in"].update(parameters["jaxpr"].in_avals).unpack()
        counts = [len(list(group)) for group in groups][:2]
    else:
        return None
    return Scan(*(parameters[name] for name in ("jaxpr", "length", "reverse", "unroll")), *counts)


def called_jaxpr(equation: Any) -> Any:
    """The closed jaxpr of a call that does nothing but run it, or else None."""
    parameters = equation.params
    placed = [*parameters.get("in_shardings", ()), *parameters.get("out_shardings", ())]
    is_plain = all(isinstance(each, UnspecifiedValue) for each in placed)
    is_plain &= not any([*parameters.get("in_layouts", ()), *parameters.get("out_layouts", ())])
    name = _CALLS.get(equation.primitive.name)
    return parameters.get(name) if is_plain and not has_own_placement(equation) else None


def has_own_placement(equation: Any) -> bool:
    """Whether the user has told XLA where or how to run this equation."""
    return bool(equation.ctx.xla_metadata or getattr(equation.ctx, "compute_type", None))


def leaf_equations(equation: Any) -> Iterable[Any]:
    """The equation itself or, for a plain call, all that it comes down to."""
    called = called_jaxpr(equation)
    if called is None:
        return [equation]
    return (leaf for inner in called.jaxpr.eqns for leaf in leaf_equations(inner))


def flat_body(scan: Scan, is_opened: Callable[[Any], bool]) -> Body:
    """The scan's body, with the plain calls for which `is_opened(equation)` written out."""
    inputs = [Value(aval) for aval in scan.jaxpr.in_avals]
    state_end = scan.fixed + scan.carried
    body = Body(inputs[: scan.fixed], inputs[scan.fixed : state_end], inputs[state_end:])

    def write_out(closed: Any, arguments: list[Value]) -> list[Value]:
        jaxpr = closed.jaxpr
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        for variable, constant in zip(jaxpr.constvars, closed.consts, strict=True):
            values[variable] = Value(variable.aval, constant)

        def read(atom: Any) -> Value:
            return Value(atom.aval, atom.val) if isinstance(atom, core.Literal) else values[atom]

        for equation in jaxpr.eqns:
            operands, called = list(map(read, equation.invars)), called_jaxpr(equation)
            if called is not None and is_opened(equation):
                results = write_out(called, operands)
            else:
                results = [Value(variable.aval) for variable in equation.outvars]
                body.operations.append(Operation(equation, operands, results))
            values.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    outputs = write_out(scan.jaxpr, inputs)
    body.next_carried, body.stacked = outputs[: scan.carried], outputs[scan.carried :]
    return body


def fuses_moderate_loops() -> bool:
    """Whether XLA compiles a moderate CPU loop into one function, unless it calls a kernel."""
    return jax.__version_info__ >= (0, 12)
