"""Controls that are folded away, under a heading that says whether any of them is in use."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget
from superqt import QCollapsible

from normscope_app.gui.icons import icon
from normscope_app.gui.widgets import column, label, named, row

_IS_CHANGED = "is_changed"


def mark_changed(control: QWidget, is_changed: bool) -> None:
    """Note whether a control is away from its default, for the fold that holds it."""
    control.setProperty(_IS_CHANGED, is_changed)


class Fold(QCollapsible):
    """A heading that shows and hides the controls under it.

    What is folded away is really hidden, so that neither Tab nor a screen reader reaches it.
    """

    def __init__(self, title: str, name: str, *controls: QWidget) -> None:
        super().__init__(title, None, icon("caret-down-bold"), icon("caret-right-bold"))
        self.setProperty("role", "fold")
        self.heading = named(self.toggleButton(), name, title)
        self.heading.setProperty("role", "fold")
        self.heading.setStyleSheet("")
        self._changes = named(label(role="changes"), f"{name}_changes", "Changed settings")
        self._changes.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.heading.setLayout(row(None, self._changes, margin=2))
        self._body = QWidget()
        self._body.setLayout(column(*controls, spacing=2))
        self._body.setContentsMargins(0, 0, 0, 6)
        self._body.hide()
        self.content().hide()
        self.setContent(self._body)
        if layout := self.layout():
            layout.setContentsMargins(0, 0, 0, 0)
            layout.setSpacing(0)
        self.heading.toggled.disconnect()
        self.heading.toggled.connect(self._show)

    def count_changes(self) -> None:
        """Say on the heading how many of the controls that apply are away from their defaults."""
        controls = (each for each in self._body.findChildren(QWidget) if each.property(_IS_CHANGED))
        count = sum(each.isVisibleTo(self._body) for each in controls)
        self.set_note(f"{count} changed" if count else "")

    def set_note(self, text: str) -> None:
        """Write a few words at the right of the heading."""
        self._changes.setText(text)

    def _show(self, is_open: bool) -> None:
        self._body.setVisible(is_open)
        self.heading.setIcon(self.expandedIcon() if is_open else self.collapsedIcon())
