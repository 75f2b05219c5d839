"""Superpixels for the window: a step at a time, so that a newer request never waits for long."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

import numpy as np

from normscope import Superpixels
from normscope.formats import Array
from normscope.kernels import choose
from normscope.kernels.protocol import Backend
from normscope.running.memo import Memo
from normscope.superpixels.images.photo import Photo
from normscope.superpixels.methods.count_search import bass_steps
from normscope.superpixels.methods.halving import Halving, merging_of
from normscope.superpixels.methods.merging import Merging, wanted_count
from normscope.superpixels.methods.run import (
    PreviewBudget,
    check_method,
    checked,
    preview,
    suits_gpu,
)
from normscope.superpixels.methods.schedule import Run
from normscope.superpixels.methods.segments import Segments
from normscope_app.jobs.context import JobContext, Progress, describe
from normscope_app.jobs.job import Pause
from normscope_app.state.state import State

_QUICK_PIXELS = 300_000
"""An image up to this size is done in one step, without a preview."""

_WITH_KERNELS = PreviewBudget(90_000, 6)
WITHOUT_KERNELS = PreviewBudget(10_000, 1)
_FINDING = "Finding superpixels"


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Superpixels to show. A preview covers only every `stride`-th pixel.

    After a single round, `split` and `merged` flag the superpixels that it made so.
    """

    segments: Segments
    ran: str
    is_preview: bool = False
    stride: int = 1
    split: Array | None = None
    merged: Array | None = None

    def label_at(self, index: tuple[int, ...]) -> int:
        """Return the superpixel at an index of the whole image; -1 outside it, or its mask."""
        labels = self.segments.labels
        place = tuple(each // self.stride for each in index)
        is_inside = (
            len(place) == labels.ndim and min(place) >= 0 and np.less(place, labels.shape).all()
        )
        return int(labels[place]) if is_inside else -1

    def flags_at(self, indices: Sequence[tuple[int, ...]]) -> Array:
        """Return a flag for each label: whether it has one of these pixels. The last is for -1."""
        flags = np.zeros(self.segments.count + 1, bool)
        flags[self.segments.labels[*np.transpose(indices) // self.stride]] = True
        flags[-1] = False
        return flags


def kernels_for(state: State) -> tuple[str, ...]:
    """Return the groups of kernels that find the superpixels of a state."""
    groups: tuple[str, ...] = "bass", state.settings.superpixels.method
    groups += ("guides",) if state.spec.guide_in_use else ()
    return (*groups, "volumes") if state.selection.volume else groups


@dataclass
class _PartialRun:
    steps: Iterator[float | Segments]
    backend: Backend
    seconds: float = 0.0
    finished: Segmentation | None = None


class Segmentations:
    """Keeps the current, the pinned and the next image's segmentation, finished or not."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._mergings: Memo[Merging | Halving] = Memo(3)
        self._underway: Memo[_PartialRun] = Memo(3)
        self._preview: Memo[Segmentation] = Memo()
        self._replay: Memo[Run] = Memo()
        self._round: Memo[Segmentation] = Memo()

    def photo(self, state: State) -> Photo:
        return self._context.inputs.images.photo(state.spec)

    def backend(self, state: State) -> Backend:
        return _backend_for(self.photo(state), state)

    def is_slow(self, state: State) -> bool:
        """Return whether the exact result is still so far off that a preview is worthwhile."""
        settings = state.settings.superpixels
        runs: float = 1 if settings.count is None else 3
        if settings.method == "merge":
            merging = self._merging(self.photo(state), settings)
            runs = 0.25 if isinstance(merging, Halving) or merging.has_stops else 1
        is_large = math.prod(self.photo(state).shape) * runs > _QUICK_PIXELS
        return is_large and not self._work(state).finished

    def preview(self, state: State, effort: PreviewBudget = _WITH_KERNELS) -> Segmentation:
        def compute() -> Segmentation:
            started = time.perf_counter()
            backend = self.backend(state)
            settings = state.settings.superpixels
            segments, stride = preview(self.photo(state), settings, backend, effort)
            return Segmentation(
                segments, describe(backend, time.perf_counter() - started), True, stride
            )

        return self._preview((self._key(state), effort), compute)

    def wait_for_drag(self, state: State) -> Iterator[Progress | Pause]:
        """Wait about as long as a round takes, since a drag's next preview would wait for one."""
        if not self._work(state).seconds:
            yield Progress(_FINDING, 0)
            yield Pause(0.04 + math.prod(self.photo(state).shape) / 1e8)

    def work_on(self, state: State) -> Iterator[Progress]:
        """Finish the exact result, going on from wherever an earlier job left it."""
        yield from self._context.kernels(*kernels_for(state))
        work = self._work(state)
        slow = self.is_slow(state)
        while not work.finished:
            share = self._step(work)
            if slow and not work.finished:
                yield Progress(_FINDING, share)

    def work_ahead(self, photo: Photo, state: State) -> Iterator[Pause]:
        """Segment another image under a state's settings, and let other jobs in after each step."""
        work = self._work_on_photo(photo, state)
        while not work.finished:
            self._step(work)
            yield Pause(0)

    def of(self, state: State) -> Segmentation:
        """Return the exact result, once `work_on` has finished it."""
        finished = self._work(state).finished
        assert finished is not None
        return finished

    def after_round(self, state: State, number: int) -> Segmentation:
        """Return the exact result as it was after some rounds."""
        final = self.of(state)
        photo = self.photo(state)

        def start() -> Run:
            return Run(photo, final.segments.settings, self.backend(state))

        def compute() -> Segmentation:
            run = self._replay(final, start)
            self._replay.clear()  # A run that is cancelled in mid-round must not be taken up again.
            if run.round and run.round >= number:
                run = start()
            run.advance_to(max(number - 1, 0))
            split, merged = run.next_round() if number else (None, None)
            self._replay(final, lambda: run)
            return Segmentation(run.segments(), final.ran, split=split, merged=merged)

        return self._round((final, number), compute)

    def _key(self, state: State) -> object:
        return self.photo(state), state.settings.superpixels, state.backend

    def _work(self, state: State) -> _PartialRun:
        return self._work_on_photo(self.photo(state), state)

    def _work_on_photo(self, photo: Photo, state: State) -> _PartialRun:
        def start() -> _PartialRun:
            backend = _backend_for(photo, state)
            return _PartialRun(self._steps(photo, settings, backend), backend)

        settings = state.settings.superpixels
        return self._underway((photo, settings, state.backend), start)

    def _steps(
        self, photo: Photo, settings: Superpixels, backend: Backend
    ) -> Iterator[float | Segments]:
        match settings.method:
            case "bass":
                return bass_steps(photo, settings, backend)
            case "merge":
                return self._merging(photo, settings).steps(wanted_count(photo, settings))
            case _:
                assert_never(settings.method)

    def _merging(self, photo: Photo, settings: Superpixels) -> Merging | Halving:
        """Return the run of `merge` on a photo. Its stops are kept while only the count moves."""
        priors = replace(settings, count=None, side=Superpixels.side)
        return self._mergings((photo, priors), lambda: merging_of(photo, priors, keep_stops=True))

    def _step(self, work: _PartialRun) -> float:
        """Go on by one step, and return how far the work is. A run that fails is forgotten."""
        started = time.perf_counter()
        try:
            step = next(work.steps)
        except BaseException:
            self._underway = self._underway.without(lambda key: self._underway[key] is work)
            raise
        finally:
            work.seconds += time.perf_counter() - started
        if isinstance(step, Segments):
            work.finished = Segmentation(step, describe(work.backend, work.seconds))
            return 1.0
        return step


def _backend_for(photo: Photo, state: State) -> Backend:
    settings = checked(state.settings.superpixels, state.backend)
    check_method(photo, settings)
    return choose(state.backend, suits_gpu(photo, settings))
