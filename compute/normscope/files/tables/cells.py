"""What one cell holds, and the numbers in cells that are known to be data."""

# ruff: noqa: RUF001 (Swiss thousands are marked by a curly apostrophe)

import re
from typing import NamedTuple

import numpy as np

from normscope.errors import InputError
from normscope.formats import Array
from normscope.running.cancelling import cancellable

_NAN = r"[-+]?(?:nan(?:\(\w*\))?|#?n/?a|1\.#(?:qnan|ind)0*)"
_INFINITY = r"([-+]?)(?:inf(?:inity)?|1\.#inf0*|∞)"
SPECIAL = re.compile(f"{_NAN}|{_INFINITY}", re.I)
NUMBERS_ONLY = re.compile(rf"(?>{_NAN}|{_INFINITY}|\de|[-+\d\s.,;|\"'’])++", re.I)
FAILED_FORMULA = re.compile(r"#¡?[A-Z][A-Z/0]+[!?]|#N/?[ADV]\b|#{3,}(?=[,;\t]|$)")
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b|\d{4}-\d\d$|\d{1,2}:\d\d")
_NUMBER_WITH_UNIT = re.compile(
    r"(?:[\w.]+\(|\W{0,3})[-+\d.,\s]*\d(?:[de][-+]?\d+)?(?:\s?[^\s\d.]{0,4}|,.*[)\]])", re.I
)


def _number_pattern(point: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}'’\s]\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:e[-+]?\d+)?", re.I)


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
"""By the decimal mark."""


class Row(NamedTuple):
    """The cells of a line, without empty ones at its end."""

    line: int
    cells: list[str]


def is_number(cell: str) -> bool:
    found = NUMBER["."].fullmatch(cell) or NUMBER[","].fullmatch(cell) or SPECIAL.fullmatch(cell)
    return bool(found)


def is_data(cell: str) -> bool:
    """Return whether a cell is a number, or a formula that should have given one."""
    return is_number(cell) or bool(FAILED_FORMULA.fullmatch(cell))


def is_text(cell: str) -> bool:
    return bool(cell) and not is_data(cell)


def is_number_with_unit(cell: str) -> bool:
    """Return whether a cell is a number in a spelling that is not read, such as 12%, $5 or 3 kg."""
    return bool(_NUMBER_WITH_UNIT.fullmatch(cell)) and not _DATE_OR_TIME.match(cell)


def values_of(rows: list[Row], point: str) -> Array:
    """Return rows of equal length as float64."""
    values = np.empty((len(rows), len(rows[0].cells)))
    for index, row in enumerate(cancellable(rows)):
        values[index] = [value_of(cell, point, row.line) for cell in row.cells]
    return values


def value_of(cell: str, point: str, line: int) -> float:
    if NUMBER[point].fullmatch(cell):
        return float(re.sub(rf"[^-+\deE{point}]", "", cell).replace(point, "."))
    if special := SPECIAL.fullmatch(cell):
        return float("nan" if special[1] is None else f"{special[1]}inf")
    if not cell:
        raise InputError(f"line {line} has an empty cell; write NaN for a missing value")
    raise InputError(f"line {line}: {cell[:40]!r} is not a number")


def decimal_mark(rows: list[Row]) -> str:
    with_comma = ((line, c) for line, cells in cancellable(rows) for c in cells if "," in c)
    line, first = next(with_comma, (0, ""))
    if not is_number(first):
        return "."
    for cell in (cell for row in cancellable(rows) for cell in row.cells):
        fitting = [point for point, pattern in NUMBER.items() if pattern.fullmatch(cell)]
        if len(fitting) == 1:
            return fitting[0]
    raise InputError(
        f"line {line}: the comma in {first!r} may mark decimals or thousands; "
        "save the table with decimal points and without thousands separators"
    )
