"""Small building blocks that give the window one look."""

import html
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QLabel,
    QLayout,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSlider,
    QToolButton,
    QWidget,
)

W = TypeVar("W", bound=QWidget)
Item = QWidget | QLayout | tuple[QWidget | QLayout, int] | None
"""What a box holds: a widget or a layout, perhaps with its stretch. None is empty space."""


def _box(
    direction: QBoxLayout.Direction, items: Iterable[Item], margin: int, spacing: int
) -> QBoxLayout:
    box = QBoxLayout(direction)
    box.setContentsMargins(margin, margin, margin, margin)
    box.setSpacing(spacing)
    for item in items:
        content, stretch = item if isinstance(item, tuple) else (item, 0)
        if content is None:
            box.addStretch(1)
        elif isinstance(content, QLayout):
            box.addLayout(content, stretch)
        else:
            box.addWidget(content, stretch)
    return box


def row(*items: Item, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, items, margin, spacing)


def column(*items: Item, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, items, margin, spacing)


def holding(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def highlightable(*widgets: QWidget) -> QFrame:
    """Return the widgets side by side, in a frame that a lesson can highlight."""
    frame = QFrame()
    frame.setProperty("role", "row")
    frame.setLayout(row(*widgets))
    return frame


class ShrinkablePage(QWidget):
    """A page with wrapped text, which Qt would scroll sooner than give it less height."""

    def __init__(self, layout: QLayout) -> None:
        super().__init__()
        self.setLayout(layout)

    def heightForWidth(self, width: int) -> int:
        return cast(QLayout, self.layout()).minimumHeightForWidth(width)


def scrolling(widget: QWidget) -> QScrollArea:
    """Return an area that a widget fills, and that scrolls only when it is too small."""
    area = QScrollArea(widgetResizable=True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(widget)
    return area


class Card(QFrame):
    """A rounded panel."""

    def __init__(self, layout: QLayout | None = None) -> None:
        super().__init__()
        self.setProperty("card", True)
        if layout is not None:
            self.setLayout(layout)


def slider(page_step: int, maximum: int = 0) -> QSlider:
    """Return a horizontal slider from 0."""
    widget = QSlider(Qt.Orientation.Horizontal)
    widget.setPageStep(page_step)
    widget.setMaximum(maximum)
    return widget


def named(widget: W, name: str, accessible: str, tip: str = "") -> W:
    """Give a widget the names by which tests and screen readers find it."""
    widget.setObjectName(name)
    widget.setAccessibleName(accessible)
    widget.setToolTip(tooltip(tip))
    return widget


def tooltip(text: str) -> str:
    """Return plain text as a tooltip that wraps, and is never taken for markup."""
    return text and f"<qt>{html.escape(text)}</qt>"


def restyle(widget: QWidget, name: str, value: object) -> None:
    """Set a property that the style sheet looks at."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
        widget.update()


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """Return a label whose text is never taken for markup."""
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("role", role)
    return widget


class Line(QLabel):
    """A label of one line that is cut short with an ellipsis, and never widens the window."""

    def __init__(self, role: str = "", text: str = "") -> None:
        super().__init__(text, textFormat=Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, self.fontMetrics().height())

    def paintEvent(self, _event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), text)


def button(text: str, name: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    widget = named(QPushButton(text), name, text, tip)
    widget.clicked.connect(lambda: action())
    return widget


def icon_button(symbol: str, name: str, tip: str, action: Callable[[], object]) -> QToolButton:
    widget = named(QToolButton(autoRaise=True), name, tip, tip)
    widget.setText(symbol)
    widget.clicked.connect(lambda: action())
    return widget


class Choice(QComboBox):
    """A drop-down of values that reports only what the user picks."""

    def __init__(
        self, options: dict[Any, str], picked: Callable[[Any], object] | None = None
    ) -> None:
        super().__init__(maxVisibleItems=30)
        self._values: list[Any] = []
        self.offer(options)
        self.activated.connect(lambda index: picked and picked(self._values[index]))

    @property
    def value(self) -> Any:
        return self._values[self.currentIndex()]

    def offer(self, options: dict[Any, str]) -> None:
        """Replace the values and their texts."""
        texts = [self.itemText(index) for index in range(self.count())]
        if (list(options), list(options.values())) != (self._values, texts):
            self._values = list(options)
            self.clear()
            for value, text in options.items():
                self.addItem(text, value if isinstance(value, str) else None)

    def part_groups(self, group_of: Callable[[Any], object]) -> None:
        """Draw a line between neighbouring values that belong to different groups."""
        for index in range(len(self._values) - 1, 0, -1):
            if group_of(self._values[index - 1]) != group_of(self._values[index]):
                self.insertSeparator(index)
                self._values.insert(index, object())

    def display(self, value: Any) -> None:
        self.setCurrentIndex(self._values.index(value) if value in self._values else -1)

    def differ_from(self, other: "Choice") -> None:
        """If two drop-downs agree, move on the one that the user has not just used."""
        if self.value == other.value:
            idle = other if self.hasFocus() else self
            idle.setCurrentIndex((idle.currentIndex() + 1) % idle.count())

    def shrinkable(self) -> "Choice":
        """Take the width that there is, not that of the longest text."""
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        return self

    def showPopup(self) -> None:  # noqa: N802 (Qt names it)
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)
        super().showPopup()


class MovedWidget:
    """A widget that stands in another's layout for a while, and whose own place is kept."""

    def __init__(self, widget: QWidget, holder: QWidget) -> None:
        self._widget, self._holder, self._place = widget, holder, QWidget()
        _swap(widget, self._place)
        self._place.hide()
        cast(QLayout, holder.layout()).addWidget(widget)
        holder.show()

    def put_back(self) -> None:
        _swap(self._place, self._widget)
        self._place.setParent(None)
        self._holder.hide()


def _swap(old: QWidget, new: QWidget) -> None:
    cast(QLayout, cast(QWidget, old.parentWidget()).layout()).replaceWidget(old, new)


class Fold(QWidget):
    """A heading that shows and hides what is under it. Qt has no such widget."""

    def __init__(self, title: str, name: str, content: QWidget) -> None:
        super().__init__()
        self.heading = named(QToolButton(), name, title)
        self.heading.setProperty("role", "fold")
        self.heading.setCheckable(True)
        self._title, self._content = title, content
        self.setLayout(column(self.heading, content, spacing=0))
        self.heading.toggled.connect(self._show)
        self._show(False)

    def _show(self, is_open: bool) -> None:
        self.heading.setText(f"{'▾' if is_open else '▸'} {self._title}")
        self._content.setVisible(is_open)
