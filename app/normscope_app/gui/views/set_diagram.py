"""The tensor as a block of small cubes, in which the values that share a mean are lit."""

import math
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSize
from PySide6.QtGui import QColor, QPainter, QPolygonF
from PySide6.QtWidgets import QSizePolicy

from normscope.normalization.layouts import Layout
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import LEFT, Canvas, write

_MOST_CELLS = 6
_LINES_HIGH, _LINES_WIDE = 6.0, 8.2
"""The room that the block and its labels take, in lines of text."""


class _Edge(NamedTuple):
    """An edge of the block: a word for it, its cells, and those of them that one set spans."""

    name: str = ""
    cells: int = 1
    lit: int = 1


class SetDiagram(Canvas):
    """The block, with a caption beside it. With four axes, height and width share an edge."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.edges: list[_Edge] = []
        self.caption = ""
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        line = self.fontMetrics().height()
        return QSize(round(_LINES_WIDE * line), round(_LINES_HIGH * line))

    def display(self, layout: Layout, axes: tuple[int, ...], groups: int, caption: str) -> None:
        rank = len(layout.shape)
        parts = [[axis] for axis in range(rank)]
        if rank > 3:
            spatial = list(layout.axes_of("HW"))
            parts = [list(layout.axes_of("N")) or [0], list(layout.axes_of("C")) or [0], spatial]
        elif layout.roles == "HWC":
            parts = [[2], [0], [1]]
        edges = [_edge(layout, part, tuple(a % rank for a in axes), groups) for part in parts]
        edges = [_Edge()] * (3 - len(edges)) + edges
        if (edges, caption) != (self.edges, self.caption):
            self.edges = edges
            self.caption = caption
            self.update()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if not self.edges:
            return
        line = self.fontMetrics().height()
        deep, down, across = self.edges
        side = line / 2
        room = _LINES_WIDE * line
        front = QRectF(0, 0, side * across.cells, side * down.cells)
        left = 1.2 * line if self.caption else (self.width() - room) / 2 + 1.6 * line
        front.moveBottomLeft(QPointF(left, self.height() - 1.1 * line))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._draw_block(painter, colors, front.topLeft(), side)
        write(
            painter, QRectF(front.center().x(), front.bottom(), 0, line), across.name, colors.muted
        )
        slope = (
            front.bottomRight()
            + QPointF(1, -1) * painter.fontMetrics().horizontalAdvance(deep.name) / 2.8
        )
        for name, middle, angle in (
            (down.name, QPointF(front.left() - 0.6 * line, front.center().y()), -90),
            (deep.name, slope + QPointF(0.6, 0.05) * line, -45),
        ):
            painter.save()
            painter.translate(middle)
            painter.rotate(angle)
            write(painter, QRectF(), name, colors.muted)
            painter.restore()
        beside = QRectF(room, 0, self.width() - room, self.height())
        write(painter, beside, self.caption, colors.muted, LEFT)

    def _draw_block(self, painter: QPainter, colors: Colors, corner: QPointF, side: float) -> None:
        layers, rows, columns = (edge.cells for edge in self.edges)
        painter.setPen(QColor(colors.muted))
        for layer, y, x in np.ndindex(layers, rows, columns):
            place = layers - 1 - layer, rows - 1 - y, x
            lit = all(i < edge.lit for i, edge in zip(place, self.edges, strict=True))
            at = corner + QPointF(side * (x + place[0] / 2), side * (place[1] - place[0] / 2))
            if 0 in place[:2] or x == columns - 1:
                _draw_cube(painter, at, side, QColor(colors.accent if lit else colors.window))


def _edge(layout: Layout, part: list[int], axes: tuple[int, ...], groups: int) -> _Edge:
    name = layout.name_of(part[0]) if len(part) == 1 else "pixels"
    cells = min(math.prod(layout.shape[axis] for axis in part), _MOST_CELLS)
    share = sum(axis in axes for axis in part) / len(part) / (groups if axes[0] in part else 1)
    return _Edge(name, cells, max(round(cells * share), min(2, cells - 1) if share else 1, 1))


def _draw_cube(painter: QPainter, at: QPointF, side: float, color: QColor) -> None:
    right = QPointF(side, 0)
    down = QPointF(0, side)
    back = QPointF(side / 2, -side / 2)
    faces = (at, right, down, 100), (at, right, back, 92), (at + right, down, back, 118)
    for origin, first, second, darkness in faces:
        painter.setBrush(color.darker(darkness))
        painter.drawPolygon(
            QPolygonF([origin, origin + first, origin + first + second, origin + second])
        )
