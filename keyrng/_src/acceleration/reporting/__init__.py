"""A table of the places where a program drew, and of who served each."""

import contextlib
import html
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax

from keyrng._src.acceleration import patching
from keyrng._src.backends import usage
from keyrng._src.backends.usage import Server, Site, Usage
from keyrng._src.jax_support.internals.samplers import watch_jax_samplers

_COLUMNS = ("where", "sampler", "shape", "served by", "why, and what to change")
_OFF = "keyrng's samplers are off; call keyrng.accelerate(samplers=True)"
_TAKEN_EARLIER = "the function was taken before accelerate; call accelerate first"


class Row(NamedTuple):
    """One place that drew."""

    file: str
    line: int
    sampler: str
    called_from: str
    shapes: tuple[tuple, ...]
    served_by: str
    reason: str


class Report:
    """What `keyrng.report` has gathered. Print it, or read its `rows` and `notes`."""

    def __init__(self) -> None:
        self._log: dict[Site, Usage] = {}
        self.notes: list[str] = []

    @property
    def rows(self) -> list[Row]:
        """The places, in the order in which they were traced."""
        rows = []
        for site, seen in self._log.items():
            # A draw that was traced but never compiled has no server.
            if server := next((each for each in Server if each in seen.servers), None):
                rows.append(Row(*site, tuple(seen.shapes), server.value, seen.servers[server]))
        return rows

    def _cells(self) -> list[tuple[str, ...]]:
        cells: list[tuple[str, ...]] = []
        for row in self.rows:
            where = f"{_short(row.file)}:{row.line}"
            where = f"{_short(row.called_from)}, through {where}" if row.called_from else where
            shapes = ", ".join(map(str, row.shapes[:3])) + ", ..." * (len(row.shapes) > 3)
            cells.append((where, row.sampler, shapes, row.served_by, row.reason))
        return cells

    def __repr__(self) -> str:
        table = [_COLUMNS, *self._cells()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return "\n".join([*(lines if self.rows else ["Nothing drew random numbers."]), *self.notes])

    def _repr_html_(self) -> str:
        def line(cells: tuple[str, ...], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        rows = "".join([line(_COLUMNS, "th"), *(line(cells, "td") for cells in self._cells())])
        return f"<table>{rows}</table>" + "".join(
            f"<p>{html.escape(note)}</p>" for note in self.notes
        )


def _short(path: str) -> str:
    return path.rpartition(f"site-packages{os.sep}")[2].removeprefix(os.getcwd() + os.sep)


def _note_jax_sampler(name: str, shape: Any) -> None:
    if name in patching.SAMPLER_NAMES and usage.needs_site():
        site = usage.site_of_call(name)
        usage.note_served(site, Server.JAX, _TAKEN_EARLIER if patching.is_enabled() else _OFF)
        if isinstance(shape, tuple | list):
            usage.note_shape(site, tuple(shape))


@contextlib.contextmanager
def report() -> Iterator[Report]:
    """List each place that draws inside a `with` block, and who serves it.

    A draw is served by a kernel, by jnp, by drawing ahead, or by JAX's or a library's own function.
    For the last two the report gives the reason, and what to change. It is gathered while JAX
    traces and compiles, so the compiled program is the same. Opening it clears JAX's caches, so
    that functions which were compiled earlier are listed too.

    Returns:
        A context manager for the report, which prints as a table. Its `rows` have the fields
        `file`, `line`, `sampler`, `called_from`, `shapes`, `served_by` and `reason`.

    Examples:
        >>> with keyrng.report() as drawn:
        ...     noise = keyrng.normal(keyrng.key(0), (4,))
        >>> [(row.sampler, row.shapes, row.served_by) for row in drawn.rows]
        [('normal', ((4,),), 'jnp')]
    """
    gathered = Report()
    jax.clear_caches()
    usage.logs.append(gathered._log)
    watch_jax_samplers(_note_jax_sampler)
    try:
        yield gathered
    finally:
        usage.logs[:] = [log for log in usage.logs if log is not gathered._log]
        if not usage.logs:
            watch_jax_samplers(None)
        gathered.notes += patching.notes()
