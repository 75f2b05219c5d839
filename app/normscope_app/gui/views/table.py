"""A table that is sorted by a click on a heading."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QTableView

from normscope_app.gui.widgets import tooltip

_ORDER = Qt.ItemDataRole.UserRole + 1
_KEY = Qt.ItemDataRole.UserRole + 2
_WIDEST = 64
"""Characters; a longer text is cut short, and is whole in its tooltip."""


class TableCell(NamedTuple):
    """The text of a table's cell, the value that it is sorted by, and its colour."""

    text: str
    order: float | str
    color: str = ""


class SortableTable(QTableView):
    """A sortable table. The signals carry the key of the row that is picked or hovered over."""

    picked = Signal(object)
    hovered = Signal(object)

    def __init__(self, headings: Sequence[str], lines: int = 1) -> None:
        """Build a table whose rows have room for so many lines of text."""
        super().__init__(showGrid=False, wordWrap=lines > 1, sortingEnabled=True)
        self._lines = lines
        self.setMouseTracking(True)
        self._rows = QStandardItemModel(self, sortRole=_ORDER)
        self._rows.setHorizontalHeaderLabels(headings)
        self.setModel(self._rows)
        self.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setTabKeyNavigation(False)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.verticalHeader().hide()
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.clicked.connect(self._pick)
        self.activated.connect(self._pick)
        self.entered.connect(lambda index: self.hovered.emit(index.data(_KEY)))

    def display(self, rows: dict[Any, Sequence[TableCell]]) -> None:
        """Show these rows, and keep the user's sort order and scroll position."""
        self.verticalHeader().setDefaultSectionSize(self._lines * self.fontMetrics().height() + 6)
        self._rows.setRowCount(len(rows))
        for place, (key, cells) in enumerate(rows.items()):
            for column, cell in enumerate(cells):
                self._rows.setItem(place, column, _item(cell, key))
        header = self.horizontalHeader()
        self._rows.sort(header.sortIndicatorSection(), header.sortIndicatorOrder())
        widest = _WIDEST * self.fontMetrics().horizontalAdvance("n")
        for column in range(self._rows.columnCount() - 1):
            needed = max(self.sizeHintForColumn(column) + 10, self._heading_width(column))
            self.setColumnWidth(column, min(needed, widest))

    def _heading_width(self, column: int) -> int:
        heading = self._rows.horizontalHeaderItem(column).text()
        return self.fontMetrics().horizontalAdvance(f"{heading}MM")

    def _pick(self, index: QModelIndex) -> None:
        self.picked.emit(index.data(_KEY))


def _item(cell: TableCell, key: Any) -> QStandardItem:
    item = QStandardItem(cell.text)
    item.setData(cell.order if isinstance(cell.order, str) else float(cell.order), _ORDER)
    item.setData(key, _KEY)
    item.setToolTip(tooltip(cell.text))
    if cell.color:
        item.setForeground(QColor(cell.color))
    return item
