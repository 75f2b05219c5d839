"""pyqtgraph plots in the window's style."""

import pyqtgraph as pg
from PySide6.QtWidgets import QFrame

from normscope.numerals import number
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.canvas import small_font


class _Axis(pg.AxisItem):
    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [number(value * scale, 7 if abs(value) > 1e3 * spacing else 4) for value in values]


class Plot(pg.PlotWidget):
    """No menus, no buttons, and colours that follow the theme."""

    def __init__(self, theme: Theme) -> None:
        axes = {side: _Axis(side, maxTickLength=3) for side in ("left", "bottom")}
        super().__init__(enableMenu=False, axisItems=axes)
        self.theme, self.view = theme, self.getViewBox()
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.hideButtons()
        self.getPlotItem().layout.setContentsMargins(0, 6, 0, 0)
        self.setAcceptDrops(False)
        self.view.disableAutoRange()
        for axis in axes.values():
            axis.setStyle(tickFont=small_font(self), maxTickLevel=1, maxTextLevel=1)
            axis.enableAutoSIPrefix(False)
        axes["left"].setWidth(40)
        theme.changed.connect(self._recolor)

    def _recolor(self) -> None:
        colors = self.theme.colors
        self.setBackground(colors.card)
        for side in "left", "bottom":
            self.getAxis(side).setPen(colors.line)
            self.getAxis(side).setTextPen(colors.muted)
