"""The two pictures of the superpixel lab, its scores and its contact sheet."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from normscope import Superpixels
from normscope.formats import Array
from normscope.pictures import overlays
from normscope.pictures.picture import Picture, mean_cells
from normscope.pictures.scales import Scale
from normscope.pictures.viewport import Viewport
from normscope.superpixels.borders import borders
from normscope.superpixels.color import eight_bit, lab_to_srgb
from normscope.superpixels.run import segment_colors
from normscope.superpixels.schedule import rounds_of
from normscope.superpixels.scores import own_scores, truth_scores
from normscope_app.frames.segmentations import Photo, Segmentation, Segmentations
from normscope_app.frames.workshop import Pixels, Progress, Workshop
from normscope_app.memo import Memo
from normscope_app.state import State

BORDER, PINNED, SELECTED = (255, 235, 60, 255), (0, 220, 255, 255), (255, 255, 255, 255)
SPLIT, MERGED = (40, 220, 110, 255), (255, 60, 150, 255)
_BORDER_OPACITY = 0.65


@dataclass(frozen=True, eq=False)
class SuperpixelFrame:
    """All that the lab shows for one state. The scores follow in a frame of their own."""

    state: State
    photo: Photo
    shown: Segmentation
    pictures: tuple[Picture, Picture]
    scores: dict[str, float] | None = None

    def label_at(self, x: int, y: int) -> int:
        return int(self.shown.segments.labels[y // self.shown.stride, x // self.shown.stride])


class Thumbnail(NamedTuple):
    """One cell of the contact sheet."""

    row: int
    column: int
    settings: Superpixels
    superpixels: int
    rgba: Array


class SuperpixelFrames:
    """Makes frames on the worker thread."""

    def __init__(self, workshop: Workshop, segmentations: Segmentations) -> None:
        self._workshop, self._segmentations = workshop, segmentations
        self._floats: Memo[Array] = Memo()
        self._backdrop: Memo[Array] = Memo(2)
        self._scores: Memo[dict[str, float]] = Memo()

    def make(self, state: State, pixels: Pixels) -> Iterator[Progress | SuperpixelFrame]:
        segmentations = self._segmentations
        yield from self._workshop.kernels("pictures", "bass")
        if segmentations.is_slow(state):
            yield self._frame(state, segmentations.preview(state), None, pixels)
            yield from segmentations.hesitate(state)
        pinned = state.as_pinned
        for each in filter(None, (pinned, state)):
            yield from segmentations.work_on(each)
        shown, number = segmentations.of(state), state.view.round
        if number is not None and number < rounds_of(shown.segments.settings):
            shown = segmentations.after_round(state, max(number, 0))
        frame = self._frame(state, shown, segmentations.of(pinned) if pinned else None, pixels)
        key = shown, id(self._workshop.inputs.truths(state)), state.truth
        if key not in self._scores:
            yield frame
        yield replace(frame, scores=self._scores(key, lambda: self._score(frame)))

    def contact_sheet(
        self, state: State, grid: Sequence[tuple[str, Sequence[Any]]], pixels: Pixels
    ) -> Iterator[Progress | Thumbnail]:
        """The visible part of the image under each pair of values of two priors."""
        yield from self._workshop.kernels("pictures", "bass")
        photo, (down, across) = self._segmentations.photo(state), grid
        viewport = Viewport.showing(photo.srgb.shape[:2], state.view.zoom, pixels, square=True)
        for (row, first), (column, second) in itertools.product(
            enumerate(down[1]), enumerate(across[1])
        ):
            fields: dict[str, Any] = {down[0]: first, across[0]: second}
            if "side" in fields:
                fields["count"] = None
            settings = replace(state.settings.superpixels, **fields)
            segments = segment_colors(photo.colors, settings, self._segmentations.backend(state))
            rgba = self._photograph(photo, viewport)
            marks = borders(overlays.on_screen(segments.labels, viewport))
            overlays.tint(rgba, marks, BORDER, _BORDER_OPACITY)
            yield Thumbnail(row, column, settings, segments.count, rgba)

    def _score(self, frame: SuperpixelFrame) -> dict[str, float]:
        labels, truths = frame.shown.segments.labels, self._workshop.inputs.truths(frame.state)
        scores = own_scores(labels, frame.photo.srgb)
        return scores if truths is None else scores | truth_scores(labels, truths)

    def _photograph(self, photo: Photo, viewport: Viewport) -> Array:
        def compute() -> Array:
            floats = self._floats(
                photo, lambda: eight_bit(photo.srgb).astype(np.float32, order="C")
            )
            rgba = Scale(0, 255, self._workshop.color_maps.grey).paint(mean_cells(floats, viewport))
            return overlays.stretched(rgba, viewport)

        return self._backdrop((photo, viewport), compute).copy()

    def _frame(
        self, state: State, shown: Segmentation, pinned: Segmentation | None, pixels: Pixels
    ) -> SuperpixelFrame:
        photo = self._segmentations.photo(state)
        viewport = Viewport.showing(photo.srgb.shape[:2], state.view.zoom, pixels, square=True)
        labels = overlays.on_screen(shown.segments.labels, viewport, shown.stride)
        outlined = self._outlined(state, shown, pinned, labels, viewport)
        pictures = outlined, self._filled(state, shown, labels, viewport)
        if shown.is_preview:
            first, second = (replace(each, title=f"Preview · {each.title}") for each in pictures)
            pictures = first, second
        return SuperpixelFrame(state, photo, shown, pictures)

    def _outlined(
        self,
        state: State,
        shown: Segmentation,
        pinned: Segmentation | None,
        labels: Array,
        viewport: Viewport,
    ) -> Picture:
        view, photo, segments = state.view, self._segmentations.photo(state), shown.segments
        rgba, behind, title = (
            self._photograph(photo, viewport),
            None,
            "Borders" if view.borders else "Photograph",
        )
        for flags, color in (shown.split, SPLIT), (shown.merged, MERGED):
            if flags is not None:
                overlays.tint(rgba, flags[labels], color, 0.5)
        if pinned:
            behind = rgba if view.compare == "difference" else self._photograph(photo, viewport)
            behind[borders(overlays.on_screen(pinned.segments.labels, viewport))] = PINNED
        if view.borders:
            overlays.tint(rgba, borders(labels), BORDER, _BORDER_OPACITY)
        if (label := selected_label(state, shown, photo)) is not None:
            overlays.tint(rgba, labels == label, SELECTED, 0.6)
        lines = (
            overlays.ellipses(segments.statistics, viewport, shown.stride)
            if view.ellipses
            else None
        )
        if lines is not None and lines.size == 0:
            title += " · zoom in to see the ellipses"
        behind = None if behind is rgba else behind
        return Picture(title=title, viewport=viewport, rgba=rgba, behind=behind, lines=lines)

    def _filled(
        self, state: State, shown: Segmentation, labels: Array, viewport: Viewport
    ) -> Picture:
        statistics = shown.segments.statistics
        if state.view.fill == "size":
            sizes = statistics.count * float(shown.stride**2)
            low, high = np.floor(np.log10(np.quantile(sizes, 0.02))), np.log10(sizes.max()) // 1 + 1
            scale = Scale(low, high, self._workshop.color_maps.amount, log=True)
            rgba = scale.paint(sizes[None, :, None])[0].take(labels, axis=0)
            return Picture(title="Size in pixels", viewport=viewport, rgba=rgba, scale=scale)
        rgba = overlays.opaque(lab_to_srgb(statistics.color_mean)).take(labels, axis=0)
        if (
            state.view.fill == "truth"
            and (truths := self._workshop.inputs.truths(state)) is not None
        ):
            for truth in truths:
                rgba[borders(overlays.on_screen(truth, viewport))] = SELECTED
            return Picture(title="Ground truth on mean colours", viewport=viewport, rgba=rgba)
        return Picture(title="Mean colours", viewport=viewport, rgba=rgba)


def selected_label(state: State, shown: Segmentation, photo: Photo) -> int | None:
    """The superpixel that the user has clicked on."""
    x, y = state.view.selected or (-1, -1)
    if not (0 <= y < photo.srgb.shape[0] and 0 <= x < photo.srgb.shape[1]):
        return None
    return int(shown.segments.labels[y // shown.stride, x // shown.stride])
