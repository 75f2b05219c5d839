"""The formula of the current settings, above a diagram of which values share a mean."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QLabel

from normscope_app.gui.theme import Theme
from normscope_app.gui.views.set_diagram import SetDiagram
from normscope_app.gui.views.typesetting import serif
from normscope_app.gui.widgets import Card, column, named


class FormulaCard(Card):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.formula = named(QLabel(textFormat=Qt.TextFormat.RichText), "formula", "Formula")
        self.formula.setMinimumWidth(1)
        self.diagram = named(SetDiagram(theme), "diagram", "Which values share a mean")
        self.setLayout(column(self.formula, self.diagram, margin=5, spacing=0))
        theme.changed.connect(self._fit_font)

    def _fit_font(self) -> None:
        self.formula.setFont(serif(QApplication.font()))
        self.formula.setFixedHeight(round(3.7 * self.formula.fontMetrics().height()))
