"""Which rows and columns of a table are data, and what the others are."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from normscope.errors import InputError
from normscope.files.tables.cells import (
    SPECIAL,
    Row,
    is_data,
    is_number,
    is_number_with_unit,
    is_text,
)
from normscope.running.cancelling import cancellable

ROW_NAMES = "row names"
TEXT = "text"
_SAMPLE = 50
_MOST_NAMED = 6
_ROWS_BELOW = 4
"""How many rows decide whether numbers above them are headings."""
_HAS_POINT = re.compile(r"[.,eE]")


class Table(NamedTuple):
    """The rows of a table that hold only data, all of equal length, and words for the rest.

    `unused` says of each column that is left out what it holds; nothing, in an empty margin.
    `labels` has the first text in those columns, by the number of the line.
    """

    rows: list[Row]
    headings: tuple[str, ...]
    left_out: str
    unused: dict[int, str]
    labels: dict[int, str]


def table_in(rows: list[Row]) -> Table:
    filled = [row for row in cancellable(rows) if any(row.cells)]
    text_columns = _text_columns(filled[-_SAMPLE:])
    count = _count_above(filled, text_columns)
    above = filled[:count]
    body = filled[count:]
    if not body:
        raise InputError("it has no rows of numbers")
    width = max(len(row.cells) for row in body)
    header = above[-1].cells if above and len(above[-1].cells) >= len(body[0].cells) else []
    unused = _unused_columns(body, header, text_columns, width)
    kept = [column for column in range(width) if column not in unused]
    last_above = above[-1].line if above else 0
    empty = [row for row in rows if not any(row.cells) and row.line > last_above]
    if width == 1:  # Here a line of one empty cell is a missing value.
        body = sorted(body + [row for row in empty if row.cells])
    between = [row for row in empty if body[0].line < row.line < body[-1].line]
    names = dict(enumerate(header))
    named = {column: names.get(column) or why for column, why in unused.items() if why}
    return Table(
        [_picked(row, kept, width) for row in cancellable(body)],
        tuple(names.get(column, "") for column in kept) if header else (),
        _in_words(above, bool(header), between, named),
        unused,
        {row.line: _label(row, unused) for row in cancellable(body) if any(unused.values())},
    )


def _label(row: Row, unused: dict[int, str]) -> str:
    return next((cell for i, cell in enumerate(row.cells) if i in unused and is_text(cell)), "")


def _text_columns(last_rows: list[Row]) -> set[int]:
    """Return the columns that are mostly text in the rows that look like data."""
    lead: Counter[int] = Counter()
    for row in last_rows:
        if _looks_like_data(row.cells, last_rows[-1].cells):
            for column, cell in enumerate(row.cells):
                lead[column] += is_text(cell) - (is_data(cell) and not SPECIAL.fullmatch(cell))
    return set(+lead)


def _count_above(rows: list[Row], text_columns: set[int]) -> int:
    """Return how many rows are titles and headings."""

    def fits(row: Row) -> bool:
        cells = [cell for i, cell in enumerate(row.cells) if cell and i not in text_columns]
        return bool(cells) and all(map(is_number, cells))

    count = next((i for i, row in enumerate(cancellable(rows)) if fits(row)), len(rows))
    # Under the last heading, a row as full as the table is data with a fault, not a title.
    while count and _looks_like_data(rows[count - 1].cells, rows[-1].cells):
        count -= 1
    if count and len(rows[-1].cells) == 1 and _is_spoilt_number(rows[count - 1].cells):
        count -= 1
    below = rows[count + 1 : count + 1 + _ROWS_BELOW]
    if below and _is_header_of_numbers(rows[count], below, text_columns):
        count += 1
    return count


def _looks_like_data(cells: list[str], last: list[str]) -> bool:
    """Return whether a row is as long as the last one, or has numbers wherever that has."""
    own = {column for column, cell in enumerate(cells) if is_data(cell)}
    usual = {i for i, cell in enumerate(last) if is_data(cell) and not SPECIAL.fullmatch(cell)}
    return bool(own) and (len(cells) == len(last) or own >= usual)


def _is_spoilt_number(cells: list[str]) -> bool:
    """Return whether a row is a lone value such as 12%, which must not be taken for a heading."""
    return len(cells) == 1 and is_number_with_unit(cells[0]) and not any(map(str.isalpha, cells[0]))


def _is_header_of_numbers(first: Row, below: list[Row], text_columns: set[int]) -> bool:
    """Return whether a row is headings such as pandas' 0, 1, 2, judging by what is around it."""
    numbers = {column: cell for column, cell in enumerate(first.cells) if is_number(cell)}
    is_numbered = bool(numbers) and [*numbers.values()] == [*map(str, range(len(numbers)))]
    has_corner = not first.cells[0] and below[0].cells[0] != ""
    if is_numbered and has_corner:
        return True
    columns = numbers.keys() - text_columns
    if not (columns and all(cell.isdigit() for cell in numbers.values())):
        return False
    cells = [[row.cells[i] for row in below if i < len(row.cells)] for i in sorted(columns)]
    has_decimals = [all(map(_is_decimal, (each for each in column if each))) for column in cells]
    if is_numbered and (all(has_decimals) or (any(has_decimals) and len(columns) > 2)):
        return True
    if all(has_decimals) and has_corner and 0 in text_columns:
        return True
    if is_numbered:
        is_doubtful = not _counts_on(cells[0])
    else:
        is_doubtful = all(has_decimals) and 0 in text_columns
    if is_doubtful and len(columns) > 1:
        raise InputError(
            f"line {first.line} has whole numbers that may be headings or data; "
            "write its headings as words, or its numbers with a point"
        )
    return False


