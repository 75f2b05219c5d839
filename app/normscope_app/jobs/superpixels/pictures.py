"""The pictures of the superpixel lab: borders on the photograph, and filled superpixels."""

from dataclasses import replace

import numpy as np

from normscope.formats import Array
from normscope.pictures import overlays
from normscope.pictures.picture import Picture
from normscope.pictures.scales import Scale
from normscope.pictures.viewport import Viewport
from normscope.superpixels.images.cuts import Cut
from normscope.superpixels.methods.borders import borders
from normscope_app.jobs.context import JobContext, Pixels
from normscope_app.jobs.superpixels.classes import ClassMasks
from normscope_app.jobs.superpixels.photographs import Photographs, draw_borders
from normscope_app.jobs.superpixels.segmentations import Segmentation
from normscope_app.model.state import State, View

PINNED, SELECTED = (0, 220, 255, 255), (255, 255, 255, 255)
OUTSIDE = 40, 40, 48, 255
SPLIT, MERGED = (40, 220, 110, 255), (150, 90, 255, 255)
CLASS_COLORS = {
    "yellow": (250, 225, 30),
    "blue": (30, 110, 255),
    "green": (20, 190, 70),
    "orange": (255, 150, 0),
    "purple": (150, 60, 220),
    "cyan": (0, 210, 220),
    "pink": (255, 110, 200),
    "lime": (190, 240, 30),
    "brown": (140, 80, 30),
    "navy": (10, 20, 130),
    "teal": (0, 120, 110),
    "grey": (150, 150, 160),
}
"""The colours of the classes from 1 on."""


def viewport_of(cut: Cut, view: View, pixels: Pixels) -> Viewport:
    """Return what is visible of an image, or of a slice that is magnified around its voxel."""
    zoom = view.zoom
    if len(cut.shape) == 3:
        share, (height, width), (x, y) = (
            1 / view.magnification,
            cut.plane_shape,
            cut.place_of(cut.at),
        )
        left, top = (x + 0.5) * (1 - share), (y + 0.5) * (1 - share)
        zoom = left, top, left + share * width, top + share * height
    return Viewport.showing(cut.plane_shape, zoom, pixels, square=True, aspect=cut.aspect)


def selected_label(view: View, shown: Segmentation, shape: tuple[int, ...]) -> int | None:
    """Return the superpixel that the user has clicked on."""
    index = view.voxel if len(shape) == 3 else view.selected and view.selected[::-1]
    label = shown.label_at(index) if index and view.brush is None else -1
    return None if label < 0 else label


class CutPainter:
    """Paints one cut of a state's superpixels."""

    def __init__(
        self, context: JobContext, state: State, cut: Cut, pixels: Pixels, shown: Segmentation
    ) -> None:
        self._context, self._state, self._cut, self._shown = context, state, cut, shown
        self._photo = context.inputs.photo(state.spec)
        self._viewport = viewport_of(cut, state.view, pixels)
        self._labels = self._on_screen(shown.segments.labels, shown.stride)

    def outlined(self, pinned: Segmentation | None) -> Picture:
        """Return the photograph under the borders, with those of a pinned result behind it."""
        view, shown, labels = self._state.view, self._shown, self._labels
        rgba, behind = self._photograph(), None
        title = self._cut.name or ("Borders" if view.borders else "Photograph")
        overlays.tint(rgba, labels < 0, OUTSIDE, 0.8)
        for flags, color in (shown.split, SPLIT), (shown.merged, MERGED):
            if flags is not None:
                overlays.tint(rgba, flags[labels] & (labels >= 0), color, 0.5)
        self._tint_classes(rgba)
        if pinned:
            behind = rgba if view.compare == "difference" else self._photograph()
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
        return Picture(title=title, viewport=self._viewport, rgba=rgba, behind=behind, lines=lines)

    def filled(self, pinned: Segmentation | None, truths: Array | None) -> Picture:
        """Return each superpixel in one colour, over any pinned result on the same scale."""
        picture = self._filled(self._shown, self._labels, truths)
        if pinned is None or self._state.view.compare == "difference":
            return picture
        other = self._filled(pinned, self._on_screen(pinned.segments.labels), truths, picture.scale)
        return replace(picture, behind=other.rgba)

    def _filled(
        self, shown: Segmentation, labels: Array, truths: Array | None, scale: Scale | None = None
    ) -> Picture:
        statistics, viewport = shown.segments.statistics, self._viewport
        if self._state.view.fill == "size":
            sizes = statistics.count * float(shown.stride ** len(self._photo.shape))
            low, high = np.floor(np.log10(np.quantile(sizes, 0.02))), np.log10(sizes.max()) // 1 + 1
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
        """Colour the pixels that have a class, and those that the drag in progress gives one."""
        view, mask = self._state.view, self._context.cache(ClassMasks).of(self._state)
        if mask is None and not view.touched:
            return
        classes = np.zeros(self._labels.shape, np.uint8) if mask is None else self._on_screen(mask)
        touched = [label for label in map(self._shown.label_at, view.touched) if label >= 0]
        classes[np.isin(self._labels, touched)] = view.brush or 0
        for number, color in enumerate(CLASS_COLORS.values(), 1):
            overlays.tint(rgba, classes == number, (*color, 255), 0.55)

    def _photograph(self) -> Array:
        return self._context.cache(Photographs).painted(self._photo, self._cut, self._viewport)

    def _on_screen(self, labels: Array, stride: int = 1) -> Array:
        return overlays.on_screen(labels, self._cut, self._viewport, stride)
