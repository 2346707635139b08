"""Draws the random numbers of a `scan` many steps ahead, and leaves a loop with no generator in it.

The scan is rewritten as it is lowered, so after `grad` and `vmap`. `plan.py` finds what can move,
and `chunks.py` builds the loops that replace it.
"""

import functools
from typing import Any

import jax

from keyrng._src.acceleration.lowering.draw_ahead.chunks import scan_in_chunks
from keyrng._src.acceleration.lowering.draw_ahead.plan import plan_for
from keyrng._src.backends.usage import Server, note_served
from keyrng._src.jax_support.internals.loops import read_scan
from keyrng._src.jax_support.internals.lowering import (
    device_count,
    is_export,
    lower_fun,
    program_platforms,
)


def lower_scan(ctx: Any, *operands: Any, **parameters: Any) -> Any:
    """The lowered results, or None if the loop is best left alone."""
    if is_export(ctx) or device_count(ctx) > 1 or program_platforms(ctx) != ("cpu",):
        return None
    scan = read_scan(parameters)
    plan = scan and plan_for(scan)
    if scan is None or plan is None:
        return None
    for draw in plan.draws:
        if request := draw.equation.params.get("request"):
            note_served(request.site, Server.DRAWN_AHEAD)
    # The body was checked and typed when it was traced, perhaps under other settings than today's.
    with jax.debug_key_reuse(False), jax.enable_x64(plan.is_wide or jax.enable_x64.value):
        return lower_fun(functools.partial(scan_in_chunks, scan, plan))(ctx, *operands)
