"""What the user sees of unsaved work: its return at the start, its offers, and its menu."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject

from normscope import InputError
from normscope.formats.numerals import plural
from normscope_app.gui.autosaver import Autosaver
from normscope_app.gui.file_opener import FileOpener
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session, work_in
from normscope_app.gui.views.bars import Notice
from normscope_app.gui.work_store import WorkStore
from normscope_app.jobs.opening import open_sample
from normscope_app.jobs.unsaved_work import KeptWork, read_work
from normscope_app.state.start import Start
from normscope_app.state.state import State

_MENU = "File > Unsaved work"


class UnsavedWork(QObject):
    """Brings unsaved work back, by itself at the start and later when the user asks.

    Attributes:
        bar: Says what has come back or has been kept, until the user goes on working.
    """

    def __init__(
        self, folder: Path, session: Session, runner: JobRunner, opener: FileOpener
    ) -> None:
        super().__init__()
        self.bar = Notice("unsaved_work")
        self._store = WorkStore(folder)
        self._session = session
        self._runner = runner
        self._opener = opener
        self._left_behind: KeptWork | None = None
        self._has_warned = False
        self._autosaver = Autosaver(self._store, session, runner)
        self._autosaver.set_aside.connect(self._note_left_behind)
        self._autosaver.failed.connect(self._warn)
        session.changed.connect(self._follow)

    @property
    def available(self) -> list[KeptWork]:
        """The work that no window has open, the newest first."""
        return self._store.available()

    def start(self, start: Start, otherwise: Callable[[Callable[[], object]], object]) -> None:
        """Open any work that was left on what the command line asks for.

        If there is none, `otherwise` opens that, and then calls the function that it is given.
        """
        kept = self.available
        work = next((each for each in kept if _suits(each, start)), None)
        if work and self._store.claim(work.folder):
            deliver = partial(self._resume_at_start, work, start)
            self._runner.start(
                read_work(work, start), deliver, partial(self._start_without, work, start)
            )
        else:
            self._left_behind = next((each for each in kept if each.is_by_hand), None)
            otherwise(self._offer_left_behind)

    def bring_back(self, work: KeptWork) -> None:
        """Show some work. What is on show now is kept in its turn."""
        if self._store.claim(work.folder):
            job = read_work(work, Start())
            self._runner.start(job, partial(self._resume, work), partial(self._give_up, work))
        else:
            self.bar.tell("Another window has that work open.")

    def offer_to_clear(self) -> None:
        kept = self.available
        count = len(kept) + self._autosaver.has_work
        if not count:
            self.bar.tell("There is no unsaved work.")
            return
        strokes = sum(work.strokes for work in kept)
        strokes += len(self._session.state.strokes) if self._autosaver.has_work else 0
        labels = f", with {plural(strokes, 'stroke')} of labels" if strokes else ""
        self.bar.tell(f"Delete {plural(count, 'piece')} of unsaved work{labels}? That is for good.")
        self.bar.offer("Delete", partial(self._clear, kept))

    def flush(self) -> bool:
        """Write the work in hand now, and return whether it is safe."""
        return self._autosaver.flush()

    def close(self) -> None:
        self._autosaver.stop()
        self._store.close()

    def _resume(self, work: KeptWork, state: State) -> None:
        self._opener.arrays.hide()
        self._autosaver.resume(work.folder, state)
        self._opener.reloaded.emit()

    def _resume_at_start(self, work: KeptWork, start: Start, state: State) -> None:
        self._resume(work, state)
        self._session.forget_past()
        if start.source != Start.source and start.source.path not in work.shown:
            self._opener.open(start.source)
        others = f" {_MENU} has more." if any(each.is_by_hand for each in self.available) else ""
        self.bar.tell(f"Your unsaved work is back: {described(work)}.{others}")
        self.bar.offer("Start afresh", partial(self._start_afresh, start))

    def _start_afresh(self, start: Start) -> None:
        def deliver(state: State) -> None:
            self._session.load(replace(state, lab=start.lab or state.lab))
            if start.source != Start.source:
                self._opener.open(start.source)

        self._runner.start(open_sample(), deliver)

    def _start_without(self, work: KeptWork, start: Start, error: Exception) -> None:
        self._opener.start(start, then=partial(self._give_up, work, error))

    def _give_up(self, work: KeptWork, error: Exception) -> None:
        self._store.release(work.folder)
        self.bar.fail(InputError(f"The unsaved work in {work.folder} does not open: {error}"))

    def _clear(self, kept: list[KeptWork]) -> None:
        self._store.delete([work for work in self.available if work in kept])
        self._session.mark_saved(self._session.state)
        self.bar.tell("The unsaved work is deleted. What is on show is kept again once it changes.")

    def _note_left_behind(self, work: KeptWork) -> None:
        self._left_behind = work

    def _follow(self, before: State) -> None:
        state = self._session.state
        if work_in(state) != work_in(before) and not self.bar.error:
            self.bar.dismiss()
        if state.lesson:
            return
        if state.source != before.source and not self._left_behind:
            self._left_behind = self._labels_elsewhere(state)
        self._offer_left_behind()

    def _labels_elsewhere(self, state: State) -> KeptWork | None:
        """Return the newest other work with strokes on the input, if the state itself has none."""
        if any(stroke.image == state.source for stroke in state.strokes):
            return None
        return next((each for each in self.available if state.source.path in each.labelled), None)

    def _offer_left_behind(self) -> None:
        work = self._left_behind
        self._left_behind = None
        if work and work.is_by_hand:
            self.bar.tell(f"{_MENU} keeps {described(work)}.")
            self.bar.offer("Bring it back", partial(self.bring_back, work))

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            self.bar.fail(InputError(f"Unsaved work cannot be kept, so save the session: {error}"))


def described(work: KeptWork) -> str:
    """Return what some work is, and when it was left."""
    then = time.localtime(work.time)
    is_today = then[:3] == time.localtime()[:3]
    day = "today" if is_today else f"{then.tm_mday} {time.strftime('%B', then)}"
    return f"{work}, from {day} at {time.strftime('%H:%M', then)}"


def _suits(work: KeptWork, start: Start) -> bool:
    """Return whether a start asks for no input, or for one that the work is about."""
    if (start.preset or start.settings) and not work.is_by_hand:
        return False
    source = start.source
    is_whole_file = not (source.name or source.shape or source.dtype)
    return source == Start.source or (is_whole_file and source.path in work.shown + work.labelled)
