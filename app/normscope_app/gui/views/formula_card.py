"""The formula of the current settings, beside a diagram of which values share a mean."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPolygonF
from PySide6.QtWidgets import QLabel

from normscope.normalization.layouts import Layout
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import LEFT, Canvas, write
from normscope_app.gui.views.typesetting import serif
from normscope_app.gui.widgets import Card, column, named

_MOST_CELLS = 6


class SetDiagram(Canvas):
    """The tensor as a block, with one set lit. With four axes, height and width share an edge."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.edges: list[tuple[str, int, int]] = []
        self.caption = ""
        self.setFixedHeight(84)

    def display(self, layout: Layout, axes: tuple[int, ...], groups: int, caption: str) -> None:
        """Show a tensor as a block.

        Each edge gets a name, its cells, and the cells that one set spans.
        """
        rank = len(layout.shape)
        axes = tuple(axis % rank for axis in axes)
        parts = [[axis] for axis in range(rank)]
        if rank > 3:
            spatial = list(layout.axes_of("HW"))
            parts = [list(layout.axes_of("N")) or [0], list(layout.axes_of("C")) or [0], spatial]
        elif layout.roles == "HWC":
            parts = [[2], [0], [1]]
        edges = [_edge(layout, part, axes, groups) for part in parts]
        edges = [("", 1, 1)] * (3 - len(edges)) + edges
        if (edges, caption) != (self.edges, self.caption):
            self.edges, self.caption = edges, caption
            self.update()

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if not self.edges:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        (deep, layers, _), (down, rows, _), (across, columns, _) = self.edges
        side, corner = 8.0, QPointF(18, 44 - 4 * rows + 2 * layers - 7)
        painter.setPen(QColor(colors.muted))
        for layer, y, x in np.ndindex(layers, rows, columns):
            place = layers - 1 - layer, rows - 1 - y, x
            lit = all(i < span for i, (_, _, span) in zip(place, self.edges, strict=True))
            at = corner + QPointF(side * (x + place[0] / 2), side * (place[1] - place[0] / 2))
            if 0 in place[:2] or x == columns - 1:
                _draw_cube(painter, at, side, QColor(colors.accent if lit else colors.window))
        left, top, right, bottom = (
            corner.x(),
            corner.y(),
            corner.x() + side * columns,
            corner.y() + side * rows,
        )
        write(painter, QRectF(left - 16, top, 12, bottom - top), down, colors.muted)
        write(painter, QRectF(left, bottom + 1, right - left, 13), across, colors.muted)
        write(
            painter,
            QRectF(right + 2 * layers + 5, bottom - 2 * layers - 3, 12, 12),
            deep,
            colors.muted,
        )
        write(
            painter,
            QRectF(112, 0, self.width() - 112, self.height()),
            self.caption,
            colors.muted,
            LEFT,
        )


def _edge(
    layout: Layout, part: list[int], axes: tuple[int, ...], groups: int
) -> tuple[str, int, int]:
    has_roles = layout.is_picture or len(layout.shape) > 3
    name = ",".join(dict.fromkeys(layout.roles[axis] if has_roles else str(axis) for axis in part))
    cells = min(int(np.prod([layout.shape[axis] for axis in part])), _MOST_CELLS)
    share = (
        sum(axis in axes for axis in part) / len(part) / (groups if axes and axes[0] in part else 1)
    )
    return name, cells, max(round(cells * share), min(2, cells - 1) if share else 1, 1)


def _draw_cube(painter: QPainter, at: QPointF, side: float, color: QColor) -> None:
    right, down, back = QPointF(side, 0), QPointF(0, side), QPointF(side / 2, -side / 2)
    faces = (at, right, down, 100), (at, right, back, 92), (at + right, down, back, 118)
    for origin, first, second, darkness in faces:
        painter.setBrush(color.darker(darkness))
        painter.drawPolygon(
            QPolygonF([origin, origin + first, origin + first + second, origin + second])
        )


class FormulaCard(Card):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.formula = named(QLabel(textFormat=Qt.TextFormat.RichText), "formula", "Formula")
        self.formula.setFont(serif(self.font()))
        self.formula.setMinimumWidth(1)
        self.formula.setFixedHeight(round(3.7 * self.formula.fontMetrics().height()))
        self.diagram = named(SetDiagram(theme), "diagram", "Which values share a mean")
        self.setLayout(column(self.formula, self.diagram, margin=5, spacing=0))
