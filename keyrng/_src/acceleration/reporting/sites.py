"""Which line of a program a draw comes from, by the stacks that JAX records as it traces."""

import contextlib
import os
import sys
import sysconfig
from collections.abc import Sequence
from typing import NamedTuple

import jax
from jax.extend.core import JaxprEqn

from keyrng._src import acceleration
from keyrng._src.acceleration.marks import read_mark
from keyrng._src.jax_support.internals.programs import Frame, frames_of, scopes_of

_ROOMS = os.path.dirname(acceleration.__file__)
_PATCHES = os.path.join(_ROOMS, "patching")
_KEYRNG = os.path.dirname(os.path.dirname(_ROOMS)) + os.sep
_JAX = os.path.dirname(jax.__file__) + os.sep
_JAX_SAMPLERS = os.path.join(_JAX, "_src", "random")
_INSIDE = (_KEYRNG, _JAX, contextlib.__file__)
_INSTALLED = (*(sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib")), "<frozen")


class Site(NamedTuple):
    """A call of a sampler, by the innermost line outside JAX and keyrng."""

    file: str
    line: int
    sampler: str
    called_from: str
    """If that line is an installed library's, the innermost one that is not, as `file:line`."""


class Origin(NamedTuple):
    """All that the stacks and scopes tell of one draw."""

    site: Site
    call: JaxprEqn | None
    """The equation that the sampler put into its caller's program, or None if it ran eagerly."""
    is_jaxs: bool
    """Whether the program called one of JAX's own functions."""
    fallback: str
    """The name of the `Reason` for which a patch left the call to the original."""
    is_own: bool
    """Whether the program itself holds the line, and not whoever runs the program."""


def _is_sampler(frame: Frame) -> bool:
    if frame.file.startswith(_JAX_SAMPLERS):
        return not frame.function.startswith("_") and hasattr(jax.random, frame.function)
    is_keyrngs = frame.file.startswith(_KEYRNG) and frame.function in sys.modules["keyrng"].__all__
    return is_keyrngs or frame.file.startswith(_PATCHES)


def origin_of(path: Sequence[JaxprEqn]) -> Origin:
    """Where the last of these nested equations comes from, in the program that is being run."""
    holders = [*reversed(path), None]
    stack = [(frame, holder) for holder in holders for frame in frames_of(holder)]
    # Whatever runs inside a patch belongs to the call of that patch.
    patched = [at for at, (frame, _) in enumerate(stack) if frame.file.startswith(_PATCHES)]
    outside = (
        at
        for at in range(max(patched, default=0), len(stack))
        if not stack[at][0].file.startswith(_INSIDE)
    )
    at = next(outside, len(stack) - 1)
    caller, holder = stack[at]
    samplers = [(frame, call) for frame, call in stack[:at] if _is_sampler(frame)]
    sampler, call = (
        samplers[-1] if samplers else (Frame(_JAX, 0, path[-1].primitive.name), path[-1])
    )

    scopes = (scope for each in reversed(holders) for scope in scopes_of(each))
    marks = list(filter(None, map(read_mark, scopes)))
    fallback = next((reason for _, reason in marks if reason), "")
    own = (frame for frame, _ in stack[at:] if not frame.file.startswith((*_INSTALLED, *_INSIDE)))
    user = next(own, caller)
    called_from = "" if user is caller else f"{user.file}:{user.line}"
    site = Site(caller.file, caller.line, marks[0][0] if marks else sampler.function, called_from)
    return Origin(site, call, sampler.file.startswith(_JAX), fallback, holder is not None)
