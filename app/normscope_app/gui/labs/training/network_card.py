"""One network: what it has learned, and how large its signals are along its depth."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform

from normscope.formats import Array
from normscope.training.points import REACH, Points
from normscope_app.gui.images import as_qimage
from normscope_app.gui.labs.training.spreads import Spreads
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.annotations import draw_hatching, draw_tag
from normscope_app.gui.views.canvas import Canvas
from normscope_app.gui.views.legend import Legend
from normscope_app.gui.widgets import Card, Line, column, label, named, row
from normscope_app.jobs.training.networks import NetworkFrame

_CLASSES = "#f59322", "#0877bd"
_TINT = 0.55


class Regions(Canvas):
    """The class that the network gives each place, under the points that test it."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self._odds: Array | None = None
        self._points: Points | None = None
        self._dots: list[QPolygonF] = []
        self._missed: list[QPointF] = []
        self.setMinimumHeight(60)

    @property
    def box(self) -> QRectF:
        """The square that the regions fill."""
        side = min(self.width(), self.height())
        return QRectF((self.width() - side) / 2, (self.height() - side) / 2, side, side)

    def display(self, odds: Array, points: Points, missed: Array) -> None:
        """Show the shading and the points, with a ring round each of the `missed` ones."""
        places = (points.places * (1, -1) / REACH + 1) / 2
        self._missed = [QPointF(*place) for place in places[missed].tolist()]
        if self._points is None or not np.array_equal(points.places, self._points.places):
            by_class = (places[points.classes == each].tolist() for each in (0, 1))
            self._dots = [QPolygonF([QPointF(*place) for place in each]) for each in by_class]
        if odds is not self._odds:
            self.update()
        self._odds = odds
        self._points = points

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if self._odds is None:
            return
        side = self.box.width()
        painter.translate(self.box.topLeft())
        painter.setClipRect(QRectF(0, 0, side, side))
        painter.setRenderHints(
            QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing
        )
        if (is_nan := np.isnan(self._odds)).any():
            draw_hatching(painter, QRectF(0, 0, side, side), colors)
        painter.drawImage(QRectF(0, 0, side, side), as_qimage(_painted(self._odds, colors.card)))
        for dots, color in zip(self._dots, _CLASSES, strict=True):
            painter.setPen(QPen(QColor(color), 0.02 * side, c=Qt.PenCapStyle.RoundCap))
            painter.drawPoints(QTransform.fromScale(side, side).map(dots))
        painter.setPen(QPen(QColor(colors.bad), 0.006 * side))
        for place in self._missed:
            painter.drawEllipse(place * side, 0.018 * side, 0.018 * side)
        if is_nan.all():
            draw_tag(painter, QPointF(side, side) / 2, "NaN", colors)


def _painted(odds: Array, ground: str) -> Array:
    first, second, undecided = (np.array(QColor(each).getRgb()) for each in (*_CLASSES, ground))
    leaning = 2 * odds[..., None] - 1
    rgba = undecided + _TINT * np.abs(leaning) * (np.where(leaning > 0, second, first) - undecided)
    return np.where(np.isnan(leaning), 0, rgba).astype(np.uint8)


class NetworkCard(Card):
    def __init__(self, theme: Theme, name: str, title: str) -> None:
        super().__init__()
        self._title = title
        self._key = Legend()
        tip = "The share of unseen points that the network gets right."
        self._accuracy = named(label(role="title"), f"accuracy_{name}", f"Accuracy: {title}", tip)
        self._trouble = named(Line("warning"), f"trouble_{name}", f"Trouble: {title}")
        self.regions = named(Regions(theme), f"regions_{name}", f"Decision regions: {title}")
        self.spreads = named(Spreads(theme), f"spreads_{name}", f"Spread by depth: {title}")
        self._without_eval = named(
            Line("title"),
            f"without_eval_{name}",
            "Accuracy without eval()",
            "In training mode, batch norm takes its statistics from the batch of test points.",
        )
        self._without_eval.setAlignment(Qt.AlignmentFlag.AlignRight)
        top = row((self._key, 1), self._accuracy)
        parts = top, self._without_eval, (self.regions, 5), self._trouble, (self.spreads, 3)
        self.setLayout(column(*parts, margin=7, spacing=2))

    def display(self, network: NetworkFrame, points: Points, color: str) -> None:
        accuracy, without_eval, odds, missed = network.decisions
        self._key.display({self._title: color})
        self._accuracy.setText(f"{accuracy:.0%} right")
        in_training = "" if without_eval is None else f"In training mode: {without_eval:.0%}"
        self._without_eval.setText(in_training)
        self._trouble.setText(_trouble(network))
        self.regions.display(odds, points, missed)
        self.spreads.network = network
        self.spreads.update()


def _trouble(network: NetworkFrame) -> str:
    if network.diverged_at is not None:
        return f"Exploded at step {network.diverged_at:,}"
    if len(broken := np.flatnonzero(network.broken) + 1):
        return f"Rounding breaks layer {', '.join(map(str, broken))}"
    return "Overflow: step skipped" if network.has_overflowed else ""
