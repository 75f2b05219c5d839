"""Keeping the session's unsaved work on disk, whatever happens to the window."""

from concurrent.futures import Future
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from normscope import InputError
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session, work_in
from normscope_app.gui.work_store import WorkStore
from normscope_app.jobs.unsaved_work import KeptWork
from normscope_app.state.state import State

DELAY_MS = 700
"""How long after a change the work is written. More changes meanwhile do not put that off."""


class Autosaver(QObject):
    """Writes the work in hand to the store, and deletes it there once the user has saved it.

    When a new state would discard work, as a lesson or a session does, that work is set aside: it
    stays in the store as it is, and the new state gets a folder of its own.

    Signals:
        set_aside: The `KeptWork` that the window has left behind.
        failed: The error that kept work from being written.
    """

    set_aside = Signal(object)
    failed = Signal(object)

    def __init__(self, store: WorkStore, session: Session, runner: JobRunner) -> None:
        super().__init__()
        self._store = store
        self._session = session
        self._runner = runner
        self._work: State | None = None
        self._folder: Path | None = None
        self._left_behind: dict[State, KeptWork] = {}
        self._timer = QTimer(self, singleShot=True, interval=DELAY_MS)
        self._timer.timeout.connect(self._write)
        session.replacing.connect(self._leave_work)
        session.changed.connect(self._follow)
        session.saved.connect(self._take_stock)

    @property
    def has_work(self) -> bool:
        return self._work is not None

    def resume(self, folder: Path, state: State) -> None:
        """Show the work of a claimed folder, and go on writing to that."""
        self._leave_work()
        self._folder = folder
        self._session.load(state, is_saved=False)
        self._take_stock()

    def flush(self) -> bool:
        """Write the work now, and return whether it is safe."""
        if self._work is None:
            return True
        writing = self._write()
        return writing is not None and writing.exception() is None

    def stop(self) -> None:
        self._timer.stop()

    def _follow(self, before: State) -> None:
        state = self._session.state
        is_left = self._work is not None and self._discards(self._work, state)
        if is_left:
            self._leave_work()
        has_ended_lesson = before.lesson is not None and state.lesson is None
        if (is_left or has_ended_lesson) and not self._is_by_hand(state):
            self._session.mark_saved(state)  # What is left of a lesson or of other work is no work.
        elif state.unviewed != before.unviewed:
            self._take_stock()
        elif self._work:
            self._work = state  # The view is written with the next change, or on closing.

    def _take_stock(self) -> None:
        state = self._session.state
        if self._session.has_unsaved_work and (self._is_by_hand(state) or not state.lesson):
            self._work = state
            if not self._timer.isActive():
                self._timer.start()
            return
        self._work = None
        if self._folder:
            self._store.delete_claimed(self._folder)
        self._folder = None

    def _is_by_hand(self, state: State) -> bool:
        return bool(state.strokes or self._runner.pasted_in(state))

    def _discards(self, work: State, state: State) -> bool:
        """Return whether a state drops more of some work than undoing one stroke does."""
        if state.lesson and not work.lesson:
            return True
        if self._runner.pasted_in(work) - self._runner.pasted_in(state):
            return True
        if state.strokes[: len(work.strokes)] == work.strokes:
            return False
        is_undone = state.strokes == work.strokes[:-1] and state.source == work.source
        is_moved = [each.pixels for each in state.strokes] == [each.pixels for each in work.strokes]
        return not (is_moved or (is_undone and state.lesson == work.lesson))

    def _leave_work(self) -> None:
        if self._work is None:
            return
        self.flush()
        state = self._work
        folder = self._folder
        self._work = self._folder = None
        if folder:
            self._store.release(folder)
        for kept in self._store.available():
            if kept.folder == folder:
                self._left_behind[work_in(state)] = kept
                self.set_aside.emit(kept)

    def _write(self) -> Future[None] | None:
        self._timer.stop()
        if self._work is None:
            return None
        try:
            self._folder = self._folder or self._folder_for(self._work)
        except InputError as error:
            self.failed.emit(error)
            return None
        temporary = [path for path in self._work.files if self._runner.is_scratch(path)]
        writing = self._store.write(self._folder, self._work, temporary)
        writing.add_done_callback(self._report)
        return writing

    def _folder_for(self, work: State) -> Path:
        """Return a new folder, or the earlier one of work that an undo has led back to."""
        earlier = self._left_behind.pop(work_in(work), None)
        is_unchanged = earlier in self._store.available()  # Another window may have changed it.
        if earlier and is_unchanged and self._store.claim(earlier.folder):
            return earlier.folder
        return self._store.claim_new()

    def _report(self, writing: Future[None]) -> None:
        if error := writing.exception():
            self.failed.emit(error)
