"""The line of verdict above the pictures."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from normscope_app.gui.rearranging import on_screen_only
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.tone_icon import ToneIcon
from normscope_app.gui.widgets import Line, button, holding, label, named, restyle, row, tooltip


class VerdictBar(QWidget):
    """A line that says whether the result is right, and what to do if not."""

    show_worst = Signal()
    apply_fix = Signal()
    apply_fix_in_place = Signal()

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._icon = ToneIcon(theme)
        self.headline = named(label(role="verdict", wrap=True), "verdict", "Verdict")
        self.headline.setMinimumWidth(1)
        self.detail = named(Line("muted"), "verdict_detail", "Details of the verdict")
        self._show = button("Show me", "show", self.show_worst.emit, "Jump to the worst value.")
        self._in_place = button("Fix, same formats", "fix_in_place", self.apply_fix_in_place.emit)
        self.fix = button("Fix", "fix", self.apply_fix.emit)
        self.fix.setProperty("role", "primary")
        self._actions = row(self._show, self._in_place, self.fix)
        self.setLayout(row(self._icon, (self.headline, 1), on_screen_only(holding(self._actions))))
        self.display("", "", "info")

    def add(self, control: QWidget) -> None:
        """Put a control before the buttons."""
        self._actions.insertWidget(0, control)

    def display(
        self, headline: str, detail: str, tone: str, show: bool = False, fix: bool = False
    ) -> None:
        self.headline.setText(headline)
        self.detail.setText(detail)
        self.setToolTip(tooltip(f"{headline} {detail}"))
        self._show.setEnabled(show)
        self.fix.setEnabled(fix)
        self.fix.setToolTip(tooltip(f"{detail} Undo takes it back." if fix else detail))
        for each in self.fix, self._in_place:
            each.setVisible(tone == "bad")
        self.offer_in_place(False, "")
        self._icon.display(tone)
        restyle(self.headline, "ink", tone)

    def offer_in_place(self, exists: bool, what: str) -> None:
        """Offer the fix that widens no format, or say why there is none."""
        self._in_place.setEnabled(exists)
        self._in_place.setToolTip(tooltip(what))
