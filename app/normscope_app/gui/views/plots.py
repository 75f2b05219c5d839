"""pyqtgraph plots in the window's style."""

import math

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QFontMetrics, QPainter
from PySide6.QtWidgets import QFrame

from normscope.formats.numerals import number
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.canvas import small_font

_LEAST_HEADING = 24
"""The pixels that a column needs to have its heading shown."""


class _Axis(pg.AxisItem):
    """An axis that can count cells, with ticks at their centres and perhaps a name for each."""

    counts_cells = False
    headings: tuple[str, ...] = ()

    def tickValues(self, low: float, high: float, size: float) -> list[tuple[float, list[float]]]:
        if not self.counts_cells:
            return super().tickValues(low, high, size)
        low, high = sorted((low, high))
        step = max(round(self.tickSpacing(low, high, size)[0][0]), 1)
        step = 1 if self.headings and size > _LEAST_HEADING * (high - low) else step
        first = math.ceil(max(low - 0.5, 0) / step) * step
        last = math.floor(high - 0.5)
        self._room = size / (high - low) * step
        return [(step, [cell + 0.5 for cell in range(first, last + 1, step)])]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        if not self.counts_cells:
            return [number(v * scale, 7 if abs(v) > 1e3 * spacing else 4) for v in values]
        if not self.headings:
            return [str(int(value)) for value in values]
        metrics = QFontMetrics(self.style["tickFont"])
        names = dict(enumerate(self.headings))
        cut = Qt.TextElideMode.ElideRight
        return [metrics.elidedText(names.get(int(v), ""), cut, int(self._room) - 2) for v in values]


class Plot(pg.PlotWidget):
    """A plot without menus or buttons, in the colours of the theme."""

    def __init__(self, theme: Theme, digits: int = 5, is_on_card: bool = True) -> None:
        """Build a plot whose left axis has room for so many digits."""
        axes = {side: _Axis(side, maxTickLength=3) for side in ("left", "bottom")}
        super().__init__(enableMenu=False, axisItems=axes)
        self.setRenderHint(QPainter.RenderHint.LosslessImageRendering)  # A PDF would use JPEG.
        self.theme = theme
        self.view = self.getViewBox()
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.hideButtons()
        self.getPlotItem().layout.setContentsMargins(0, 6, 0, 0)
        self._is_on_card = is_on_card
        self.setAcceptDrops(False)
        self.view.disableAutoRange()
        for axis in axes.values():
            axis.setStyle(tickFont=small_font(self), maxTickLevel=1, maxTextLevel=1)
            axis.enableAutoSIPrefix(False)
        self._digits = digits
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        theme.changed.connect(self.restyle)

    def count_cells(self, down: bool, headings: tuple[str, ...]) -> None:
        """Number the cells across, or name them, and perhaps number those down as well."""
        for side, fields in ("left", (down, ())), ("bottom", (True, headings)):
            axis = self.getAxis(side)
            if (axis.counts_cells, axis.headings) != fields:
                axis.counts_cells, axis.headings = fields
                axis.picture = None
                axis.update()

    def restyle(self) -> None:
        """Take the colours and the type of the theme."""
        colors = self.theme.colors
        self.getAxis("left").setWidth(self.fontMetrics().horizontalAdvance("0" * self._digits))
        self.setBackground(colors.card if self._is_on_card else colors.window)
        for side in "left", "bottom":
            self.getAxis(side).setStyle(tickFont=small_font(self))
            self.getAxis(side).setPen(colors.line)
            self.getAxis(side).setTextPen(colors.muted)
