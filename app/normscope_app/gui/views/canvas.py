"""A base for the small views that draw themselves."""

import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from normscope.formats import Array
from normscope_app.gui.theme import Colors, Theme

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
CENTRE = Qt.AlignmentFlag.AlignCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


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
            painter.setFont(small_font(self))
            self.draw(painter, self._theme.colors)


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
    painter.drawText(box, align | Qt.TextFlag.TextDontClip, text)
