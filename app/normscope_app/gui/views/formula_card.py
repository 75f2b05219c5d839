"""The formula of the current settings, above a diagram of which values share a mean."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontMetrics, QResizeEvent, QTextDocument
from PySide6.QtWidgets import QApplication, QLabel, QWidget

from normscope_app.gui.theme import Theme
from normscope_app.gui.views.set_diagram import SetDiagram
from normscope_app.gui.views.typesetting import serif
from normscope_app.gui.widgets import column, named

_SMALLEST = 0.6


class FormulaCard(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.formula = named(QLabel(textFormat=Qt.TextFormat.RichText), "formula", "Formula")
        self.formula.setMinimumWidth(1)
        self.diagram = named(SetDiagram(theme), "diagram", "Which values share a mean")
        self.setLayout(column(self.formula, self.diagram, spacing=0))
        theme.changed.connect(self._fit_font)

    def display(self, formula: str) -> None:
        """Show some HTML, in smaller type if it is too wide."""
        if formula != self.formula.text():
            self.formula.setText(formula)
            self._fit_font()

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self._fit_font()

    def _fit_font(self) -> None:
        font = serif(QApplication.font())
        page = QTextDocument()
        self.formula.setFixedHeight(round(3.7 * QFontMetrics(font).height()))
        page.setDefaultFont(font)
        page.setHtml(self.formula.text())
        share = min(max(self.width() / page.idealWidth(), _SMALLEST), 1)
        font.setPointSizeF(font.pointSizeF() * (share if share == 1 else 0.96 * share))
        if font != self.formula.font():
            self.formula.setFont(font)
