"""Leaving the window, and coming back to the same place."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QByteArray
from PySide6.QtWidgets import QMainWindow, QWidget

from normscope.loading.sources import Source
from normscope_app.gui.file_opener import FileOpener
from normscope_app.gui.folds import Fold
from normscope_app.gui.preferences import Preferences
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.jobs.opening import open_last
from normscope_app.state.documents import session_text
from normscope_app.state.labelling import with_labels_of
from normscope_app.state.start import Start
from normscope_app.state.state import DETAILS, State


class LastSession:
    """Remembers the window's size, its open folds, and what it showed."""

    def __init__(
        self, window: QMainWindow, session: Session, runner: JobRunner, opener: FileOpener
    ) -> None:
        self._window = window
        self._preferences = Preferences.of(window)
        self._session = session
        self._runner = runner
        self._opener = opener

    def restore_window(self) -> None:
        self._window.restoreGeometry(self._preferences.get("geometry", QByteArray()))

    def restore_folds(self, controls: QWidget) -> None:
        opened = self._preferences.get("folds", [])
        for fold in controls.findChildren(Fold):
            fold.heading.setChecked(fold.text() in opened)

    def resume(self, then: Callable[[], object]) -> bool:
        """Open what was on show last, and then call a function. Return False if nothing was."""
        file, text = (self._preferences.get(name, "") for name in ("last_file", "last_state"))
        if file and Path(file).is_file():
            self._opener.start(Start(source=Source.at(file)), then)
            return True

        def deliver(state: State) -> None:
            self._session.load(state)
            self._session.forget_past()
            self._opener.reloaded.emit()
            then()

        if text:
            self._runner.start(
                open_last(text), deliver, lambda _: self._opener.start(Start(), then)
            )
        return bool(text)

    def remember(self) -> None:
        """Note the place. Labels and pasted data are left to a session or to the unsaved work."""
        preferences = self._preferences
        session = self._session
        opened = [each.text() for each in self._window.findChildren(Fold) if each.isExpanded()]
        if not self._window.isFullScreen():
            preferences.set("geometry", self._window.saveGeometry())
        if not session.state.lesson:  # A lesson arranges the window as its step needs it.
            preferences.set("folds", opened)
            for name in DETAILS:
                preferences.set(name, getattr(session.state.view, name))
        state = with_labels_of(session.state, State()).with_model_inputs(session.state.model.inputs)
        is_lasting = not any(map(self._runner.is_scratch, state.files))
        preferences.set("last_state", session_text(state) if is_lasting else "")
        preferences.set("last_file", str(session.file or ""))
