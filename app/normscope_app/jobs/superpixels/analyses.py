"""The slower work of the superpixel lab, which starts once the controls rest."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from normscope import Superpixels
from normscope.formats import Array
from normscope.pictures import overlays
from normscope.pictures.viewport import Viewport
from normscope.superpixels.run import segment_colors
from normscope_app.jobs.context import JobContext, Pixels, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.superpixels.frames import SuperpixelFrame
from normscope_app.jobs.superpixels.photographs import Photographs, draw_borders
from normscope_app.jobs.superpixels.segmentations import Segmentations
from normscope_app.model.lessons import Figures
from normscope_app.model.state import State


class Thumbnail(NamedTuple):
    """One cell of the contact sheet."""

    row: int
    column: int
    settings: Superpixels
    superpixels: int
    rgba: Array


@job(Channel.GRID)
def make_thumbnails(
    context: JobContext, state: State, grid: Sequence[tuple[str, Sequence[Any]]], pixels: Pixels
) -> Iterator[Progress | Thumbnail]:
    """The visible part of the image under each pair of values of two priors."""
    yield from context.kernels("pictures", "bass")
    segmentations, (down, across) = context.cache(Segmentations), grid
    photo = segmentations.photo(state)
    viewport = Viewport.showing(photo.srgb.shape[:2], state.view.zoom, pixels, square=True)
    for (row, first), (column, second) in itertools.product(
        enumerate(down[1]), enumerate(across[1])
    ):
        fields: dict[str, Any] = {down[0]: first, across[0]: second}
        if "side" in fields:
            fields["count"] = None
        settings = replace(state.settings.superpixels, **fields)
        segments = segment_colors(photo.colors, settings, segmentations.backend(state))
        rgba = context.cache(Photographs).painted(photo, viewport)
        draw_borders(rgba, overlays.on_screen(segments.labels, viewport))
        yield Thumbnail(row, column, settings, segments.count, rgba)


@job(Channel.SAVING)
def exact_labels(context: JobContext, state: State) -> Iterator[Progress | Array]:
    """The labels of this very state, never those of a preview."""
    segmentations = context.cache(Segmentations)
    yield from segmentations.work_on(state)
    yield segmentations.of(state).segments.labels


@job(Channel.LESSON)
def lesson_figures(_: JobContext, frame: SuperpixelFrame) -> Iterator[Figures]:
    shown, sizes = frame.shown, frame.shown.segments.statistics.count
    yield {
        "count": shown.segments.count,
        "smallest": int(sizes.min()),
        "largest": int(sizes.max()),
        "split": 0 if shown.split is None else int(shown.split.sum()),
        "merged": 0 if shown.merged is None else int(shown.merged.sum()),
        **(frame.scores or {}),
    }
