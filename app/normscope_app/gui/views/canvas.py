"""A base for the small views that draw themselves."""

from collections.abc import Mapping
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from normscope.formats import Array
from normscope_app.gui.theme import Colors, Theme

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
CENTRE = Qt.AlignmentFlag.AlignCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_UNCLIPPED = Qt.TextFlag.TextDontClip.value
ARROWS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
PICKING_KEYS = Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space


class Canvas(QWidget):
    """A widget that draws itself. Subclasses implement `draw`, and call `update` on new data."""

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        theme.changed.connect(self.update)

    def draw(self, painter: QPainter, colors: Colors) -> None:
        raise NotImplementedError

    def paintEvent(self, _event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.LosslessImageRendering)  # For a PDF.
            painter.setFont(small_font(self))
            self.draw(painter, self._theme.colors)


class ClickableCanvas(Canvas):
    """A canvas with targets that a click picks, or the arrow keys and Enter.

    Subclasses implement `targets` and `pick`.
    """

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self._focused: Any = None
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def targets(self) -> Mapping[Any, QRectF]:
        """Return where each thing that can be picked lies, by any key."""
        raise NotImplementedError

    def pick(self, key: Any) -> None:
        raise NotImplementedError

    def target_at(self, point: QPointF) -> Any:
        """Return the key of the target under a point, or None."""
        return next((key for key, box in self.targets().items() if box.contains(point)), None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (key := self.target_at(event.position())) is not None:
            self.pick(key)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        targets = self.targets()
        key = Qt.Key(event.key())
        if not targets or key not in (*ARROWS, *PICKING_KEYS):
            event.ignore()
        elif key in PICKING_KEYS:
            self.pick(self._current(targets))
        else:
            self._focused = _next_towards(targets, self._current(targets), QPointF(*ARROWS[key]))
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.hasFocus() and (targets := self.targets()):
            with QPainter(self) as painter:
                painter.setPen(QPen(QColor(self._theme.colors.accent), 2))
                painter.drawRect(targets[self._current(targets)])

    def _current(self, targets: Mapping[Any, QRectF]) -> Any:
        return self._focused if self._focused in targets else next(iter(targets))


def _next_towards(targets: Mapping[Any, QRectF], start: Any, direction: QPointF) -> Any:
    """Return the nearest target in a direction, or `start` if there is none."""
    distances = {}
    for key, box in targets.items():
        offset = box.center() - targets[start].center()
        if (ahead := QPointF.dotProduct(offset, direction)) > 1:
            distances[key] = ahead + 100 * (offset - direction * ahead).manhattanLength()
    return min(distances, key=distances.__getitem__, default=start)


def small_font(widget: QWidget) -> QFont:
    font = widget.font()
    font.setPointSizeF(font.pointSizeF() * 0.9)
    return font


def draw_curve(painter: QPainter, x: Array, y: Array, color: str) -> None:
    """Draw a line through points, with a gap wherever a value is not finite."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.strokePath(pg.arrayToQPath(x, y, "finite"), QPen(QColor(color), 2))
    painter.restore()


def write(
    painter: QPainter, box: QRectF, text: str, color: str, align: Qt.AlignmentFlag = CENTRE
) -> None:
    painter.setPen(QColor(color))
    painter.drawText(box, align.value | _UNCLIPPED, text)
