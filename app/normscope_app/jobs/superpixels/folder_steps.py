"""The jobs that lead from one image of a folder to the next, and get that one ready."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from normscope import InputError, SettingsError
from normscope.loading.sources import Source
from normscope.superpixels.scoring.data_sets import Example
from normscope_app.jobs.context import JobContext
from normscope_app.jobs.data_sets import first_readable, images_of
from normscope_app.jobs.job import Channel, Pause, job
from normscope_app.jobs.superpixels.segmentations import Segmentations
from normscope_app.state.choices import Change
from normscope_app.state.labelling import statuses
from normscope_app.state.state import State


@job(Channel.FILES)
def list_images(context: JobContext, state: State) -> Iterator[dict[str, str]]:
    """Yield the name of each image in the data set, by its path."""
    yield {str(each.image): each.name for each in images_of(state, context)}


@job(Channel.FILES)
def show_example(context: JobContext, name: str) -> Iterator[Change]:
    """Show the image of this name in the data set."""
    examples = images_of(context.latest, context)
    yield first_readable(context, [each for each in examples if each.name == name])


@job(Channel.FILES)
def step_through(context: JobContext, steps: int) -> Iterator[Change]:
    """Show the image so many places on, or the nearest beyond it that can be read.

    From an input outside the data set, the step leads back to the image that was left.
    """
    yield first_readable(context, _in_turn(context, context.latest, steps))


@job(Channel.FILES)
def after_strokes(_: JobContext) -> Iterator[None]:
    """Yield once the strokes that were begun before are in the state. Such jobs keep their turn."""
    yield None


@job(Channel.FILES)
def show_next_to_do(context: JobContext) -> Iterator[Change | str]:
    """Show the next image that is not done, or say that there is none."""
    if waiting := _not_done(context, context.latest):
        yield first_readable(context, waiting)
    else:
        yield "Every image is done. Export > Export hand labels writes the masks and polygons."


@job(Channel.AHEAD)
def prepare_next(context: JobContext, state: State) -> Iterator[Pause]:
    """Read and segment the next image that is not done. Any fault shows once it is opened."""
    with contextlib.suppress(InputError, SettingsError):
        waiting = _not_done(context, state)
        if waiting and str(waiting[0].image) != state.source.path:
            source = context.inputs.files.named(Source.at(waiting[0].image))
            photo = context.inputs.images.photo_ahead(replace(state.spec, source=source))
            yield Pause(0)
            yield from context.cache(Segmentations).work_ahead(photo, state)


def _not_done(context: JobContext, state: State) -> list[Example]:
    found = statuses(state)
    return [each for each in _in_turn(context, state, 1) if found.get(str(each.image)) != "done"]


def _in_turn(context: JobContext, state: State, steps: int) -> list[Example]:
    """Return all images, in the order in which steps of this size lead to them."""
    examples = images_of(state, context)
    paths = [str(each.image) for each in examples]
    left_at = state.data_set and state.data_set.left_at
    shown = (left_at.image if left_at else state.source).path
    place = paths.index(shown) if shown in paths else -(steps > 0)
    first = 0 if left_at and shown in paths else 1
    places = (place + steps * n for n in range(first, first + len(paths)))
    return [examples[each % len(paths)] for each in places]
