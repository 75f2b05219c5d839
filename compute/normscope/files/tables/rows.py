"""Cutting text into rows of cells: comments, and the choice of the delimiter."""

import csv
import re
from collections.abc import Iterable, Iterator

from normscope.errors import InputError
from normscope.files.tables.cells import (
    FAILED_FORMULA,
    NUMBER,
    NUMBERS_ONLY,
    Row,
    is_data,
    is_number,
)
from normscope.running.cancelling import cancellable

_DELIMITERS = ";|\t, "
_COMMENT = re.compile(rf"\s*(?!{FAILED_FORMULA.pattern})(?:#|%|//|```)")
_RULE = re.compile(r"\s*#+\s*")
# Right after a delimiter, # may start a cell; and % may be a unit.
_END_COMMENT = re.compile(
    rf"(?:(?<![,;|\t\"])(?<![,;|] )(?<!1\.)(?!{FAILED_FORMULA.pattern})#|#\s|//|%\s*[^\W\d]{{2}}).*"
)
_QUOTED = re.compile(r'"[^"]*"')
_TWO_WHOLE_NUMBERS = re.compile(r"(?!-0)[-+]?\d+,(0|[1-9]\d*)")
_UNIT = re.compile(r"[(\[].*[)\]]")
_SAMPLE = 50


def rows_of(numbered: Iterable[tuple[int, str]]) -> tuple[list[Row], str]:
    """Return the lines that are neither blank nor comments, and their delimiter.

    A line `""` has one empty cell.
    """
    lines = {}
    comments = {}
    for number, line in cancellable(numbered):
        if is_comment(line):
            comments[number] = line
        elif line.strip():
            lines[number] = _without_comment(line)
    if _is_column_of_decimal_commas(lines):
        return [Row(number, [line.strip()]) for number, line in cancellable(lines.items())], ";"
    has_only_headings = len(lines) == 1 and not any(map(str.isdigit, *lines.values()))
    delimiter = _delimiter(list((comments if has_only_headings else lines).values()))
    rows = [
        Row(number, [""] if line.strip() == '""' else _cells(line, delimiter))
        for number, line in cancellable(_joined(lines, delimiter))
    ]
    named = _named_like_comments(comments, rows, delimiter)
    return sorted(rows + named) if named else rows, delimiter


def _named_like_comments(comments: dict[int, str], rows: list[Row], delimiter: str) -> list[Row]:
    """Return the full rows, such as `% margin,3,4`, of a table whose first column holds names."""
    full = [row for row in rows[-_SAMPLE:] if len(row.cells) > 1]
    if not (comments and full) or is_data(full[-1].cells[0]):
        return []
    usual = [is_data(cell) for cell in full[-1].cells]
    top = rows[0] if not any(map(is_data, rows[0].cells)) else None
    found = []
    for number, line in cancellable(comments.items()):
        cells = _cells(line, delimiter)
        kinds = [is_data(cell) for cell in cells]
        fits = kinds == usual if any(usual) else len(kinds) == len(usual) and all(kinds[1:])
        is_named = bool(cells[0].strip("#%/` "))
        if fits and is_named and (top is None or number > top.line):
            found.append(Row(number, cells))
    return found


def numbered_lines(text: str, first: int = 1) -> Iterator[tuple[int, str]]:
    """Yield numbered lines one by one, so that a large text can be interrupted."""
    return enumerate((line[0] for line in re.finditer("^.*", text, re.M)), first)


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line) or _RULE.fullmatch(line))


def _without_comment(line: str) -> str:
    """Return a line without its comment.

    Only after nothing but numbers is a mark sure to start a comment.
    """
    has_mark = "#" in line or "%" in line or "//" in line
    comment = has_mark and _END_COMMENT.search(line)
    before = line[: comment.start()] if comment else line
    is_in_quotes = before.count('"') % 2
    return before if comment and not is_in_quotes and NUMBERS_ONLY.fullmatch(before) else line


def _is_column_of_decimal_commas(lines: dict[int, str]) -> bool:
    """Return whether one heading stands above lines like 1,5, which are then one column."""
    first = next((n for n, line in lines.items() if NUMBERS_ONLY.fullmatch(line)), 0)
    heading = _QUOTED.sub("quoted", lines.get(first - 1, ","))
    below = [line for number, line in lines.items() if number >= first]
    may_be = (
        not any(delimiter in heading for delimiter in ";|\t,")
        and any("," in line for line in below)
        and all(_is_one_number(line.strip()) for line in cancellable(below))
    )
    if may_be and _may_be_two_columns(heading, below):
        raise InputError(
            f"line {first}: {below[0].strip()!r} may be one number with a decimal comma, or two "
            "whole numbers; write decimals with a point, or give each column a heading"
        )
    return may_be


def _may_be_two_columns(heading: str, lines: list[str]) -> bool:
    """Return whether lines like 1,5 may as well be pairs of whole numbers under a title.

    A single word above numbers that all have as many decimals is taken for their heading.
    """
    pairs = [_TWO_WHOLE_NUMBERS.fullmatch(line.strip()) for line in cancellable(lines)]
    if not all(pairs):
        return False
    decimals = {len(pair[1]) for pair in pairs if pair}
    return len(decimals) > 1 or len(_UNIT.sub("", heading).split()) > 1


def _is_one_number(line: str) -> bool:
    return bool(NUMBER[","].fullmatch(line)) or ("," not in line and is_number(line))


def _delimiter(lines: list[str]) -> str:
    """Return the rarest delimiter in the lines of numbers, or the one that yields most."""
    numeric = [line for line in cancellable(lines) if NUMBERS_ONLY.fullmatch(line)]
    if not (numeric and numeric[-1] is lines[-1]):
        return max(_DELIMITERS, key=lambda each: _count_numbers(lines[-_SAMPLE:], each))
    found: set[str] = set()
    for line in cancellable(numeric):
        bare = _QUOTED.sub("", line.strip())
        found.update(each for each in (*_DELIMITERS, ",\t") if each in bare)
    delimiter = next((each for each in _DELIMITERS if each in found), " ")
    return "," if delimiter == "\t" and ",\t" in found else delimiter


def _count_numbers(lines: list[str], delimiter: str) -> int:
    return sum(is_number(cell) for line in lines for cell in _cells(line, delimiter))


def _joined(lines: dict[int, str], delimiter: str) -> list[tuple[int, str]]:
    """Join the lines that a line break in a quoted cell has parted."""
    opening = re.compile(rf'(?:^|[{delimiter}])\s*"[^"]*$')
    joined: list[tuple[int, str]] = []
    is_open = False
    for number, line in cancellable(lines.items()):
        if is_open:
            joined[-1] = joined[-1][0], f"{joined[-1][1]} {line}"
            is_open = line.count('"') % 2 == 0
        else:
            joined.append((number, line))
            is_open = line.count('"') % 2 == 1 and bool(opening.search(line))
    return list(lines.items()) if is_open else joined


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line
    reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    cells = [cell.strip() for cell in next(reader)]
    while cells and not cells[-1]:
        cells.pop()
    return cells
