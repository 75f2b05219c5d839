"""The two pictures of the superpixel lab, and its scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from normscope.formats import Array
from normscope.kernels import Fallback, standing_in
from normscope.pictures import overlays
from normscope.pictures.picture import Picture
from normscope.pictures.scales import Scale
from normscope.pictures.viewport import Viewport
from normscope.running.memo import Memo
from normscope.superpixels.images.color import mean_colors
from normscope.superpixels.images.photo import Photo
from normscope.superpixels.methods.borders import borders
from normscope.superpixels.methods.run import warnings_about
from normscope.superpixels.methods.schedule import rounds_of
from normscope.superpixels.scoring.scores import Scores, score
from normscope.warmup.stand_in import MOST_VALUES, STAND_IN
from normscope_app.jobs.context import JobContext, Pixels, Progress
from normscope_app.jobs.job import Channel, job, with_fallback
from normscope_app.jobs.superpixels.photographs import Photographs, draw_borders
from normscope_app.jobs.superpixels.segmentations import (
    WITHOUT_KERNELS,
    Segmentation,
    Segmentations,
)
from normscope_app.model.state import State

PINNED, SELECTED = (0, 220, 255, 255), (255, 255, 255, 255)
OUTSIDE = 40, 40, 48, 255
SPLIT, MERGED = (40, 220, 110, 255), (255, 60, 150, 255)


@dataclass(frozen=True, eq=False)
class SuperpixelFrame:
    """All that the lab shows for one state. The scores follow in a frame of their own."""

    state: State
    photo: Photo
    stored_shape: tuple[int, ...]
    truth_version: object
    shown: Segmentation
    pictures: tuple[Picture, Picture]
    scores: Scores | None = None
    pinned_scores: Scores | None = None

    @property
    def warnings(self) -> list[str]:
        if self.shown.is_preview or self.shown.split is not None or self.state.view.round == 0:
            return self.photo.warnings
        return warnings_about(self.photo, self.state.settings.superpixels, self.shown.segments)

    def label_at(self, x: int, y: int) -> int:
        return int(self.shown.segments.labels[y // self.shown.stride, x // self.shown.stride])


@job(Channel.FRAME)
def make_frames(
    context: JobContext, state: State, pixels: Pixels
) -> Iterator[Progress | Fallback | SuperpixelFrame]:
    return with_fallback(state, partial(context.cache(_FrameMaker).make, pixels=pixels))


class _FrameMaker:
    """Keeps the scores of the latest frame."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._segmentations = context.cache(Segmentations)
        self._photographs = context.cache(Photographs)
        self._scores: Memo[Scores] = Memo(2)

    def make(self, state: State, pixels: Pixels) -> Iterator[Progress | SuperpixelFrame]:
        segmentations = self._segmentations
        kernels = "pictures", "bass", state.settings.superpixels.method
        if self._context.warmup.pending(kernels):
            yield from self._without_kernels(state, pixels)
        yield from self._context.kernels(*kernels)
        if segmentations.is_slow(state):
            yield self._frame(state, segmentations.preview(state), None, pixels)
            yield from segmentations.wait_for_drag(state)
        pinned = state.as_pinned
        for each in filter(None, (pinned, state)):
            yield from segmentations.work_on(each)
        shown, number = segmentations.of(state), state.view.round
        has_rounds = state.settings.superpixels.method == "bass"
        if has_rounds and number is not None and number < rounds_of(shown.segments.settings):
            shown = segmentations.after_round(state, max(number, 0))
        frame = self._frame(state, shown, segmentations.of(pinned) if pinned else None, pixels)
        if self._key(state, shown) not in self._scores:
            yield frame
        of_pinned = self._score(pinned, segmentations.of(pinned)) if pinned else None
        yield replace(frame, scores=self._score(state, shown), pinned_scores=of_pinned)

    def _without_kernels(self, state: State, pixels: Pixels) -> list[SuperpixelFrame]:
        """Return a rough preview by the slow twins, if they can do one and it is worth it."""
        is_small = self._context.inputs.input(state.source).stored.size <= MOST_VALUES
        if not (is_small and state.settings.superpixels.method == "bass"):
            return []
        with standing_in(STAND_IN):
            if self._segmentations.photo(state).inside is not None:
                return []
            rough = self._segmentations.preview(state, WITHOUT_KERNELS)
            return [self._frame(state, rough, None, pixels)]

    def _truths(self, state: State) -> Array | None:
        return self._context.inputs.truths(state.truth, state.spec) if state.truth else None

    def _key(self, state: State, shown: Segmentation) -> object:
        return shown, self._truth_version(state)

    def _truth_version(self, state: State) -> object:
        self._truths(state)
        return self._context.inputs.version(state.truth)

    def _score(self, state: State, shown: Segmentation) -> Scores:
        arguments = (
            shown.segments.labels,
            self._segmentations.photo(state).values,
            self._truths(state),
        )
        return self._scores(self._key(state, shown), lambda: score(*arguments))

    def _frame(
        self, state: State, shown: Segmentation, pinned: Segmentation | None, pixels: Pixels
    ) -> SuperpixelFrame:
        photo = self._segmentations.photo(state)
        viewport = Viewport.showing(photo.srgb.shape[:2], state.view.zoom, pixels, square=True)
        labels = overlays.on_screen(shown.segments.labels, viewport, shown.stride)
        outlined = self._outlined(state, shown, pinned, labels, viewport)
        filled = self._filled(state, shown, labels, viewport)
        if pinned and state.view.compare != "difference":
            other = overlays.on_screen(pinned.segments.labels, viewport)
            filled = replace(
                filled, behind=self._filled(state, pinned, other, viewport, filled.scale).rgba
            )
        pictures = outlined, filled
        if shown.is_preview:
            first, second = (replace(each, title=f"Preview · {each.title}") for each in pictures)
            pictures = first, second
        stored = self._context.inputs.input(state.source).stored
        return SuperpixelFrame(
            state, photo, stored.shape, self._truth_version(state), shown, pictures
        )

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
            self._photographs.painted(photo, viewport),
            None,
            "Borders" if view.borders else "Photograph",
        )
        overlays.tint(rgba, labels < 0, OUTSIDE, 0.8)
        for flags, color in (shown.split, SPLIT), (shown.merged, MERGED):
            if flags is not None:
                overlays.tint(rgba, flags[labels] & (labels >= 0), color, 0.5)
        if pinned:
            behind = (
                rgba if view.compare == "difference" else self._photographs.painted(photo, viewport)
            )
            behind[borders(overlays.on_screen(pinned.segments.labels, viewport))] = PINNED
        if view.borders:
            draw_borders(rgba, labels)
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
        self,
        state: State,
        shown: Segmentation,
        labels: Array,
        viewport: Viewport,
        scale: Scale | None = None,
    ) -> Picture:
        statistics = shown.segments.statistics
        if state.view.fill == "size":
            sizes = statistics.count * float(shown.stride**2)
            low, high = np.floor(np.log10(np.quantile(sizes, 0.02))), np.log10(sizes.max()) // 1 + 1
            scale = scale or Scale(low, high, self._context.color_maps.amount, log=True)
            rgba = scale.paint(sizes[None, :, None])[0].take(labels, axis=0)
            rgba[labels < 0] = OUTSIDE
            return Picture(title="Size in pixels", viewport=viewport, rgba=rgba, scale=scale)
        rgba = overlays.opaque(mean_colors(statistics.color_mean)).take(labels, axis=0)
        if state.view.fill == "truth" and (truths := self._truths(state)) is not None:
            for truth in truths:
                rgba[borders(overlays.on_screen(truth, viewport))] = SELECTED
            return Picture(title="Ground truth on mean colours", viewport=viewport, rgba=rgba)
        return Picture(title="Mean colours", viewport=viewport, rgba=rgba)


def selected_label(state: State, shown: Segmentation, photo: Photo) -> int | None:
    """Return the superpixel that the user has clicked on."""
    x, y = state.view.selected or (-1, -1)
    if not (0 <= y < photo.srgb.shape[0] and 0 <= x < photo.srgb.shape[1]):
        return None
    label = int(shown.segments.labels[y // shown.stride, x // shown.stride])
    return None if label < 0 else label
