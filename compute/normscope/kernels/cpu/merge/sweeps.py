"""Moving border pixels, one after another, to the neighbouring region that fits them best."""

from typing import NamedTuple

import numpy as np
from numba import float32, uintp

from normscope.formats import Array
from normscope.kernels.cpu.bass.masks import ring_pattern
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.cpu.merge.region_models import misfit, pull
from normscope.kernels.cpu.merge.region_sums import add_pixel
from normscope.kernels.merge_model import FEATURE_UNIT, MAY_LEAVE, SUPPORT, MergeWeights

_MAY_LEAVE, _SUPPORT = np.array(MAY_LEAVE), np.array(SUPPORT, np.float32)
_NEXT_SIDE = np.array(
    [next(s for s in range(5) if not i >> 2 * s & 1) for i in range(256)], np.uint8
)
"""For each pattern, the first side that it lacks, or 4."""


class Grid(NamedTuple):
    """The pixels or voxels as flat arrays with a margin.

    Attributes:
        waiting: A sweep visits each pixel that is waiting by then.
        strides: How many places on the next pixel lies along x, y and any z.
    """

    labels: Array
    features: Array
    waiting: Array
    strides: tuple[int, ...]


@kernel
def mark_borders(grid: Grid) -> None:
    labels, strides = grid.labels, grid.strides
    for pixel in range(strides[-1], len(labels) - strides[-1]):
        label, differences = labels[uintp(pixel)], 0
        for axis in range(len(strides)):
            before, after = uintp(pixel - strides[axis]), uintp(pixel + strides[axis])
            differences |= (labels[before] ^ label) | (labels[after] ^ label)
        grid.waiting[uintp(pixel)] = (differences != 0) & (label >= 0)


@inline
def relabel(grid: Grid, sums: Array, pixel: int, place: tuple[int, ...], label: int) -> None:
    """Give a pixel or a voxel another label, and bring the sums of both regions up to date."""
    features = grid.features[uintp(pixel)]
    add_pixel(sums[uintp(grid.labels[uintp(pixel)])], features, place, -1.0)
    add_pixel(sums[uintp(label)], features, place, 1.0)
    grid.labels[uintp(pixel)] = label


@inline
def _best_label(
    grid: Grid, models: Array, reward: float, steps: tuple[float, ...], x: int, y: int
) -> int:
    """Return the label that fits a pixel best.

    Its own wins a tie, then north, east, south and west.
    """
    stride = grid.strides[1]
    pixel = y * stride + x
    best, features = grid.labels[uintp(pixel)], grid.features[uintp(pixel)]
    seen = ring_pattern(grid.labels, pixel, stride, best)
    if best < 0 or not _MAY_LEAVE[seen]:
        return best
    own = models[uintp(best)]
    lowest = misfit(own, features) - reward * _SUPPORT[seen]
    offsets = -stride, 1, stride, -1
    while _NEXT_SIDE[seen] < 4:
        label = grid.labels[uintp(pixel + offsets[_NEXT_SIDE[seen]])]
        pattern = ring_pattern(grid.labels, pixel, stride, label)
        seen |= pattern
        if label >= 0:
            other = models[uintp(label)]
            cost = misfit(other, features) - reward * _SUPPORT[pattern]
            cost += pull(own, other, (x, y), steps)
            best = label if cost < lowest else best
            lowest = min(cost, lowest)
    return best


@inline
def _wake_ring(grid: Grid, pixel: int) -> None:
    for row in (pixel - grid.strides[1], pixel, pixel + grid.strides[1]):
        for column in range(-1, 2):
            grid.waiting[uintp(row + column)] = 1


@kernel
def sweep(
    grid: Grid,
    models: Array,
    sums: Array,
    weights: MergeWeights,
    backwards: bool,
    top: int,
    bottom: int,
) -> None:
    """Move the border pixels of some rows to their best labels, in raster order or against it."""
    reward, stride = float32(FEATURE_UNIT**2 * weights.smoothness), grid.strides[1]
    for row in range(bottom - top):
        y = bottom - 1 - row if backwards else top + row
        for column in range(1, stride - 1):
            x = stride - 1 - column if backwards else column
            pixel = y * stride + x
            if grid.waiting[uintp(pixel)]:
                best = _best_label(grid, models, reward, weights.steps, x, y)
                if best != grid.labels[uintp(pixel)]:
                    relabel(grid, sums, pixel, (x, y), best)
                    _wake_ring(grid, pixel)
                grid.waiting[uintp(pixel)] = 0
