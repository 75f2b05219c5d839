"""Tables of numbers, as programs and spreadsheets save them."""

import csv
import itertools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, in_memory
from normscope.formats import Array

LARGEST_TABLE = 1 << 29
"""In bytes. Text has no header to tell its size, and takes many times its length to parse."""

_NAN = r"[-+]?(?:nan(?:\(\w*\))?|#?n/?a|1\.#(?:qnan|ind)0*)"
_INFINITY = r"([-+]?)(?:inf(?:inity)?|1\.#inf0*|∞)"
_SPECIAL = re.compile(f"{_NAN}|{_INFINITY}", re.I)
_NUMBERS_ONLY = re.compile(rf"(?>{_NAN}|{_INFINITY}|\de|[-+\d\s.,;|\"'’])++", re.I)  # noqa: RUF001
_FAILED_FORMULA = re.compile(r"#¡?[A-Z][A-Z/0]+[!?]|#N/?[ADV]\b|#{3,}(?=[,;\t])")
_COMMENT = re.compile(rf"\s*(?!{_FAILED_FORMULA.pattern})(?:#|%|//)")


def _number_pattern(point: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}'’\s]\d{{3}})+"  # noqa: RUF001
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:e[-+]?\d+)?", re.I)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class _Row(NamedTuple):
    line: int
    cells: list[str]


def contents(path: Path) -> Contents:
    if path.stat().st_size > LARGEST_TABLE:
        raise InputError(f"a table may have {LARGEST_TABLE:,} bytes at most; save it as .npy")
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("it is not UTF-8 text; save it as CSV UTF-8")
    return {ONLY: in_memory(_values(_body(_rows(text.replace("\N{MINUS SIGN}", "-")))))}


def _rows(text: str) -> list[_Row]:
    """The lines that are neither blank nor comments, cut into cells."""
    lines = {
        number: line
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not _COMMENT.match(line)
    }
    numeric = [line for line in lines.values() if _NUMBERS_ONLY.fullmatch(line)]
    sample = re.sub(r'"[^"]*"', "", "\n".join(map(str.strip, numeric or lines.values())))
    delimiter = next((each for each in ";|\t," if each in sample), " ")
    if delimiter == "\t" and ",\t" in sample:
        delimiter = ","
    rows = (_Row(number, _cells(line, delimiter)) for number, line in lines.items())
    return [row for row in rows if any(row.cells)]


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = line.strip()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in (*_NUMBER.values(), _SPECIAL))


def _is_heading(row: _Row) -> bool:
    """Only text, or what pandas writes over unnamed columns."""
    unnamed = row.cells == ["", *map(str, range(len(row.cells) - 1))]
    has_data = any(_is_number(cell) or _FAILED_FORMULA.fullmatch(cell) for cell in row.cells)
    return (unnamed and len(row.cells) > 2) or not has_data


def _body(rows: list[_Row]) -> list[_Row]:
    """The rows below the title and the header, without empty columns or a column of row names."""

    def has_text(row: _Row) -> bool:
        return _is_heading(row) or not all(_is_number(cell) for cell in row.cells if cell)

    above = list(itertools.takewhile(has_text, rows))
    # Under the last heading, a row as wide as the table is data with a fault, not a title.
    while above and not _is_heading(above[-1]) and len(above[-1].cells) == len(rows[-1].cells):
        above.pop()
    body = rows[len(above) :]
    if not body:
        raise InputError("it has no rows of numbers")
    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in body)
    header = above[-1].cells if above else []
    if len(header) == len(body[0].cells) > margin + 1 and not header[margin] and header[margin + 1]:
        margin += 1
    width = max(len(row.cells) for row in body)
    for line, cells in body:
        if len(cells) < width:
            raise InputError(f"line {line} has {len(cells)} cells, but others have {width}")
    return [_Row(line, cells[margin:]) for line, cells in body]


def _values(rows: list[_Row]) -> Array:
    point = _decimal_mark(rows)
    return np.array([[_value(cell, point, row.line) for cell in row.cells] for row in rows])


def _decimal_mark(rows: list[_Row]) -> str:
    with_comma = [(line, cell) for line, cells in rows for cell in cells if "," in cell]
    if not with_comma:
        return "."
    for cell in (cell for row in rows for cell in row.cells):
        fitting = [point for point, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(fitting) == 1:
            return fitting[0]
    line, cell = with_comma[0]
    if not _is_number(cell):
        return "."
    raise InputError(
        f"line {line}: the comma in {cell!r} may mark decimals or thousands; "
        "save the table with decimal points and without thousands separators"
    )


def _value(cell: str, point: str, line: int) -> float:
    if _NUMBER[point].fullmatch(cell):
        return float(re.sub(rf"[^-+\deE{point}]", "", cell).replace(point, "."))
    if special := _SPECIAL.fullmatch(cell):
        return float("nan" if special[1] is None else f"{special[1]}inf")
    if not cell:
        raise InputError(f"line {line} has an empty cell; write NaN for a missing value")
    raise InputError(f"line {line}: {cell[:40]!r} is not a number")
