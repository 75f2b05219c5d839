"""What is drawn on a picture: its faults, its numbers, an outline and the cursor."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QTransform

from normscope.formats import Array
from normscope.formats.numerals import number
from normscope.pictures.picture import Picture
from normscope.pictures.scales import NAN_COLOR
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import write

_MARK = 5
_RING = 7
_HATCH = 9
BROKEN = QColor(*NAN_COLOR)


class Hatching(pg.GraphicsObject):
    """Red stripes under a picture, which show wherever that is clear."""

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self._box = QRectF()

    def cover(self, box: QRectF) -> None:
        self.prepareGeometryChange()
        self._box = box

    def boundingRect(self) -> QRectF:
        return self._box

    def paint(self, painter: QPainter, *_: object) -> None:
        box = _in_screen_units(painter, self).mapRect(self._box)
        box = box.intersected(QRectF(self.getViewWidget().rect()))
        if not box.isEmpty():
            draw_hatching(painter, box.adjusted(0.5, 0.5, -0.5, -0.5), self._theme.colors)


def draw_hatching(painter: QPainter, box: QRectF, colors: Colors) -> None:
    painter.save()
    painter.setClipRect(box, Qt.ClipOperation.IntersectClip)
    painter.fillRect(box, QColor(colors.bad_ground))
    ink = QColor(colors.bad)
    ink.setAlpha(90)
    painter.setPen(QPen(ink, 1))
    rise = box.height()
    starts = range(int(box.left() - rise), int(box.right()), _HATCH)
    painter.drawLines([QLineF(x, box.bottom(), x + rise, box.top()) for x in starts])
    painter.restore()


def draw_tag(painter: QPainter, centre: QPointF, words: str, colors: Colors) -> None:
    """Name what is wrong with an area."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    font = painter.font()
    font.setBold(True)
    painter.setFont(font)
    tag = QRectF(painter.fontMetrics().boundingRect(words)).adjusted(-12, -5, 12, 5)
    tag.moveCenter(centre)
    painter.setBrush(QColor(colors.card))
    painter.setPen(QPen(QColor(colors.bad), 1))
    painter.drawRoundedRect(tag, tag.height() / 2, tag.height() / 2)
    write(painter, tag, words, colors.bad)
    painter.restore()


def _in_screen_units(painter: QPainter, item: pg.GraphicsObject) -> QTransform:
    """Make a painter count in pixels of the screen. Return the way there from the item's units."""
    to_screen = item.sceneTransform() * item.getViewWidget().viewportTransform()
    painter.setTransform(to_screen.inverted()[0] * painter.transform())
    return to_screen


class Annotations(pg.GraphicsObject):
    """Marks over a picture.

    The marks are placed in the picture's units, but keep their size on screen.
    """

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.names_faults = True
        self.picture: Picture | None = None
        self.outline: tuple[int, ...] | None = None
        self.cursor_at: tuple[int, int] | None = None

    def boundingRect(self) -> QRectF:
        return QRectF(self.viewRect() or QRectF())

    def viewRangeChanged(self) -> None:
        self.prepareGeometryChange()

    def paint(self, painter: QPainter, *_: object) -> None:
        if (picture := self.picture) is None:
            return
        to_screen = _in_screen_units(painter, self)
        frame = to_screen.mapRect(self.boundingRect())
        _draw_marks(painter, picture, to_screen, frame)
        if picture.is_vector:
            return
        if picture.sides:
            _draw_sides(painter, picture, to_screen, frame)
        if picture.has_room_for_numbers:
            _draw_numbers(painter, picture, to_screen, self._theme.colors)
        for color, width in (QColor(0, 0, 0, 170), 3), (QColor("white"), 1):
            painter.setPen(QPen(color, width))
            self._draw_pointers(painter, to_screen, picture.has_room_for_numbers)
        if self.names_faults and not picture.has_room_for_numbers:
            _draw_faults(painter, picture, to_screen, self._theme.colors)

    def _draw_pointers(self, painter: QPainter, to_screen: QTransform, has_numbers: bool) -> None:
        if self.outline:
            left, top, right, bottom = self.outline
            painter.drawRect(to_screen.mapRect(QRectF(left, top, right - left, bottom - top)))
        if self.cursor_at and has_numbers:
            painter.drawRect(to_screen.mapRect(QRectF(*self.cursor_at, 1, 1)))
        elif self.cursor_at:
            centre = to_screen.map(QPointF(self.cursor_at[0] + 0.5, self.cursor_at[1] + 0.5))
            for x, y in (1, 0), (-1, 0), (0, 1), (0, -1):
                painter.drawLine(QLineF(centre + QPointF(x, y) * 4, centre + QPointF(x, y) * 9))


