"""The headroom of each operation, and of each norm's inside, along the depth of a model."""

import math
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QColor

from normscope.formats import NATIVE, parse_format
from normscope.formats.numerals import number
from normscope.models.facts.assessment import Cause
from normscope.models.results.findings import Findings
from normscope_app.gui.theme import Theme
from normscope_app.gui.views.legend import Legend
from normscope_app.gui.views.plots import Plot
from normscope_app.gui.widgets import Card, Line, column, named, row

_TITLE = "Headroom: how many times larger each result could be, from input to output"
_MOST_TICKS = 12
_MOST_NAMED = 4
_KINDS = {
    "overflow": "too large",
    "underflow": "too small",
    "constant": "a constant does not fit",
    "rounding": "rounding is magnified",
    "accumulation": "a long sum loses digits",
    "error": "stops with an error",
}
_SHOWN_DECADES = -4, 5
"""Operations beyond these powers of ten, such as masks, are drawn at the edge."""


class Dot(NamedTuple):
    """A point of the chart, with words for it, and the layer or the cause that it stands for."""

    x: int
    headroom: float
    words: str
    layer: int | None = None
    cause: Cause | None = None


class HeadroomChart(Card):
    """A chart of headroom by depth. The signals carry the `Dot` that is clicked or hovered over."""

    picked = Signal(object)
    hovered = Signal(object)

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.dots: list[Dot] = []
        self._places = np.zeros((0, 2))
        self._names: list[pg.TextItem] = []
        self._legend = Legend()
        self.plot = plot = named(Plot(theme, digits=8), "headroom", "Headroom along the depth")
        plot.setMouseEnabled(False, False)
        self._beyond = pg.LinearRegionItem((-1e3, 0), "horizontal", movable=False)
        self._limit = pg.TextItem(anchor=(0, 0))
        self._cursor = pg.InfiniteLine()
        self._scatter = pg.ScatterPlotItem(pen=None)
        for item in self._beyond, self._limit, self._cursor, self._scatter:
            plot.addItem(item)
        scene = plot.scene()
        scene.sigMouseMoved.connect(lambda at: self.hovered.emit(self._nearest(at)))
        scene.sigMouseClicked.connect(lambda at: self.picked.emit(self._nearest(at.scenePos())))
        self.setLayout(
            column(row((Line("title", _TITLE), 1), self._legend), plot, margin=7, spacing=0)
        )

    def display(self, scan: Findings | None, layers: int) -> None:
        """Plot a scan. Without operations, leave room for so many layers."""
        colors = self._theme.colors
        kinds = {
            "operation": (_operations(scan) if scan else [], colors.series[0], 4),
            "inside a norm": (_layers(scan) if scan else [], colors.series[1], 8),
            "cause": (_causes(scan) if scan else [], colors.bad, 12),
        }
        self.dots = [dot for dots, *_ in kinds.values() for dot in dots]
        is_whole = bool(scan and scan.operations)
        with np.errstate(divide="ignore"):
            decades = np.log10([dot.headroom for dot in self.dots])
        decades = decades.clip(*_SHOWN_DECADES) if is_whole else decades
        decades = np.nan_to_num(decades, neginf=-4, posinf=4)
        self._places = np.column_stack([[dot.x for dot in self.dots], decades])
        brushes = [pg.mkBrush(color) for dots, color, _ in kinds.values() for _ in dots]
        sizes = [size for dots, _, size in kinds.values() for _ in dots]
        self._scatter.setData(pos=self._places, brush=brushes, size=sizes)
        self._legend.display({name: color for name, (dots, color, _) in kinds.items() if dots})
        low, high = decades.min(initial=-0.5), decades.max(initial=1)
        count = len(scan.operations) if scan and is_whole else layers
        self._draw_frame(scan, max(count, 1), low - 0.2 * (high - low), high + 0.06 * (high - low))
        self._name_causes(count)
        self.point_at(None)

    def _name_causes(self, count: int) -> None:
        """Write the first few causes beside their dots, above and below by turns."""
        colors = self._theme.colors
        while self._names:
            self.plot.removeItem(self._names.pop())
        pairs = zip(self.dots, self._places, strict=True)
        causes = {dot.cause.name: (dot.cause, place) for dot, place in pairs if dot.cause}
        for turn, (cause, (x, y)) in enumerate(list(causes.values())[:_MOST_NAMED]):
            anchor = 1.03 if x > count / 2 else -0.03, 1.25 if turn % 2 else -0.25
            words = f"{cause.name or 'the model itself'}: {_KINDS[cause.kind]}"
            name = pg.TextItem(
                words, colors.bad, anchor=anchor, fill=colors.card, border=colors.bad
            )
            name.setPos(x, y)
            self.plot.addItem(name)
            self._names.append(name)

    def point_at(self, dot: Dot | None) -> None:
        self._cursor.setVisible(dot is not None)
        self._cursor.setPos(dot.x if dot else 0)

    def _draw_frame(self, scan: Findings | None, count: int, low: float, high: float) -> None:
        colors = self._theme.colors
        tint = QColor(self._theme.colors.bad)
        tint.setAlpha(24)
        self._beyond.setBrush(tint)
        self._beyond.lines[1].setPen(pg.mkPen(colors.bad, style=Qt.PenStyle.DashLine))
        self._cursor.setPen(colors.muted)
        self._limit.setText(_limit(scan), colors.bad)
        self._limit.setPos(0.5, 0)
        self.plot.view.setRange(xRange=(0.5, 1.01 * count + 0.5), yRange=(low, high), padding=0)
        step = math.ceil((high - low) / 5)
        powers = range(math.ceil(low / step) * step, math.floor(high) + 1, step)
        self.plot.getAxis("left").setTicks([[(k, _power_of_ten(k)) for k in powers]])
        places = range(1, count + 1, math.ceil(count / _MOST_TICKS))
        self.plot.getAxis("bottom").setTicks([[(place, str(place)) for place in places]])

    def _nearest(self, at: QPointF) -> Dot | None:
        """Return the dot nearest on screen. Of several in one place, that drawn on top counts."""
        if not self.dots:
            return None
        point = self.plot.view.mapSceneToView(at)
        offsets = (self._places - (point.x(), point.y())) / self.plot.view.viewPixelSize()
        return self.dots[::-1][int(np.hypot(*offsets[::-1].T).argmin())]


