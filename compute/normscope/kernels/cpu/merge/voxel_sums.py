"""The sums from which the statistics of supervoxels follow."""

import numpy as np
from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel, read_only


@inline
def _add_run(products: Array, start: int, end: int, y: int, z: int) -> None:
    """Add the voxels from `start` to before `end` along x, as so many copies of their centre."""
    length = end - start
    centre = 1.0, (start + end - 1) / 2, float(y), float(z)
    for row in range(4):
        for column in range(4):
            products[row, column] += length * centre[row] * centre[column]
    products[1, 1] += (length**3 - length) / 12


@kernel
def _add_up(colors: Array, labels: Array, totals: Array, products: Array) -> None:
    depth, height, width = labels.shape
    for line in range(depth * height):
        z, y = divmod(line, height)
        row = labels[z, y]
        start = 0
        light = 0
        a = 0
        b = 0
        for x in range(width):
            color = colors[z, y, x]
            light, a, b = light + color[0], a + color[1], b + color[2]
            if x + 1 == width or row[x + 1] != row[x]:
                if row[x] >= 0:
                    _add_run(products[uintp(row[x])], start, x + 1, y, z)
                    for channel, total in enumerate((light, a, b)):
                        totals[uintp(row[x]), channel] += total
                start = x + 1
                light = 0
                a = 0
                b = 0


def voxel_sums(colors: Array, labels: Array, count: int) -> tuple[Array, Array]:
    """Implement `HostBackend.voxel_sums`."""
    totals = np.zeros((count, 3))
    products = np.zeros((count, 4, 4))
    _add_up(read_only(np.ascontiguousarray(colors)), read_only(labels), totals, products)
    return totals, products
