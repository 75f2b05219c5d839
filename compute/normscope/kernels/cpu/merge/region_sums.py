"""The sums of regions. They are whole numbers, so float64 adds them exactly in any order."""

import numpy as np
from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.guide_model import (
    CHANCE_SUM,
    CHANCES,
    EMBEDDING,
    EMBEDDING_SQUARED,
    EMBEDDING_SUMS,
)
from normscope.kernels.merge_model import CENTRE, FEATURE_UNIT, FEATURES, LIGHT_SQUARED, SIZE


@inline
def add_pixel(sums: Array, features: Array, place: tuple[int, ...], rank: int, sign: float) -> None:
    """Add a pixel at (x, y), or with a `rank` of 3 a voxel at (x, y, z), to a region's sums."""
    sums[SIZE] += sign
    for feature in range(4):
        sums[FEATURES + feature] += sign * features[feature]
    for axis in range(rank):
        sums[CENTRE + axis] += sign * place[axis]
    sums[LIGHT_SQUARED] += sign * features[0] * features[0]


@inline
def add_maps(sums: Array, maps: Array, sign: float) -> None:
    """Add what a guide sees at a pixel to a region's sums."""
    squares = 0.0
    for place in range(4):
        value = float(maps[EMBEDDING + place])
        sums[EMBEDDING_SUMS + place] += sign * value
        squares += value * value
    sums[EMBEDDING_SQUARED] += sign * squares
    sums[CHANCE_SUM] += sign * (maps[CHANCES] + maps[CHANCES + 1])


@inline
def light_variance(size: float, total: float, squares: float) -> float:
    return (squares * size - total * total) / (size * size * FEATURE_UNIT**2)


@kernel
def collect(changes: Array, sums: Array, first: int, last: int) -> None:
    """Move what one thread has noted for some regions into their sums."""
    for label in range(first, last):
        for column in range(sums.shape[1]):
            sums[label, column] += changes[label, column]
            changes[label, column] = 0


@kernel
def add_up(labels: Array, features: Array, maps: Array | None, sums: Array) -> None:
    for pixel, index in enumerate(np.ndindex(labels.shape)):
        if labels[index] >= 0:
            add_pixel(sums[uintp(labels[index])], features[index], index[::-1], labels.ndim, 1.0)
            if maps is not None:
                add_maps(sums[uintp(labels[index])], maps[pixel], 1.0)
