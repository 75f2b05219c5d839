"""How the input and the output are distributed."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from normscope.formats.numerals import number
from normscope.pictures.scales import Histogram
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import LEFT, RIGHT, Canvas, write


class Histograms(Canvas):
    """The histograms of the input and the output, with the activation's bounds on the second."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.histograms: tuple[Histogram, ...] = ()
        self.bounds: tuple[float, ...] = ()
        self.setMinimumWidth(100)
        self.setToolTip("Heights are the square roots of the counts, so that rare values show.")

    def display(self, histograms: tuple[Histogram, Histogram], bounds: tuple[float, float]) -> None:
        self.histograms = histograms
        self.bounds = tuple(each for each in bounds if math.isfinite(each))
        self.update()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        half = self.height() / 2
        line = painter.fontMetrics().height()
        looks = ("input", colors.muted, ()), ("output", colors.accent, self.bounds)
        for place, histogram in enumerate(self.histograms):
            name, color, bounds = looks[place]
            box = QRectF(0, place * half + 3, self.width(), half - line - 4)
            low, high = histogram.edges[[0, -1]]
            _draw_bars(painter, box, histogram, QColor(color))
            under = QRectF(0, box.bottom() + 1, box.width(), line)
            write(painter, under, number(low), colors.muted, LEFT)
            write(painter, under, name, colors.text)
            write(painter, under, number(high), colors.muted, RIGHT)
            painter.setPen(QPen(QColor(colors.marker), 1.5, Qt.PenStyle.DashLine))
            for x in (box.width() * (bound - low) / (high - low) for bound in bounds):
                painter.drawLine(QLineF(x, box.top(), x, box.bottom()))


def _draw_bars(painter: QPainter, box: QRectF, histogram: Histogram, color: QColor) -> None:
    heights = np.sqrt(histogram.shares / (histogram.shares.max() or 1)) * box.height()
    x = np.linspace(box.left(), box.right(), len(heights) + 1).repeat(2)
    y = box.bottom() - np.pad(heights.repeat(2), 1)
    painter.fillPath(pg.arrayToQPath(x, y), color)
    painter.setPen(color)
    painter.drawLine(QLineF(box.bottomLeft(), box.bottomRight()))
