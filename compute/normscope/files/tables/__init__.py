"""Numbers as text: tables as programs and spreadsheets save them, and printed arrays."""

from dataclasses import replace
from pathlib import Path

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, in_memory
from normscope.files.tables.cells import values_of
from normscope.files.tables.layout import table_in
from normscope.files.tables.printed import printed_array
from normscope.files.tables.rows import rows_of

LARGEST_TABLE = 1 << 29
"""In bytes. Text has no header to tell its size, and takes many times its length to parse."""


def contents(path: Path) -> Contents:
    if path.stat().st_size > LARGEST_TABLE:
        raise InputError(f"a table may have {LARGEST_TABLE:,} bytes at most; save it as .npy")
    text = path.read_text("utf-8-sig", errors="replace").replace("\N{MINUS SIGN}", "-")
    if "\0" in text:
        raise InputError("it is not UTF-8 text; save it as CSV UTF-8")
    if (array := printed_array(text)) is not None:
        return {ONLY: in_memory(array)}
    table = table_in(rows_of(text))
    entry = in_memory(values_of(table.rows))
    return {ONLY: replace(entry, left_out=table.left_out, headings=table.headings)}
