"""The slower work of the superpixel lab, which starts once the controls rest."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from normscope import InputError, Superpixels
from normscope.files.writers import encoded_together, write_bytes
from normscope.formats import Array
from normscope.pictures import overlays
from normscope.superpixels.images.cuts import Cut
from normscope.superpixels.images.label_files import first_label, label_file
from normscope.superpixels.methods.run import segment_on
from normscope.superpixels.methods.segments import geojson_of, graph_arrays
from normscope.superpixels.scoring.scores import Scores, score
from normscope_app.jobs.context import JobContext, Pixels, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.superpixels.classes import truths_of
from normscope_app.jobs.superpixels.photographs import Photographs, draw_borders
from normscope_app.jobs.superpixels.pictures import viewport_of
from normscope_app.jobs.superpixels.segmentations import Segmentations, kernels_for
from normscope_app.state.state import State


class Thumbnail(NamedTuple):
    """One cell of the contact sheet."""

    row: int
    column: int
    settings: Superpixels
    scores: Scores
    rgba: Array


@job(Channel.GRID)
def make_thumbnails(
    context: JobContext, state: State, grid: Sequence[tuple[str, Sequence[Any]]], pixels: Pixels
) -> Iterator[Progress | Thumbnail]:
    """Yield the visible part of the image under each pair of values of two priors."""
    yield from context.kernels("pictures", *kernels_for(state))
    segmentations = context.cache(Segmentations)
    down, across = grid
    photo = segmentations.photo(state)
    truths = truths_of(context, state)
    cut = Cut.middle_of(photo.shape, context.inputs.images.geometry(state.spec))
    viewport = viewport_of(cut, state.view, pixels)
    for (row, first), (column, second) in itertools.product(
        enumerate(down[1]), enumerate(across[1])
    ):
        fields: dict[str, Any] = {down[0]: first, across[0]: second}
        settings = replace(state.settings.superpixels, **fields)
        segments = segment_on(photo, settings, segmentations.backend(state))
        rgba = (
            context.cache(Photographs).painted(photo, cut, viewport, state.view.appearance).copy()
        )
        draw_borders(rgba, overlays.on_screen(segments.labels, cut, viewport))
        yield Thumbnail(row, column, settings, score(segments.labels, photo.values, truths), rgba)


@job(Channel.SAVING)
def write_labels(
    context: JobContext, start_label: int, state: State, path: Path
) -> Iterator[Progress | str]:
    """Yield the labels of this very state, never those of a preview."""
    segmentations = context.cache(Segmentations)
    yield from segmentations.work_on(state)
    segments = segmentations.of(state).segments
    geometry = context.inputs.images.geometry(state.spec)
    labels = segments.labels
    if path.suffix.lower() == ".geojson":
        image = context.inputs.images.selected(state.spec).image
        write_bytes(path, geojson_of(segments, image, geometry, start_label))
    else:
        write_bytes(path, label_file(path, labels, start_label, geometry))
    is_shifted = first_label(labels, start_label, path) and labels.min() < 0
    note = " The labels start at 1, and 0 is outside the mask." if is_shifted else ""
    yield f"Saved {path}.{note}"


@job(Channel.SAVING)
def write_graph(context: JobContext, state: State, path: Path) -> Iterator[Progress | str]:
    if path.suffix.lower() != ".npz":
        raise InputError(f"cannot write {path.name}: end the name in .npz")
    segmentations = context.cache(Segmentations)
    yield from segmentations.work_on(state)
    arrays = graph_arrays(
        segmentations.of(state).segments, context.inputs.images.selected(state.spec).image
    )
    write_bytes(path, encoded_together(arrays))
    yield f"Saved {path}."
