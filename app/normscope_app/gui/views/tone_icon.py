"""The mark before a verdict. Its shape tells what its colour does."""

from PySide6.QtGui import QPainter

from normscope_app.gui.icons import icon
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import Canvas

_SYMBOLS = {
    "good": "check-circle-fill",
    "bad": "x-circle-fill",
    "doubt": "warning-fill",
    "info": "info-fill",
}


class ToneIcon(Canvas):
    def __init__(self, theme: Theme, size: int = 24) -> None:
        super().__init__(theme)
        self.tone = "info"
        self.setFixedSize(size, size)

    def display(self, tone: str) -> None:
        if tone != self.tone:
            self.tone = tone
            self.update()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        inks = {"good": colors.good, "bad": colors.bad, "doubt": colors.marker}
        icon(_SYMBOLS[self.tone], inks.get(self.tone, colors.accent)).paint(painter, self.rect())
