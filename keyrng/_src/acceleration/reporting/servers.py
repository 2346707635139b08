"""Goes through a traced program, and asks the rules that lower it who serves each draw."""

import enum
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jax.extend.core import JaxprEqn

from keyrng._src.acceleration.lowering.draw_ahead import flag_against_scans, plan_at
from keyrng._src.acceleration.lowering.draw_ahead.plan import STAYS, Plan, draws_values
from keyrng._src.backends.choice import Enclosure, Place, enclosure_by, why_no_kernel
from keyrng._src.backends.loops import SMALL_LOOPS, prepared
from keyrng._src.backends.task import task_of
from keyrng._src.generators import THREEFRY
from keyrng._src.jax_support.internals.jaxprs import all_equations, inner_programs
from keyrng._src.jax_support.internals.types import type_of
from keyrng._src.keys.jax_primitives import PARAMETERS, why_left_to_jax

_OUTSIDE_JIT = "JAX computes these bits itself outside jit"
_OTHER_GENERATOR = "keyrng lacks the key's generator; use a ThreeFry or keyrng Philox key"
_JAX_ALONE = {
    "random_gamma": "",
    "rng_bit_generator": _OTHER_GENERATOR,
    "threefry2x32": _OUTSIDE_JIT,
    "philox4x32": _OTHER_GENERATOR,
}


class Server(enum.Enum):
    """Who computes a draw. Where several take part, the first of them is named."""

    LIBRARY = "the library's own code"
    JAX = "JAX's own function"
    KERNEL = "kernel"
    JNP = "jnp"
    DRAWN_AHEAD = "drawn ahead"


class Served(NamedTuple):
    """One equation that draws or derives keys."""

    path: tuple[JaxprEqn, ...]
    """The calls and loops round it, and then the equation itself."""
    server: Server
    reason: str
    why_not_ahead: str
    """Empty outside loops."""


def _is_random(equation: JaxprEqn) -> bool:
    name = equation.primitive.name
    return name in PARAMETERS or name in _JAX_ALONE or task_of(equation) is not None


def served_in(
    equations: Sequence[JaxprEqn], place: Place, path: tuple[JaxprEqn, ...] = (), loop: str = ""
) -> Iterator[Served]:
    """Each draw in these equations. `loop` is why the loop round them does not draw ahead."""
    for equation in equations:
        here, name = (*path, equation), equation.primitive.name
        if _is_random(equation):
            yield Served(here, *_server(here, place), loop)
        elif not any(map(_is_random, all_equations([equation]))):
            continue
        elif name == "scan":
            yield from _in_scan(equation, place, here, loop)
        elif name == "while":
            why = flag_against_scans() or "the loop is a while_loop"
            test, body = equation.params["cond_jaxpr"], equation.params["body_jaxpr"]
            body, enclosure = prepared(test.eqns, body, place.devices)
            yield from served_in([*test.eqns, *body.eqns], _within(place, enclosure), here, why)
        else:
            inside = _in_shard_map(equation, place) if name == "shard_map" else place
            for program in inner_programs(equation):
                yield from served_in(program.eqns, inside, here, loop)


def _within(place: Place, enclosure: Enclosure) -> Place:
    return place._replace(enclosure=enclosure) if SMALL_LOOPS.is_on else place


def _in_shard_map(equation: JaxprEqn, place: Place) -> Place:
    manual = [axes for name, axes in equation.params.items() if name.endswith("manual_axes")]
    sizes = (equation.params["mesh"].shape[axis] for axes in manual for axis in axes)
    return place._replace(devices=max(place.devices // math.prod(sizes), 1))


def _in_scan(
    scan: JaxprEqn, place: Place, path: tuple[JaxprEqn, ...], loop: str
) -> Iterator[Served]:
    plan = plan_at(place, [value.aval for value in (*scan.invars, *scan.outvars)], scan.params)
    if isinstance(plan, Plan):
        for operation in plan.ahead:
            if draws_values(operation.equation):
                here = (*path, *operation.callers, operation.equation)
                yield Served(here, Server.DRAWN_AHEAD, "", "")
        for operations, why in (plan.chain, ""), (plan.rest, STAYS):
            inside = _within(place, enclosure_by([each.equation for each in operations]))
            for each in operations:
                yield from served_in([each.equation], inside, (*path, *each.callers), why)
        return
    body, length, unroll = (scan.params[name] for name in ("jaxpr", "length", "unroll"))
    if unroll == 1 or (isinstance(length, int) and 0 < unroll < length):
        body, enclosure = prepared(body.eqns * (unroll - 1), body, place.devices)
        place = _within(place, enclosure)
    yield from served_in(body.eqns, place, path, plan)


def _server(path: tuple[JaxprEqn, ...], place: Place) -> tuple[Server, str]:
    equation, name = path[-1], path[-1].primitive.name
    if any(each.primitive.name == "pallas_call" for each in path):
        return Server.JAX, "the draw is inside a Pallas kernel; call keyrng in the kernel"
    if name == "random_gamma":
        key = type_of(equation.invars[0])
        why = why_left_to_jax("random_split", key, {"shape": ()})
        return (Server.JAX, why) if why else (Server.JNP, "JAX's gamma draws value by value")
    if name in _JAX_ALONE:
        return Server.JAX, _JAX_ALONE[name]
    task = task_of(equation)
    if task is None:
        return Server.JAX, why_left_to_jax(name, type_of(equation.invars[0]), equation.params) or ""
    is_off_cpu = place.is_export or place.platform != "cpu"
    if name in PARAMETERS and is_off_cpu and task.request.generator is THREEFRY:
        return Server.JAX, "the program is being exported, or is not for a CPU"
    why = why_no_kernel(task, place)
    return (Server.JNP, why) if why else (Server.KERNEL, "")
