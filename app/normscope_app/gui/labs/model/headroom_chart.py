"""Each stage's headroom along the depth of a model."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QColor

from normscope.formats import NATIVE, Array, parse_format
from normscope.formats.numerals import number
from normscope.models.findings import Findings
from normscope.normalization.settings import STAGES
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.legend import Legend
from normscope_app.gui.views.plots import Plot
from normscope_app.gui.widgets import Card, Line, column, named, row

_MOST_TICKS = 16


class HeadroomChart(Card):
    """A chart of headroom by depth. Its signals carry the place of the clicked or hovered layer."""

    picked = Signal(int)
    hovered = Signal(object)

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self._count = 0
        self._legend = Legend()
        self.plot = plot = named(Plot(theme), "headroom", "Headroom along the depth")
        plot.setMouseEnabled(False, False)
        plot.getAxis("left").setWidth(7 * self.fontMetrics().horizontalAdvance("0") + 8)
        self._beyond = pg.LinearRegionItem((-1e3, 0), "horizontal", movable=False)
        self._limit = pg.TextItem(anchor=(0, 0))
        self._cursor = pg.InfiniteLine()
        self._lines = {
            stage: pg.PlotCurveItem(antialias=True, connect="finite") for stage in STAGES
        }
        self._dots = pg.ScatterPlotItem(pen=None, size=5)
        self._broken = pg.ScatterPlotItem(pen=None, size=9, symbol="t1")
        for item in (
            self._beyond,
            self._limit,
            self._cursor,
            *self._lines.values(),
            self._dots,
            self._broken,
        ):
            plot.addItem(item)
        plot.scene().sigMouseMoved.connect(lambda at: self.hovered.emit(self._place(at)))
        plot.scene().sigMouseClicked.connect(lambda click: self._pick(click.scenePos()))
        title = Line("title")
        title.setText("Headroom, from the first layer to the last")
        title.setToolTip("How many times larger a stage's values could be and still fit.")
        self.setLayout(column(row((title, 1), self._legend), plot, margin=7, spacing=0))

    def display(self, scan: Findings | None, count: int) -> None:
        """Plot a scan, with room for `count` layers in all."""
        colors, layers = self._theme.colors, scan.layers if scan else []
        decades = {stage: _decades(scan, stage) for stage in STAGES}
        known = np.concatenate([[-0.5, 1], *(y[np.isfinite(y)] for y in decades.values())])
        span = np.ptp(known)
        low, high = known.min() - 0.14 * span, known.max() + 0.05 * span
        self._count = len(layers)
        self._draw_frame(scan, count, low, high)
        shades = dict(zip(STAGES, colors.series, strict=True))
        self._dots.clear()
        for stage, y in decades.items():
            x, finite = np.arange(1, len(y) + 1), np.isfinite(y)
            self._lines[stage].setData(
                x, y, pen=pg.mkPen(shades[stage], width=4 if stage == "input" else 2)
            )
            self._dots.addPoints(x[finite], y[finite], brush=pg.mkBrush(shades[stage]))
        broken = [place for place, layer in enumerate(layers, 1) if layer.report.broken]
        self._broken.setData(broken, [low + 0.04 * span] * len(broken), brush=colors.bad)
        used = {stage: shades[stage] for stage, y in decades.items() if np.isfinite(y).any()}
        self._legend.display(used | ({"broken layer": colors.bad} if broken else {}))
        self.point_at(None)

    def point_at(self, place: int | None) -> None:
        self._cursor.setVisible(place is not None)
        self._cursor.setPos((place or 0) + 1)

    def _draw_frame(self, scan: Findings | None, count: int, low: float, high: float) -> None:
        colors, tint = self._theme.colors, QColor(self._theme.colors.bad)
        tint.setAlpha(24)
        self._beyond.setBrush(tint)
        self._beyond.lines[1].setPen(pg.mkPen(colors.bad, style=Qt.PenStyle.DashLine))
        self._cursor.setPen(colors.muted)
        self._limit.setText(_limit(scan), colors.bad)
        self._limit.setPos(0.5, 0)
        self.plot.view.setRange(xRange=(0.5, max(count, 1) + 0.5), yRange=(low, high), padding=0)
        step = math.ceil((high - low) / 8)
        powers = range(math.ceil(low / step) * step, math.floor(high) + 1, step)
        self.plot.getAxis("left").setTicks([[(k, _power_of_ten(k)) for k in powers]])
        places = range(1, count + 1, math.ceil(max(count, 1) / _MOST_TICKS))
        self.plot.getAxis("bottom").setTicks([[(place, str(place)) for place in places]])

    def _place(self, at: QPointF) -> int | None:
        place = round(self.plot.view.mapSceneToView(at).x()) - 1
        return place if 0 <= place < self._count else None

    def _pick(self, at: QPointF) -> None:
        if (place := self._place(at)) is not None:
            self.picked.emit(place)


@np.errstate(all="ignore")
def _decades(scan: Findings | None, stage: str) -> Array:
    layers = scan.layers if scan else []
    return np.log10([layer.report.headroom.get(stage, math.nan) for layer in layers])


def _power_of_ten(exponent: int) -> str:
    """Return a tick's label. The headroom of fp64 reaches powers that no float can hold."""
    return number(10.0**exponent, 5) if abs(exponent) < 5 else f"1e{exponent}"


def _limit(scan: Findings | None) -> str:
    name = scan and scan.precision.uniform
    if not name or name == NATIVE:
        return "beyond the format's limit"
    largest = parse_format(name).largest
    return f"beyond the limit of {name}, {number(largest, 5)}"
