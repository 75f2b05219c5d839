"""Hands jobs to the worker, and passes on what they say along the way."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal

from normscope.kernels import Fallback
from normscope_app.gui.session import Session
from normscope_app.gui.worker import Worker
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, Job
from normscope_app.jobs.scratch import is_pasted
from normscope_app.state.state import State


class JobRunner(QObject):
    """The only way from the GUI thread to the worker's context.

    Signals:
        progressed: The `Progress` of a job, or None once it has a result or all jobs have ended.
        failed: The error of a job that has no `fail` of its own.
        fell_back: The error with which the GPU gave a job up to the CPU.
        finished: A `Channel` that has delivered all its results.
    """

    progressed = Signal(object)
    failed = Signal(object)
    fell_back = Signal(object)
    finished = Signal(object)

    def __init__(self, session: Session, context: JobContext) -> None:
        super().__init__()
        self._session = session
        self._context = context
        self._worker = Worker()
        self._worker.idle.connect(lambda: self.progressed.emit(None))
        self._worker.finished.connect(self.finished)
        session.changed.connect(self._post_state)

    @property
    def is_idle(self) -> bool:
        return self._worker.is_idle

    @property
    def is_saving(self) -> bool:
        return self._worker.has_job_in(Channel.SAVING)

    @property
    def is_making_strokes(self) -> bool:
        """Whether the user has painted something that is not in the session yet."""
        return self._worker.owes_result_in(Channel.STROKES)

    def start(
        self,
        job: Job,
        deliver: Callable[[Any], object],
        fail: Callable[[Exception], object] | None = None,
    ) -> None:
        """Queue a job.

        On the GUI thread, `deliver` gets each result of the job, and `fail` its error.
        """
        steps = job.steps(self._context)
        hear = partial(self._hear, deliver)
        self._worker.submit(job.channel, steps, hear, fail or self.failed.emit)

    def cancel(self, *channels: Channel) -> None:
        self._worker.cancel(*channels)

    def is_scratch(self, path: str) -> bool:
        """Return whether a file is a temporary one, which goes when the window closes."""
        return path in self._context.scratch

    def pasted_in(self, state: State) -> set[str]:
        """Return the temporary files of a state that hold what the user has pasted."""
        return {path for path in state.files if self.is_scratch(path) and is_pasted(path)}

    def close(self) -> None:
        self._worker.close()
        self._context.scratch.remove()
        self._context.warmup.stop()

    def _post_state(self) -> None:
        self._context.latest = self._session.state

    def _hear(self, deliver: Callable[[Any], object], step: object) -> None:
        self.progressed.emit(step if isinstance(step, Progress) else None)
        if isinstance(step, Fallback):
            self.fell_back.emit(step.error)
        elif not isinstance(step, Progress):
            deliver(step)
