"""The background thread, which never touches a widget."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from normscope import InputError, SettingsError
from normscope.running.cancelling import CancelledError, stoppable
from normscope_app.jobs.job import Channel, Pause

_ENDED = object()


@dataclass(eq=False)
class _Entry:
    channel: Channel
    steps: Iterator[Any]
    deliver: Callable[[Any], object]
    fail: Callable[[Exception], object]
    stop: threading.Event


class Worker(QObject):
    """Runs jobs, which are generators, one step at a time; each step goes to the most urgent one.

    A new job replaces the one in its channel. A step that is already running still ends and is
    delivered, so a drag shows every result that could be finished. Only `cancel` discards results.
    Strokes and jobs on files are never replaced, but wait their turn.

    Signals:
        finished: A `Channel` whose jobs have all ended, and whose results have been delivered.
        idle: Every job has ended, and all results have been delivered.
    """

    finished = Signal(object)
    idle = Signal()
    _stepped = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self._jobs: dict[Channel, list[_Entry]] = {channel: [] for channel in Channel}
        self._stops = {channel: threading.Event() for channel in Channel}
        self._wake = threading.Condition()
        self._running = self._closed = False
        self._undelivered: Counter[Channel] = Counter()
        self._stepped.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        self._thread = threading.Thread(target=self._work, name="normscope worker", daemon=True)
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        """Whether every job has ended and all its results have been delivered."""
        with self._wake:
            return not (self._running or self._undelivered.total() or any(self._jobs.values()))

    def has_job_in(self, channel: Channel) -> bool:
        with self._wake:
            return bool(self._jobs[channel])

    def owes_result_in(self, channel: Channel) -> bool:
        """Return whether a channel has a job, or a result that is still on its way."""
        with self._wake:
            return bool(self._jobs[channel] or self._undelivered[channel])

    def submit(
        self,
        channel: Channel,
        steps: Iterator[Any],
        deliver: Callable[[Any], object],
        fail: Callable[[Exception], object],
    ) -> None:
        """Queue the steps of a job.

        On the GUI thread, `deliver` gets what the job yields, and `fail` its error.
        """
        with self._wake:
            ahead = self._jobs[channel] if channel <= Channel.FILES else []
            entry = _Entry(channel, steps, deliver, fail, self._stops[channel])
            self._jobs[channel] = [*ahead, entry]
            self._wake.notify()

    def cancel(self, *channels: Channel) -> None:
        """Stop these jobs at their next chunk, and discard what they have not delivered yet."""
        with self._wake:
            for channel in channels:
                self._stops[channel].set()
                self._stops[channel] = threading.Event()
                self._jobs[channel] = []
            self._wake.notify()

    def close(self) -> None:
        """Finish what is being saved, cancel all else, and end the thread."""
        self.cancel(*(channel for channel in Channel if channel is not Channel.SAVING))
        with self._wake:
            self._closed = True
            self._wake.notify()
        self._thread.join()

    def _work(self) -> None:
        while job := self._most_urgent():
            if isinstance(result := self._step(job), Pause):
                self._pause(job, result.seconds)
            self._finish_step(job, result)

    def _pause(self, job: _Entry, seconds: float) -> None:
        """Wait, but only for as long as no other job comes first."""
        with self._wake:
            self._wake.wait_for(lambda: self._first() is not job, seconds)

    def _first(self) -> _Entry | None:
        return next((jobs[0] for jobs in self._jobs.values() if jobs), None)

    def _most_urgent(self) -> _Entry | None:
        with self._wake:
            self._wake.wait_for(lambda: self._closed or any(self._jobs.values()))
            job = self._first()
            self._running = job is not None
            return job

    def _step(self, job: _Entry) -> object:
        try:
            with stoppable(job.stop):
                return next(job.steps, _ENDED)
        except CancelledError:
            return _ENDED
        except (InputError, SettingsError, MemoryError) as error:
            return error.with_traceback(None)
        except Exception as error:
            logging.getLogger(__name__).exception("A job failed")
            return error

    def _finish_step(self, job: _Entry, result: object) -> None:
        with self._wake:
            if result is _ENDED or isinstance(result, Exception):
                jobs = self._jobs[job.channel]
                jobs[:] = (other for other in jobs if other is not job)
            self._running = False
            self._undelivered[job.channel] += 1
        self._stepped.emit(job, result)

    def _deliver(self, job: _Entry, result: object) -> None:
        try:
            is_news = result is not _ENDED and not isinstance(result, Pause)
            wanted = is_news and not job.stop.is_set() and not self._closed
            if wanted and isinstance(result, Exception):
                job.fail(result)
            elif wanted:
                job.deliver(result)
        finally:
            with self._wake:
                self._undelivered[job.channel] -= 1
        if not self.owes_result_in(job.channel):
            self.finished.emit(job.channel)
        if self.is_idle:
            self.idle.emit()
