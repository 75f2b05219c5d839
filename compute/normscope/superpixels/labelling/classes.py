"""The classes that a person labels pixels with."""

import colorsys
import re
from dataclasses import dataclass

from normscope.errors import SettingsError
from normscope.superpixels.strokes import MOST_CLASSES

_FIRST_COLORS = (
    *("#fae11e", "#1e6eff", "#14be46", "#ff9600", "#963cdc", "#00d2dc"),
    *("#ff6ec8", "#bef01e", "#8c501e", "#0a1482", "#00786e", "#9696a0"),
)
_GOLDEN_RATIO = 0.618034
_HUES = 0.08, 0.88
"""Later classes get hues within this range, which leaves out red."""


@dataclass(frozen=True)
class LabelClass:
    """A class: its number in a mask, its name, and its colour as "#rrggbb"."""

    number: int
    name: str
    color: str

    def __post_init__(self) -> None:
        if not 1 <= self.number <= MOST_CLASSES:
            raise SettingsError(f"a class must be from 1 to {MOST_CLASSES}, not {self.number}")
        if not re.fullmatch("#[0-9a-fA-F]{6}", self.color):
            raise SettingsError(f"a colour must be like #1e6eff, not {self.color!r}")

    @classmethod
    def numbered(cls, number: int) -> "LabelClass":
        """Return a class with the name and the colour that it has until the user gives others."""
        return cls(number, f"Class {number}", _usual_color(number))

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.color[1:]))


def _usual_color(number: int) -> str:
    if number <= len(_FIRST_COLORS):
        return _FIRST_COLORS[number - 1]
    low, high = _HUES
    hue = low + (high - low) * (number * _GOLDEN_RATIO % 1)
    shares = colorsys.hsv_to_rgb(hue, (0.9, 0.5)[number % 2], (1.0, 0.8, 0.6)[number % 3])
    return "#" + bytes(round(255 * share) for share in shares).hex()
