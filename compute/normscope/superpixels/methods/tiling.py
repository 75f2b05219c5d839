"""The cells that both methods start from."""

import math

import numpy as np

from normscope.formats import Array
from normscope.kernels import cpu_backend


def starting_tiling(
    shape: tuple[int, ...],
    side: float,
    tiling: str,
    inside: Array | None = None,
    steps: tuple[float, ...] | None = None,
) -> tuple[Array, int]:
    """Return int32 labels of cells about `side` across, and their number.

    A mask may cut a cell into pieces, and each is then a cell. Squares are cubes in a volume, and
    follow `steps`, the distance between neighbours along each axis.
    """
    if tiling == "hexagonal":
        labels, count = _hexagons(shape[0], shape[1], side)
    else:
        labels, count = _boxes(shape, cells_along(shape, side, steps))
    return (labels, count) if inside is None else cpu_backend().pieces(np.where(inside, labels, -1))


def cells_along(shape: tuple[int, ...], side: float, steps: tuple[float, ...] | None) -> list[int]:
    """Return how many squares or cubes fit along each axis. A side of 1 gives single pixels."""
    if steps is None or side == 1:
        return [math.ceil(length / side) for length in shape]
    return [min(math.ceil(n * step / side), n) for n, step in zip(shape, steps, strict=True)]


def _boxes(shape: tuple[int, ...], cells: list[int]) -> tuple[Array, int]:
    labels = np.zeros((), np.int32)
    for length, count in zip(shape, cells, strict=True):
        labels = np.add.outer(labels * count, np.arange(length) * count // length, dtype=np.int32)
    return labels, math.prod(cells)


def _hexagons(height: int, width: int, side: float) -> tuple[Array, int]:
    edge = side / math.sqrt(1.5 * math.sqrt(3))
    pitch = math.sqrt(3) * edge
    rows = math.floor(height / (1.5 * edge)) + 2
    per_row = math.floor(width / pitch) + 1
    x = np.arange(width)
    shift = np.array([[0.5], [0.0]])
    columns = np.floor(x / pitch - shift + 0.5).clip(0, per_row - 1).astype(np.int64)
    across = (x - (columns + shift) * pitch) ** 2
    used = np.zeros((rows, per_row), bool)
    labels = cpu_backend().nearest_cells(height, columns, across, 1.5 * edge, used)
    cpu_backend().close_gaps(labels, used.ravel())
    return labels, int(used.sum())