def _runs(flags: Array | None, edges: Array) -> Array:
    """Return the first and last edge of each stretch of flagged cells."""
    if flags is None:
        return np.empty((0, 2))
    return edges[np.flatnonzero(np.diff(flags, prepend=False, append=False))].reshape(-1, 2)


def _draw_marks(painter: QPainter, picture: Picture, to_screen: QTransform, frame: QRectF) -> None:
    viewport = picture.viewport
    corner = to_screen.map(QPointF(0, 0))
    left = max(corner.x(), frame.left())
    top = max(corner.y(), frame.top())
    marks = []
    for first, last in _runs(picture.broken_rows, viewport.edges(0)):
        span = to_screen.mapRect(QRectF(0, first, 1, last - first))
        span = frame if picture.is_vector else span
        marks.append(QRectF(left, span.top(), _MARK, max(span.height(), 2)))
    for first, last in _runs(picture.broken_columns, viewport.edges(1)):
        span = to_screen.mapRect(QRectF(first, 0, last - first, 1))
        marks.append(QRectF(span.left(), top, max(span.width(), 2), _MARK))
    for mark in marks:
        painter.fillRect(mark.adjusted(0, 0, 1.5, 1.5), QColor("white"))
    for mark in marks:
        painter.fillRect(mark, BROKEN)


def _draw_sides(painter: QPainter, picture: Picture, to_screen: QTransform, frame: QRectF) -> None:
    """Write the patient's sides at the left and the right edge, in white on a dark ground."""
    left, top, right, bottom = picture.viewport.box
    box = to_screen.mapRect(QRectF(left, top, right - left, bottom - top)).intersected(frame)
    size = painter.fontMetrics().height() + 2
    for letter, x in zip(picture.sides, (box.left(), box.right() - size), strict=True):
        square = QRectF(x, box.center().y() - size / 2, size, size)
        painter.fillRect(square, QColor(0, 0, 0, 170))
        write(painter, square, letter, "white")


def _draw_faults(
    painter: QPainter, picture: Picture, to_screen: QTransform, colors: Colors
) -> None:
    """Name each large area without right values, and ring each single value."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for x, y in () if picture.specks is None else picture.specks:
        for color, width in (QColor("white"), 4), (BROKEN, 2):
            painter.setPen(QPen(color, width))
            painter.drawEllipse(to_screen.map(QPointF(x, y)), _RING, _RING)
    painter.restore()
    for words, x, y in picture.areas:
        draw_tag(painter, to_screen.map(QPointF(x, y)), words, colors)


def _fitting(painter: QPainter, value: float, width: float) -> str:
    """Return a number with as many digits, up to four, as fit the width of a cell."""
    texts = (number(value, digits) for digits in (4, 3, 2, 1))
    return next((t for t in texts if painter.fontMetrics().horizontalAdvance(f"{t}0") <= width), "")


def _draw_numbers(
    painter: QPainter, picture: Picture, to_screen: QTransform, colors: Colors
) -> None:
    assert picture.cells is not None
    left, top, *_ = picture.viewport.box
    is_light = picture.rgba[..., :3] @ (0.3, 0.6, 0.1) > 128
    for y, x in np.ndindex(is_light.shape):
        box = to_screen.mapRect(QRectF(left + x, top + y, 1, 1))
        text = "\n".join(_fitting(painter, value, box.width()) for value in picture.cells[y, x])
        ink = "black" if is_light[y, x] else "white"
        write(painter, box, text, ink if picture.rgba[y, x, 3] else colors.bad)
