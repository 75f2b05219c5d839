"""The mean and variance of up to 32 rows in plain fp32, for the fused kernels.

Adding, subtracting or multiplying two float32 values in float64 and then rounding gives the same
bits as doing it in float32, so only the few operations per row are spelt out in float64.
"""

from typing import NamedTuple

import numpy as np
from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, subroutine
from normscope.kernels.cpu.memory import AHEAD, load_up_to, scratch, store_up_to
from normscope.kernels.cpu.rounding import product
from normscope.kernels.cpu.simd import (
    WIDTH,
    Vector,
    load,
    narrowed,
    prefetch,
    sqrt,
    store,
    sum_in_pairs,
    widened,
)
from normscope.kernels.cpu.transposing import SIDE
from normscope.kernels.protocol import FusedSettings


class PartialSums(NamedTuple):
    """Rows of `WIDTH` numbers, one for each row in hand: the totals of its blocks, and its tail."""

    totals: Array
    tails: Array


def partial_sums_for(n: int, block: int) -> PartialSums:
    """Return working memory for rows of this length, with room to transpose into the tails."""
    pieces = -(-n // block)
    both = scratch((pieces + n % WIDTH + SIDE) * WIDTH, np.float32)
    both = both[: both.size & -WIDTH].reshape(-1, WIDTH)
    return PartialSums(both[:pieces], both[pieces : pieces + n % WIDTH])


@inline
def deviation_times(deviation: Vector, factor: Vector, centre: float) -> Vector:
    """Return `product(deviation, factor)`, skipping its test where no deviation can be tiny."""
    return deviation * factor if abs(centre) > 2.0**-30 else product(deviation, factor)


@inline
def _term(x: Vector, centre: float, squared: bool) -> Vector:
    deviation = x - narrowed(centre)
    return deviation_times(deviation, deviation, centre) if squared else x


@inline
def _in_pairs(totals: Array) -> Vector:
    span = WIDTH
    while span < totals.size:
        for left in range(0, totals.size - span, 2 * span):
            store(totals, left, load(totals, left) + load(totals, left + span))
        span *= 2
    return load(totals, 0)


@inline
def _transpose_tails(rows: Array, tails: Array) -> None:
    """Copy the rows' tails into columns.

    Each addition in a tail waits for the one before, so tails are added side by side.
    """
    body = rows.shape[1] - len(tails)
    for row in range(len(rows)):
        for column in range(len(tails)):
            tails[column, row] = rows[row, uintp(body + column)]


@subroutine
def _add_up(
    rows: Array, centres: Array, squared: bool, block: int, partials: PartialSums
) -> Vector:
    """Return the total of each row."""
    count, n = rows.shape
    totals, tails = partials
    body = n & -WIDTH
    last = (len(totals) - 1) * WIDTH
    store(totals, last, 0.0)
    for row in range(count if body else 0):
        centre = centres[row]
        for piece in range(len(totals)):
            lanes = narrowed(0.0)
            for i in range(
                row * n + piece * block, row * n + min((piece + 1) * block, body), WIDTH
            ):
                prefetch(rows, i + AHEAD)
                lanes = lanes + _term(load(rows, i), centre, squared)
            totals[piece, row] = sum_in_pairs(lanes)
    total = load(totals, last)
    each_centre = load_up_to(centres, 0, count)
    for column in range(len(tails)):
        x = load(tails, column * WIDTH)
        deviation = x - each_centre
        total = total + (product(deviation, deviation) if squared else x)
    store(totals, last, total)
    return _in_pairs(totals)


@inline
def find_moments(
    rows: Array, recipe: FusedSettings, partials: PartialSums, means: Array, variances: Array
) -> None:
    """Fill in each row's mean and variance. Without centring, the means are left at zero."""
    _transpose_tails(rows, partials.tails)
    find_moments_with_tails(rows, recipe, partials, means, variances)


@inline
def find_moments_with_tails(
    rows: Array, recipe: FusedSettings, partials: PartialSums, means: Array, variances: Array
) -> None:
    """Store the means and variances of rows whose tails are in `partials` already."""
    count, n = rows.shape
    if recipe.centred:
        total = _add_up(rows, means, False, recipe.block, partials)
        store_up_to(means, 0, widened(total) / n, count)
    squares = _add_up(rows, means, True, recipe.block, partials)
    store_up_to(variances, 0, widened(squares) / (n - recipe.ddof), count)


@inline
def scale_for(variance: Vector, recipe: FusedSettings) -> Vector:
    """Return one over the standard deviation, with epsilon inside the root."""
    return narrowed(widened(1.0) / sqrt(widened(variance + recipe.eps)))
