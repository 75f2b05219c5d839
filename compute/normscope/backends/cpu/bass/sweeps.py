"""The label update: border pixels move to the neighbouring superpixel that fits them best.

Four sweeps over four sub-grids are 16 passes, and each pass on a row needs only the pass before it
on the two rows beside it. So one walk down the image does them all, each pass a row behind the
last, while those rows are in the cache. Bands of rows are independent if each pass keeps one row
further from the seam; the triangles left at the seams are filled in afterwards.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uintp

from normscope.backends.bass_model import SWEEPS
from normscope.backends.cpu.bass.grid import OUTSIDE, Grid, color_of, label_of, move, pixel_at
from normscope.backends.cpu.bass.masks import SPAN, list_flagged, ring_pattern
from normscope.backends.cpu.bass.parameters import COST_SHIFT, TERMS, monomials
from normscope.backends.cpu.bass.verdicts import (
    MOVABLE,
    RIVAL_SIDE,
    STALE,
    STRANGERS,
    STUCK,
    VERDICTS,
)
from normscope.backends.cpu.jit import inline, kernel
from normscope.formats import Array

PASSES = 4 * SWEEPS
LEAST_BAND = 2 * PASSES + 2
"""The fewest rows between two seams for their triangles not to touch."""

_NO_COST = np.iinfo(np.int64).max


class Wedge(NamedTuple):
    """Pass p covers the rows from `top + p * top_slope` up to `bottom + p * bottom_slope`."""

    top: int
    bottom: int
    top_slope: int
    bottom_slope: int


class Costs(NamedTuple):
    """What a pixel pays for each label.

    Attributes:
        terms: For each label, the coefficients of `monomials`.
        stranger: The price of a neighbour with another label.
        sides: The offset of the neighbour on each side.
        rivals: For each verdict, the offset of the rival.
        handicaps: For each verdict, what the rival pays more for its neighbours, before the shift.
    """

    terms: Array
    stranger: int
    sides: Array
    rivals: Array
    handicaps: Array


@inline
def _cost(costs: Costs, label: int, powers: tuple[int, ...]) -> int:
    total = 0
    for term in range(TERMS):
        total += costs.terms[uintp(label), term] * powers[term]
    return total >> COST_SHIFT


@inline
def _excess(costs: Costs, rival: int, label: int, powers: tuple[int, ...]) -> int:
    """How much more the rival costs, before the shift, for the price of one polynomial."""
    total = 0
    for term in range(TERMS):
        total += (costs.terms[uintp(rival), term] - costs.terms[uintp(label), term]) * powers[term]
    return total


@inline
def _best_label(grid: Grid, costs: Costs, x: int, y: int) -> int:
    """The cheapest label of north, south, west and east, or OUTSIDE if the pixel may not move."""
    pixel = pixel_at(grid, x, y)
    powers = monomials(color_of(grid, pixel), x, y)
    best, lowest, seen = OUTSIDE, _NO_COST, 0
    for side in 0, 2, 3, 1:
        label = label_of(grid, pixel + costs.sides[side])
        if label == OUTSIDE or seen >> 2 * side & 1:
            continue
        pattern = ring_pattern(grid.labels, pixel, grid.stride, label)
        if STRANGERS[pattern] < 0:
            return OUTSIDE
        seen |= int(pattern)
        cost = _cost(costs, label, powers) + costs.stranger * STRANGERS[pattern]
        if cost < lowest:
            best, lowest = label, cost
    return best


@inline
def _listed(grid: Grid, y: int, parity: int, flag: int, columns: Array) -> int:
    """Put in `columns` each x of this parity whose verdict has the flag, and count them."""
    count = 0
    for x in range(parity, grid.width, SPAN):
        count = list_flagged(grid.states, pixel_at(grid, x, y), flag, x, columns, count)
    while count and columns[uintp(count - 1)] >= grid.width:
        count -= 1
    return count


@inline
def _judge(grid: Grid, costs: Costs, pixel: int) -> int:
    """Renew a pixel's verdict, and return it."""
    own = ring_pattern(grid.labels, pixel, grid.stride, label_of(grid, pixel))
    rival = label_of(grid, pixel + costs.sides[uintp(RIVAL_SIDE[own])])
    verdict = VERDICTS[uintp(256) * own + ring_pattern(grid.labels, pixel, grid.stride, rival)]
    grid.states[uintp(pixel)] = MOVABLE if rival == OUTSIDE else verdict
    return grid.states[uintp(pixel)]


@inline
def _challenged(
    grid: Grid, costs: Costs, y: int, columns: Array, margins: Array, count: int
) -> int:
    """Keep those of the listed pixels that may lose their label, with how much a rival costs more.

    Most win their duel. The pixels of a pass are independent, so this loop needs no branch.
    """
    kept = 0
    for index in range(count):
        x = int64(columns[uintp(index)])
        pixel = pixel_at(grid, x, y)
        verdict = grid.states[uintp(pixel)]
        label, rival = label_of(grid, pixel), label_of(grid, pixel + costs.rivals[verdict])
        powers = monomials(color_of(grid, pixel), x, y)
        margin = _excess(costs, rival, label, powers) + costs.handicaps[verdict]
        columns[uintp(kept)], margins[uintp(kept)] = x, margin
        kept += margin < 1 << COST_SHIFT
    return kept


@inline
def _examine(grid: Grid, costs: Costs, changes: Array, x: int, y: int, margin: int) -> None:
    """Move a pixel if that pays. A duel needs no look at the ring, unless rounding could tip it."""
    pixel = pixel_at(grid, x, y)
    if margin <= -1 << COST_SHIFT:
        best = label_of(grid, pixel + costs.rivals[grid.states[uintp(pixel)]])
    else:
        best = _best_label(grid, costs, x, y)
    if best == OUTSIDE:
        grid.states[uintp(pixel)] = STUCK
    elif best != label_of(grid, pixel):
        move(grid, changes, x, y, best)


@inline
def _pass(
    grid: Grid, costs: Costs, changes: Array, y: int, number: int, columns: Array, margins: Array
) -> None:
    """Only the first sweep meets new parameters; the others look only where a ring has changed."""
    parity = number >> 1 & 1
    count = 0
    for index in range(_listed(grid, y, parity, STALE, columns)):
        x = columns[uintp(index)]
        columns[uintp(count)] = x
        count += _judge(grid, costs, pixel_at(grid, x, y)) != STUCK
    if number < 4:
        count = _listed(grid, y, parity, MOVABLE, columns)
    for index in range(_challenged(grid, costs, y, columns, margins, count)):
        _examine(grid, costs, changes, int64(columns[uintp(index)]), y, margins[uintp(index)])


@kernel
def sweep_wedge(
    grid: Grid, costs: Costs, changes: Array, wedge: Wedge, columns: Array, margins: Array
) -> None:
    """Do all 16 passes within a wedge. `columns` and `margins` are scratch space for a row."""
    for front in range(wedge.top & -2, wedge.bottom + 2 * PASSES, 2):
        for number in range(PASSES):
            y = front - number
            top, bottom = number * wedge.top_slope, number * wedge.bottom_slope
            if wedge.top + top <= y < wedge.bottom + bottom:
                _pass(grid, costs, changes, y, number, columns, margins)
