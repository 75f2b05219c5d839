"""The classes that the user gives to superpixels, and the mask that they make."""

from collections.abc import Iterator, Sequence

import numpy as np

from normscope.formats import Array
from normscope.superpixels import strokes
from normscope.superpixels.images.cuts import VoxelIndex
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.superpixels.segmentations import Segmentation, Segmentations
from normscope_app.state.state import State
from normscope_app.state.strokes import Stroke


class ClassMasks:
    """Keeps the mask of the latest strokes, so that one more stroke costs only its own pixels."""

    def __init__(self, context: JobContext) -> None:
        self._inputs = context.inputs
        self._strokes: tuple[Stroke, ...] = ()
        self._mask = np.zeros(0, np.uint8)

    def of(self, state: State) -> Array | None:
        """Return each pixel's class, or None if the image has no strokes. The array is reused."""
        shape = self._inputs.images.photo(state.spec).shape
        if not (wanted := state.strokes_on(shape)):
            return None
        done = self._strokes
        self._strokes = ()
        if not done or wanted[: len(done)] != done:
            done = ()
            self._mask = np.zeros(shape, np.uint8)
        strokes.paint(self._mask, ((each.number, each.pixels) for each in wanted[len(done) :]))
        self._strokes = wanted
        return self._mask


def truths_of(context: JobContext, state: State) -> Array | None:
    """Return the ground truth of the image on show: its hand labels if asked, or else its file."""
    if state.scores_by_hand:
        mask = context.cache(ClassMasks).of(state)
        return None if mask is None else strokes.as_truths(mask)
    return context.inputs.images.truths(state.truth, state.spec) if state.truth else None


def truth_version(context: JobContext, state: State) -> object:
    """Return a key that changes whenever `truths_of` does. Without ground truth it is false."""
    if state.scores_by_hand:
        return state.strokes_on(context.inputs.images.photo(state.spec).shape)
    truths_of(context, state)
    return context.inputs.files.version(state.truth)


@job(Channel.STROKES)
def make_stroke(
    context: JobContext,
    state: State,
    shown: Segmentation,
    touched: Sequence[VoxelIndex],
    number: int,
) -> Iterator[Progress | Stroke]:
    """Yield a stroke over the superpixels of these pixels. A preview's are too rough to keep."""
    if shown.is_preview:
        yield from (segmentations := context.cache(Segmentations)).work_on(state)
        shown = segmentations.of(state)
    labels = shown.segments.labels
    pixels = strokes.pixels_text(shown.flags_at(touched)[labels])
    yield Stroke(state.source, state.selection.slice, labels.shape, number, pixels)
