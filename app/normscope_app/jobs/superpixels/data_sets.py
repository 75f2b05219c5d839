"""The jobs on a whole folder of images: scoring it and tuning on it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from normscope import InputError
from normscope.files.stamps import stamps_of
from normscope.files.writers import write_text
from normscope.running.memo import Memo
from normscope.superpixels.folders.executors import in_turn
from normscope.superpixels.scoring.data_sets import DataSet, Scored, scored
from normscope.superpixels.scoring.evaluation import Evaluation, as_csv, summed_up
from normscope.superpixels.scoring.tuning import Tuning, tuning_steps
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.data_sets import examples_of, images_of
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.superpixels.segmentations import kernels_for
from normscope_app.state.labelling import labelled_images
from normscope_app.state.state import State

_MOST_UPDATES = 40
"""The most updates that are sent while a folder is scored, since each redraws the whole table."""


class SetScores(NamedTuple):
    """The examples, the evaluation of those that have ended, and the version of their files."""

    data_set: DataSet
    evaluation: Evaluation
    version: object


class SetTuning(NamedTuple):
    """What tuning found, and the version of the files that it holds for."""

    tuning: Tuning
    version: object


class _ScoreCache:
    """Keeps the scores under the latest settings, so that stepping through loses none."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._by_settings: Memo[dict[object, Scored | BaseException]] = Memo(4)

    def steps(self, state: State) -> Iterator[Progress | SetScores]:
        settings = state.within_data_set.settings.superpixels
        data_set = _scored_set(state, self._context)
        known = self._by_settings(settings, dict)
        keys = {each: (each, stamps_of(each.files)) for each in data_set.examples}
        version = _version_of(data_set)

        def so_far() -> SetScores:
            ended = {each.name: known[key] for each, key in keys.items() if key in known}
            return SetScores(data_set, summed_up(data_set, ended), version)

        yield so_far()
        yield from self._context.kernels(*kernels_for(state))
        waiting = [each for each, key in keys.items() if key not in known]
        for done, (example, result) in enumerate(
            in_turn(partial(scored, [settings], data_set.matching, state.backend), waiting), 1
        ):
            known[keys[example]] = result
            if done == len(waiting) or done % (len(keys) // _MOST_UPDATES + 1) == 0:
                yield so_far()
            yield Progress("Scoring the data set", done / len(waiting))


def _scored_set(state: State, context: JobContext) -> DataSet:
    """Return the images that are scored, under any guide."""
    guide = state.spec.guide_in_use
    return _with_truths(state, context).guided_by(
        context.inputs.images.guide(guide) if guide else None
    )


def _with_truths(state: State, context: JobContext) -> DataSet:
    """Return the data set's examples: those with hand labels, if these are the ground truth."""
    if not state.scores_by_hand:
        return examples_of(state, context)
    slice = state.within_data_set.selection.slice
    labelled = (each for each in labelled_images(state) if each.reading.selection.slice == slice)
    labels = {each.path: each.labels for each in labelled if each.labels}
    images = [each for each in images_of(state, context) if each.image in labels]
    if not images:
        raise InputError("no image of the folder has hand labels yet")
    return DataSet([replace(each, truth=None, by_hand=labels[each.image]) for each in images])


def _version_of(data_set: DataSet) -> object:
    return data_set.examples, stamps_of(data_set.files)


@job(Channel.EXPLAIN)
def score_data_set(context: JobContext, state: State) -> Iterator[Progress | SetScores]:
    return context.cache(_ScoreCache).steps(state)


@job(Channel.SAVING)
def write_scores(context: JobContext, state: State, path: Path) -> Iterator[Progress | str]:
    for step in context.cache(_ScoreCache).steps(state):
        if isinstance(step, Progress):
            yield step
        else:
            rows = step.evaluation.rows
    if not rows:
        raise InputError("no image of the data set could be scored")
    write_text(path, as_csv(rows))
    yield f"Saved {path}."


@job(Channel.SEARCH)
def tune_priors(context: JobContext, state: State, goal: str) -> Iterator[Progress | SetTuning]:
    settings = state.within_data_set.settings.superpixels
    yield from context.kernels(*kernels_for(state))
    data_set = _scored_set(state, context)
    version = _version_of(data_set)
    for step in tuning_steps(data_set, settings, goal, None, state.backend, in_turn):
        yield SetTuning(step, version) if isinstance(step, Tuning) else Progress("Tuning", step)
