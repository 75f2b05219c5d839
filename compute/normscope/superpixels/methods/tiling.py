"""The cells that both methods start from."""

import math

import numpy as np

from normscope.formats import Array
from normscope.kernels import cpu_backend


def starting_tiling(
    shape: tuple[int, int], side: float, tiling: str, inside: Array | None = None
) -> tuple[Array, int]:
    """Return int32 labels of cells with about `side` squared pixels each, and their number.

    A mask may cut a cell into pieces, and each is then a cell.
    """
    labels, count = (_hexagons if tiling == "hexagonal" else _squares)(*shape, side)
    return (labels, count) if inside is None else cpu_backend().pieces(np.where(inside, labels, -1))


def _squares(height: int, width: int, side: float) -> tuple[Array, int]:
    rows, columns = math.ceil(height / side), math.ceil(width / side)
    down = np.arange(height) * rows // height * columns
    across = np.arange(width) * columns // width
    return np.add.outer(down, across, dtype=np.int32), rows * columns


def _hexagons(height: int, width: int, side: float) -> tuple[Array, int]:
    edge = side / math.sqrt(1.5 * math.sqrt(3))
    pitch = math.sqrt(3) * edge
    rows, per_row = math.floor(height / (1.5 * edge)) + 2, math.floor(width / pitch) + 1
    x, shift = np.arange(width), np.array([[0.5], [0.0]])
    columns = np.floor(x / pitch - shift + 0.5).clip(0, per_row - 1).astype(np.int64)
    across = (x - (columns + shift) * pitch) ** 2
    host = cpu_backend()
    labels = host.nearest_cells(height, columns, across, 1.5 * edge, per_row)
    used = host.used_labels(labels, rows * per_row)
    host.close_gaps(labels, used)
    return labels, int(used.sum())
