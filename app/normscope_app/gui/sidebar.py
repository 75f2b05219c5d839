"""The left of the window: the controls of the lab on show."""

from collections.abc import Mapping

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QWidget

from normscope_app.gui.folds import Fold
from normscope_app.gui.labs.lab import Lab
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import column, holding, restyle, scrolling
from normscope_app.state.labs import LabName, shows_input

_WIDTH = 268


class Sidebar(QFrame):
    """The column of controls."""

    def __init__(
        self, labs: Mapping[LabName, Lab], session: Session, arrays: QWidget, pin: QWidget
    ) -> None:
        """`arrays` lists what a file holds, and `pin` compares with a pinned result."""
        super().__init__()
        self.setProperty("role", "sidebar")
        self._labs = labs
        self._session = session
        self._folds: dict[Lab, list[Fold]] = {}
        self._of_labs = controls = column()
        controls.setContentsMargins(8, 8, 8, 0)
        self._scroll = scrolling(holding(controls))
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._arrays = holding(column(arrays))
        arrays.setContentsMargins(4, 0, 4, 0)
        self._footers = footers = column(pin)
        footers.setContentsMargins(10, 0, 10, 6)
        self.setLayout(column(self._arrays, (self._scroll, 1), footers, spacing=0))
        self._is_short = False

    def add(self, lab: Lab) -> None:
        self._folds[lab] = lab.sidebar.findChildren(Fold)
        self._of_labs.addWidget(lab.sidebar)
        self._footers.addWidget(lab.footer)

    def fit(self, is_short: bool) -> None:
        """Follow the size of the type. A window that is short of height leaves out the formula."""
        self._is_short = is_short
        width = _WIDTH * max(1, self.fontMetrics().height() / 15)
        self.setFixedWidth(round(width))
        self.sync()

    def sync(self) -> None:
        state = self._session.state
        for name, lab in self._labs.items():
            lab.sidebar.setVisible(name == state.lab)
            is_crowded_out = lab.has_formula and self._is_short
            lab.footer.setVisible(name == state.lab and not is_crowded_out)
        self._arrays.setVisible(shows_input(state.lab))

    def count_changes(self) -> None:
        for fold in self._folds[self._labs[self._session.state.lab]]:
            fold.count_changes()

    def highlight(self, name: str | None) -> None:
        """Mark the control that a lesson points to, and bring it into view."""
        shown = self._labs[self._session.state.lab]
        chosen = shown.controls.get(name or "")
        for control in (each for lab in self._labs.values() for each in lab.controls.values()):
            restyle(control, "highlighted", control is chosen)
        for fold in self._folds[shown] if name else ():
            fold.heading.setChecked(chosen is not None and fold.isAncestorOf(chosen))
        if chosen and shown.sidebar.isAncestorOf(chosen):
            QTimer.singleShot(20, self, lambda: self._scroll.ensureWidgetVisible(chosen))
