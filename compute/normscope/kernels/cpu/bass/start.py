"""What every back end starts from: quantized colours and the hexagonal tiling."""

import numpy as np
from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel, read_only
from normscope.kernels.threads import run_chunks


@inline
def _compressed(linear: tuple[int, int, int], weights: tuple[int, ...], curve: Array) -> int:
    mixed = weights[0] * linear[0] + weights[1] * linear[1] + weights[2] * linear[2]
    return curve[uintp(min(65535, (mixed + 8192) >> 14))]


@kernel
def _to_lab(
    srgb: Array,
    linear: Array,
    matrix: tuple[tuple[int, ...], ...],
    curve: Array,
    out: Array,
    first: int,
    last: int,
) -> None:
    for pixel in range(uintp(first), uintp(last)):
        light = linear[srgb[pixel, 0]], linear[srgb[pixel, 1]], linear[srgb[pixel, 2]]
        x = _compressed(light, matrix[0], curve)
        y = _compressed(light, matrix[1], curve)
        z = _compressed(light, matrix[2], curve)
        out[pixel, 0] = ((116 * y + 512) >> 10) - 512
        out[pixel, 1] = (500 * (x - y) + 512) >> 10
        out[pixel, 2] = (200 * (y - z) + 512) >> 10


def to_lab(srgb: Array, linear: Array, matrix: Array, curve: Array) -> Array:
    """Implement `HostBackend.to_lab`."""
    out = np.empty(srgb.shape, np.int16)
    pixels = read_only(np.ascontiguousarray(srgb).reshape(-1, 3))
    rows = tuple(map(tuple, matrix.tolist()))  # An array would be read again after each store.
    arguments = pixels, linear, rows, curve, out.reshape(-1, 3)
    run_chunks(lambda first, last: _to_lab(*arguments, first, last), len(pixels), 3)
    return out


@kernel
def _nearest_cells(
    columns: Array, across: Array, pitch: float, used: Array, out: Array, top: int, bottom: int
) -> None:
    for y in range(top, bottom):
        upper = int(y / pitch)
        lower = upper + 1
        up = (y - pitch * upper) ** 2
        down = (y - pitch * lower) ** 2
        for x in range(out.shape[1]):
            row = upper if across[upper & 1, x] + up < across[lower & 1, x] + down else lower
            out[y, x] = row * used.shape[1] + columns[row & 1, x]
            used[row, uintp(columns[row & 1, x])] = True


def nearest_cells(height: int, columns: Array, across: Array, pitch: float, used: Array) -> Array:
    """Implement `HostBackend.nearest_cells`."""
    out = np.empty((height, columns.shape[1]), np.int32)
    arguments = columns, across, pitch, used, out
    run_chunks(lambda top, bottom: _nearest_cells(*arguments, top, bottom), height, out.shape[1])
    return out
