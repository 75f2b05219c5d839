"""Keeps the lab on show in step with the session."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from normscope_app.gui.labs.lab import Lab
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.views.bars import Notice
from normscope_app.jobs.job import Channel, UnfitPinError
from normscope_app.state.choices import Change
from normscope_app.state.labs import LabName
from normscope_app.state.state import State

SETTLE_MS = 150
"""How long the controls must rest before the slower analyses start."""

_ANALYSES = [channel for channel in Channel if Channel.FRAME < channel < Channel.SEARCH]
"""The jobs that a change of state cancels. Searching, working ahead and learning go on."""


class Presenter(QObject):
    """Asks for the frames of each new state, and hands them to the lab.

    The presenter computes nothing until `refresh` is called or the session is first set.

    Signals:
        refreshing: The state is about to be computed.
        shown: A frame has been handed to the lab.
        rested: The frame on show is that of the state, and the controls have been left alone.
        failed: A frame could not be made, and the notice says why.
    """

    refreshing = Signal()
    shown = Signal(object)
    rested = Signal()
    failed = Signal()

    def __init__(
        self, labs: Mapping[LabName, Lab], session: Session, runner: JobRunner, notice: Notice
    ) -> None:
        super().__init__()
        self.labs = labs
        self._session = session
        self._runner = runner
        self._notice = notice
        self._failures: dict[Lab, Exception] = {}
        self._has_begun = self._is_stopped = False
        self._settling = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._settling.timeout.connect(lambda: self.lab.analyse())
        self._settling.timeout.connect(self.rested)
        session.changed.connect(self._follow)
        runner.fell_back.connect(self._stay_on_cpu)

    def listen_to(self, lab: Lab) -> None:
        lab.outdated.connect(self._refit)
        lab.resumed.connect(self.refresh)
        lab.corrected.connect(self._correct)

    @property
    def lab(self) -> Lab:
        """The lab that is on show."""
        return self.labs[self._session.state.lab]

    @property
    def is_settled(self) -> bool:
        """Whether all is shown that will be, until the user does something."""
        return self._has_begun and self._runner.is_idle and not self._settling.isActive()

    def refresh(self) -> None:
        """Compute the session's state, even if it has not changed."""
        self._has_begun = True
        self._is_stopped = False
        self.refreshing.emit()
        self._request()

    def close(self) -> None:
        self._runner.close()
        self._settling.stop()

    def stop(self) -> None:
        """Give up the work in hand, except what the user has painted. What is on screen stays."""
        if self._runner.is_idle:
            return
        self._is_stopped = True
        self._settling.stop()
        note = "Stopped. What is shown may be older than the settings."
        if self._runner.is_saving:
            note += " The export is unfinished, and wrote nothing."
        if self._runner.is_making_strokes:
            note += " Your last stroke is still being finished."
        self._runner.cancel(*(channel for channel in Channel if channel is not Channel.STROKES))
        self._notice.tell(note)

    def _follow(self, before: State) -> None:
        state = self._session.state
        if (self.lab.subject(state), state.lab) != (self.lab.subject(before), before.lab):
            self._runner.cancel(Channel.FRAME)
        if state.unviewed != before.unviewed:
            self._runner.cancel(*_ANALYSES)
            if self.lab not in self._failures:
                self._notice.dismiss()
        self.refresh()

    def _refit(self) -> None:
        if self._has_begun and not (self._is_stopped or self.lab in self._failures):
            self._request()

    def _request(self) -> None:
        self._settling.stop()
        lab = self.lab
        state = self._session.state
        self._runner.start(
            lab.frames(state), partial(self._show, lab), partial(self._fail, lab, state)
        )

    def _show(self, lab: Lab, frame: Any) -> None:
        if (failure := self._failures.pop(lab, None)) and failure is self._notice.error:
            self._notice.dismiss()
        lab.display(frame)
        if frame.state == self._session.state:
            self._settling.start()
        self.shown.emit(frame)

    def _correct(self, refused: State, change: Change) -> None:
        """Put a state in the place of one that cannot be shown, unless the user has moved on."""
        if refused.unviewed == self._session.state.unviewed:
            self._session.amend(replace(change.state, view=self._session.state.view))
            self._notice.tell(change.note)

    def _fail(self, lab: Lab, state: State, error: Exception) -> None:
        if isinstance(error, UnfitPinError):
            note = f"The pinned result is gone, since it does not suit this input: {error}."
            self._correct(state, Change(replace(state, pinned=None), note))
            return
        self._failures[lab] = error
        self._notice.fail(error)
        self.failed.emit()

    def _stay_on_cpu(self, error: Exception) -> None:
        self._session.change(backend="cpu")
        self._notice.tell(f"Now on the CPU, because {str(error).removeprefix('backend: ')}")
