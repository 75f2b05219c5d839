"""The status bar: the values under the cursor, progress, and what computed the result."""

from PySide6.QtWidgets import QProgressBar, QStatusBar

from normscope_app.gui.session import Session
from normscope_app.gui.widgets import Line, label, named
from normscope_app.jobs.context import Progress
from normscope_app.state.state import State


class Status(QStatusBar):
    def __init__(self, session: Session) -> None:
        super().__init__(sizeGripEnabled=False)
        self.probe = named(Line(), "probe", "Values under the cursor")
        self.activity = named(label(role="muted"), "activity", "What is running")
        self.ran = named(label(role="muted"), "ran", "What computed the result")
        self._bar = QProgressBar(textVisible=False)
        self._bar.setFixedSize(110, 10)
        self.setContentsMargins(8, 0, 8, 0)
        self.addWidget(self.probe, 1)
        for widget in self.activity, self._bar, self.ran:
            self.addPermanentWidget(widget)
        self.show_progress(None)
        self._session = session
        session.changed.connect(self._forget_other_result)

    def _forget_other_result(self, before: State) -> None:
        if (before.source, before.lab) != (self._session.state.source, self._session.state.lab):
            self.probe.clear()
            self.ran.clear()

    def show_progress(self, progress: Progress | None = None) -> None:
        self.activity.setText(progress.text if progress else "")
        self._bar.setVisible(progress is not None)
        if progress:
            self._bar.setMaximum(0 if progress.share is None else 100)
            self._bar.setValue(round(100 * (progress.share or 0)))
