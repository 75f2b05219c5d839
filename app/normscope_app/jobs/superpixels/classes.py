"""The classes that the user gives to superpixels, and the mask that they make."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from normscope import InputError
from normscope.files.writers import encoded_on_grid, write_bytes
from normscope.formats import Array
from normscope.superpixels import labelling
from normscope.superpixels.images.cuts import Index
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.superpixels.segmentations import Segmentation, Segmentations
from normscope_app.model.state import State, Stroke


class ClassMasks:
    """Keeps the mask of the latest strokes, so that one more stroke costs only its own pixels."""

    def __init__(self, context: JobContext) -> None:
        self._inputs = context.inputs
        self._strokes: tuple[Stroke, ...] = ()
        self._mask = np.zeros(0, np.uint8)

    def of(self, state: State) -> Array | None:
        """Return each pixel's class, or None if the image has no strokes. The array is reused."""
        shape = self._inputs.photo(state.spec).shape
        if not (strokes := state.strokes_on(shape)):
            return None
        done, self._strokes = self._strokes, ()
        if not done or strokes[: len(done)] != done:
            done, self._mask = (), np.zeros(shape, np.uint8)
        labelling.paint(self._mask, ((each.number, each.pixels) for each in strokes[len(done) :]))
        self._strokes = strokes
        return self._mask


@job(Channel.FILES)
def make_stroke(
    context: JobContext, state: State, shown: Segmentation, touched: Sequence[Index], number: int
) -> Iterator[Progress | Stroke]:
    """Yield a stroke over the superpixels of these pixels. A preview's are too rough to keep."""
    if shown.is_preview:
        yield from (segmentations := context.cache(Segmentations)).work_on(state)
        shown = segmentations.of(state)
    labels = shown.segments.labels
    chosen = np.isin(labels, [labels[index] for index in touched if labels[index] >= 0])
    pixels = labelling.pixels_text(chosen)
    yield Stroke(state.source, state.selection.slice, labels.shape, number, pixels)


@job(Channel.SAVING)
def write_classes(context: JobContext, state: State, path: Path) -> Iterator[str]:
    if (mask := context.cache(ClassMasks).of(state)) is None:
        raise InputError('no superpixel has a class yet; choose one under "Label by hand"')
    geometry = context.inputs.geometry(state.spec)
    write_bytes(path, encoded_on_grid(path, mask, geometry, no_data=labelling.NO_CLASS))
    yield f"Saved {path}. Each pixel holds its class, or 0 if it has none."
