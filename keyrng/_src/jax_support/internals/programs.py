"""The one seam of the report: it sees each program as JAX lowers or looks it up."""

import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, JaxprEqn
from jax.interpreters import partial_eval

from keyrng._src.jax_support.features import Feature
from keyrng._src.jax_support.internals.jaxprs import PROGRAMS, opened


class Frame(NamedTuple):
    """One call on a Python stack."""

    file: str
    line: int
    function: str


class Program(NamedTuple):
    """What JAX is about to compile or run."""

    traced: ClosedJaxpr
    platforms: tuple[str, ...]
    devices: int
    is_export: bool


def frames_of(equation: JaxprEqn | None) -> Iterator[Frame]:
    """The calls that led to an equation, innermost first, or with None to this very call.

    They end where the tracing of the equation's program began. JAX reuses a trace, so the frames
    beyond may be those of an earlier caller.
    """
    if equation is None:
        stack = traceback.walk_stack(sys._getframe())
        yield from (Frame(f.f_code.co_filename, line, f.f_code.co_name) for f, line in stack)
        return
    if equation.source_info.traceback is None:
        return
    for each in equation.source_info.traceback.frames:
        name = each.function_name.rpartition(".")[2]
        if (
            name.startswith("trace_to_jaxpr")
            and os.path.basename(each.file_name) == "partial_eval.py"
        ):
            return
        yield Frame(each.file_name, each.line_num, name)


def scopes_of(equation: JaxprEqn | None) -> list[str]:
    """The names of the scopes round an equation, or round this call, outermost first."""
    names = equation.source_info.name_stack if equation else source_info_util.current_name_stack()
    return [scope.name for scope in names.stack]


def live_equations(program: Program) -> list[JaxprEqn]:
    """Those that JAX does not drop as unused."""
    jaxpr = opened(program.traced)
    return partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars), instantiate=True)[0].eqns


def _read(traced: ClosedJaxpr, lowered: Any, options: dict[str, Any]) -> Program:
    devices, is_export = (
        lowered.compile_args["num_devices"],
        options["lowering_parameters"].for_export,
    )
    return Program(traced, tuple(lowered._platforms), devices, is_export)


def _sees_programs(_: Feature) -> bool:
    def scoped(x: jax.Array) -> jax.Array:
        with jax.named_scope("probe"):
            return -x

    seen: list[Program] = []
    _watch(lambda program: bool(seen.append(program)))  # type: ignore[func-returns-value]
    try:
        jax.jit(scoped).trace(1).lower(lowering_platforms=("cpu",))
    finally:
        _watch(None)
    equation = live_equations(seen[0])[0]
    functions = {frame.function for frame in frames_of(equation)}
    is_cut = "scoped" in functions and "_sees_programs" not in functions
    return is_cut and scopes_of(equation) == ["probe"] and PROGRAMS.works()


REPORT = Feature(
    "the report",
    _sees_programs,
    module="jax._src.pjit",
    lower="jax._src.pjit:_pjit_lower",
    shortcut="jax._src.pjit:_get_fastpath_data",
)
_latest = threading.local()


def watch_programs(seen: Callable[[Program], bool] | None) -> None:
    """Call `seen(program)` for each program, or with None end the watch.

    If `seen` returns True, it is also called each later time that the program runs.
    """
    if REPORT.works():
        _watch(seen)


def _watch(seen: Callable[[Program], bool] | None) -> None:
    def lower(traced: ClosedJaxpr, *arguments: Any, **options: Any) -> Any:
        lowered = REPORT.lower(traced, *arguments, **options)
        _latest.is_wanted_again = seen and seen(_read(traced, lowered, options))
        return lowered

    def shortcut(*arguments: Any, **options: Any) -> Any:
        # With this, JAX's later calls would go to the executable without passing through Python.
        is_wanted_again = getattr(_latest, "is_wanted_again", False)
        return None if is_wanted_again else REPORT.shortcut(*arguments, **options)

    REPORT.module._pjit_lower = lower if seen else REPORT.lower
    REPORT.module._get_fastpath_data = shortcut if seen else REPORT.shortcut
