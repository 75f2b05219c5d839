"""Opening a folder of images, and one image of it with its ground truth."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from normscope import InputError
from normscope.loading.sources import Source
from normscope.superpixels.folders.image_files import Reading, Readings
from normscope.superpixels.folders.listing import images_in
from normscope.superpixels.scoring.data_sets import DataSet, Example, find_examples
from normscope_app.jobs.context import JobContext
from normscope_app.jobs.job import Channel, job
from normscope_app.state.choices import Change, with_input
from normscope_app.state.labs import lab_using
from normscope_app.state.state import Folders, State


def examples_of(state: State, context: JobContext, needs_truth: bool = True) -> DataSet:
    """Return the examples of the open data set, each to be read as its image on show is."""
    state = state.within_data_set
    if (folders := state.data_set) is None:
        raise InputError("no folder of images is open")
    reading = Reading(state.selection, max_values=context.inputs.files.max_values)
    mask = state.mask.file if state.mask else state.selection.mask
    truths = folders.truths.file if folders.truths else None
    readings = Readings(reading, mask, folders.recursive)
    return find_examples(
        folders.images.file, truths, readings, folders.recursive, None, needs_truth
    )


def images_of(state: State, context: JobContext) -> list[Example]:
    """Return all images of the open data set, with or without ground truth."""
    return examples_of(state, context, needs_truth=False).examples


@job(Channel.FILES)
def open_folder(context: JobContext, folder: Source) -> Iterator[Change]:
    """Open a folder as a data set, with any truths beside its images.

    Subfolders are entered only if the folder itself has no images.
    """
    folders = Folders(folder, folder, recursive=not images_in(folder.file))
    state = replace(context.latest, mask=None)
    if not examples_of(replace(state, data_set=folders), context).examples:
        folders = replace(folders, truths=None)
    yield _on_first(context, replace(state, data_set=folders))


@job(Channel.FILES)
def open_truth_folder(context: JobContext, folder: Source) -> Iterator[Change]:
    state = context.latest
    folders = state.data_set and replace(state.data_set, truths=folder)
    yield _on_first(context, replace(state, data_set=folders, scores_by_hand=False))


def _on_first(context: JobContext, state: State) -> Change:
    found = examples_of(state, context)
    if not found.examples:
        raise InputError(next(iter(found.failures.values())))
    return first_readable(context, found.examples, state)


def first_readable(
    context: JobContext, examples: Sequence[Example], state: State | None = None
) -> Change:
    """Return the change that shows the first readable example, with its ground truth.

    Within one data set, the priors and the way of reading an image stay as they are.
    """
    inputs = context.inputs
    errors = []
    given = state or context.latest
    state = given.within_data_set
    is_same_set = state.data_set == context.latest.within_data_set.data_set
    for example in examples:
        try:
            source = inputs.files.named(Source.at(example.image))
            shown = with_input(state, source, inputs, inputs.files.last_layout(state.source)).state
            shown = replace(shown, data_set=state.data_set)
            if is_same_set:
                shown = replace(shown, selection=state.selection, pinned=state.pinned)
                shown = shown.viewed(appearance=state.view.appearance)
                shown = shown if state is given else replace(shown, mask=state.mask)
                shown = shown.with_settings(superpixels=state.settings.superpixels)
            truth = Source.at(example.truth) if example.truth else None
            if truth:
                inputs.images.truths(truth, shown.spec)
        except InputError as error:
            errors.append(f"{error}.")
        else:
            return Change(
                replace(shown, truth=truth, lab=lab_using("data_set")), " ".join(errors[:3])
            )
    raise InputError(errors[0] if errors else "that image is not in the data set")
