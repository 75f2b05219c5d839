"""The photograph under the superpixels, at the screen's resolution."""

import numpy as np

from normscope.formats import Array
from normscope.pictures import overlays
from normscope.pictures.appearance import Appearance
from normscope.pictures.picture import mean_cells
from normscope.pictures.scales import Scale
from normscope.pictures.viewport import Viewport
from normscope.running.memo import Memo
from normscope.superpixels.images.color import eight_bit
from normscope.superpixels.images.cuts import Cut
from normscope.superpixels.images.photo import Photo
from normscope.superpixels.methods.borders import borders
from normscope_app.jobs.context import JobContext

_BORDER_OPACITY = 0.62


class Photographs:
    """Keeps the photograph as the lab and the contact sheet last showed it."""

    def __init__(self, context: JobContext) -> None:
        self._grey = context.color_maps.grey
        self._floats: Memo[Array] = Memo(3)
        self._backdrop: Memo[Array] = Memo(4)

    def painted(self, photo: Photo, cut: Cut, viewport: Viewport, appearance: Appearance) -> Array:
        """Return the visible part of a photograph as RGBA, which the caller must not change."""

        def colors() -> Array:
            if (chosen := appearance.colors_of(photo, cut)) is not None:
                return chosen
            return eight_bit(cut.plane(photo.srgb)).astype(np.float32, order="C")

        def compute() -> Array:
            floats = self._floats((photo, cut, appearance), colors)
            rgba = Scale(0, 255, self._grey).paint(mean_cells(floats, viewport))
            return overlays.stretched(rgba, viewport)

        return self._backdrop((photo, cut, viewport, appearance), compute)


def draw_borders(rgba: Array, labels: Array) -> None:
    """Draw the borders between superpixels on a picture.

    `labels` has an entry for each pixel of `rgba`.
    """
    overlays.contrast(rgba, borders(labels), _BORDER_OPACITY)
