"""The label update: border pixels move to the neighbouring superpixel that fits them best.

Four sweeps over four sub-grids are 16 passes, and each pass on a row needs only the pass before it
on the two rows beside it. So one walk down the image does them all, each pass a row behind the
last, while those rows are in the cache. Bands of rows are independent if each pass keeps one row
further from the seam; the triangles left at the seams are filled in afterwards.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types, uintp
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from normscope.backends.bass_model import SIMPLE, SWEEPS
from normscope.backends.cpu.bass.grid import (
    OUTSIDE,
    SETTLED,
    STUCK,
    Grid,
    color_of,
    label_of,
    move,
    pixel_at,
)
from normscope.backends.cpu.bass.parameters import (
    J_XX,
    J_XY,
    J_YY,
    LOG_DET,
    MEAN_COLOR,
    MEAN_X,
    MEAN_Y,
)
from normscope.backends.cpu.jit import inline, kernel
from normscope.formats import Array

PASSES = 4 * SWEEPS
LEAST_BAND = 2 * PASSES + 2
"""The fewest rows between two seams for their triangles not to touch."""

_STRANGERS = np.array([8 - i.bit_count() if SIMPLE[i] else -1 for i in range(256)], np.int8)
"""For each pattern of neighbours, how many have another label; -1 if it is not simple."""
_NO_COST = np.iinfo(np.int64).max


class Wedge(NamedTuple):
    """Pass p covers the rows from `top + p * top_slope` up to `bottom + p * bottom_slope`."""

    top: int
    bottom: int
    top_slope: int
    bottom_slope: int


class Costs(NamedTuple):
    """The terms of each superpixel, and the price of a neighbour with another label."""

    terms: Array
    stranger: int


@intrinsic
def _pattern(_: Any, ring: Any, label: Any) -> Any:
    """A bit for each of eight labels that equals `label`, from one vector comparison."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        labels = wanted = ir.VectorType(ir.IntType(32), 8)(None)
        for place in range(8):
            index = ir.IntType(32)(place)
            labels = builder.insert_element(labels, builder.extract_value(values[0], place), index)
            wanted = builder.insert_element(wanted, values[1], index)
        return builder.bitcast(builder.icmp_signed("==", labels, wanted), ir.IntType(8))

    return types.uint8(ring, types.int32), emit


@inline
def _ring(grid: Grid, pixel: int) -> tuple[int, ...]:
    """The labels of the eight neighbours, clockwise from north."""
    above, below = pixel - grid.stride, pixel + grid.stride
    return (
        label_of(grid, above),
        label_of(grid, above + 1),
        label_of(grid, pixel + 1),
        label_of(grid, below + 1),
        label_of(grid, below),
        label_of(grid, below - 1),
        label_of(grid, pixel - 1),
        label_of(grid, above - 1),
    )


@inline
def _cost(terms: Array, color: tuple[int, int, int], x: int, y: int) -> int:
    cost = terms[LOG_DET]
    for channel in range(3):
        difference = color[channel] - terms[MEAN_COLOR + channel]
        cost += difference * difference
    dx, dy = 16 * x - terms[MEAN_X], 16 * y - terms[MEAN_Y]
    return cost + ((terms[J_XX] * dx + 2 * terms[J_XY] * dy) * dx + terms[J_YY] * dy * dy >> 16)


@inline
def _best_label(grid: Grid, costs: Costs, x: int, y: int) -> int:
    """The cheapest label of north, south, west and east, or OUTSIDE if the pixel may not move."""
    pixel = pixel_at(grid, x, y)
    ring, color = _ring(grid, pixel), color_of(grid, pixel)
    best, lowest, seen = OUTSIDE, _NO_COST, 0
    for place in (0, 4, 6, 2):
        label = ring[place]
        if label == OUTSIDE or seen >> place & 1:
            continue
        pattern = _pattern(ring, label)
        if _STRANGERS[pattern] < 0:
            return OUTSIDE
        seen |= pattern
        cost = _cost(costs.terms[uintp(label)], color, x, y) + costs.stranger * _STRANGERS[pattern]
        if cost < lowest:
            best, lowest = label, cost
    return best


@inline
def _waiting(grid: Grid, y: int, number: int, columns: Array) -> int:
    """List the columns that pass `number` must examine in a row, reading eight states at a time."""
    parity, state_bit = number >> 1 & 1, int(number >= 4)
    wanted = 0x0001_0001_0001_0001 << (8 * (1 - parity) + state_bit)
    words = grid.states[(y + 1) * grid.stride : (y + 2) * grid.stride].view(np.int64)
    count = 0
    for index in range(words.size):
        bits = words[index] & wanted
        while bits:
            columns[uintp(count)] = 8 * index + (trailing_zeros(bits) >> 3) - 1
            count += 1
            bits &= bits - 1
    return count


@inline
def _examine(grid: Grid, costs: Costs, changes: Array, x: int, y: int) -> None:
    pixel = pixel_at(grid, x, y)
    label = label_of(grid, pixel)
    best = OUTSIDE if label == OUTSIDE else _best_label(grid, costs, x, y)
    if best != label and best != OUTSIDE:
        move(grid, changes, x, y, best)
    grid.states[uintp(pixel)] = STUCK if best == OUTSIDE else SETTLED


@kernel
def sweep_wedge(grid: Grid, costs: Costs, changes: Array, wedge: Wedge, columns: Array) -> None:
    """Do all 16 passes within a wedge. `columns` is scratch space for one row."""
    for front in range(wedge.top & -2, wedge.bottom + 2 * PASSES, 2):
        for number in range(PASSES):
            y = front - number
            top, bottom = number * wedge.top_slope, number * wedge.bottom_slope
            if wedge.top + top <= y < wedge.bottom + bottom:
                for index in range(_waiting(grid, y, number, columns)):
                    _examine(grid, costs, changes, columns[index], y)
