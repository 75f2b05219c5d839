"""Moving border pixels or voxels, one after another, to the neighbouring region that fits best.

A pattern has a bit for each neighbour that has some label. A pixel's neighbours are the eight of
`RING`, and a voxel's are the six that share a face with it.

Under a guide, `maps` has a row for each pixel. Without one it is None, and Numba compiles it away.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import float32, uintp

from normscope.formats import Array
from normscope.kernels.bass_model import RING
from normscope.kernels.cpu.bass.masks import face_pattern, ring_pattern
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.cpu.merge.connectivity import voxel_may_leave
from normscope.kernels.cpu.merge.region_models import Features, embedding_misfit, misfit, pull
from normscope.kernels.cpu.merge.region_sums import add_maps, add_pixel
from normscope.kernels.guide_model import BOND, BOND_PER_LOGIT, CORNER_BOND, LOGIT_UNIT, LOGITS
from normscope.kernels.merge_model import FEATURE_UNIT, MAY_LEAVE, SUPPORT, MergeWeights
from normscope.kernels.threads import run_chunks

MARGINS = {2: ((1, 2), (1, 1)), 3: ((1, 1),) * 3}
"""The outside pixels around the labels. An image's rings are read four labels at a time."""
_MOST_BANDS = 4
"""Bands are few, since each thread needs sums of its own."""
_LEAST_BAND = 1 << 18
"""A band has at least so many pixels."""
_MAY_LEAVE = np.array(MAY_LEAVE)
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_BONDS = _BITS @ np.tile([BOND, CORNER_BOND], 4)


class PixelGrid(NamedTuple):
    """The pixels or voxels as flat arrays with a margin, and tables about their neighbours.

    Attributes:
        waiting: A sweep visits each pixel that is waiting by then.
        strides: How many places on the next pixel lies along x, y and any z.
        steps: How far away in space the next pixel lies along x, y and any z.
        neighbours: The offset of each neighbour.
        rewards: For each pattern, what a pixel earns by sharing the label of these neighbours.
        next_rival: For each pattern, the offset of the first side or face that it lacks, or 0.
        bond: Under a guide, what a side earns for each unit of its logit, beyond `rewards`.
    """

    labels: Array
    features: Array
    waiting: Array
    strides: tuple[int, ...]
    steps: tuple[float, ...]
    neighbours: tuple[int, ...]
    rewards: Array
    next_rival: Array
    bond: np.float32


