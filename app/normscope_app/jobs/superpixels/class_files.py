"""The jobs that read masks to be corrected, and write the hand labels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from normscope import InputError
from normscope.files.writers import encoded_on_grid, write_bytes
from normscope.formats import Array
from normscope.formats.numerals import plural
from normscope.loading.sources import Source
from normscope.superpixels.folders.executors import naming
from normscope.superpixels.folders.listing import MatchingFiles
from normscope.superpixels.labelling.classes import LabelClass
from normscope.superpixels.labelling.export import Exported, export_steps
from normscope.superpixels.labelling.mask_files import MaskReader
from normscope.superpixels.strokes import NO_CLASS, pixels_text, strokes_that_give
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.data_sets import images_of
from normscope_app.jobs.exporting import files_read_by
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.superpixels.classes import ClassMasks
from normscope_app.state.labelling import classes_of, labelled_images, statuses
from normscope_app.state.state import State
from normscope_app.state.strokes import Stroke

_MOST_NAMED = 3
"""A message names no more failures than this."""


class LoadedMasks(NamedTuple):
    """The strokes that give some masks, the classes that they need, and what to tell the user."""

    strokes: list[Stroke]
    classes: list[LabelClass]
    note: str

    def added_to(self, state: State) -> State:
        own = {each.number: each for each in (*self.classes, *state.classes)}
        classes = tuple(own[number] for number in sorted(own))
        return replace(state, strokes=(*state.strokes, *self.strokes), classes=classes)


@job(Channel.FILES)
def load_mask(context: JobContext, state: State, path: Path) -> Iterator[LoadedMasks]:
    """Put a mask in the place of the labels of the image on show."""
    reader = MaskReader(classes_of(state).values(), context.inputs.files.max_values)
    mask = reader.read(path, context.inputs.images.target(state.spec))
    strokes = _strokes_of(mask, state.source, state.selection.slice)
    note = f"The labels are now those of {path.name}."
    yield LoadedMasks(strokes, list(reader.classes.values()), note)


@job(Channel.FILES)
def load_masks(context: JobContext, state: State, folder: Path) -> Iterator[Progress | LoadedMasks]:
    """Give each image of the data set its mask from a folder, unless it has labels already."""
    examples = images_of(state, context)
    worked_on = statuses(state)
    masks = MatchingFiles(folder, "mask", bool(state.data_set and state.data_set.recursive))
    paired = [each for each in examples if masks.matching(each.image, Path(each.name))]
    if not paired:
        raise InputError(f"no file in {folder} has the name of an image, but for its suffix")
    wanted = [each for each in paired if str(each.image) not in worked_on]
    reader = MaskReader(classes_of(state).values(), context.inputs.files.max_values)
    strokes = []
    failures = []
    for done, each in enumerate(wanted):
        yield Progress("Loading the masks", done / len(wanted))
        try:
            image = context.inputs.files.named(Source.at(each.image))
            path = masks.of(each.image, Path(each.name))
            mask = reader.read(path, each.reading.target_of(each.image))
            strokes += _strokes_of(mask, image, each.reading.selection.slice)
        except InputError as error:
            failures.append(naming(Path(each.name), error))
    notes = [f"Loaded {plural(len(wanted) - len(failures), 'mask')}."]
    if kept := len(paired) - len(wanted):
        notes.append(f"Your own labels stay on {plural(kept, 'image')}.")
    yield LoadedMasks(strokes, list(reader.classes.values()), _told(notes, failures))


def _strokes_of(mask: Array, image: Source, slice: int | None) -> list[Stroke]:
    """Return a stroke that erases all, and one for each class."""
    wanted = (NO_CLASS, pixels_text(np.ones(mask.shape, bool))), *strokes_that_give(mask)
    return [Stroke(image, slice, mask.shape, number, pixels) for number, pixels in wanted]


def _told(notes: list[str], failures: list[str]) -> str:
    named = [f"{failure}." for failure in failures[:_MOST_NAMED]]
    more = len(failures) - len(named)
    return " ".join([*notes, *named, *[f"{more:,} more failed."] * bool(more)])


@job(Channel.SAVING)
def write_classes(context: JobContext, state: State, path: Path) -> Iterator[str]:
    if (mask := context.cache(ClassMasks).of(state)) is None:
        raise InputError("this image has no labels yet; choose Paint, and click on a superpixel")
    geometry = context.inputs.images.geometry(state.spec)
    write_bytes(path, encoded_on_grid(path, mask, geometry, no_data=NO_CLASS))
    yield f"Saved {path}. Each pixel holds its class, or 0 if it has none."


@job(Channel.SAVING)
def write_hand_labels(context: JobContext, state: State, folder: Path) -> Iterator[Progress | str]:
    """Export the labels of every image. None of the files that the state reads is replaced."""
    images = labelled_images(state, context.inputs.files.max_values)
    protected = files_read_by(context, state)
    steps = export_steps(images, list(classes_of(state).values()), folder, protected=protected)
    for step in steps:
        if isinstance(step, Exported):
            yield _told([step.summary(folder)], step.failures)
        else:
            yield Progress("Exporting the labels", step)
