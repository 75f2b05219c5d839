"""Long tables. Their two ends show how they are laid out, and NumPy reads what lies between.

That middle must be plain, so that it could not have changed any decision. If it is not, or anything
is wrong, the table is left to be read cell by cell, which also words the error.
"""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from normscope.files.tables.cells import SPECIAL, decimal_mark, is_text, values_of
from normscope.files.tables.layout import ROW_NAMES, TEXT, Table, table_in
from normscope.files.tables.rows import is_comment, numbered_lines, rows_of
from normscope.files.tables.totals import TOTAL
from normscope.formats import Array
from normscope.running.cancelling import cancellable

_END = 1 << 14
"""The characters that are taken at each end of a file, grown to whole lines."""
_PIECE = 1 << 19
"""The characters in a piece of the middle, grown to whole lines."""
_FIRST_LINES = 5


def read_in_bulk(text: str) -> tuple[Table, Array] | None:
    """Return the table of the two ends, and all values; None unless it is long and plain."""
    start = _next_line(text, _END)
    for _ in range(_FIRST_LINES):
        start = _next_line(text, start)
    stop = text.rfind("\n", 0, max(len(text) - _END, 0)) + 1
    try:
        return _read(text, start, stop) if start < stop else None
    except ValueError:
        return None


def _read(text: str, start: int, stop: int) -> tuple[Table, Array] | None:
    resumed = text.count("\n", 0, stop) + 1
    ends = numbered_lines(text[: start - 1]), numbered_lines(text[stop:], resumed)
    rows, delimiter = rows_of(itertools.chain(*ends))
    table = table_in(rows)
    before = sum(row.line < resumed for row in table.rows)
    if before < 2:
        return None
    point = decimal_mark(table.rows)
    of_ends = values_of(table.rows, point)
    middle = _Middle(table, delimiter, point)
    pieces = map(middle.values_in, cancellable(_pieces(text, start, stop)))
    return table, np.concatenate([of_ends[:before], *pieces, of_ends[before:]])


def _next_line(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)


def _pieces(text: str, start: int, stop: int) -> Iterator[str]:
    while start < stop:
        end = min(_next_line(text, start + _PIECE), stop)
        if not (piece := text[start:end]).isspace():
            yield piece
        start = end


class _Middle:
    """Reads lines like those at a table's ends, and raises `ValueError` for any other."""

    def __init__(self, table: Table, delimiter: str, point: str) -> None:
        self._delimiter = delimiter
        self._point = point
        self._width = len(table.rows[0].cells) + len(table.unused)
        self._kept = [column for column in range(self._width) if column not in table.unused]
        self._checks: dict[int | str, Callable[[str], float]] = {
            column: functools.partial(_unused, kind) for column, kind in table.unused.items()
        }

    def values_in(self, piece: str) -> Array:
        if self._point == ",":
            if "." in piece or self._delimiter == ",":
                raise ValueError
            piece = piece.replace(",", ".")
        lines = [each for each in piece.split("\n") if each]
        if f"{self._delimiter}\n" in piece:
            lines = [line.removesuffix(self._delimiter) for line in lines]
        values = np.loadtxt(
            lines,
            delimiter=self._delimiter.strip(" ") or None,
            comments=None,
            quotechar='"',
            converters=self._checks or None,
            ndmin=2,
        )
        if values.shape != (len(lines), self._width):
            raise ValueError
        return values[:, self._kept] if self._checks else values


@functools.lru_cache(1024)
def _unused(kind: str, cell: str) -> float:
    """Check a cell of a column that is left out."""
    cell = cell.strip()
    if kind == TEXT:
        fits = not cell or is_text(cell) or bool(SPECIAL.fullmatch(cell))
    else:
        fits = kind == ROW_NAMES or not cell
    if not fits or is_comment(cell) or TOTAL.fullmatch(cell):
        raise ValueError
    return 0.0
