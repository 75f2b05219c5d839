"""Choosing arrays: the list of a file's contents, the slots they can fill, and raw dumps."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QModelIndex, QSortFilterProxyModel, QStringListModel, Qt, Signal
from PySide6.QtWidgets import QLineEdit, QListView, QSizePolicy, QWidget

from normscope.files import SUFFIXES
from normscope.files.raw import RAW_TYPES
from normscope.loading.sources import Source
from normscope_app.gui.controls.editors import LABEL_WIDTH
from normscope_app.gui.folds import mark_changed
from normscope_app.gui.widgets import (
    Card,
    Choice,
    Line,
    button,
    column,
    icon_button,
    label,
    named,
    row,
)
from normscope_app.jobs.opening import Listing

PURPOSES = {
    "input": "Input",
    "weight": "Weight",
    "bias": "Bias",
    "mean": "Mean",
    "var": "Variance",
    "joined": "Together with",
    "device_output": "Device output",
    "truth": "Ground truth",
    "mask": "Mask file",
}
"""What an array can be used as."""
FILE_PURPOSES = PURPOSES | {"guide": "Guide", "model": "Model", "model_inputs": "Inputs"}
"""What an array or a whole file can be used as."""


class ArrayList(Card):
    """A searchable list of what a file holds. Emits the purpose and the item that is picked."""

    picked = Signal(str, object)

    def __init__(self) -> None:
        super().__init__()
        self.listing: Listing | None = None
        self._title = Line("title")
        self._texts = QStringListModel(self)
        self._matches = QSortFilterProxyModel(self)
        self._matches.setFilterCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self._matches.setSourceModel(self._texts)
        field = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self._search = named(field, "search", "Search the arrays")
        self._search.textChanged.connect(self._matches.setFilterFixedString)
        self._search.returnPressed.connect(lambda: self._pick(self._matches.index(0, 0)))
        uses = {key: f"as {text.lower()}" for key, text in PURPOSES.items()}
        self._purpose = named(Choice(uses), "purpose", "Use the array as").shrinkable()
        self._list = named(QListView(uniformItemSizes=True), "arrays", "Arrays in the file")
        self._list.setModel(self._matches)
        self._list.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self._list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._list.clicked.connect(self._pick)
        self._list.activated.connect(self._pick)
        close = icon_button("x", "close_arrays", "Close the list", self.hide)
        top = row((self._title, 1), close)
        tools = row((self._search, 1), (self._purpose, 1))
        self.setLayout(column(top, tools, self._list, margin=6, spacing=3))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.hide()

    def display(self, listing: Listing, purpose: str) -> None:
        if listing != self.listing:
            self.listing = listing
            self._title.setText(str(listing.file))
            self._texts.setStringList([text for text, _ in listing.items])
            self._search.clear()
        self._list.setFixedHeight(min(len(listing.items), 5) * self._list.sizeHintForRow(0) + 4)
        self._purpose.display(purpose)
        self.show()

    def _pick(self, index: QModelIndex) -> None:
        if self.listing and index.isValid():
            _, item = self.listing.items[self._matches.mapToSource(index).row()]
            self.picked.emit(self._purpose.value, item)


class Slot(QWidget):
    """The array that serves one purpose, with buttons to choose another and to drop it."""

    browse = Signal(str)
    cleared = Signal(str)

    def __init__(self, purpose: str) -> None:
        super().__init__()
        title = label(FILE_PURPOSES[purpose])
        what = FILE_PURPOSES[purpose].lower()
        title.setMinimumWidth(LABEL_WIDTH)
        self._name = named(Line("muted"), f"{purpose}_name", FILE_PURPOSES[purpose])
        browse = partial(self.browse.emit, purpose)
        clear = partial(self.cleared.emit, purpose)
        choose = icon_button("folder-open", f"{purpose}_browse", f"Choose a file: {what}", browse)
        self._clear = icon_button("x", f"{purpose}_clear", f"Drop: {what}", clear)
        self.setLayout(row(title, (self._name, 1), choose, self._clear, margin=2, spacing=0))

    def display(self, *sources: Source | None) -> None:
        names = [source.name or str(source) for source in sources if source]
        self._name.setText(", ".join(names) or "none")
        self._clear.setEnabled(bool(names))
        mark_changed(self, bool(names))


class RawBar(Card):
    """A bar that asks for the shape and type of a raw file, and emits them as typed."""

    described = Signal(str, object, str)

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("tone", "info")
        self._purpose = "input"
        self._source = Source("")
        self._text = label(wrap=True)
        self._shape = named(QLineEdit(placeholderText="such as 8, -1, 768"), "raw_shape", "Shape")
        self._type = named(Choice({name: name for name in RAW_TYPES}), "raw_type", "Type")
        self._type.display("fp32")
        self._shape.returnPressed.connect(self._report)
        close = icon_button("x", "close_raw", "Cancel", self.hide)
        open_it = button("Open", "raw_open", self._report)
        entries = label("Shape"), self._shape, self._type
        self.setLayout(column(row((self._text, 1), close), row(*entries, open_it), margin=10))
        self.hide()

    def ask(self, purpose: str, source: Source) -> None:
        self._purpose = purpose
        self._source = source
        if source.suffix in SUFFIXES:
            self._text.setText(f"{source} records its shape but not its type. Which is it?")
            self._type.display("bf16")
        else:
            self._text.setText(f"{source} is of no known kind. Is it a raw dump?")
        self.show()
        self._shape.setFocus()

    def _report(self) -> None:
        typed = replace(self._source, dtype=self._type.value)
        self.described.emit(self._purpose, typed, self._shape.text())
