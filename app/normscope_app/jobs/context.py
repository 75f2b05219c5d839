"""What the jobs share."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from normscope.formats import Array
from normscope.kernels.protocol import Backend
from normscope.loading.inputs import Inputs
from normscope.warmup import POLL_SECONDS, Warmup
from normscope_app.jobs.scratch import ScratchFiles
from normscope_app.state.state import State

T = TypeVar("T")

Pixels = tuple[int, int]
"""The height and width of a panel on the screen."""


class Progress(NamedTuple):
    """A sign that a job is still at work. `share` runs from 0 to 1, if it is known."""

    text: str
    share: float | None = None


PREPARING = Progress("Preparing the kernels. This happens only once.")


class ColorMaps(NamedTuple):
    """The colour maps of the pictures, with 256 RGBA colours each.

    Attributes:
        rounding: For errors that do no harm.
        wrong: For the errors of a broken set. No other map has red.
    """

    grey: Array
    diverging: Array
    rounding: Array
    wrong: Array
    amount: Array


class JobContext:
    """What has been read, compiled and computed so far. Only the worker touches the caches.

    Attributes:
        latest: The newest state; the one thing that the GUI thread writes. A job that opens a file
            builds on it after the slow part, so that no edit made meanwhile is lost.
        allowed: The models that the user has asked for since the window opened. Only these may be
            imported or downloaded, whatever a session or a lesson names.
        model_files: The files that the last scanned model and its inputs were read from.
    """

    def __init__(self, inputs: Inputs, color_maps: ColorMaps, latest: State) -> None:
        self.inputs = inputs
        self.color_maps = color_maps
        self.latest = latest
        self.allowed: set[str] = set()
        self.model_files: list[Path] = []
        self.scratch = ScratchFiles()
        self.warmup = Warmup()
        self._watched: set[str] = set()
        self._caches: dict[object, Any] = {}

    def forget_changed_files(self) -> None:
        """Catch up on files that return to the state, as by undo: nobody watched them meanwhile."""
        in_use = set(self.latest.files_in_use)
        self.inputs.files.forget_changed(in_use - self._watched)
        self._watched = in_use

    def cache(self, kind: Callable[["JobContext"], T]) -> T:
        """Return the one instance of a class that keeps results from one job to the next."""
        if kind not in self._caches:
            self._caches[kind] = kind(self)
        return self._caches[kind]

    def kernels(self, *groups: str) -> Iterator[Progress]:
        """Wait for some groups of kernels, and say so if that will take a while."""
        while self.warmup.pending(groups):
            yield PREPARING
            time.sleep(POLL_SECONDS)
        self.warmup.wait(groups)


def describe(backend: Backend, seconds: float) -> str:
    """Return words for what ran, and for how long."""
    taken = f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
    return f"{backend.name.upper()}, {backend.hardware} · {taken}"
