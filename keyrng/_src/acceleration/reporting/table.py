"""The rows of a report, as text and as HTML."""

import contextlib
import html
import os
from typing import NamedTuple

_COLUMNS = ("where", "sampler", "shape", "served by", "why, and what to change")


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
        self._shapes: dict[Row, dict[tuple, None]] = {}
        self.notes: list[str] = []

    def add(self, row: Row) -> None:
        """Rows that differ only in their shapes become one."""
        self._shapes.setdefault(row._replace(shapes=()), {}).update(dict.fromkeys(row.shapes))

    @property
    def rows(self) -> list[Row]:
        """The places, in the order in which they were compiled."""
        return [row._replace(shapes=tuple(shapes)) for row, shapes in self._shapes.items()]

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
        empty = "No draw was seen." if self.notes else "Nothing drew random numbers."
        return "\n".join([*(lines if self.rows else [empty]), *self.notes])

    def _repr_html_(self) -> str:
        def line(cells: tuple[str, ...], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        rows = "".join([line(_COLUMNS, "th"), *(line(cells, "td") for cells in self._cells())])
        return f"<table>{rows}</table>" + "".join(
            f"<p>{html.escape(note)}</p>" for note in self.notes
        )


def _short(path: str) -> str:
    path = path.rpartition(f"site-packages{os.sep}")[2]
    # The program may have removed its working directory.
    with contextlib.suppress(OSError):
        return path.removeprefix(os.getcwd() + os.sep)
    return path
