"""The left of the window: the choice of the lab and of the input, and the lab's controls."""

from collections.abc import Mapping

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import (
    QBoxLayout,
    QButtonGroup,
    QPushButton,
    QToolButton,
    QWidget,
)

from normscope_app.gui.file_opener import FileOpener
from normscope_app.gui.labs.lab import Lab
from normscope_app.gui.menus import samples_menu
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import (
    Fold,
    Line,
    button,
    column,
    holding,
    named,
    restyle,
    row,
    scrolling,
    tooltip,
)
from normscope_app.model.labs import LabName, shows_input

_WIDTH = 284
_NARROWED = 0.82
"""The share of its width that the sidebar keeps while it holds only one control."""


class Sidebar(QWidget):
    """The column of controls.

    Attributes:
        stand: The place for the one control that is left while a lesson is presented.
    """

    def __init__(self, labs: Mapping[LabName, Lab], session: Session, opener: FileOpener) -> None:
        super().__init__()
        self._labs = labs
        self._session = session
        self._one_lab = QButtonGroup(self)
        self._switches = {name: self._switch(name) for name in labs}
        self._input_name = named(Line("title"), "input_name", "Input")
        self._scroll = scrolling(holding(column(*(lab.sidebar for lab in labs.values()))))
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._arrays = holding(column(opener.arrays))
        self._input = holding(self._input_row(opener))
        switches = row(*((switch, 1) for switch in self._switches.values()), spacing=2)
        footers = (lab.footer for lab in labs.values())
        self._controls = holding(column(switches, self._input, self._arrays, (self._scroll, 1)))
        self.stand = holding(column())
        self.stand.hide()
        self.setLayout(column((self._controls, 1000), self.stand, None, *footers))
        self._is_short = False

    def fit(self, is_short: bool) -> None:
        """Follow the size of the type. A window that is short of height leaves out the formula."""
        metrics, self._is_short = self.fontMetrics(), is_short
        for switch in self._switches.values():
            switch.setMinimumSize(metrics.horizontalAdvance(f"{switch.text()}M"), 28)
        widths = sum(switch.minimumWidth() + 2 for switch in self._switches.values())
        width = max(round(_WIDTH * max(1, metrics.height() / 15)), widths)
        self.setFixedWidth(round(width * (_NARROWED if self._controls.isHidden() else 1)))
        self.sync()

    def show_controls(self, shown: bool) -> None:
        self._controls.setVisible(shown)
        self.fit(self._is_short)

    def sync(self) -> None:
        state = self._session.state
        self._switches[state.lab].setChecked(True)
        for name, lab in self._labs.items():
            lab.sidebar.setVisible(name == state.lab)
            is_crowded_out = lab.has_formula and self._is_short
            lab.footer.setVisible(name == state.lab and not is_crowded_out)
        subject = str(self._labs[state.lab].subject(state))
        self._input_name.setText(subject)
        self._input_name.setToolTip(tooltip(subject))
        self._input.setVisible(self._labs[state.lab].has_file)
        self._arrays.setVisible(shows_input(state.lab))

    def highlight(self, name: str | None) -> None:
        """Mark the control that a lesson points to, and bring it into view."""
        shown = self._labs[self._session.state.lab]
        chosen = shown.controls.get(name or "")
        for control in (each for lab in self._labs.values() for each in lab.controls.values()):
            restyle(control, "highlighted", control is chosen)
        for fold in shown.sidebar.findChildren(Fold) if name else ():
            fold.heading.setChecked(chosen is not None and fold.isAncestorOf(chosen))
        if chosen and shown.sidebar.isAncestorOf(chosen):
            QTimer.singleShot(20, self, lambda: self._scroll.ensureWidgetVisible(chosen))

    def _input_row(self, opener: FileOpener) -> QBoxLayout:
        open_file = button("Open…", "open", opener.browse, "Or drop a file on the window.")
        samples = named(QPushButton("Samples"), "samples", "Samples")
        samples.setMenu(samples_menu(samples, opener))
        return row((self._input_name, 1), open_file, samples, margin=2, spacing=4)

    def _switch(self, name: LabName) -> QToolButton:
        switch = named(QToolButton(), f"{name}_lab", f"{name.title()} lab")
        switch.setText(name.title())
        switch.setCheckable(True)
        switch.setProperty("role", "chip")
        switch.setSizePolicy(self.sizePolicy())
        switch.clicked.connect(lambda: self._session.change(lab=name))
        self._one_lab.addButton(switch)
        return switch
