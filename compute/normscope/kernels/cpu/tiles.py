"""Broadcasting at vector speed, whatever the shape.

The tensor is cut into tiles that all have the same shape, so an operand's entries for any tile are
one pattern of offsets from a base. They are spread into a buffer that lines up with the tile, and
left there for as long as the base stays the same, as it does for per-channel values. An entry that
holds for a whole tile fills only one vector.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numba import uintp

from normscope.formats import Array
from normscope.kernels.addressing import broadcast_strides, offsets
from normscope.kernels.cpu.jit import inline, read_only, subroutine
from normscope.kernels.cpu.simd import Vector, load, store

TILE = 1024
LONG_ROW = 256
"""A row this long is a tile of its own: within it, a per-row operand is a single number."""

ABSENT, UNIFORM, PATTERN, LOOKUP = range(4)


class Operand(NamedTuple):
    """An array that is read beside the tiles of a tensor.

    Entry j of tile t is `values[bases[t] + offsets[j]]`; a lookup has an offset per value.
    """

    kind: int
    values: Array
    bases: Array
    offsets: Array


_NOWHERE = np.empty(0, np.int64)
_ABSENT = Operand(ABSENT, read_only(np.empty(0)), _NOWHERE, _NOWHERE)


def _rows_in_tile(length: int, most: int) -> int:
    """Return the rows of a tile: a large divisor if there is one, to avoid a short last tile."""
    divisors = (rows for rows in range(most, most // 2, -1) if length % rows == 0)
    return length if length <= most else next(divisors, most)


class Tiling:
    """A tensor cut into tiles: some whole trailing axes, and a stretch of the axis before."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._axis = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= TILE)
        row = math.prod(shape[self._axis + 1 :])
        self._rows = 1 if row >= LONG_ROW else _rows_in_tile(shape[self._axis], TILE // row)
        self.size = self._rows * row
        self.edges = np.append(self._place(shape)[0], math.prod(shape))
        self._places: dict[tuple[int, ...], tuple[Array, Array]] = {}

    def __len__(self) -> int:
        return self.edges.size - 1

    def operand(self, values: Array | None, lookup: Array | None = None) -> Operand:
        """Address float64 `values` that broadcast against the tensor, or that `lookup` indexes."""
        if values is None:
            return _ABSENT
        values = read_only(values)
        if lookup is not None and values.size > 1:
            return Operand(LOOKUP, values.reshape(-1), _NOWHERE, lookup.reshape(-1))
        shape = values.shape if values.size > 1 else (1,) * len(self._shape)
        if shape not in self._places:
            self._places[shape] = self._place(shape)
        bases, pattern = self._places[shape]
        return Operand(PATTERN if pattern[-1] else UNIFORM, values.reshape(-1), bases, pattern)

    def _place(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        dimensions = list(zip(self._shape, broadcast_strides(shape), strict=True))
        length, stride = dimensions[self._axis]
        between_tiles = -(-length // self._rows), self._rows * stride
        return (
            offsets(*dimensions[: self._axis], between_tiles),
            offsets((self._rows, stride), *dimensions[self._axis + 1 :]),
        )


tiling_of = functools.lru_cache(16)(Tiling)


@inline
def address(operand: Operand, tile: int, start: int) -> tuple[int, Array]:
    """Return the base and the offsets of an operand's entries for the tile at `start`."""
    if operand.kind == LOOKUP:
        return 0, operand.offsets[start:]
    return operand.bases[tile], operand.offsets


@inline
def same_entries(operand: Operand, edges: Array, tile: int, other: int) -> bool:
    """Return whether two tiles use the same entries of an operand."""
    same_length = edges[tile + 1] - edges[tile] == edges[other + 1] - edges[other]
    return operand.kind != LOOKUP and same_length and operand.bases[tile] == operand.bases[other]


@subroutine
def _copy_entries(values: Array, base: int, pattern: Array, length: int, buffer: Array) -> None:
    for j in range(length):
        buffer[j] = values[uintp(base + pattern[j])]


@inline
def spread(operand: Operand, edges: Array, tile: int, fresh: bool, buffer: Array) -> None:
    """Line an operand's entries up with a tile, unless the buffer has them from the one before."""
    if operand.kind == UNIFORM:
        store(buffer, 0, operand.values[operand.bases[tile]])
    elif operand.kind != ABSENT and (fresh or not same_entries(operand, edges, tile, tile - 1)):
        base, pattern = address(operand, tile, edges[tile])
        _copy_entries(operand.values, base, pattern, edges[tile + 1] - edges[tile], buffer)


@inline
def entries(operand: Operand, buffer: Array, j: int) -> Vector:
    """Return the operand's entries that `spread` has lined up with place j."""
    return load(buffer, 0 if operand.kind == UNIFORM else j)
