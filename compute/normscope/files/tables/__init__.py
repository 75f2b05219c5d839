"""Numbers as text: tables as programs and spreadsheets save them, and printed arrays."""

from dataclasses import replace
from pathlib import Path

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, in_memory, read_text
from normscope.files.tables.bulk import read_in_bulk
from normscope.files.tables.cells import decimal_mark, values_of
from normscope.files.tables.layout import Table, table_in
from normscope.files.tables.printed import printed_array
from normscope.files.tables.rows import numbered_lines, rows_of
from normscope.files.tables.totals import without_totals
from normscope.formats import Array

LARGEST_TABLE = 1 << 29
"""In bytes. Text has no header to tell its size, and takes many times its length to parse."""


def contents(path: Path) -> Contents:
    if path.stat().st_size > LARGEST_TABLE:
        raise InputError(f"a table may have {LARGEST_TABLE:,} bytes at most; save it as .npy")
    text = read_text(path, errors="replace").replace("\N{MINUS SIGN}", "-")
    text = text.replace("\N{FULLWIDTH FULL STOP}", ".")
    if "\0" in text:
        raise InputError("it is not text; save it as CSV UTF-8")
    if (array := printed_array(text)) is not None:
        return {ONLY: in_memory(array)}
    table, values = read_in_bulk(text) or _read_cell_by_cell(text)
    values, totals = without_totals(table, values)
    left_out = "; ".join(part for part in (table.left_out, totals) if part)
    return {ONLY: replace(in_memory(values), left_out=left_out, headings=table.headings)}


def _read_cell_by_cell(text: str) -> tuple[Table, Array]:
    table = table_in(rows_of(numbered_lines(text))[0])
    return table, values_of(table.rows, decimal_mark(table.rows))
