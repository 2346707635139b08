"""Draws the random numbers of a `scan` many steps ahead, and leaves a loop with no generator in it.

The scan is rewritten as it is lowered, so after `grad` and `vmap`. `movable.py` says what can move,
`plan.py` what does, and `chunks.py` builds the loops that replace the scan.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from keyrng._src.acceleration.lowering.draw_ahead.chunks import scan_in_chunks
from keyrng._src.acceleration.lowering.draw_ahead.plan import UNUSUAL_TYPE, Plan, plan_for
from keyrng._src.backends.choice import Place, place_of
from keyrng._src.jax_support.internals.jaxprs import PROGRAMS, bind_again, read_scan
from keyrng._src.jax_support.internals.lowering import Context, Lowered, Override, Rule, lower_fun
from keyrng._src.jax_support.internals.types import is_array_on_device


def flag_against_scans() -> str | None:
    """A sentence on a flag of JAX's that is on, and turns every scan into a `while_loop`."""
    flags = (flag for flag in ("jax_scan3", "jax_partitioning") if getattr(jax.config, flag, False))
    return next((f"the flag {flag} is on" for flag in flags), None)


def plan_at(place: Place, types: Sequence[object], parameters: dict[str, Any]) -> Plan | str:
    """The plan for a scan with these operands and results, or the reason why it is left alone."""
    if not DRAWING_AHEAD.is_on:
        return "acceleration is off" if DRAWING_AHEAD.feature.works() else "JAX has changed"
    if flag := flag_against_scans():
        return flag
    if place.is_export or place.program_platforms != ("cpu",):
        return "the program is being exported, or is not for a CPU"
    if place.devices > 1:
        return "XLA partitions the loop among devices; use shard_map"
    if not all(map(is_array_on_device, types)):
        return UNUSUAL_TYPE
    scan = read_scan(parameters)
    return plan_for(scan) if scan else "the loop has an option that keyrng does not know"


def _lower_scan(
    original: Rule, ctx: Context, *operands: Lowered, **parameters: Any
) -> Sequence[Lowered]:
    plan = plan_at(place_of(ctx, "cpu"), [*ctx.avals_in, *ctx.avals_out], parameters)
    if isinstance(plan, str):
        return original(ctx, *operands, **parameters)
    dtypes = (value.aval.dtype for value in plan.body.values)
    is_wide = any(isinstance(dtype, np.dtype) and dtype.itemsize >= 8 for dtype in dtypes)
    # The body was checked and typed when it was traced, perhaps under other settings than today's.
    with jax.debug_key_reuse(False), jax.enable_x64(is_wide or jax.enable_x64.value):
        return lower_fun(functools.partial(scan_in_chunks, plan))(ctx, *operands)


def _can_rebuild_scans() -> bool:
    def count_down(start: jax.Array) -> jax.Array:
        return jax.lax.scan(lambda x, _: (-x, None), start, length=2, reverse=True)[0]

    with jax.disable_jit(False):
        (equation, *_) = jax.make_jaxpr(count_down)(0).eqns
        # A flag of JAX's may have made another loop of it. The report says so where it matters.
        if equation.primitive.name != "scan":
            return PROGRAMS.works()
        jax.eval_shape(lambda start: bind_again(equation, [start], []), 0)
    scan = read_scan(equation.params)
    is_read = scan is not None and scan[1:] == (2, True, 1, 0, 1)
    return is_read and is_array_on_device(equation.outvars[0].aval) and PROGRAMS.works()


DRAWING_AHEAD = Override("drawing ahead", "scan", _lower_scan, _can_rebuild_scans)
