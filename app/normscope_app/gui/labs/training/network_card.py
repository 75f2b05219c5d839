"""One network: what it has learned, and how large its signals are along its depth."""

import math

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen, QPolygonF, QTransform

from normscope.formats import Array
from normscope.formats.numerals import number
from normscope.pictures.scales import NAN_COLOR
from normscope.training.points import REACH, Points
from normscope_app.gui.images import as_qimage
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import RIGHT, Canvas, write
from normscope_app.gui.views.legend import Legend
from normscope_app.gui.widgets import Card, Line, column, label, named, row
from normscope_app.jobs.training.frames import NetworkFrame

_CLASSES = "#f59322", "#0877bd"
_TINT = 0.55
_LEAST, _MOST = -8, 4
"""The decades that the bars of every network span, so that they can be compared."""


class Regions(Canvas):
    """The class that the network gives each place, under the points that test it."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self._odds: Array | None = None
        self._points: Points | None = None
        self._dots: list[QPolygonF] = []
        self.setMinimumHeight(60)

    def display(self, odds: Array, points: Points) -> None:
        if points is not self._points:
            places = (points.places * (1, -1) / REACH + 1) / 2
            by_class = (places[points.classes == each].tolist() for each in (0, 1))
            self._dots = [QPolygonF([QPointF(*place) for place in each]) for each in by_class]
        self._odds, self._points = odds, points
        self.update()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if self._odds is None:
            return
        side = min(self.width(), self.height())
        painter.translate((self.width() - side) / 2, (self.height() - side) / 2)
        painter.setRenderHints(
            QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing
        )
        painter.drawImage(QRectF(0, 0, side, side), as_qimage(_painted(self._odds, colors.card)))
        for dots, color in zip(self._dots, _CLASSES, strict=True):
            painter.setPen(QPen(QColor(color), 0.02 * side, c=Qt.PenCapStyle.RoundCap))
            painter.drawPoints(QTransform.fromScale(side, side).map(dots))


def _painted(odds: Array, ground: str) -> Array:
    first, second, undecided = (np.array(QColor(each).getRgb()) for each in (*_CLASSES, ground))
    leaning = 2 * odds[..., None] - 1
    rgba = undecided + _TINT * np.abs(leaning) * (np.where(leaning > 0, second, first) - undecided)
    return np.where(np.isnan(leaning), NAN_COLOR, rgba).astype(np.uint8)


class Spreads(Canvas):
    """Two bars for each hidden layer, on a logarithmic scale. The signals carry a layer's depth."""

    picked = Signal(int)
    hovered = Signal(int)

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.network: NetworkFrame | None = None
        self.setMinimumHeight(4 * self.fontMetrics().height())
        self.setMouseTracking(True)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def slot(self, depth: int) -> QRectF:
        """Return where a layer's bars stand."""
        assert self.network is not None
        line = self.fontMetrics().height()
        width = (self.width() - 2.2 * line) / len(self.network.broken)
        return QRectF(2.2 * line + depth * width, line / 2, width, self.height() - 1.5 * line)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (depth := self._depth_at(event)) is not None:
            self.picked.emit(depth)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (depth := self._depth_at(event)) is not None:
            self.hovered.emit(depth)

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if (network := self.network) is None:
            return
        first, depths = self.slot(0), len(network.broken)
        for decade in range(_LEAST, _MOST + 1, 4):
            y = first.bottom() - _share(10.0**decade) * first.height()
            write(
                painter,
                QRectF(0, y, first.left() - 4, 0),
                f"1e{decade}" if decade else "1",
                colors.muted,
                RIGHT,
            )
            painter.setPen(QColor(colors.line))
            painter.drawLine(QLineF(first.left(), y, self.width(), y))
        for depth in range(depths):
            self._draw_layer(painter, colors, network, depth)
            if depth % math.ceil(depths / 8) == 0:
                under = self.slot(depth).translated(0, first.height())
                under.setBottom(self.height())
                write(painter, under, str(depth + 1), colors.muted)

    def _draw_layer(
        self, painter: QPainter, colors: Colors, network: NetworkFrame, depth: int
    ) -> None:
        slot = self.slot(depth)
        if network.broken[depth]:
            tint = QColor(colors.bad)
            tint.setAlpha(70)
            painter.fillRect(slot, tint)
        bars = (
            (network.activations[depth], colors.series[4]),
            (network.gradients[depth], colors.text),
        )
        for place, (size, color) in enumerate(bars):
            left, height = (
                slot.left() + (0.12 + 0.38 * place) * slot.width(),
                _share(size) * slot.height(),
            )
            ink = QColor(*NAN_COLOR) if math.isnan(size) else QColor(color)
            painter.fillRect(QRectF(left, slot.bottom() - height, 0.38 * slot.width(), height), ink)

    def _depth_at(self, event: QMouseEvent) -> int | None:
        depths = range(len(self.network.broken) if self.network else 0)
        return next(
            (
                d
                for d in depths
                if 0 <= event.position().x() - self.slot(d).left() < self.slot(d).width()
            ),
            None,
        )


def _share(size: float) -> float:
    """Return the share of a bar's height that a magnitude fills. NaN fills it all."""
    decades = _MOST if math.isnan(size) else math.log10(max(size, 10.0**_LEAST))
    return min((decades - _LEAST) / (_MOST - _LEAST), 1)


class NetworkCard(Card):
    def __init__(self, theme: Theme, name: str, title: str) -> None:
        super().__init__()
        self._title, self._key = title, Legend()
        self._accuracy = named(
            label(role="title"),
            f"accuracy_{name}",
            f"Accuracy: {title}",
            "The share that it gets right, of points that it has not learned from.",
        )
        self._trouble = named(Line("warning"), f"trouble_{name}", f"Trouble: {title}")
        self.regions = named(Regions(theme), f"regions_{name}", f"Decision regions: {title}")
        self.spreads = named(Spreads(theme), f"spreads_{name}", f"Spread by depth: {title}")
        top = row((self._key, 1), self._accuracy)
        self.setLayout(
            column(top, (self.regions, 5), self._trouble, (self.spreads, 3), margin=7, spacing=2)
        )

    def display(self, network: NetworkFrame, points: Points, color: str) -> None:
        self._key.display({self._title: color})
        self._accuracy.setText(f"{network.accuracy:.0%}")
        self._trouble.setText(_trouble(network))
        self.regions.display(network.odds, points)
        self.spreads.network = network
        self.spreads.update()


def _trouble(network: NetworkFrame) -> str:
    if network.diverged_at is not None:
        return f"Loss {number(network.losses[-1])} at step {network.diverged_at:,}"
    broken = np.flatnonzero(network.broken) + 1
    return f"Rounding breaks layer {', '.join(map(str, broken))}" if len(broken) else ""
