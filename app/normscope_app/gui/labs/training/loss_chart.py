"""The losses of all networks, step by step."""

import math

import numpy as np
from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from normscope.formats import Array
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import RIGHT, Canvas, draw_curve, write

_CHANCE, _TOP = math.log(2), 1.0
_SPANS = 100, 300, 600, 1000, 2000, 5000


class LossChart(Canvas):
    """A chart of the losses. Its axes stay put while it fills."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.curves: list[Array] = []
        self._span = _SPANS[0]
        self.setMinimumHeight(5 * self.fontMetrics().height())

    def display(self, curves: list[Array], steps: int) -> None:
        self.curves, self._span = curves, next(span for span in _SPANS if span >= steps)
        self.update()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        line = painter.fontMetrics().height()
        box = QRectF(self.rect()).adjusted(2.4 * line, line / 2, -1.2 * line, -line - 2)
        for loss in 0, 0.5, _TOP:
            y = box.bottom() - loss / _TOP * box.height()
            write(painter, QRectF(0, y, box.left() - 5, 0), f"{loss:g}", colors.muted, RIGHT)
            painter.setPen(QColor(colors.line))
            painter.drawLine(QLineF(box.left(), y, box.right(), y))
        for step in range(0, self._span + 1, self._span // (3 if self._span % 3 == 0 else 5)):
            x = box.left() + step / self._span * box.width()
            write(painter, QRectF(x, box.bottom() + 2, 0, line), f"{step:,}", colors.muted)
        y = box.bottom() - _CHANCE / _TOP * box.height()
        write(
            painter,
            QRectF(box.left(), y - line, box.width(), line),
            "guessing",
            colors.muted,
            RIGHT,
        )
        painter.setPen(QPen(QColor(colors.muted), 1, Qt.PenStyle.DotLine))
        painter.drawLine(QLineF(box.left(), y, box.right(), y))
        for losses, color in zip(self.curves, colors.series, strict=False):
            steps = np.arange(0, len(losses), self._span // 300 + 1)
            heights = np.minimum(losses[steps], _TOP) / _TOP * box.height()
            draw_curve(
                painter,
                box.left() + steps / self._span * box.width(),
                box.bottom() - heights,
                color,
            )
