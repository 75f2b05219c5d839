"""Rows that sum up the others, such as a spreadsheet's Total."""

import re

import numpy as np

from normscope.errors import InputError
from normscope.files.tables.layout import Table, counted
from normscope.formats import Array

TOTAL = re.compile(r"(?:\w+ )?(?:sub-?)?totals?\b.*|sum:?", re.I)
"""A label that says for sure that its row is no data."""
_AVERAGE_OR_ALL = re.compile(r"(?:mean|average|avg|all|overall)\W*", re.I)
_CLOSE = 0.005
"""The share by which a total may be off, because it or the other rows were rounded."""
_FEWEST_UNNAMED = 3


@np.errstate(all="ignore")
def without_totals(table: Table, values: Array) -> tuple[Array, str]:
    """Return the values without a first or last row that sums up the others, and that in words.

    Raises:
        InputError: A row is labelled as a total, but is not one of all the other rows.
    """
    rows = list(table.rows)
    dropped = []
    for end, others in (-1, np.s_[:-1]), (-1, np.s_[:-1]), (0, np.s_[1:]):
        label = table.labels.get(rows[end].line, "")
        if label and len(rows) > 1 and _sums_up(label, values[end], values[others]):
            dropped.append(f"{rows.pop(end).line} ({label[:30]})")
            values = values[others]
    for row in (row for row in rows if TOTAL.fullmatch(table.labels.get(row.line, ""))):
        raise InputError(
            f"line {row.line} is labelled {table.labels[row.line][:30]!r}, but is not the sum of "
            "all other rows; delete it, or rename it if it is data"
        )
    return values, counted("line", dropped[::-1])


def _sums_up(label: str, row: Array, others: Array) -> bool:
    """Return whether a row is the total or the mean of the others.

    Under a label in another language, only exact sums in several columns are convincing.
    """
    sums = np.nansum(others, axis=0)
    is_sum = np.isclose(row, sums, rtol=_CLOSE, atol=0)
    if TOTAL.fullmatch(label):
        return bool(is_sum.any())
    if _AVERAGE_OR_ALL.fullmatch(label):
        means = sums / np.isfinite(others).sum(axis=0)
        return len(others) > 1 and bool(np.all(is_sum | np.isclose(row, means, _CLOSE, 0)))
    is_exact = np.allclose(row, sums, rtol=1e-9, atol=0)
    several_terms = np.count_nonzero(others, axis=0) >= _FEWEST_UNNAMED
    return is_exact and int(several_terms.sum()) > 1
