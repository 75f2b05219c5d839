"""Grids over two settings that fill in cell by cell: the sweep map and the contact sheet."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QPainter, QPen

from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.annotations import BROKEN
from normscope_app.gui.views.canvas import LEFT, RIGHT, ClickableCanvas, write

_LEFT = 72


class GridCell(NamedTuple):
    """A picture or a colour, with a caption. An `alarming` one gets a red mark."""

    fill: QImage | QColor
    caption: str
    alarming: bool = False


class CellGrid(ClickableCanvas):
    """A grid of cells. `picked` carries the row and column of a finished cell that is clicked.

    The cell at `current`, if there is one, has a frame.
    """

    picked = Signal(int, int)

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.rows: Sequence[str] = ()
        self.columns: Sequence[str] = ()
        self.cells: dict[tuple[int, int], GridCell] = {}
        self.current: tuple[int, int] | None = None
        self.setMinimumHeight(90)

    def start(self, rows: Sequence[str], columns: Sequence[str]) -> None:
        self.rows = rows
        self.columns = columns
        self.cells = {}
        self.update()

    def fill(self, row: int, column: int, cell: GridCell) -> None:
        self.cells[row, column] = cell
        self.update()

    def box(self, row: int, column: int) -> QRectF:
        width = (self.width() - _LEFT) / len(self.columns)
        height = (self.height() - self.fontMetrics().height()) / len(self.rows)
        return QRectF(_LEFT + column * width, row * height, width - 1, height - 1)

    def targets(self) -> dict[tuple[int, int], QRectF]:
        return {place: self.box(*place) for place in self.cells}

    def pick(self, key: tuple[int, int]) -> None:
        self.picked.emit(*key)

    def draw(self, painter: QPainter, colors: Colors) -> None:
        for row, text in enumerate(self.rows):
            box = self.box(row, 0)
            write(painter, QRectF(0, box.top(), _LEFT - 6, box.height()), text, colors.muted, RIGHT)
        for column, text in enumerate(self.columns):
            box = self.box(len(self.rows), column)
            box.setBottom(self.height())
            write(painter, box, text, colors.muted)
            for row in range(len(self.rows)):
                if cell := self.cells.get((row, column)):
                    _draw_cell(painter, self.box(row, column), cell)
                else:
                    painter.fillRect(self.box(row, column), QColor(colors.window))
        if self.current in self.cells and self.current:
            painter.setPen(QPen(QColor(colors.accent), 3))
            painter.drawRect(_fitted(self.box(*self.current), self.cells[self.current]))


def _fitted(box: QRectF, cell: GridCell) -> QRectF:
    """Return the part of a box that a cell fills, since a picture keeps its shape."""
    if isinstance(cell.fill, QColor):
        return box
    size = cell.fill.size().toSizeF().scaled(box.size(), Qt.AspectRatioMode.KeepAspectRatio)
    fitted = QRectF(box.topLeft(), size)
    fitted.moveCenter(box.center())
    return fitted


def _draw_cell(painter: QPainter, box: QRectF, cell: GridCell) -> None:
    if isinstance(cell.fill, QColor):
        painter.fillRect(box, cell.fill)
        if cell.alarming:
            painter.fillRect(QRectF(box.left(), box.top(), 4, box.height()), BROKEN)
        write(painter, box, cell.caption, "black" if cell.fill.lightness() > 120 else "white")
        return
    picture = _fitted(box, cell)
    painter.drawImage(picture, cell.fill)
    tag = QRectF(picture.topLeft(), painter.fontMetrics().size(0, cell.caption).toSizeF()).adjusted(
        0, 0, 6, 0
    )
    painter.save()
    painter.setClipRect(picture)
    painter.fillRect(tag, QColor(0, 0, 0, 170))
    write(painter, tag.adjusted(3, 0, 0, 0), cell.caption, "white", LEFT)
    painter.restore()
