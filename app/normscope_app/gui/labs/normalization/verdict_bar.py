"""The line under the pictures."""

from PySide6.QtCore import Signal

from normscope_app.gui.widgets import Card, Line, button, column, named, restyle, row, tooltip


class VerdictBar(Card):
    """Whether the result is right, and what to do if not."""

    show_worst = Signal()
    apply_fix = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.headline = named(Line("title"), "verdict", "Verdict")
        self.detail = named(Line("muted"), "verdict_detail", "Details of the verdict")
        self._show = button("Show", "show", self.show_worst.emit, "Jump to the worst value.")
        self.fix = button(
            "Fix", "fix", self.apply_fix.emit, "Apply the cheapest fix. Undo takes it back."
        )
        lines = column(self.headline, self.detail, spacing=1)
        self.setLayout(row((lines, 1), self._show, self.fix, margin=6))
        self.display("", "", "info")

    def display(
        self, headline: str, detail: str, tone: str, show: bool = False, fix: bool = False
    ) -> None:
        self.headline.setText(headline)
        self.detail.setText(detail)
        self.setToolTip(tooltip(f"{headline} {detail}"))
        self._show.setEnabled(show)
        self.fix.setEnabled(fix)
        restyle(self, "tone", tone)
