"""The window's icons, which are Phosphor's, drawn sharp at any scale."""

import functools

import qtawesome
from PySide6.QtGui import QIcon

_GREY = "#7c8491"
"""This one grey can be read in both themes, so no icon has to be made again."""


@functools.cache
def icon(name: str, color: str = _GREY) -> QIcon:
    return qtawesome.icon(f"ph.{name}", color=color, color_disabled="#557c8491")
