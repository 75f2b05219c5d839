"""Numbers as messages and labels spell them."""

from collections.abc import Sequence


def number(value: float, digits: int = 4) -> str:
    """Return a number in a few digits, with NaN and Inf spelt as on the colour bars."""
    text = f"{value + 0.0:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    return text.replace("nan", "NaN").replace("inf", "Inf")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the lines of a table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows]


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 set" or "1,024 sets"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
