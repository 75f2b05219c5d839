"""The tools above the picture: what a click and a drag do."""

from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSizePolicy

from normscope_app.gui.icons import icon
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import Switch, tooltip
from normscope_app.state.labelling import Tool, tool_of, with_tool


class ToolLook(NamedTuple):
    """How a tool is shown and chosen."""

    key: str
    symbol: str
    cursor: Qt.CursorShape
    help: str


_CURSORS = Qt.CursorShape
TOOLS: dict[Tool, ToolLook] = {
    "move": ToolLook("M", "hand", _CURSORS.OpenHandCursor, "Drag to move the picture."),
    "inspect": ToolLook("I", "cursor", _CURSORS.ArrowCursor, "Click a superpixel for its figures."),
    "paint": ToolLook(
        "P", "paint-brush", _CURSORS.CrossCursor, "Click or drag to give superpixels a class."
    ),
    "erase": ToolLook(
        "E", "eraser", _CURSORS.CrossCursor, "Click or drag to take the class from superpixels."
    ),
}


class Tools(Switch):
    """A button for each tool."""

    def __init__(self, session: Session) -> None:
        super().__init__("tool", {name: name.title() for name in TOOLS}, self.choose, "tool_chip")
        self._session = session
        for name, look in TOOLS.items():
            self.buttons[name].setIcon(icon(look.symbol))
            self.buttons[name].setToolTip(tooltip(f"{name.title()} ({look.key}). {look.help}"))
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.show_words(True)

    def choose(self, tool: Tool) -> None:
        self._session.set(with_tool(self._session.state, tool))

    def sync(self) -> None:
        self.display(tool_of(self._session.state.view))

    def show_words(self, has_room: bool) -> None:
        styles = Qt.ToolButtonStyle
        for each in self.buttons.values():
            each.setToolButtonStyle(
                styles.ToolButtonTextBesideIcon if has_room else styles.ToolButtonIconOnly
            )
