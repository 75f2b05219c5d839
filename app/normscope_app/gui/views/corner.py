"""A corner over the result in which notices float, so that they never move the pictures."""

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QWidget

from normscope_app.gui.widgets import column

_LINES_WIDE = 27
_LEFT = 56
_TOP = 124
_BOTTOM = 132


class Corner(QWidget):
    """Holds some cards over a left corner of another widget, and is only as high as they are."""

    def __init__(
        self, under: QWidget, sidebar: QWidget, *cards: QWidget, at_top: bool = False
    ) -> None:
        """The cards keep to the right of the `sidebar`, while that is on show."""
        super().__init__(under)
        self._under = under
        self._sidebar = sidebar
        self._at_top = at_top
        self._cards = column(*cards)
        self.setLayout(self._cards)
        for card in cards:
            card.setProperty("role", "floating")
        under.installEventFilter(self)
        sidebar.installEventFilter(self)

    def eventFilter(self, _watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.Show, QEvent.Type.Hide):
            self._place()
        return False

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self._place()
        return super().event(event)

    def _place(self) -> None:
        room = self._under.size()
        left = _LEFT + (self._sidebar.width() if self._sidebar.isVisible() else 0)
        width = min(_LINES_WIDE * self.fontMetrics().height(), room.width() - left - _LEFT)
        height = max(self._cards.totalHeightForWidth(width), self._cards.minimumSize().height())
        top = _TOP if self._at_top else max(room.height() - _BOTTOM - height, 0)
        self.setGeometry(left, top, width, height)
        self.raise_()
