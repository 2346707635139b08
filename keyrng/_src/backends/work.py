"""How long XLA's own code takes on a CPU, roughly, in operations on one vector of eight words."""

import math
from collections.abc import Callable, Iterable

from jax.extend.core import JaxprEqn

from keyrng._src.arguments import static_size
from keyrng._src.jax_support.internals.jaxprs import inner_programs

LANES = 8
_FUNCTIONS = frozenset("cos erf erf_inv erfc exp expm1 lgamma log log1p pow sin tan tanh".split())  # noqa: SIM905
_FUNCTION_WORK = 25
# These compute nothing, or only move the rows of a scan.
_FREE = frozenset(
    """
    broadcast_in_dim dynamic_slice dynamic_update_slice optimization_barrier random_unwrap
    random_wrap reshape scatter slice squeeze stop_gradient unstack
    """.split()  # noqa: SIM905
)
_LIKELY_TRIPS = 4
RARE = 1 / 256
"""The share of steps in which a branch is counted as taken, if another one is cheaper."""


def vectors_in(shape: tuple) -> float:
    """How many vectors an array fills."""
    size = static_size(shape)
    return math.inf if size is None else -(-size // LANES)


def plain_work(equation: JaxprEqn) -> float:
    """The work of an equation that holds no program."""
    name = equation.primitive.name
    if name in _FREE:
        return 0
    read = equation.invars if name.startswith(("reduce_", "arg", "dot_")) else equation.outvars
    vectors = max((vectors_in(getattr(value.aval, "shape", ())) for value in read), default=0)
    return vectors * (_FUNCTION_WORK if name in _FUNCTIONS else 1)


def total_work(
    equations: Iterable[JaxprEqn], work_of: Callable[[JaxprEqn], float] = plain_work
) -> float:
    """The sum of `work_of` over all that these equations run, through calls, loops and branches."""
    totals: dict[int, float] = {}

    def of_equation(equation: JaxprEqn) -> float:
        programs = list(inner_programs(equation))
        for program in programs:
            if id(program) not in totals:
                totals[id(program)] = sum(map(of_equation, program.eqns))
        inner, name = [totals[id(program)] for program in programs], equation.primitive.name
        if name == "cond":
            return max(min(inner), RARE * max(inner))
        if name in ("scan", "while"):
            trips = equation.params.get("length")
            return sum(inner) * (trips or 1 if isinstance(trips, int) else _LIKELY_TRIPS)
        return sum(inner) if programs else work_of(equation)

    return sum(map(of_equation, equations))
