"""A figure as a slide: laid out anew at 16 to 9, whatever room it has in the window."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QWidget

from normscope_app.gui.rearranging import CollapsedWidgets, MovedWidget, controls_among_pictures
from normscope_app.gui.widgets import column

SIZE = (1280, 720)
SHARPNESS = 1.5
"""A slide is drawn this many times larger, which makes 1920 x 1080."""
_POLL_MS = 40
_CALM_POLLS = 3


class FigureSheet(QWidget):
    """A hidden window that holds a figure until it has been painted at a slide's size."""

    def __init__(
        self, figure: QWidget, is_settled: Callable[[], bool], ready: Callable[[QWidget], object]
    ) -> None:
        super().__init__(figure.window(), Qt.WindowType.Tool)
        self.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
        self.setObjectName("slide")
        self.setProperty("sharpness", SHARPNESS)
        self.setLayout(column(margin=16))
        self.setFixedSize(*SIZE)
        self._moved = MovedWidget(figure, self)
        self._is_settled = is_settled
        self._ready = ready
        self._left_out = CollapsedWidgets(controls_among_pictures(figure))
        self._calm = 0
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._poll)
        self._timer.start()

    def _poll(self) -> None:
        self._calm = self._calm + 1 if self._is_settled() else 0
        if self._calm == _CALM_POLLS:
            self._timer.stop()
            try:
                self._ready(self)
            finally:
                self._moved.put_back()
                self._left_out.restore()
                self.deleteLater()