def _operations(scan: Findings) -> list[Dot]:
    largest = parse_format(scan.precision.input).largest if scan.operations else 0
    return [
        Dot(x, largest / peak, f"{each.operation} in {each.name} reaches {number(peak, 5)}")
        for x, each in enumerate(scan.operations, 1)
        if (peak := each.peak)
    ]


def _layers(scan: Findings) -> list[Dot]:
    starts = {each.layer: x for x, each in reversed(list(enumerate(scan.operations, 1)))}
    dots = []
    for place, layer in enumerate(scan.layers):
        rooms = layer.report.headroom
        listed = ", ".join(f"{stage} {number(room, 3)}" for stage, room in rooms.items())
        words = f"{layer.name}    headroom: {listed}    Click to open it."
        dots.append(Dot(starts.get(layer.name, place + 1), min(rooms.values()), words, layer=place))
    return dots


def _causes(scan: Findings) -> list[Dot]:
    causes = [cause for verdict in scan.verdicts.values() for cause in verdict.causes]
    largest = parse_format(scan.precision.input).largest if causes else 0
    words = "{}    Click to see its tensor."
    return [
        Dot(each.position + 1, largest / (each.peak or 1), words.format(each.name), cause=each)
        for each in causes
    ]


def _power_of_ten(exponent: int) -> str:
    """Return a tick's label. The headroom of fp64 reaches powers that no float can hold."""
    return number(10.0**exponent, 5) if abs(exponent) < 5 else f"1e{exponent}"


def _limit(scan: Findings | None) -> str:
    name = scan and scan.precision.uniform
    if not name or name == NATIVE:
        return "beyond the format's limit"
    return f"beyond the limit of {name}, {number(parse_format(name).largest, 5)}"
