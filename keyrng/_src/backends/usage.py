"""Where a program draws, and who serves each draw. It is gathered only while a report is open."""

import contextlib
import enum
import os
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

import jax

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_INSIDE = (_PACKAGE, os.path.dirname(jax.__file__) + os.sep, contextlib.__file__)
_INSTALLED = (*(sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib")), "<frozen")


class Server(enum.Enum):
    """Who computes a draw. Where several take part, the first of them is named."""

    LIBRARY = "the library's own code"
    JAX = "JAX's own function"
    DRAWN_AHEAD = "drawn ahead"
    KERNEL = "kernel"
    JNP = "jnp"


class Site(NamedTuple):
    """A call of a sampler, by the innermost line outside JAX and keyrng."""

    file: str
    line: int
    sampler: str
    called_from: str
    """If that line is an installed library's, the innermost one that is not, as `file:line`."""


@dataclass
class Usage:
    """What has been seen of one site."""

    shapes: dict[tuple, None] = field(default_factory=dict)
    servers: dict[Server, str] = field(default_factory=dict)
    """Each with its reason, if it needs one."""


logs: list[dict[Site, Usage]] = []
"""One for each open report."""

# A user context is part of jit's cache key, so each site gets a trace of its own.
_site = jax.make_user_context(None)
_NOWHERE = Site("", 0, "", "")


def unreported() -> contextlib.AbstractContextManager:
    """A context for tracing what will never run."""
    return _site(_NOWHERE) if logs else contextlib.nullcontext()


def current_site() -> Site | None:
    """The call that is being traced, if a report is open."""
    return _site.value


def site_of_call(sampler: str) -> Site:
    """Where this sampler is called. If one of keyrng's functions calls it, that one counts."""
    frame: FrameType = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_INSIDE) and frame.f_back:
        name = frame.f_code.co_name
        if frame.f_code.co_filename.startswith(_PACKAGE) and name in sys.modules["keyrng"].__all__:
            sampler = name
        frame = frame.f_back
    own: FrameType | None = frame
    while own and own.f_code.co_filename.startswith((*_INSTALLED, *_INSIDE)):
        own = own.f_back
    called_from = f"{own.f_code.co_filename}:{own.f_lineno}" if own and own is not frame else ""
    return Site(frame.f_code.co_filename, frame.f_lineno, sampler, called_from)


def needs_site() -> bool:
    """Whether a report is open, and no caller has named the site yet."""
    return bool(logs) and _site.value is None


def call_at_site(sampler: str, draw: Any, /, *arguments: Any, **named: Any) -> Any:
    """`draw(*arguments, **named)`, with all that it traces put down to the calling line."""
    site = site_of_call(sampler)
    with _site(site):
        values = draw(*arguments, **named)
    for leaf in jax.tree.leaves(values)[:1]:
        note_shape(site, jax.numpy.shape(leaf))
    return values


def _usages(site: Site | None) -> Iterator[Usage]:
    return (log.setdefault(site, Usage()) for log in logs if site not in (None, _NOWHERE))


def note_shape(site: Site, shape: tuple) -> None:
    """Record the shape of a call's result."""
    for usage in _usages(site):
        usage.shapes[shape] = None


def note_served(site: Site | None, server: Server, reason: str = "") -> None:
    """Record who computes a draw."""
    for usage in _usages(site):
        usage.servers[server] = reason
