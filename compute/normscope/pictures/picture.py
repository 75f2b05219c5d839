"""A finished picture, and the painting of planes of values and of errors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from normscope.arrays import as_floats
from normscope.formats import Array, Format
from normscope.kernels import cpu_backend
from normscope.kernels.protocol import ABSOLUTE, MEAN, RELATIVE, Measure
from normscope.pictures.scales import Scale
from normscope.pictures.viewport import Viewport

_ROOM_FOR_NUMBERS = 15, 52
"""The screen pixels, down and across, that a value needs to have its number written on it."""


class Area(NamedTuple):
    """Words for a part of a picture, and a place in its middle."""

    words: str
    x: float
    y: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Picture:
    """All that a panel draws. Nothing in it is larger than the screen.

    Attributes:
        rgba: Covers `viewport.box`.
        cells: The values behind `rgba`, H x W x 1 or 3.
        behind: The matching picture of the pinned result.
        behind_title: The title of that picture, if it differs.
        headings: The names of the columns, if they have any.
        broken_rows: For each row of `rgba`, whether a broken set crosses it. Columns likewise.
        areas: The large areas without right values. `rgba` is clear there, so a hatching shows.
        specks: The places, as rows of (x, y), of a few single values that are not finite.
        lines: A path as rows of (x, y), in which NaN lifts the pen.
        sides: Two letters that stand at the left and at the right edge, such as "RL".
    """

    title: str
    viewport: Viewport
    rgba: Array
    scale: Scale | None = None
    cells: Array | None = None
    behind: Array | None = None
    behind_title: str = ""
    headings: tuple[str, ...] = ()
    broken_rows: Array | None = None
    broken_columns: Array | None = None
    areas: tuple[Area, ...] = ()
    specks: Array | None = None
    lines: Array | None = None
    sides: str = ""
    is_vector: bool = False
    has_axes: bool = False

    @property
    def has_room_for_numbers(self) -> bool:
        """Whether the values are large enough on screen to be written out."""
        if self.cells is None:
            return False
        height, width = _ROOM_FOR_NUMBERS
        down = self.viewport.magnification(0)
        across = self.viewport.magnification(1)
        return down >= height * self.cells.shape[2] and across >= width


def mean_cells(plane: Array, viewport: Viewport) -> Array:
    """Return the mean of the values in each cell of the screen.

    NaN and infinity take a cell over.
    """
    return _cells(plane, viewport, Measure(MEAN))


def error_cells(
    error: Array, output: Array, viewport: Viewport, unit: str, output_format: Format
) -> Array:
    """Return the largest error in each cell, as "absolute", "relative" or "ulp"."""
    if unit == "absolute":
        return _cells(error, viewport, Measure(ABSOLUTE))
    measure = Measure(RELATIVE, 1e-30) if unit == "relative" else Measure.steps_of(output_format)
    return _cells(error, viewport, measure, as_floats(output))


def _cells(
    plane: Array, viewport: Viewport, measure: Measure, output: Array | None = None
) -> Array:
    return cpu_backend().shrink(
        as_floats(plane), viewport.edges(0), viewport.edges(1), measure, output
    )


def flagged_cells(flags: Array, viewport: Viewport) -> Array:
    """Return which cells hold a flagged value, given a plane with a flag for each value."""
    found = _without_repeats(flags).any(axis=2)
    for axis in (0, 1):
        if found.shape[axis] > 1:
            edges = viewport.edges(axis)
            found = np.logical_or.reduceat(found.take(range(edges[-1]), axis), edges[:-1], axis)
    return np.broadcast_to(found, [len(viewport.edges(axis)) - 1 for axis in (0, 1)])


def _without_repeats(flags: Array) -> Array:
    return flags[tuple(slice(None if stride else 1) for stride in flags.strides)]


def broken_marks(broken: Array, viewport: Viewport) -> tuple[Array | None, Array | None]:
    """Return which rows and columns of cells broken sets cross, where that tells anything.

    `broken` is a plane with a flag for each value.
    """
    flags = _without_repeats(broken)
    rows, columns = flags.any(axis=(1, 2)), flags.any(axis=(0, 2))

    def in_cells(line: Array | np.bool_, axis: int) -> Array:
        edges = viewport.edges(axis)
        line = np.broadcast_to(line, viewport.shape[axis])
        return np.logical_or.reduceat(line[: edges[-1]], edges[:-1])

    only_columns = rows.all() and not columns.all()
    return (
        None if only_columns else in_cells(rows, 0),
        None if columns.all() else in_cells(columns, 1),
    )


def grid_lines(shape: tuple[int, int], cell: tuple[int, int]) -> Array:
    """Return a path along the borders between the cells of a grid."""
    height, width = shape
    lift = np.nan, np.nan
    across = [((0, y), (width, y), lift) for y in range(0, height + 1, cell[0])]
    down = [((x, 0), (x, height), lift) for x in range(0, width + 1, cell[1])]
    return np.reshape(across + down, (-1, 2))
