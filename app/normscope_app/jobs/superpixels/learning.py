"""The jobs that fit a guide, and save it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from normscope import InputError
from normscope.loading.sources import Source
from normscope.superpixels.guides.trial import Trial
from normscope.superpixels.learning.learn import Learning, learning_steps
from normscope.superpixels.scoring.data_sets import DataSet, Example
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.data_sets import examples_of
from normscope_app.jobs.job import Channel, job
from normscope_app.state.labelling import labelled_images
from normscope_app.state.state import State

LEARNING = Learning()


class LearnedGuide(NamedTuple):
    """A new guide's temporary file, which a session keeps a copy of, and how the guide did."""

    source: Source
    trial: Trial


@job(Channel.LEARNING)
def learn_guide(
    context: JobContext, state: State, by_hand: bool
) -> Iterator[Progress | LearnedGuide]:
    """Fit a guide to the hand labels of all images, or to the data set's ground truth."""
    if by_hand:
        labelled = (
            each for each in labelled_images(state, context.inputs.files.max_values) if each.labels
        )
        data_set = DataSet([Example(e.name, e.path, e.reading, by_hand=e.labels) for e in labelled])
    else:
        data_set = examples_of(state, context)
    if not any(each.truth or each.by_hand for each in data_set.examples):
        raise InputError("learning needs ground truth; paint some classes, or choose its folder")
    yield from context.kernels("bass", "merge", "guides")
    for step in learning_steps(data_set, state.within_data_set.settings.superpixels, LEARNING):
        if isinstance(step, float):
            yield Progress("Learning", step)
        elif step.trial:
            yield LearnedGuide(context.scratch.keep("guide.npz", step.encoded()), step.trial)


@job(Channel.SAVING)
def write_guide(context: JobContext, state: State, path: Path) -> Iterator[str]:
    if state.guide is None:
        raise InputError("there is no guide yet; paint some classes, and press Learn")
    context.inputs.images.guide(state.guide).save(path)
    yield f"Saved {path}."
