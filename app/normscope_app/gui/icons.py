"""The window's icons, which are Phosphor's, drawn sharp at any scale."""

import functools
from pathlib import Path

import qtawesome
from PySide6.QtGui import QIcon

_GREY = "#7c8491"
"""This one grey can be read in both themes, so no icon has to be made again."""


@functools.cache
def icon(name: str, color: str = _GREY) -> QIcon:
    return _phosphor().icon(f"ph.{name}", color=color, color_disabled="#557c8491")


@functools.cache
def _phosphor() -> qtawesome.IconicFont:
    """Return the one set that is used. Loading all of QtAwesome's would slow the start."""
    fonts = Path(qtawesome.__file__).with_name("fonts")
    glyphs, names = (next(fonts.glob(f"phosphor*.{kind}")).name for kind in ("ttf", "json"))
    return qtawesome.IconicFont(("ph", glyphs, names))
