"""The sums of regions. They are whole numbers, so float64 adds them exactly in any order."""

from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.merge_model import CENTRE, FEATURE_UNIT, FEATURES, LIGHT_SQUARED, SIZE


@inline
def add_pixel(sums: Array, features: Array, x: int, y: int, sign: float) -> None:
    sums[SIZE] += sign
    for feature in range(4):
        sums[FEATURES + feature] += sign * features[feature]
    sums[CENTRE] += sign * x
    sums[CENTRE + 1] += sign * y
    sums[LIGHT_SQUARED] += sign * features[0] * features[0]


@inline
def light_variance(size: float, total: float, squares: float) -> float:
    return (squares * size - total * total) / (size * size * FEATURE_UNIT**2)


@kernel
def add_up(labels: Array, features: Array, sums: Array) -> None:
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            if labels[y, x] >= 0:
                add_pixel(sums[uintp(labels[y, x])], features[y, x], x, y, 1.0)


@kernel
def rename(labels: Array, names: Array) -> None:
    """Give each pixel its label's new name. `names` starts with the new name of -1."""
    for pixel in range(len(labels)):
        labels[pixel] = names[uintp(labels[pixel] + 1)]
