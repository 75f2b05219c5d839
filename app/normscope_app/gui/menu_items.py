"""Adding an item to a menu, with the shortcuts of the system."""

from collections.abc import Callable

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu

Key = QKeySequence.StandardKey
_ALSO = {
    Key.Quit: "Ctrl+Q",
    Key.Redo: "Ctrl+Shift+Z",
    Key.Refresh: "F5",
    Key.SaveAs: "Ctrl+Shift+S",
    Key.FullScreen: "Ctrl+Shift+F",
    Key.ZoomIn: "Ctrl+=",
}
"""Keys that work beside a system's own, since some systems have none for these commands."""


def add_item(
    menu: QMenu,
    text: str,
    action: Callable[[], object],
    shortcut: Key | str = "",
    enabled: Callable[[], bool] | None = None,
    checked: Callable[[], bool] | None = None,
) -> QAction:
    """Add an item. `enabled` and `checked` are asked each time the menu opens."""
    item = menu.addAction(text)
    item.setShortcuts(_keys(shortcut))
    item.triggered.connect(lambda: (enabled is None or enabled()) and action())
    if enabled:
        menu.aboutToShow.connect(lambda: item.setEnabled(enabled()))
        menu.aboutToHide.connect(lambda: item.setEnabled(True))
    if checked:
        item.setCheckable(True)
        menu.aboutToShow.connect(lambda: item.setChecked(checked()))
    return item


def _keys(shortcut: Key | str) -> list[QKeySequence]:
    if isinstance(shortcut, str):
        return [QKeySequence(shortcut)] if shortcut else []
    own = QKeySequence.keyBindings(shortcut)
    also = QKeySequence(_ALSO.get(shortcut, ""))
    return own if also.isEmpty() or also in own else [*own, also]


def literal(text: str) -> str:
    """Return a text that a menu shows as it is."""
    return text.replace("&", "&&")
