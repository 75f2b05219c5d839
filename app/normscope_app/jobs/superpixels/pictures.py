"""The pictures of the superpixel lab: borders on the photograph, and filled superpixels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.kernels.guide_model import CHANCE_UNIT, CHANCES
from normscope.pictures import overlays
from normscope.pictures.picture import Picture
from normscope.pictures.scales import Scale
from normscope.pictures.viewport import Viewport
from normscope.superpixels.images.cuts import Cut
from normscope.superpixels.methods.borders import borders
from normscope.superpixels.strokes import MOST_CLASSES, NO_CLASS
from normscope_app.jobs.context import JobContext, Pixels
from normscope_app.jobs.superpixels.classes import ClassMasks
from normscope_app.jobs.superpixels.photographs import Photographs, draw_borders
from normscope_app.jobs.superpixels.segmentations import Segmentation
from normscope_app.state.labelling import classes_of, tool_of
from normscope_app.state.state import State, View

PINNED = 0, 220, 255, 255
SELECTED = 255, 255, 255, 255
OUTSIDE = 40, 40, 48, 255
SPLIT = 40, 220, 110, 255
MERGED = 150, 90, 255, 255


class OnScreen(NamedTuple):
    """The superpixel and the plain photograph at each pixel of a picture.

    With these the window lights a superpixel, or shows a stroke, without waiting for the worker.
    """

    labels: Array
    photograph: Array


def viewport_of(cut: Cut, view: View, pixels: Pixels) -> Viewport:
    """Return what is visible of an image, or of a slice that is magnified around its voxel."""
    zoom = view.zoom
    if len(cut.shape) == 3:
        share = 1 / view.magnification
        height, width = cut.plane_shape
        x, y = cut.place_of(cut.at)
        left, top = (x + 0.5) * (1 - share), (y + 0.5) * (1 - share)
        zoom = left, top, left + share * width, top + share * height
    return Viewport.showing(cut.plane_shape, zoom, pixels, square=True, aspect=cut.aspect)


def selected_label(view: View, shown: Segmentation, shape: tuple[int, ...]) -> int | None:
    """Return the superpixel that the user has clicked on."""
    index = view.voxel if len(shape) == 3 else view.selected and view.selected[::-1]
    label = shown.label_at(index) if index and tool_of(view) == "inspect" else -1
    return None if label < 0 else label


class CutPainter:
    """Paints one cut of a state's superpixels."""

    def __init__(
        self, context: JobContext, state: State, cut: Cut, pixels: Pixels, shown: Segmentation
    ) -> None:
        self._context = context
        self._state = state
        self._cut = cut
        self._shown = shown
        self._photo = context.inputs.images.photo(state.spec)
        self._viewport = viewport_of(cut, state.view, pixels)
        self._labels = self._on_screen(shown.segments.labels, shown.stride)

    @property
    def on_screen(self) -> OnScreen:
        return OnScreen(self._labels, self._photograph())

    def outlined(self, pinned: Segmentation | None) -> Picture:
        """Return the photograph under the borders, with those of a pinned result behind it."""
        view = self._state.view
        shown = self._shown
        labels = self._labels
        rgba = self._photograph().copy()
        behind = None
        title = self._cut.name or ("Borders" if view.borders else "Photograph")
        title = " · ".join(part for part in (title, view.appearance.described(self._photo)) if part)
        overlays.tint(rgba, labels < 0, OUTSIDE, 0.8)
        for flags, color in (shown.split, SPLIT), (shown.merged, MERGED):
            if flags is not None:
                overlays.tint(rgba, flags[labels] & (labels >= 0), color, 0.5)
        self._tint_classes(rgba)
        if pinned:
            behind = rgba if view.compare == "difference" else self._photograph().copy()
            behind[borders(self._on_screen(pinned.segments.labels))] = PINNED
        if view.borders:
            draw_borders(rgba, labels)
        if (label := selected_label(view, shown, self._photo.shape)) is not None:
            overlays.tint(rgba, labels == label, SELECTED, 0.6)
        lines = None
        if view.ellipses and not self._photo.is_volume:
            lines = overlays.ellipses(shown.segments.statistics, self._viewport, shown.stride)
            title += "" if lines.size else " · zoom in to see the ellipses"
        behind = None if behind is rgba else behind
        return Picture(
            title=title,
            viewport=self._viewport,
            rgba=rgba,
            behind=behind,
            lines=lines,
            sides=self._cut.sides,
        )

    def filled(self, pinned: Segmentation | None, truths: Array | None) -> Picture:
        """Return each superpixel in one colour, over any pinned result on the same scale."""
        picture = replace(self._filled(self._shown, self._labels, truths), sides=self._cut.sides)
        if picture.scale is None:  # The colours of a scale must stay as its bar has them.
            self._tint_classes(picture.rgba)
        if pinned is None or self._state.view.compare == "difference":
            return picture
        other = self._filled(pinned, self._on_screen(pinned.segments.labels), truths, picture.scale)
        return replace(picture, behind=other.rgba)

    def edges(self) -> Picture:
        """Return the guide's probability of a true border, to the right of each pixel or below."""
        assert self._photo.guidance is not None
        maps = self._on_screen(self._photo.guidance.maps)
        chances = np.maximum(maps[..., CHANCES], maps[..., CHANCES + 1]) / np.float32(CHANCE_UNIT)
        scale = Scale(0, 1, self._context.color_maps.amount)
        rgba = scale.paint(chances[..., None])
        rgba[self._labels < 0] = OUTSIDE
        title = "How likely the guide finds a border"
        return Picture(title=title, viewport=self._viewport, rgba=rgba, scale=scale)

    def _filled(
        self, shown: Segmentation, labels: Array, truths: Array | None, scale: Scale | None = None
    ) -> Picture:
        statistics = shown.segments.statistics
        viewport = self._viewport
        if self._state.view.fill == "size":
            sizes = statistics.count * float(shown.stride ** len(self._photo.shape))
            low = np.floor(np.log10(np.quantile(sizes, 0.02)))
            high = np.log10(sizes.max()) // 1 + 1
            scale = scale or Scale(low, high, self._context.color_maps.amount, log=True)
            rgba = scale.paint(sizes[None, :, None])[0].take(labels, axis=0)
            rgba[labels < 0] = OUTSIDE
            title = f"Size in {'voxels' if self._photo.is_volume else 'pixels'}"
            return Picture(title=title, viewport=viewport, rgba=rgba, scale=scale)
        rgba = overlays.opaque(self._photo.mean_colors(statistics.color_mean)).take(labels, axis=0)
        if self._state.view.fill == "truth" and truths is not None:
            for truth in truths:
                rgba[borders(self._on_screen(truth))] = SELECTED
            return Picture(title="Ground truth on mean colours", viewport=viewport, rgba=rgba)
        return Picture(title="Mean colours", viewport=viewport, rgba=rgba)

    def _tint_classes(self, rgba: Array) -> None:
        view = self._state.view
        mask = self._context.cache(ClassMasks).of(self._state)
        if mask is None or view.hides_classes:
            return
        palette = np.zeros((MOST_CLASSES + 1, 4), np.float32)
        for number, each in classes_of(self._state).items():
            palette[number] = *each.rgb, 255
        classes = self._on_screen(mask)
        has_class = classes != NO_CLASS
        overlays.tint(rgba, has_class, palette.take(classes[has_class], axis=0), view.class_opacity)

    def _photograph(self) -> Array:
        photographs = self._context.cache(Photographs)
        appearance = self._state.view.appearance
        return photographs.painted(self._photo, self._cut, self._viewport, appearance)

    def _on_screen(self, labels: Array, stride: int = 1) -> Array:
        return overlays.on_screen(labels, self._cut, self._viewport, stride)
