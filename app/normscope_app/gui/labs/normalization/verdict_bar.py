"""The verdict above the pictures."""

from PySide6.QtCore import Signal

from normscope_app.gui.widgets import (
    Card,
    Line,
    button,
    column,
    label,
    named,
    restyle,
    row,
    tooltip,
)


class VerdictBar(Card):
    """A bar that says whether the result is right, and what to do if not."""

    show_worst = Signal()
    apply_fix = Signal()
    apply_fix_in_place = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.headline = named(label(role="title", wrap=True), "verdict", "Verdict")
        self.detail = named(Line("muted"), "verdict_detail", "Details of the verdict")
        self._show = button("Show", "show", self.show_worst.emit, "Jump to the worst value.")
        tip = "Apply the cheapest fix. Undo takes it back."
        self.fix = button("Fix", "fix", self.apply_fix.emit, tip)
        self._in_place = button("Fix, same formats", "fix_in_place", self.apply_fix_in_place.emit)
        lines = column(self.headline, self.detail, spacing=1)
        self.setLayout(row((lines, 1), self._show, self.fix, self._in_place, margin=6))
        self.display("", "", "info")

    def display(
        self, headline: str, detail: str, tone: str, show: bool = False, fix: bool = False
    ) -> None:
        self.headline.setText(headline)
        self.detail.setText(detail)
        self.setToolTip(tooltip(f"{headline} {detail}"))
        self._show.setEnabled(show)
        self.fix.setEnabled(fix)
        self._in_place.setVisible(tone == "bad")
        self.offer_in_place(False, "")
        restyle(self, "tone", tone)

    def offer_in_place(self, exists: bool, what: str) -> None:
        """Offer the fix that widens no format, or say why there is none."""
        self._in_place.setEnabled(exists)
        self._in_place.setToolTip(tooltip(what))
