"""A small input as a table that can be edited, beside a table for each step of the arithmetic."""

import math

import numpy as np
from PySide6.QtCore import QEvent, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import QLineEdit

from normscope import SettingsError
from normscope.diagnosis.worked_example import WorkedExample, WorkedStep, spelt
from normscope.formats import Array
from normscope.settings import finite_number, typed_number
from normscope_app.gui.theme import Colors, Theme
from normscope_app.gui.views.canvas import ARROWS, CENTRE, LEFT, RIGHT, Canvas, write
from normscope_app.gui.widgets import named

Cell = tuple[int, int]
"""A row and a column."""

_GAP = 1.1
"""The room between two tables, in lines of text."""
_CELL_GAP = 1.5
"""The room between two cells, in pixels."""
_RADIUS = 4
_WIDEST_CELL = 7.0
_TALLEST_CELL = 3.6
_CELL_SHAPE = 1.9
_LARGEST_DIGITS = 1.6


class WorkedTable(Canvas):
    """The tables of a worked example. One cell is chosen, and its set is lit in all of them.

    Attributes:
        field: Lies over the chosen cell of the input.

    Signals:
        chosen: The `Cell` that the user has clicked, or has moved to with the keys.
        edited: A `Cell`, and the number that the user has typed into it.
        refused: The error about typed text that is no number.
    """

    chosen = Signal(object)
    edited = Signal(object, float)
    refused = Signal(object)

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        named(self, "worked_table", "The arithmetic, step by step")
        self.example: WorkedExample | None = None
        self._cell: Cell = 0, 0
        self._is_wrong = np.zeros((1, 1), bool)
        self._headings: tuple[str, ...] = ()
        tip = "Type a number. Click another cell, or move with Up, Down and Enter."
        self.field = named(QLineEdit(self, alignment=CENTRE), "cell", "The chosen input", tip)
        self.field.setProperty("role", "cell")
        self.field.textEdited.connect(self._report_if_number)
        self.field.editingFinished.connect(self._finish_typing)
        self.setMinimumSize(360, 200)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def display(
        self, example: WorkedExample, cell: Cell, broken: Array, headings: tuple[str, ...]
    ) -> None:
        """Show an example. `broken` says for each set whether it came out wrong."""
        has_moved = cell != self._cell
        self.example = example
        self._cell = cell
        self._is_wrong = broken.ravel()[example.sets]
        self._headings = headings
        if has_moved or not self.field.isModified():
            self._show_input()
        self.setAccessibleDescription(
            ". ".join(f"{step.title}: {step.equation(cell)}" for step in example.steps)
        )
        self._place_field()
        self.update()

    def cell_box(self, step: int, cell: Cell) -> QRectF:
        """Return where a cell lies in the table of a step, counted from 0."""
        assert self.example is not None
        table = self._tables()[step]
        rows, columns = self.example.sets.shape
        width, height = table.width() / columns, table.height() / rows
        box = QRectF(table.left() + cell[1] * width, table.top() + cell[0] * height, width, height)
        return box.adjusted(_CELL_GAP, _CELL_GAP, -_CELL_GAP, -_CELL_GAP)

    def _tables(self) -> list[QRectF]:
        """Lay the tables out in reading order, with as many in a row as gives the largest cells."""
        assert self.example is not None
        count = len(self.example.steps)
        rows, columns = self.example.sets.shape
        line = self.fontMetrics().height()
        above = line * (2.4 if self._headings else 1.4)
        below = 1.6 * line
        gap = _GAP * line

        def cell_size(across: int) -> QSizeF:
            width = (self.width() - (across - 1) * gap) / across / columns
            height = (self.height() / math.ceil(count / across) - above - below - gap / 2) / rows
            return QSizeF(min(width, _WIDEST_CELL * line), min(height, _TALLEST_CELL * line))

        def legibility(across: int) -> float:
            return min(cell_size(across).width() / _CELL_SHAPE, cell_size(across).height())

        across = max(range(1, count + 1), key=legibility)
        width = cell_size(across).width() * columns
        height = cell_size(across).height() * rows
        pitch = min(self.height() / math.ceil(count / across), above + height + below + 3 * gap)
        left = (self.width() - across * (width + gap) + gap) / 2
        top = (self.height() - pitch * (math.ceil(count / across) - 1) + above - height - below) / 2
        places = (divmod(place, across) for place in range(count))
        return [QRectF(left + x * (width + gap), top + y * pitch, width, height) for y, x in places]

    def draw(self, painter: QPainter, colors: Colors) -> None:
        if self.example is None:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for place, table in enumerate(self._tables()):
            self._draw_words(painter, colors, place, table)
            for cell, box in self._boxes(place).items():
                self._draw_cell(painter, colors, place, cell, box)

    def _boxes(self, place: int) -> dict[Cell, QRectF]:
        """Return the boxes of one table. A set that shares a number and a rectangle has one box."""
        assert self.example is not None
        sets = self.example.sets
        boxes = {(y, x): self.cell_box(place, (y, x)) for y, x in np.ndindex(sets.shape)}
        for own in np.unique(sets) if self.example.steps[place].is_per_set else ():
            cells = [(y, x) for y, x in np.argwhere(sets == own).tolist()]
            if len(cells) == np.prod(np.ptp(cells, axis=0) + 1):
                whole = boxes[cells[0]].united(boxes[cells[-1]])
                boxes = {cell: box for cell, box in boxes.items() if cell not in cells}
                boxes[self._cell if self._cell in cells else cells[0]] = whole
        return boxes

    def _draw_words(self, painter: QPainter, colors: Colors, place: int, table: QRectF) -> None:
        assert self.example is not None
        step = self.example.steps[place]
        line = self.fontMetrics().height()
        row = QRectF(table.left() + _CELL_GAP, 0, table.width() - 2 * _CELL_GAP, 1.3 * line)
        title = row.translated(0, table.top() - line * (2.4 if self._headings else 1.4))
        font = QFont(self.font())
        font.setWeight(QFont.Weight.DemiBold)
        _write_fitted(painter, title, f"{place + 1}  {step.title}", font, colors.text, LEFT)
        for column, heading in enumerate(self._headings):
            box = self.cell_box(place, (0, column))
            box = QRectF(box.left(), table.top() - line, box.width(), line)
            cut = self.fontMetrics().elidedText(
                heading, Qt.TextElideMode.ElideRight, int(box.width())
            )
            _write_fitted(painter, box, cut, self.font(), colors.muted)
        words = step.equation(self._cell) if place else "Click a cell, and type a number."
        ink = colors.marker if step.is_rounded[self._cell] else colors.accent
        under = row.translated(0, table.bottom() + 0.2 * line)
        _write_fitted(painter, under, words, self.font(), ink if place else colors.muted, LEFT)

    def _draw_cell(
        self, painter: QPainter, colors: Colors, place: int, cell: Cell, box: QRectF
    ) -> None:
        assert self.example is not None
        steps = self.example.steps
        sets = self.example.sets
        step = steps[place]
        is_lit = sets[cell] == sets[self._cell]
        is_wrong = not math.isfinite(step.values[cell]) or (
            step is steps[-1] and self._is_wrong[cell]
        )
        ground = colors.bad_ground if is_wrong else colors.accent_ground if is_lit else colors.card
        painter.setBrush(QColor(ground))
        painter.setPen(
            QPen(QColor(colors.accent if is_lit else colors.line), 1 + (cell == self._cell))
        )
        painter.drawRoundedRect(box, _RADIUS, _RADIUS)
        ink = colors.bad if is_wrong else colors.marker if step.is_rounded[cell] else colors.text
        self._draw_number(painter, step, cell, box.adjusted(3, 1, -3, -1), (ink, colors.muted))

    def _draw_number(
        self, painter: QPainter, step: WorkedStep, cell: Cell, box: QRectF, inks: tuple[str, str]
    ) -> None:
        """Write a cell's value. If it was rounded, the number before leads to it, in grey."""
        font = self._digits()
        line = self.cell_box(0, cell)
        if step.is_rounded[cell]:
            small = QFont(font)
            small.setPointSizeF(0.75 * font.pointSizeF())
            text = f"{spelt(step.unrounded[cell])} \N{RIGHTWARDS ARROW}"
            if box.width() > 3.4 * box.height():
                middle = box.width() / 2
                _write_fitted(painter, box.adjusted(0, 0, -middle, 0), text, small, inks[1], RIGHT)
                box = QRectF(
                    box.center().x() + 3, box.top(), min(middle, line.width()), box.height()
                )
            else:
                height = min(box.height(), line.height())
                upper = QRectF(
                    box.left(), box.center().y() - height / 2, box.width(), 0.42 * height
                )
                _write_fitted(painter, upper, text, small, inks[1])
                box = QRectF(box.left(), upper.bottom(), box.width(), 0.58 * height)
        _write_fitted(painter, box, spelt(step.values[cell]), font, inks[0])

    def _digits(self) -> QFont:
        """Return the largest type in which a number of five characters fits a cell."""
        font = QFont(self.font())
        box = self.cell_box(0, (0, 0))
        metrics = self.fontMetrics()
        room = box.width() / metrics.horizontalAdvance("-0.000 "), box.height() / metrics.height()
        font.setPointSizeF(font.pointSizeF() * max(min(*room, _LARGEST_DIGITS), 0.5))
        return font

    def _place_field(self) -> None:
        if self.example:
            self.field.setGeometry(self.cell_box(0, self._cell).toAlignedRect())
            self.field.setFont(self._digits())

    def _show_input(self) -> None:
        assert self.example is not None
        self.field.setText(f"{self.example.steps[0].values[self._cell]:.7g}")
        if self.field.hasFocus():
            self.field.selectAll()

    def _typed(self) -> float:
        return finite_number(typed_number(self.field.text().replace("\N{MINUS SIGN}", "-")))

    def _report_if_number(self) -> None:
        try:
            value = self._typed()
        except SettingsError:
            return  # The user may be halfway through "1e-3".
        self.edited.emit(self._cell, value)

    def _finish_typing(self) -> None:
        try:
            if self.field.isModified():
                self._typed()
        except SettingsError as error:
            self.refused.emit(SettingsError(f"The cell keeps its last number: {error}."))
            self._show_input()
        self.field.setModified(False)

    def _choose(self, cell: Cell) -> None:
        self._finish_typing()
        self._cell = cell
        self.field.setFocus()
        self._show_input()
        self._place_field()
        self.chosen.emit(cell)

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self._place_field()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.example is None:
            return
        for place, y, x in np.ndindex(len(self.example.steps), *self.example.sets.shape):
            if self.cell_box(place, (y, x)).contains(event.position()):
                self._choose((y, x))

    def event(self, event: QEvent) -> bool:
        """Keep the arrow keys while a cell is edited, though a slide has them as shortcuts."""
        is_offer = event.type() == QEvent.Type.ShortcutOverride
        if is_offer and isinstance(event, QKeyEvent) and event.key() in ARROWS:
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Move up or down with the arrow keys, and to the next cell with Enter."""
        key = Qt.Key(event.key())
        if self.example is None or key not in (*ARROWS, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            event.ignore()
            return
        rows, columns = self.example.sets.shape
        right, down = ARROWS.get(key, (1, 0))
        position = (self._cell[0] + down) * columns + self._cell[1] + right
        self._choose(divmod(position % (rows * columns), columns))


def _write_fitted(
    painter: QPainter,
    box: QRectF,
    text: str,
    font: QFont,
    ink: str,
    align: Qt.AlignmentFlag = CENTRE,
) -> None:
    """Write a line in a font, or in a smaller one if the box is too small for that."""
    metrics = QFontMetricsF(font)
    font = QFont(font)
    room = (
        box.width() / max(metrics.horizontalAdvance(text), 1),
        1.1 * box.height() / metrics.height(),
    )
    font.setPointSizeF(font.pointSizeF() * max(min(*room, 1), 0.1))
    painter.setFont(font)
    write(painter, box, text, ink, align)
