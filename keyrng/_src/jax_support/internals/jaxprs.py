"""Traced programs, read and changed in the same way on every JAX version."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import jax
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from keyrng._src.jax_support.features import Feature

_CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "eval_jaxpr": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


def opened(closed: ClosedJaxpr) -> Jaxpr:
    """The program without its constants. From JAX 0.12 on, the two classes are one."""
    return closed if type(closed) is Jaxpr else closed.jaxpr


def with_equations(closed: ClosedJaxpr, equations: list[JaxprEqn]) -> ClosedJaxpr:
    """The same inputs, constants and outputs round other equations."""
    jaxpr = opened(closed).replace(eqns=equations)
    return jaxpr if type(closed) is Jaxpr else ClosedJaxpr(jaxpr, closed.consts)


def inner_programs(equation: JaxprEqn) -> Iterator[ClosedJaxpr]:
    """The bodies, branches and called functions among an equation's parameters."""
    for value in equation.params.values():
        for each in value if type(value) is tuple else [value]:
            if isinstance(each, Jaxpr | ClosedJaxpr):
                yield cast(ClosedJaxpr, each)


def all_equations(equations: Sequence[JaxprEqn]) -> Iterator[JaxprEqn]:
    """These equations and all within them. A program that is called twice is read once."""
    waiting, seen = [equations], set()
    while waiting:
        for equation in waiting.pop():
            yield equation
            for program in inner_programs(equation):
                if id(program) not in seen:
                    seen.add(id(program))
                    waiting.append(program.eqns)


def has_own_placement(equation: JaxprEqn) -> bool:
    """Whether the user has told XLA where or how to run this equation."""
    return bool(equation.ctx.xla_metadata or getattr(equation.ctx, "compute_type", None))


def called_parameter(equation: JaxprEqn) -> str | None:
    """For a call that does nothing but run a program, the parameter that holds the program."""
    name, parameters = _CALLS.get(equation.primitive.name), equation.params
    if name not in parameters or has_own_placement(equation):
        return None
    shardings = [*parameters.get("in_shardings", ()), *parameters.get("out_shardings", ())]
    layouts = [*parameters.get("in_layouts", ()), *parameters.get("out_layouts", ())]
    is_placed = any(layouts) or any(isinstance(each, jax.sharding.Sharding) for each in shardings)
    return None if is_placed else name


def bind_again(equation: JaxprEqn, arguments: Sequence[Any], callers: Sequence[JaxprEqn]) -> list:
    """The equation's results, under the settings and the names that it was traced with."""
    names = source_info_util.current_name_stack()
    for each in (*callers, equation):
        names += each.source_info.name_stack
    source = source_info_util.user_context(equation.source_info.traceback, name_stack=names)
    with source, equation.ctx.manager:
        parameters = equation.primitive.get_bind_params(equation.params)
        results = equation.primitive.bind(*arguments, **parameters)
    return results if equation.primitive.multiple_results else [results]


class Scan(NamedTuple):
    """The parameters of `scan`."""

    body: ClosedJaxpr
    length: int
    is_reversed: bool
    unroll: int
    fixed: int
    carried: int


def read_scan(parameters: dict[str, Any]) -> Scan | None:
    """The scan, or None if its parameters have a form that is not known."""
    common = "jaxpr", "length", "reverse", "unroll"
    if parameters.keys() == {*common, "num_consts", "num_carry"}:
        counts = [parameters["num_consts"], parameters["num_carry"]]
    elif parameters.keys() == {*common, "ft_in", "ft_out"}:
        groups = parameters["ft_in"].update(parameters["jaxpr"].in_avals).unpack()
        counts = [len(list(group)) for group in groups][:2]
    else:
        return None
    return Scan(*(parameters[name] for name in common), *counts)


def _can_read_programs(_: Feature) -> bool:
    def loop(x: jax.Array) -> jax.Array:
        return jax.lax.while_loop(lambda x: x, jax.jit(jax.lax.bitwise_not), x)

    with jax.disable_jit(False):
        (equation,) = jax.make_jaxpr(loop)(True).eqns
    test, body = equation.params["cond_jaxpr"], equation.params["body_jaxpr"]
    (call,) = with_equations(body, [each.replace() for each in body.eqns]).eqns
    return not test.eqns and called_parameter(call) is not None


PROGRAMS = Feature("reading traced programs", _can_read_programs)
"""Whether the functions here fit this JAX. Loops and the report ask before they use any."""
