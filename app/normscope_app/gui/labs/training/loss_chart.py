"""The losses of all networks, step by step."""

import math

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from normscope.formats import Array
from normscope.formats.numerals import number
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import LEFT, RIGHT, Canvas, draw_curve, write

_CHANCE = math.log(2)
_LOWEST = -2
"""The decade at which the scale starts."""
_TOPS = (0.5, 2, 6)
"""The decades at which the scale may end."""
_SPANS = 100, 300, 400, 600, 1000, 1500, 2000, 5000


class LossChart(Canvas):
    """The losses on a logarithmic scale. A cross marks where one has left it for good."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.curves: list[Array] = []
        self._span = _SPANS[0]
        self.top = _TOPS[0]
        self.setMinimumHeight(4 * self.fontMetrics().height())

    def display(self, curves: list[Array], steps: int) -> None:
        self.curves = curves
        self._span = next(span for span in _SPANS if span >= steps)
        highest = max(np.nan_to_num(losses, nan=np.inf).max() for losses in curves)
        self.top = next((top for top in _TOPS if highest <= 10**top), _TOPS[-1])
        self.update()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        line = painter.fontMetrics().height()
        box = QRectF(self.rect()).adjusted(2.8 * line, line / 2, -1.2 * line, -line - 2)
        self._draw_axes(painter, colors, box)
        for losses, color in zip(self.curves, colors.series, strict=False):
            self._draw_losses(painter, box, losses, color)

    def _height_of(self, losses: Array | float, box: QRectF) -> Array:
        decades = np.log10(np.clip(losses, 10.0**_LOWEST, 10.0**self.top))
        return np.asarray(box.bottom() - (decades - _LOWEST) / (self.top - _LOWEST) * box.height())

    def _draw_axes(self, painter: QPainter, colors: Colors, box: QRectF) -> None:
        line = painter.fontMetrics().height()
        apart = math.ceil((self.top - _LOWEST) * line / box.height())
        for decade in range(_LOWEST, int(self.top) + 1, apart if apart == 1 else apart + apart % 2):
            y = float(self._height_of(10.0**decade, box))
            beside = QRectF(0, y, box.left() - 5, 0)
            write(painter, beside, number(10.0**decade), colors.muted, RIGHT)
            painter.setPen(QColor(colors.line))
            painter.drawLine(QLineF(box.left(), y, box.right(), y))
        for step in range(0, self._span + 1, self._span // (3 if self._span % 3 == 0 else 5)):
            x = box.left() + step / self._span * box.width()
            write(painter, QRectF(x, box.bottom() + 2, 0, line), f"{step:,}", colors.muted)
        y = float(self._height_of(_CHANCE, box))
        above = QRectF(box.left(), y - line, box.width(), line)
        write(painter, above, "guessing", colors.muted, RIGHT)
        painter.setPen(QPen(QColor(colors.muted), 1, Qt.PenStyle.DotLine))
        painter.drawLine(QLineF(box.left(), y, box.right(), y))

    def _draw_losses(self, painter: QPainter, box: QRectF, losses: Array, color: str) -> None:
        on_scale = np.flatnonzero(losses <= 10.0**self.top)
        count = min(on_scale[-1] + 2 if on_scale.size else 1, len(losses))
        steps = np.append(np.arange(0, count - 1, self._span // 300 + 1), count - 1)
        x = box.left() + steps / self._span * box.width()
        y = self._height_of(np.nan_to_num(losses[steps], nan=np.inf), box)
        draw_curve(painter, x, y, color)
        end = QPointF(x[-1], y[-1])
        if losses[count - 1] <= 10.0**self.top:
            painter.setPen(QPen(QColor(color), 5, c=Qt.PenCapStyle.RoundCap))
            painter.drawPoint(end)
        else:
            write(painter, QRectF(end, end), "✕", color)
            words = QRectF(end + QPointF(8, 0), end + QPointF(8, 0))
            write(painter, words, "explodes", color, LEFT)
