"""The pixels of a run, and the one way in which a label changes."""

from typing import NamedTuple

from numba import int64, uintp

from normscope.backends.cpu.bass.verdicts import STALE
from normscope.backends.cpu.jit import inline, kernel
from normscope.backends.protocol import COLOR, COLOR_SQUARED, COUNT, XX, XY, YY, X, Y
from normscope.formats import Array

OUTSIDE = -1


class Grid(NamedTuple):
    """Flat arrays with a margin around the image. `states` holds each pixel's verdict."""

    labels: Array
    colors: Array
    states: Array
    width: int
    height: int
    stride: int


@inline
def pixel_at(grid: Grid, x: int, y: int) -> int:
    return (y + 1) * grid.stride + x + 1


@inline
def label_of(grid: Grid, pixel: int) -> int:
    return grid.labels[uintp(pixel)]


@inline
def color_of(grid: Grid, pixel: int) -> tuple[int, int, int]:
    color = grid.colors[uintp(pixel)]
    return int64(color[0]), int64(color[1]), int64(color[2])


@inline
def add_color(sums: Array, color: tuple[int, int, int], weight: int) -> None:
    sums[COUNT] += weight
    for channel in range(3):
        sums[COLOR + channel] += weight * color[channel]
        sums[COLOR_SQUARED + channel] += weight * color[channel] * color[channel]


@inline
def _add_pixel(sums: Array, color: tuple[int, int, int], x: int, y: int, weight: int) -> None:
    add_color(sums, color, weight)
    sums[X] += weight * x
    sums[Y] += weight * y
    sums[XX] += weight * x * x
    sums[XY] += weight * x * y
    sums[YY] += weight * y * y


@inline
def move(grid: Grid, changes: Array, x: int, y: int, label: int) -> None:
    """Relabel a pixel, note the change to both superpixels' sums, and wake its neighbours."""
    pixel = pixel_at(grid, x, y)
    color = color_of(grid, pixel)
    _add_pixel(changes[uintp(label_of(grid, pixel))], color, x, y, -1)
    _add_pixel(changes[uintp(label)], color, x, y, 1)
    grid.labels[uintp(pixel)] = label
    for row in (pixel - grid.stride, pixel, pixel + grid.stride):
        for column in range(-1, 2):
            grid.states[uintp(row + column)] = STALE


@kernel
def count_rows(grid: Grid, changes: Array, top: int, bottom: int) -> None:
    """Add every pixel of these rows to the sums of its superpixel."""
    for y in range(top, bottom):
        for x in range(grid.width):
            pixel = pixel_at(grid, x, y)
            _add_pixel(changes[uintp(label_of(grid, pixel))], color_of(grid, pixel), x, y, 1)


@kernel
def relabel_rows(
    grid: Grid, changes: Array, parts: Array, targets: Array, top: int, bottom: int
) -> None:
    """Give each pixel of these rows the label `targets[its label, its part]`."""
    for y in range(top, bottom):
        for x in range(grid.width):
            pixel = pixel_at(grid, x, y)
            label = label_of(grid, pixel)
            target = targets[uintp(label), parts[uintp(pixel)]]
            if target != label:
                move(grid, changes, x, y, target)


@kernel
def calm_rows(grid: Grid, top: int, bottom: int) -> None:
    """Give their verdict to the pixels that are on no border, which spares a look at each."""
    for y in range(top, bottom):
        start = pixel_at(grid, 0, y)
        for x in range(grid.width):
            pixel = start + x
            label = label_of(grid, pixel)
            across = (label_of(grid, pixel - 1) ^ label) | (label_of(grid, pixel + 1) ^ label)
            above, below = label_of(grid, pixel - grid.stride), label_of(grid, pixel + grid.stride)
            grid.states[uintp(pixel)] *= across | (above ^ label) | (below ^ label) != 0
