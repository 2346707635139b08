"""A table of the places where a program drew, and of who served each.

No sampler knows of the report. It reads each program that JAX lowers: `servers.py` finds who serves
each draw, and `sites.py` the line that it comes from.
"""

import contextlib
import weakref
from collections.abc import Iterator, Sequence

import jax
from jax.extend.core import ClosedJaxpr

from keyrng._src.acceleration import patching
from keyrng._src.acceleration.lowering.draw_ahead.plan import draws_values
from keyrng._src.acceleration.reporting.servers import Served, Server, served_in
from keyrng._src.acceleration.reporting.sites import Origin, origin_of
from keyrng._src.acceleration.reporting.table import Report, Row
from keyrng._src.backends.choice import Place
from keyrng._src.backends.task import task_of
from keyrng._src.jax_support.features import stepped_aside
from keyrng._src.jax_support.internals.programs import Program, live_equations, watch_programs

_DERIVATIONS = ("split", "fold_in", "split_like", "random_split", "random_fold_in")
_ON_KEYRNG_BITS = "JAX's method on keyrng's bits"
_TAKEN_EARLIER = "the function was taken before accelerate; call accelerate first"

_open: list[Report] = []
_read: weakref.WeakKeyDictionary[ClosedJaxpr, tuple[Place, list[Served]]] = (
    weakref.WeakKeyDictionary()
)


@contextlib.contextmanager
def gathering() -> Iterator[Report]:
    """A report of the programs that are lowered or run inside the block."""
    report = Report()
    _open.append(report)
    watch_programs(_record)
    jax.clear_caches()
    _read.clear()
    try:
        yield report
    finally:
        _open.remove(report)
        if not _open:
            watch_programs(None)
        report.notes += dict.fromkeys([*stepped_aside.values(), *patching.notes()])


def _record(program: Program) -> bool:
    """Add the program's rows. Returns whether another line could run it, as with an eager draw."""
    place = Place(program.platforms[0], program.platforms, program.devices, program.is_export)
    if _read.get(program.traced, (None,))[0] != place:
        _read[program.traced] = place, list(served_in(live_equations(program), place))
    calls: dict[tuple, list[tuple[Origin, Served]]] = {}
    for served in _read[program.traced][1]:
        origin = origin_of(served.path)
        loops = (id(each) for each in served.path if each.primitive.name in ("scan", "while"))
        call = origin.call if _is_jit(origin) else None
        calls.setdefault((origin.site, id(call), *loops), []).append((origin, served))
    for parts in calls.values():
        if row := _row(program, parts[0][0], [served for _, served in parts]):
            for report in _open:
                report.add(row)
    return not all(origin.is_own for parts in calls.values() for origin, _ in parts)


def _is_jit(origin: Origin) -> bool:
    return origin.call is not None and origin.call.primitive.name == "jit"


def _row(program: Program, origin: Origin, parts: Sequence[Served]) -> Row | None:
    """The row for one call of a sampler. A derivation of keys needs a kernel to get one."""
    sampler = origin.site.sampler
    if sampler not in _DERIVATIONS:
        # The keys that a sampler derives for itself do not say who serves it.
        parts = [each for each in parts if not _derives_keys(each)]
    if not parts:
        return None
    main = min(parts, key=lambda each: list(Server).index(each.server))
    server, reasons = main.server, [main.reason]
    if sampler in _DERIVATIONS and server is not Server.KERNEL:
        return None
    is_jaxs = sampler in patching.SAMPLER_NAMES and origin.is_jaxs
    if origin.fallback:
        reason = patching.Reason[origin.fallback]
        server = Server.JAX if sampler in patching.SAMPLER_NAMES else Server.LIBRARY
        reasons = [f"{reason.cause}; {reason.advice}"]
    elif is_jaxs and patching.is_enabled():
        server, reasons = Server.JAX, [_TAKEN_EARLIER]
    elif is_jaxs and server is not Server.JAX:
        reasons.insert(0, _ON_KEYRNG_BITS)
    if main.why_not_ahead and server in (Server.KERNEL, Server.JNP):
        has_early = any(each.server is Server.DRAWN_AHEAD for each in parts)
        ahead = "only its random words are drawn ahead" if has_early else "not drawn ahead"
        reasons.append(f"{ahead}, as {main.why_not_ahead}")
    if origin.call is None:
        results = program.traced.outvars
    else:
        results = (origin.call if _is_jit(origin) else main.path[-1]).outvars
    shapes = tuple(tuple(result.aval.shape) for result in results[:1])
    return Row(*origin.site, shapes, server.value, "; ".join(filter(None, reasons)))


def _derives_keys(served: Served) -> bool:
    equation = served.path[-1]
    return equation.primitive.name in _DERIVATIONS or (
        task_of(equation) is not None and not draws_values(equation)
    )
