"""BASS for the window: a round at a time, so that a newer request never waits for long."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from normscope.backends import choose
from normscope.backends.protocol import Backend
from normscope.formats import Array
from normscope.memo import Memo
from normscope.superpixels.color import as_image, as_srgb, quantized_lab
from normscope.superpixels.run import preview, segment_gradually, suits_gpu
from normscope.superpixels.schedule import Run, Segments
from normscope_app.jobs.context import JobContext, Progress, describe
from normscope_app.model.state import State

_QUICK_PIXELS = 300_000
"""An image up to this size is done in one step, without a preview."""

_FINDING = "Finding superpixels"


@dataclass(frozen=True, eq=False)
class Photo:
    """An input as BASS sees it."""

    srgb: Array
    colors: Array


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


@dataclass
class _Underway:
    steps: Iterator[float | Segments]
    seconds: float = 0.0
    finished: Segmentation | None = None


class Segmentations:
    """Keeps the current and the pinned segmentation, finished or not."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._photo: Memo[Photo] = Memo()
        self._underway: Memo[_Underway] = Memo(2)
        self._preview: Memo[Segmentation] = Memo()
        self._replay: Memo[Run] = Memo()
        self._round: Memo[Segmentation] = Memo()

    def photo(self, state: State) -> Photo:
        tensor = self._context.inputs.input(state.source)

        def compute() -> Photo:
            srgb = as_srgb(as_image(tensor.stored))
            return Photo(srgb, quantized_lab(srgb))

        return self._photo(tensor, compute)

    def backend(self, state: State) -> Backend:
        return choose(state.backend, suits_gpu(self.photo(state).colors))

    def is_slow(self, state: State) -> bool:
        """Whether the exact result is still to come, and will take long enough for a preview."""
        height, width, _ = self.photo(state).colors.shape
        runs = 1 if state.settings.superpixels.count is None else 3
        return height * width * runs > _QUICK_PIXELS and not self._work(state).finished

    def preview(self, state: State) -> Segmentation:
        def compute() -> Segmentation:
            started, backend = time.perf_counter(), self.backend(state)
            segments, stride = preview(
                self.photo(state).colors, state.settings.superpixels, backend
            )
            return Segmentation(
                segments, describe(backend, time.perf_counter() - started), True, stride
            )

        return self._preview(self._key(state), compute)

    def wait_for_drag(self, state: State) -> Iterator[Progress]:
        """Wait about as long as a round takes, since a drag's next preview would wait for one."""
        height, width, _ = self.photo(state).colors.shape
        for _ in range(0 if self._work(state).seconds else 4 + height * width // 1_000_000):
            time.sleep(0.01)
            yield Progress(_FINDING, 0)

    def work_on(self, state: State) -> Iterator[Progress]:
        """Finish the exact result, going on from wherever an earlier job left it."""
        yield from self._context.kernels("bass")
        work, slow = self._work(state), self.is_slow(state)
        while not work.finished:
            step = self._step(work)
            if isinstance(step, Segments):
                work.finished = Segmentation(step, describe(self.backend(state), work.seconds))
            elif slow:
                yield Progress(_FINDING, step)

    def of(self, state: State) -> Segmentation:
        """The exact result, after `work_on`."""
        finished = self._work(state).finished
        assert finished is not None
        return finished

    def after_round(self, state: State, number: int) -> Segmentation:
        """The exact result as it was after some rounds."""
        final, colors = self.of(state), self.photo(state).colors

        def start() -> Run:
            return Run(colors, final.segments.settings, self.backend(state))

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

    def _work(self, state: State) -> _Underway:
        arguments = self.photo(state).colors, state.settings.superpixels, self.backend(state)
        return self._underway(self._key(state), lambda: _Underway(segment_gradually(*arguments)))

    def _step(self, work: _Underway) -> float | Segments:
        started = time.perf_counter()
        try:
            return next(work.steps)
        except BaseException:
            self._underway.clear()
            raise
        finally:
            work.seconds += time.perf_counter() - started
