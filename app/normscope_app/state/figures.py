"""The live figures that a lesson quotes, and the goals that it sets on them."""

import operator
import re
from collections.abc import Callable

from normscope import InputError
from normscope.formats.numerals import number

Figures = dict[str, float | str]
"""The figures of the result on screen, by name."""

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(
    rf"\s*(\w+)\s*({'|'.join(_COMPARISONS)})\s*(-?\d+\.?\d*(?:e-?\d+)?)(%?)\s*", re.ASCII
)


class Percent(float):
    """A share from 0 to 1, which is written as a percentage."""


def names_in(text: str) -> list[str]:
    """Return the names that a text has in braces."""
    return _PLACEHOLDER.findall(text)


def filled_in(text: str, figure: Callable[[str], str]) -> str:
    """Return a text with each figure in place of its name."""
    return _PLACEHOLDER.sub(lambda match: figure(match[1]), text)


def spelt(value: float | str) -> str:
    """Return a figure as a lesson writes it."""
    if isinstance(value, Percent):
        return f"{value:.0%}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else number(value, 3)
    return f"{value:,}" if isinstance(value, int) else value


class Goal:
    """Conditions on figures, such as "broken == 0 and accuracy_batch > 90%". No code is run.

    Raises:
        InputError: The text is not of that form.
    """

    def __init__(self, text: str) -> None:
        self._conditions: list[tuple[str, Callable[[float, float], bool], float]] = []
        for part in text.split(" and "):
            if not (match := _CONDITION.fullmatch(part)):
                raise InputError(f"the goal {part.strip()!r} is not like 'broken == 0'")
            name, sign, value, percent = match.groups()
            self._conditions.append(
                (name, _COMPARISONS[sign], float(value) / (100 if percent else 1))
            )
        self.names = [name for name, *_ in self._conditions]

    def is_met(self, figures: Figures) -> bool:
        return all(
            isinstance(found := figures.get(name), int | float) and compare(found, value)
            for name, compare, value in self._conditions
        )