def seams_of(labels: Array) -> list[int]:
    """Return the rows or slices around the bands that threads may sweep at once.

    The bands depend on the shape alone, so that any number of threads gives the same labels.
    """
    rows = len(labels) - sum(MARGINS[labels.ndim][0])
    bands = min(_MOST_BANDS, labels.size // _LEAST_BAND, rows // 8) // 2 * 2 or 1
    return [(rows + 1) * band // bands for band in range(bands + 1)]


def grid_of(labels: Array, features: Array, weights: MergeWeights, is_guided: bool) -> PixelGrid:
    """Return a grid that shares the labels, with every pixel on a border waiting."""
    strides = tuple(each // labels.itemsize for each in reversed(labels.strides))
    if labels.ndim == 2:
        neighbours = tuple(x + y * strides[1] for x, y in RING)
        sides = slice(0, 8, 2)
        rewards = np.float32(FEATURE_UNIT**2 * weights.smoothness) * (
            _BONDS if is_guided else np.array(SUPPORT)
        )
    else:
        neighbours = tuple(sign * each for each in strides for sign in (-1, 1))
        sides = slice(6)
        areas = (_BITS[:, sides] / np.repeat(weights.steps, 2)).sum(axis=1)
        rewards = FEATURE_UNIT**2 * weights.face_price * areas
    has = _BITS[:, sides]
    next_rival = np.where(has.all(axis=1), 0, np.take(neighbours[sides], has.argmin(axis=1)))
    arrays = labels.reshape(-1), features.reshape(-1, 4), np.zeros(labels.size, np.uint8)
    bond = np.float32(FEATURE_UNIT**2 * weights.smoothness * BOND_PER_LOGIT / LOGIT_UNIT)
    tables = neighbours, rewards.astype(np.float32), next_rival
    grid = PixelGrid(*arrays, strides, weights.steps, *tables, bond)
    run_chunks(partial(_mark_borders, grid), labels.size - 2 * strides[-1])
    return grid


@kernel
def _mark_borders(grid: PixelGrid, first: int, last: int) -> None:
    labels = grid.labels
    strides = grid.strides
    for pixel in range(strides[-1] + first, strides[-1] + last):
        label = labels[uintp(pixel)]
        differences = 0
        for axis in range(len(strides)):
            before = uintp(pixel - strides[axis])
            after = uintp(pixel + strides[axis])
            differences |= (labels[before] ^ label) | (labels[after] ^ label)
        grid.waiting[uintp(pixel)] = (differences != 0) & (label >= 0)


@inline
def _pattern(grid: PixelGrid, pixel: int, label: int) -> int:
    if len(grid.strides) == 2:
        return ring_pattern(grid.labels, pixel, grid.strides[1], label)
    return face_pattern(grid.labels, pixel, grid.neighbours, label)


@inline
def _cost(
    grid: PixelGrid, maps: Array | None, model: Array, features: Features, pixel: int, pattern: int
) -> float:
    """Return what a pixel pays for a label, which this pattern of its neighbours has."""
    cost = misfit(model, features) - grid.rewards[pattern]
    if maps is not None:
        own = maps[uintp(pixel)]
        above = maps[uintp(pixel - grid.strides[1])]
        left = maps[uintp(pixel - 1)]
        logits = (pattern & 1) * above[LOGITS + 1] + (pattern >> 2 & 1) * own[LOGITS]
        logits += (pattern >> 4 & 1) * own[LOGITS + 1] + (pattern >> 6 & 1) * left[LOGITS]
        cost += embedding_misfit(model, own) - grid.bond * float32(logits)
    return cost


@inline
def best_label(
    grid: PixelGrid,
    maps: Array | None,
    models: Array,
    features: Features,
    pixel: int,
    place: tuple[int, ...],
) -> int:
    """Return the label that fits a pixel best, among those that leave its region in one piece.

    The pixel's own label wins a tie, and then that of the first neighbour.
    """
    label = grid.labels[uintp(pixel)]
    seen = _pattern(grid, pixel, label)
    is_flat = len(grid.strides) == 2
    if label < 0 or (is_flat and not _MAY_LEAVE[seen]):
        return label
    best = label
    own = models[uintp(label)]
    lowest = _cost(grid, maps, own, features, pixel, seen)
    while grid.next_rival[seen]:
        rival = grid.labels[uintp(pixel + grid.next_rival[seen])]
        pattern = _pattern(grid, pixel, rival)
        seen |= pattern
        if rival >= 0:
            other = models[uintp(rival)]
            cost = _cost(grid, maps, other, features, pixel, pattern)
            cost += pull(own, other, place, grid.steps)
            best = rival if cost < lowest else best
            lowest = min(cost, lowest)
    if is_flat or best == label:  # A voxel's test is slow, so it comes last.
        return best
    return best if voxel_may_leave(grid.labels, pixel, grid.strides[1], grid.strides[-1]) else label


@inline
def _move(
    grid: PixelGrid, maps: Array | None, sums: Array, pixel: int, place: tuple[int, ...], label: int
) -> None:
    """Give a pixel another label, update the sums of both regions, and wake its neighbours."""
    features = grid.features[uintp(pixel)]
    rank = len(grid.strides)
    add_pixel(sums[uintp(grid.labels[uintp(pixel)])], features, place, rank, -1.0)
    add_pixel(sums[uintp(label)], features, place, rank, 1.0)
    if maps is not None:
        add_maps(sums[uintp(grid.labels[uintp(pixel)])], maps[uintp(pixel)], -1.0)
        add_maps(sums[uintp(label)], maps[uintp(pixel)], 1.0)
    grid.labels[uintp(pixel)] = label
    for neighbour in range(len(grid.neighbours)):
        grid.waiting[uintp(pixel + grid.neighbours[neighbour])] = 1


@kernel
def sweep(
    grid: PixelGrid,
    maps: Array | None,
    models: Array,
    sums: Array,
    backwards: bool,
    top: int,
    bottom: int,
) -> None:
    """Move the waiting pixels of some rows, or voxels of some slices, to their best labels."""
    width = grid.strides[1]
    rows_each = grid.strides[-1] // grid.strides[1]
    first, last = top * rows_each, bottom * rows_each
    for number in range(last - first):
        row = last - 1 - number if backwards else first + number
        z, y = (0, row) if len(grid.strides) == 2 else divmod(row, rows_each)
        for column in range(1, width - 1):
            x = width - 1 - column if backwards else column
            pixel = row * width + x
            if grid.waiting[uintp(pixel)]:
                best = best_label(grid, maps, models, grid.features[uintp(pixel)], pixel, (x, y, z))
                if best != grid.labels[uintp(pixel)]:
                    _move(grid, maps, sums, pixel, (x, y, z), best)
                grid.waiting[uintp(pixel)] = 0
