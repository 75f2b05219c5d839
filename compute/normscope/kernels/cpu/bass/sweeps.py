"""The label update: border pixels move to the neighbouring superpixel that fits them best.

Four sweeps over four sub-grids are 16 passes, and each pass on a row needs only the pass before it
on the two rows beside it. So one walk down the image does them all, each pass a row behind the
last, while those rows are in the cache. Bands of rows are independent if each pass keeps one row
further from the seam; the triangles left at the seams are filled in afterwards.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uintp

from normscope.formats import Array
from normscope.kernels.bass_model import SWEEPS
from normscope.kernels.cpu.bass.image import (
    OUTSIDE,
    PaddedImage,
    color_of,
    label_of,
    move,
    pixel_at,
)
from normscope.kernels.cpu.bass.masks import SPAN, list_flagged, ring_pattern
from normscope.kernels.cpu.bass.parameters import COST_SHIFT, TERMS, monomials
from normscope.kernels.cpu.bass.pixel_states import (
    MISMATCHES,
    MOVABLE,
    RIVAL_SIDE,
    STALE,
    STATES,
    STUCK,
)
from normscope.kernels.cpu.jit import inline, kernel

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
        mismatch_price: The price of a neighbour with another label.
        sides: The offset of the neighbour on each side.
        rivals: For each state, the offset of the rival.
        handicaps: For each state, what the rival pays more for its neighbours, before the shift.
    """

    terms: Array
    mismatch_price: int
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
    """Return how much more the rival costs, before the shift, for the price of one polynomial."""
    total = 0
    for term in range(TERMS):
        total += (costs.terms[uintp(rival), term] - costs.terms[uintp(label), term]) * powers[term]
    return total


@inline
def _best_label(image: PaddedImage, costs: Costs, x: int, y: int) -> int:
    """Return the cheapest label of the four neighbours, or OUTSIDE if the pixel must stay."""
    pixel = pixel_at(image, x, y)
    powers = monomials(color_of(image, pixel), x, y)
    best = OUTSIDE
    lowest = _NO_COST
    seen = 0
    for side in 0, 2, 3, 1:
        label = label_of(image, pixel + costs.sides[side])
        if label == OUTSIDE or seen >> 2 * side & 1:
            continue
        pattern = ring_pattern(image.labels, pixel, image.stride, label)
        if MISMATCHES[pattern] < 0:
            return OUTSIDE
        seen |= int(pattern)
        cost = _cost(costs, label, powers) + costs.mismatch_price * MISMATCHES[pattern]
        if cost < lowest:
            best = label
            lowest = cost
    return best


@inline
def _listed(image: PaddedImage, y: int, parity: int, flag: int, columns: Array) -> int:
    """Put in `columns` each x of this parity whose state has the flag, and count them."""
    count = 0
    for x in range(parity, image.width, SPAN):
        count = list_flagged(image.states, pixel_at(image, x, y), flag, x, columns, count)
    while count and columns[uintp(count - 1)] >= image.width:
        count -= 1
    return count


@inline
def _renew_state(image: PaddedImage, costs: Costs, pixel: int) -> int:
    """Renew a pixel's state, and return it."""
    label = label_of(image, pixel)
    own = ring_pattern(image.labels, pixel, image.stride, label)
    rival = label_of(image, pixel + costs.sides[uintp(RIVAL_SIDE[own])])
    state = STATES[uintp(256) * own + ring_pattern(image.labels, pixel, image.stride, rival)]
    image.states[uintp(pixel)] = (
        STUCK if label == OUTSIDE else MOVABLE if rival == OUTSIDE else state
    )
    return image.states[uintp(pixel)]


@inline
def _keep_contested(
    image: PaddedImage, costs: Costs, y: int, columns: Array, margins: Array, count: int
) -> int:
    """Keep those of the listed pixels that may lose their label, with how much a rival costs more.

    Most keep their label. The pixels of a pass are independent, so this loop needs no branch.
    """
    kept = 0
    for index in range(count):
        x = int64(columns[uintp(index)])
        pixel = pixel_at(image, x, y)
        state = image.states[uintp(pixel)]
        label = label_of(image, pixel)
        rival = label_of(image, pixel + costs.rivals[state])
        powers = monomials(color_of(image, pixel), x, y)
        margin = _excess(costs, rival, label, powers) + costs.handicaps[state]
        columns[uintp(kept)] = x
        margins[uintp(kept)] = margin
        kept += margin < 1 << COST_SHIFT
    return kept


@inline
def _examine(image: PaddedImage, costs: Costs, changes: Array, x: int, y: int, margin: int) -> None:
    """Move a pixel if that pays. A clear two-way choice needs no look at the ring."""
    pixel = pixel_at(image, x, y)
    if margin <= -1 << COST_SHIFT:
        best = label_of(image, pixel + costs.rivals[image.states[uintp(pixel)]])
    else:
        best = _best_label(image, costs, x, y)
    if best == OUTSIDE:
        image.states[uintp(pixel)] = STUCK
    elif best != label_of(image, pixel):
        move(image, changes, x, y, best)


@inline
def _pass(
    image: PaddedImage,
    costs: Costs,
    changes: Array,
    y: int,
    number: int,
    columns: Array,
    margins: Array,
) -> None:
    """Update the labels of one row.

    After the first sweep, only pixels whose ring changed are tried.
    """
    parity = number >> 1 & 1
    count = 0
    for index in range(_listed(image, y, parity, STALE, columns)):
        x = columns[uintp(index)]
        columns[uintp(count)] = x
        count += _renew_state(image, costs, pixel_at(image, x, y)) != STUCK
    if number < 4:
        count = _listed(image, y, parity, MOVABLE, columns)
    for index in range(_keep_contested(image, costs, y, columns, margins, count)):
        _examine(image, costs, changes, int64(columns[uintp(index)]), y, margins[uintp(index)])


@kernel
def sweep_wedge(
    image: PaddedImage, costs: Costs, changes: Array, wedge: Wedge, columns: Array, margins: Array
) -> None:
    """Do all 16 passes within a wedge. `columns` and `margins` are scratch space for a row."""
    for front in range(wedge.top & -2, wedge.bottom + 2 * PASSES, 2):
        for number in range(PASSES):
            y = front - number
            top = number * wedge.top_slope
            bottom = number * wedge.bottom_slope
            if wedge.top + top <= y < wedge.bottom + bottom:
                _pass(image, costs, changes, y, number, columns, margins)
