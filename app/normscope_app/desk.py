"""What all parts of the window share."""

from collections.abc import Callable, Iterator
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from normscope.warmup import Warmup
from normscope_app.frames.workshop import Progress, Workshop
from normscope_app.inputs import Inputs
from normscope_app.session import Session
from normscope_app.state import State
from normscope_app.theme import Theme, color_maps
from normscope_app.views.bars import Notice
from normscope_app.worker import Channel, Worker


class Desk(QObject):
    """The session, the worker and the places where things are said."""

    progressed = Signal(object)

    def __init__(self, window: QWidget, theme: str, max_values: int) -> None:
        super().__init__(window)
        self.window = window
        self.session, self.worker = Session(State()), Worker()
        self.theme, self.notice = Theme(window, theme), Notice()
        self.workshop = Workshop(Inputs(max_values), Warmup(), color_maps())

    @property
    def state(self) -> State:
        return self.session.state

    def run(
        self,
        channel: Channel,
        steps: Iterator[Any],
        deliver: Callable[[Any], object],
        fail: Callable[[Exception], object] | None = None,
    ) -> None:
        """Start a job. Progress goes to the status bar, and by default an error to a notice."""

        def hear(result: object) -> None:
            self.progressed.emit(result if isinstance(result, Progress) else None)
            if not isinstance(result, Progress):
                deliver(result)

        self.worker.submit(channel, steps, hear, fail or self.notice.fail)

    def call(
        self,
        channel: Channel,
        function: Callable[[], Any],
        deliver: Callable[[Any], object],
        fail: Callable[[Exception], object] | None = None,
    ) -> None:
        """Start a job of a single step."""
        self.run(channel, (function() for _ in range(1)), deliver, fail)

    def close(self) -> None:
        self.worker.close()
        self.workshop.warmup.stop()
