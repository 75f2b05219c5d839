"""How results show themselves at a prompt and in a notebook."""

import html
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from normscope.formats.numerals import number

_ABRIDGED = reprlib.Repr()
_ABRIDGED.maxlevel = 1
_ABRIDGED.maxstring = 60


class ShortRepr:
    """A base for dataclasses, whose `repr` then abridges arrays and lists and omits defaults."""

    def __repr__(self) -> str:
        return _short(self)


def _short(value: Any) -> str:
    if is_dataclass(value):
        own = ((each, getattr(value, each.name)) for each in fields(value) if each.repr)
        shown = (f"{each.name}={_short(held)}" for each, held in own if not _is(held, each.default))
        return f"{type(value).__name__}({', '.join(shown)})"
    if getattr(value, "ndim", 0):
        return f"<{' x '.join(map(str, value.shape))} {value.dtype}>"
    return number(value) if isinstance(value, float) else _ABRIDGED.repr(value)


def _is(value: Any, default: Any) -> bool:
    return default is not MISSING and type(value) is type(default) and value == default


def html_table(caption: str, rows: Iterable[Sequence[object]]) -> str:
    """Return a table for a notebook, whose first row is the headings. All text stays text."""
    lines = (
        "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in row)
        for place, row in enumerate(rows)
        for tag in ["td" if place else "th"]
    )
    return f"<p>{html.escape(caption)}</p><table><tr>{'</tr><tr>'.join(lines)}</tr></table>"
