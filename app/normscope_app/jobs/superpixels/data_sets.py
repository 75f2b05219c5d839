"""The jobs on a whole folder of images: stepping through it, scoring it and tuning on it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from normscope import InputError
from normscope.files.guard import stamps_of
from normscope.files.writers import write_text
from normscope.loading.sources import Source
from normscope.running.memo import Memo
from normscope.superpixels.folders.executors import in_turn
from normscope.superpixels.scoring.data_sets import DataSet, Scored, scored
from normscope.superpixels.scoring.evaluation import Evaluation, as_csv, summed_up
from normscope.superpixels.scoring.tuning import Tuning, tuning_steps
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.data_sets import examples_of, first_readable
from normscope_app.jobs.job import Channel, job
from normscope_app.model.choices import Change
from normscope_app.model.state import State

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
        settings, data_set = (
            state.within_data_set.settings.superpixels,
            examples_of(state, self._context),
        )
        known = self._by_settings(settings, dict)
        keys = {each: (each, stamps_of(each.files)) for each in data_set.examples}
        version = _version_of(data_set)

        def so_far() -> SetScores:
            ended = {each.name: known[key] for each, key in keys.items() if key in known}
            return SetScores(data_set, summed_up(data_set, ended), version)

        yield so_far()
        yield from self._context.kernels("bass", settings.method)
        waiting = [each for each, key in keys.items() if key not in known]
        for done, (example, result) in enumerate(
            in_turn(partial(scored, [settings], data_set.matching, state.backend), waiting), 1
        ):
            known[keys[example]] = result
            if done == len(waiting) or done % (len(keys) // _MOST_UPDATES + 1) == 0:
                yield so_far()
            yield Progress("Scoring the data set", done / len(waiting))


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
    yield from context.kernels("bass", settings.method)
    data_set = examples_of(state, context)
    version = _version_of(data_set)
    for step in tuning_steps(data_set, settings, goal, None, state.backend, in_turn):
        yield SetTuning(step, version) if isinstance(step, Tuning) else Progress("Tuning", step)


@job(Channel.FILES)
def show_example(context: JobContext, name: str) -> Iterator[Change]:
    """Show the image of this name in the data set."""
    examples = examples_of(context.latest, context).examples
    yield first_readable(context, [each for each in examples if each.name == name])


@job(Channel.FILES)
def step_through(context: JobContext, steps: int) -> Iterator[Change]:
    """Show the image so many places on, or the nearest beyond it that can be read.

    From an input outside the data set, the step leads back to the image that was left.
    """
    state = context.latest
    examples = examples_of(state, context).examples
    paths = [Source.at(each.image).path for each in examples]
    left_at = state.data_set and state.data_set.left_at
    shown = (left_at.image if left_at else state.source).path
    place = paths.index(shown) if shown in paths else -(steps > 0)
    first = 0 if left_at and shown in paths else 1
    places = (place + steps * n for n in range(first, first + len(paths)))
    yield first_readable(context, [examples[each % len(paths)] for each in places])
