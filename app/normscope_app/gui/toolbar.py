"""The bar across the top: the gallery, the labs, the open file, and the commonest commands."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QButtonGroup, QFrame, QMenu, QToolButton

from normscope_app.gui.icons import icon
from normscope_app.gui.labs.lab import Lab
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import icon_button, named, row, tooltip
from normscope_app.state.labs import LabName

_LINES_FOR_WORDS = 74
"""A bar that is narrower than so many lines of text are high has icons alone."""
_LINES_OF_A_NAME = 13
"""A file's name is cut to this width, in the same unit."""


class Toolbar(QFrame):
    """The window's one toolbar. The window fills its menus.

    Signals:
        lab_chosen: The name of the lab that the user wants.
    """

    gallery_chosen = Signal()
    lab_chosen = Signal(str)
    browsing = Signal()

    def __init__(self, labs: Iterable[LabName], session: Session) -> None:
        super().__init__()
        self.setProperty("role", "toolbar")
        self._session = session
        self._one_page = QButtonGroup(self)
        self._gallery = self._tab("Gallery", "gallery_tab", "Things to try")
        self._gallery.setIcon(icon("squares-four"))
        self._gallery.clicked.connect(self.gallery_chosen)
        self._labs = {name: self._tab(name.title(), f"{name}_lab", "") for name in labs}
        for name, tab in self._labs.items():
            tab.clicked.connect(partial(self.lab_chosen.emit, name))
        self.files = QMenu(self)
        self.exports = QMenu(self)
        self.lessons = QMenu(self)
        self._file = _tool("", "input_name", "file", "Recent files and samples", self.files)
        self._file.setProperty("role", "file")
        tip = "Open a file, or drop one on the window"
        browse = icon_button("folder-open", "open", tip, self.browsing.emit)
        self._undo = icon_button("arrow-u-up-left", "undo", "Undo", session.undo)
        self._redo = icon_button("arrow-u-up-right", "redo", "Redo", session.redo)
        tip = "Pin this result, then change a setting to compare the two."
        self._compare = _tool("Compare", "pin", "push-pin", tip)
        self._compare.setCheckable(True)
        self._compare.clicked.connect(session.toggle_pin)
        self._export = _tool("Export", "export", "export", "Save or copy a result", self.exports)
        self._course = _tool("Lessons", "lessons", "graduation-cap", "The course", self.lessons)
        for each in browse, self._undo, self._redo:
            each.setIconSize(QSize(20, 20))
        left = self._gallery, *self._labs.values()
        right = self._undo, self._redo, self._compare, self._export, self._course
        bar = row(*left, None, browse, self._file, None, *right, spacing=2)
        bar.setContentsMargins(6, 0, 8, 0)
        self.setLayout(bar)

    def display(self, lab: Lab, shows_gallery: bool) -> None:
        session = self._session
        state = self._session.state
        (self._gallery if shows_gallery else self._labs[state.lab]).setChecked(True)
        subject = str(lab.subject(state)) if lab.has_file else "Files"
        room = _LINES_OF_A_NAME * self.fontMetrics().height()
        name = self.fontMetrics().elidedText(subject, Qt.TextElideMode.ElideMiddle, room)
        self._file.setText(name.replace("&", "&&"))
        self._file.setToolTip(tooltip(f"{subject}. Click for recent files and samples."))
        self._undo.setEnabled(session.can_undo)
        self._redo.setEnabled(session.can_redo)
        self._compare.setEnabled(lab.can_pin and not shows_gallery)
        self._compare.setChecked(lab.can_pin and state.pinned is not None)
        self._export.setEnabled(not shows_gallery)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def resizeEvent(self, _event: QResizeEvent) -> None:
        styles = Qt.ToolButtonStyle
        has_room = self.width() >= _LINES_FOR_WORDS * self.fontMetrics().height()
        for each in self._gallery, self._compare, self._export, self._course:
            each.setToolButtonStyle(
                styles.ToolButtonTextBesideIcon if has_room else styles.ToolButtonIconOnly
            )

    def _tab(self, text: str, name: str, tip: str) -> QToolButton:
        tab = named(QToolButton(), name, text, tip)
        tab.setText(text)
        tab.setCheckable(True)
        tab.setIconSize(QSize(18, 18))
        tab.setProperty("role", "tab")
        self._one_page.addButton(tab)
        return tab


def _tool(text: str, name: str, symbol: str, tip: str, menu: QMenu | None = None) -> QToolButton:
    tool = named(QToolButton(), name, text or tip, tip)
    tool.setText(text)
    tool.setIcon(icon(symbol))
    tool.setIconSize(QSize(18, 18))
    tool.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    tool.setProperty("role", "menu" if menu else "tool")
    if menu:
        tool.setMenu(menu)
        tool.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    return tool
