"""Small building blocks that give the window one look."""

import html
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar, cast

from PySide6.QtCore import Qt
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
from superqt import QElidingLabel

from normscope_app.gui.icons import icon

W = TypeVar("W", bound=QWidget)
LayoutItem = QWidget | QLayout | tuple[QWidget | QLayout, int] | None
"""What a box holds: a widget or a layout, perhaps with its stretch. None is empty space."""


def _box(
    direction: QBoxLayout.Direction, items: Iterable[LayoutItem], margin: int, spacing: int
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


def row(*items: LayoutItem, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, items, margin, spacing)


def column(*items: LayoutItem, margin: int = 0, spacing: int = 6) -> QBoxLayout:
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
    if layout := widget.layout():
        # Otherwise content that grows is drawn squeezed until the area has caught up.
        layout.setSizeConstraint(QLayout.SizeConstraint.SetMinimumSize)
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


class Line(QElidingLabel):
    """A label of one line that is cut short with an ellipsis, and never widens the window."""

    def __init__(self, role: str = "", text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setText(text)

    def setText(self, text: str) -> None:  # noqa: N802 (Qt names it)
        if text != self.text():  # Most lines are set anew for each frame.
            super().setText(text)

    def clear(self) -> None:
        self.setText("")  # The base class would keep its own copy of the text.


def button(text: str, name: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    widget = named(QPushButton(text), name, text, tip)
    widget.clicked.connect(lambda: action())
    return widget


def link(
    text: str, name: str, action: Callable[[], object], width: int, tip: str = ""
) -> QPushButton:
    """Return a button that looks like a link, with its text cut to so many pixels."""
    widget = button("", name, action, tip or text)
    cut = widget.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, width)
    widget.setText(cut.replace("&", "&&"))
    widget.setAccessibleName(text)
    widget.setProperty("role", "link")
    widget.setCursor(Qt.CursorShape.PointingHandCursor)
    return widget


def icon_button(symbol: str, name: str, tip: str, action: Callable[[], object]) -> QToolButton:
    """Return a button with the icon that Phosphor calls `symbol`."""
    widget = named(QToolButton(), name, tip, tip)
    widget.setIcon(icon(symbol))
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


class Switch(QFrame):
    """A row of buttons of which one is down. Only what the user picks is reported.

    With the role "chip" they fill the row, and with "switch" they are plain words.
    """

    def __init__(
        self, name: str, options: dict[Any, str], picked: Callable[[Any], object], role: str
    ) -> None:
        super().__init__()
        self.setObjectName(name)
        self.buttons: dict[Any, QToolButton] = {}
        for value, text in options.items():
            each = self.buttons[value] = named(QToolButton(), f"{name}_{value}", text)
            each.setText(text)
            each.setCheckable(True)
            each.setProperty("role", role)
            each.clicked.connect(partial(self._pick, picked, value))
            if role == "chip":
                each.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setLayout(row(*((each, 1) for each in self.buttons.values()), spacing=3))

    def display(self, value: Any) -> None:
        for own, each in self.buttons.items():
            each.setChecked(own == value)

    def _pick(self, picked: Callable[[Any], object], value: Any) -> None:
        self.display(value)
        picked(value)
