"""Which part of a plane is visible, and how it falls on the screen's pixels."""

import math
from dataclasses import dataclass

import numpy as np

from normscope.formats import Array

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in the plane's own units."""


@dataclass(frozen=True)
class Viewport:
    """The box `visible` of a plane, on `pixels` (height, width) of the screen.

    The box may reach beyond the plane.
    """

    shape: tuple[int, int]
    visible: Box
    pixels: tuple[int, int]

    @classmethod
    def showing(
        cls,
        shape: tuple[int, int],
        zoom: Box | None,
        pixels: tuple[int, int],
        square: bool,
        aspect: float = 1.0,
    ) -> "Viewport":
        """Show a box, or the whole plane; widened, if its values must be `square` on screen.

        Values that stand for oblong voxels are instead `aspect` times as high as they are wide.
        """
        left, top, right, bottom = zoom or (0, 0, shape[1], shape[0])
        if square:
            scale = max((right - left) / pixels[1], aspect * (bottom - top) / pixels[0]) / 2
            x, y = (left + right) / 2, (top + bottom) / 2
            left, right = x - scale * pixels[1], x + scale * pixels[1]
            top = y - scale * pixels[0] / aspect
            bottom = y + scale * pixels[0] / aspect
        return cls(shape, (left, top, right, bottom), pixels)

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The whole values that are visible; at least one."""
        top, bottom = self._span(0)
        left, right = self._span(1)
        return left, top, right, bottom

    def magnification(self, axis: int) -> float:
        """Return how many screen pixels each value takes, down (0) or across (1)."""
        return self.pixels[axis] / (self.visible[3 - axis] - self.visible[1 - axis])

    def edges(self, axis: int) -> Array:
        """Cut the visible values into cells, none smaller than a value or than a screen pixel."""
        first, last = self._span(axis)
        cells = min(last - first, self._pixel_count(axis))
        return first + np.arange(cells + 1) * (last - first) // cells

    def samples(self, axis: int) -> Array:
        """Return the value at the centre of each screen pixel that the box covers."""
        first, last = self._span(axis)
        count = self._pixel_count(axis)
        return first + (2 * np.arange(count) + 1) * (last - first) // (2 * count)

    def _span(self, axis: int) -> tuple[int, int]:
        first = min(max(math.floor(self.visible[1 - axis]), 0), self.shape[axis] - 1)
        return first, min(max(math.ceil(self.visible[3 - axis]), first + 1), self.shape[axis])

    def _pixel_count(self, axis: int) -> int:
        first, last = self._span(axis)
        covered = int((last - first) * self.magnification(axis) + 1e-6)
        return min(max(covered, 1), 3 * self.pixels[axis])
