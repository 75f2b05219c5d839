"""Moving border voxels, one after another, to the neighbouring region that fits them best."""

import numpy as np
from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.bass.masks import face_pattern
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.cpu.merge.region_models import misfit, pull
from normscope.kernels.cpu.merge.sweeps import Grid, relabel
from normscope.kernels.merge_model import FEATURE_UNIT, MergeWeights

_NEXT_FACE = np.array([next(f for f in range(7) if not i >> f & 1) for i in range(64)], np.uint8)
"""For each pattern of the six faces, the first that it lacks, or 6."""

# The 3 x 3 x 3 voxels around one are the bits x + 3y + 9z of an integer.
_FACES = sum(1 << bit for bit in (4, 10, 12, 14, 16, 22))
_CENTRE = 1 << 13
_BEFORE_LAST_X = sum(1 << bit for bit in range(27) if bit % 3 < 2)
_BEFORE_LAST_Y = sum(1 << bit for bit in range(27) if bit // 3 % 3 < 2)


@inline
def _grown(cube: int) -> int:
    """Return the voxels of a cube, and those that share a face with them."""
    along_x = (cube & _BEFORE_LAST_X) << 1 | cube >> 1 & _BEFORE_LAST_X
    along_y = (cube & _BEFORE_LAST_Y) << 3 | cube >> 3 & _BEFORE_LAST_Y
    return cube | along_x | along_y | cube << 9 | cube >> 9


@inline
def _may_leave(grid: Grid, voxel: int) -> bool:
    """Return whether a voxel's region stays one piece without it, as far as its cube shows."""
    label, cube = grid.labels[uintp(voxel)], 0
    for z in range(3):
        for y in range(3):
            start = voxel + (z - 1) * grid.strides[2] + (y - 1) * grid.strides[1] - 1
            for x in range(3):
                cube |= int(grid.labels[uintp(start + x)] == label) << (x + 3 * y + 9 * z)
    cube &= ~_CENTRE
    faces = cube & _FACES
    reached, before = faces & -faces, 0
    while reached != before:
        reached, before = _grown(_grown(reached) & cube) & cube, reached
    return faces != 0 and reached & faces == faces


@inline
def _best_label(
    grid: Grid,
    models: Array,
    rewards: Array,
    steps: tuple[float, ...],
    voxel: int,
    place: tuple[int, ...],
) -> int:
    """Return the label that fits a voxel best. Its own wins a tie, then those along x, y and z."""
    _, row, plane = grid.strides
    offsets = -1, 1, -row, row, -plane, plane
    best, features = grid.labels[uintp(voxel)], grid.features[uintp(voxel)]
    if best < 0:
        return best
    own, seen = models[uintp(best)], face_pattern(grid.labels, voxel, offsets, best)
    lowest = misfit(own, features) - rewards[seen]
    while _NEXT_FACE[seen] < 6:
        label = grid.labels[uintp(voxel + offsets[_NEXT_FACE[seen]])]
        pattern = face_pattern(grid.labels, voxel, offsets, label)
        seen |= pattern
        if label >= 0:
            other = models[uintp(label)]
            cost = misfit(other, features) - rewards[pattern] + pull(own, other, place, steps)
            best = label if cost < lowest else best
            lowest = min(cost, lowest)
    return best


@kernel
def _sweep(
    grid: Grid,
    models: Array,
    sums: Array,
    rewards: Array,
    steps: tuple[float, ...],
    backwards: bool,
    lines: tuple[int, int],
) -> None:
    _, row, plane = grid.strides
    first, last = lines
    for number in range(last - first):
        line = last - 1 - number if backwards else first + number
        z, y = divmod(line, plane // row)
        for column in range(row):
            x = row - 1 - column if backwards else column
            voxel = line * row + x
            if grid.waiting[uintp(voxel)]:
                best = _best_label(grid, models, rewards, steps, voxel, (x, y, z))
                if best != grid.labels[uintp(voxel)] and _may_leave(grid, voxel):
                    relabel(grid, sums, voxel, (x, y, z), best)
                    for stride in grid.strides:
                        grid.waiting[uintp(voxel - stride)] = 1
                        grid.waiting[uintp(voxel + stride)] = 1
                grid.waiting[uintp(voxel)] = 0


def sweep(
    grid: Grid,
    models: Array,
    sums: Array,
    weights: MergeWeights,
    backwards: bool,
    top: int,
    bottom: int,
) -> None:
    """Move the border voxels of some slices to their best labels, in raster order or against it."""
    has_face = np.arange(64)[:, None] >> np.arange(6) & 1
    areas = (has_face / np.repeat(weights.steps, 2)).sum(axis=1)
    rewards = (FEATURE_UNIT**2 * weights.face_price * areas).astype(np.float32)
    height = grid.strides[2] // grid.strides[1]
    _sweep(grid, models, sums, rewards, weights.steps, backwards, (top * height, bottom * height))