def _is_decimal(cell: str) -> bool:
    return bool(_HAS_POINT.search(cell) or SPECIAL.fullmatch(cell))


def _counts_on(column: list[str]) -> bool:
    """Return whether the cells below a 0 go on from it in even steps, as in 0, 5, 10."""
    step = int(column[0]) if column and column[0].isdigit() else 0
    return step > 0 and column == [str(step * place) for place in range(1, len(column) + 1)]


def _unused_columns(
    body: list[Row], header: list[str], text_columns: set[int], width: int
) -> dict[int, str]:
    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in cancellable(body))
    unused = dict.fromkeys(range(margin), "")
    if len(header) == width > margin + 1 and not header[margin] and header[margin + 1]:
        unused[margin] = ROW_NAMES
    for column in sorted(text_columns - unused.keys()):
        cells = {row.cells[column] for row in cancellable(body) if column < len(row.cells)}
        words = [cell for cell in cancellable(cells) if cell and not SPECIAL.fullmatch(cell)]
        if all(map(is_text, cancellable(words))) and not all(map(is_number_with_unit, words)):
            unused[column] = TEXT
    return unused


def _picked(row: Row, kept: list[int], width: int) -> Row:
    if len(row.cells) <= kept[-1]:
        raise InputError(f"line {row.line} has {len(row.cells)} cells, but others have {width}")
    return row if len(kept) == width else Row(row.line, [row.cells[column] for column in kept])


def _in_words(above: list[Row], has_header: bool, empty: list[Row], columns: dict[int, str]) -> str:
    titles, header = (above[:-1], above[-1:]) if has_header else (above, [])
    parts = (
        counted("line", [str(row.line) for row in titles], " (above the table)"),
        counted("line", [str(row.line) for row in header], " (the headings)"),
        counted("line", [str(row.line) for row in empty], " (empty)"),
        counted("column", [f"{i + 1} ({name[:30]})" for i, name in sorted(columns.items())]),
    )
    return "; ".join(part for part in parts if part)


def counted(noun: str, items: Sequence[str], remark: str = "") -> str:
    more = f" and {len(items) - _MOST_NAMED:,} more" if len(items) > _MOST_NAMED else ""
    listed = ", ".join(items[:_MOST_NAMED])
    return f"{noun}{'s' if len(items) > 1 else ''} {listed}{more}{remark}" if items else ""
