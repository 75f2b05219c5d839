"""Fitting a guide from the window, while all controls stay live."""

from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QPushButton

from normscope.formats.numerals import plural
from normscope_app.gui.runner import JobRunner
from normscope_app.gui.session import Session
from normscope_app.gui.widgets import button
from normscope_app.jobs.job import Channel
from normscope_app.jobs.superpixels.learning import LearnedGuide, learn_guide

_TIP = "Fit two small networks that steer the superpixels to your borders. It takes about a minute."


class GuideLearner(QObject):
    """Starts and cancels learning. A guide is put to use at once, unless it does not help.

    Signals:
        told: How the guide did.
        offered: The words and the action with which to use a guide that does not help.
    """

    told = Signal(str)
    offered = Signal(str, object)

    def __init__(self, session: Session, runner: JobRunner) -> None:
        super().__init__()
        self._session = session
        self._runner = runner
        self._buttons: list[QPushButton] = []
        self._is_learning = False
        runner.progressed.connect(self._notice_stop)

    def button(self, name: str, always_by_hand: bool) -> QPushButton:
        """Return a button that learns from the hand labels, or from what the scores use."""
        self._buttons.append(button("Learn", name, partial(self._toggle, always_by_hand), _TIP))
        return self._buttons[-1]

    def _toggle(self, always_by_hand: bool) -> None:
        self._runner.cancel(Channel.LEARNING)
        self._set_learning(not self._is_learning)
        if self._is_learning:
            state = self._session.state
            job = learn_guide(state, always_by_hand or state.scores_by_hand)
            self._runner.start(job, self._finish)

    def _finish(self, learned: LearnedGuide) -> None:
        self._set_learning(False)
        words = str(learned.trial)
        if failures := list(learned.trial.failures.values()):
            words += f" It left out {plural(len(failures), 'file')}, such as {failures[0]}."
        if learned.trial.helps is False:
            self.told.emit(words)
            self.offered.emit("Use it anyway", partial(self._use, learned))
        else:
            self._use(learned)
            self.told.emit(f"{words} It is in use now.")

    def _use(self, learned: LearnedGuide) -> None:
        self._session.set(self._session.state.guided_by(learned.source))

    def _notice_stop(self) -> None:
        if self._is_learning and self._runner.is_idle:
            self._set_learning(False)

    def _set_learning(self, is_learning: bool) -> None:
        self._is_learning = is_learning
        for each in self._buttons:
            each.setText("Cancel" if is_learning else "Learn")
