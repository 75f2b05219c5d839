"""One large word for each target and for the fix, with a sentence under it."""

from PySide6.QtWidgets import QWidget

from normscope.models.facts.operations import TARGETS
from normscope.models.results.findings import Findings
from normscope.models.results.outcomes import OutcomeWords, outcome_of_fix, outcome_on
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.tone_icon import ToneIcon
from normscope_app.gui.widgets import Card, column, label, named, restyle, row, tooltip


class _Tile(Card):
    def __init__(self, theme: Theme, name: str) -> None:
        super().__init__()
        self._where = label(role="muted", wrap=True)
        self._icon = ToneIcon(theme, 30)
        self._word = named(label(role="word"), f"word_{name}", "Verdict")
        self._why = named(label(wrap=True), f"why_{name}", "The reason for the verdict")
        self._why.setMinimumWidth(1)
        word = row(self._icon, (self._word, 1))
        self.setLayout(column(self._where, word, self._why, None, margin=12, spacing=3))

    def display(self, outcome: OutcomeWords | None) -> None:
        self.setVisible(outcome is not None)
        if outcome:
            self._where.setText(outcome.where)
            self._word.setText(outcome.word)
            self._why.setText(outcome.why)
            self._icon.display(outcome.tone)
            self.setToolTip(tooltip(outcome.more))
            restyle(self._word, "ink", outcome.tone)


class VerdictTiles(QWidget):
    """The verdicts side by side. The fix has a tile only if something fails."""

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._targets = {target: _Tile(theme, target) for target in TARGETS}
        self._fix = _Tile(theme, "fix")
        tiles = *self._targets.values(), self._fix
        self.setLayout(row(*((tile, 1) for tile in tiles), spacing=8))

    def display(self, scan: Findings | None) -> None:
        self.setVisible(bool(scan and scan.verdicts))
        if scan:
            for target, tile in self._targets.items():
                tile.display(outcome_on(scan, target) if target in scan.verdicts else None)
            self._fix.display(outcome_of_fix(scan))
