"""What it costs to join two regions, and a pass that joins the cheapest."""

import math

from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.cpu.merge.region_sums import light_variance
from normscope.kernels.cpu.regions import HIGHER, LENGTH, LOWER, root_of
from normscope.kernels.cpu.simd import prefetch
from normscope.kernels.merge_model import (
    CENTRE,
    FACE_UNIT,
    FEATURE_UNIT,
    FEATURES,
    LEAST_VARIANCE,
    LIGHT_SQUARED,
    SIZE,
    SMALLNESS,
    SPREAD,
    MergeWeights,
)

_AHEAD = 8
"""Borders come in order of cost, not of place, so their sums are fetched so many turns early."""


@inline
def _own_cost(size: float, total: float, squares: float) -> float:
    """Return what a region pays for its spread of lightness, and for being small."""
    variance = LEAST_VARIANCE + light_variance(size, total, squares)
    return SPREAD * size * math.log(variance) + SMALLNESS / size


@inline
def _own_cost_of_both(one: Array, other: Array) -> float:
    size, total = one[SIZE] + other[SIZE], one[FEATURES] + other[FEATURES]
    return _own_cost(size, total, one[LIGHT_SQUARED] + other[LIGHT_SQUARED])


@inline
def _squared_gap(one: Array, other: Array, first: int, scales: tuple[float, ...]) -> float:
    """Return the squared distance between two regions' means, times both sizes squared.

    The means are those of the columns from `first` on, each multiplied by one of the scales.
    """
    total = 0.0
    for place in range(len(scales)):
        gap = scales[place] * (one[first + place] * other[SIZE] - other[first + place] * one[SIZE])
        total += gap * gap
    return total


@inline
def _cost(sums: Array, own: Array, i: int, j: int, length: int, weights: MergeWeights) -> float:
    one, other = sums[uintp(i)], sums[uintp(j)]
    gap = _squared_gap(one, other, FEATURES, (1.0, 1.0, 1.0, 1.0)) / FEATURE_UNIT**2
    gap += weights.compactness * _squared_gap(one, other, CENTRE, weights.steps)
    gap /= one[SIZE] * other[SIZE] * (one[SIZE] + other[SIZE])
    change = _own_cost_of_both(one, other) - own[uintp(i)] - own[uintp(j)]
    return gap + change - 2 * weights.smoothness * (length / FACE_UNIT)


@kernel
def price_regions(sums: Array, own: Array) -> None:
    """Fill in each region's own cost."""
    for label, row in enumerate(sums):
        own[label] = _own_cost(row[SIZE], row[FEATURES], row[LIGHT_SQUARED])


@kernel
def price_borders(
    sums: Array, own: Array, borders: Array, weights: MergeWeights, costs: Array
) -> None:
    """Fill in the cost of removing each border."""
    for index, border in enumerate(borders):
        costs[index] = _cost(sums, own, border[LOWER], border[HIGHER], border[LENGTH], weights)


@kernel
def join(
    sums: Array,
    own: Array,
    borders: Array,
    weights: MergeWeights,
    limit: float,
    most: int,
    parents: Array,
) -> None:
    """Remove up to `most` of these borders in turn: those that still cost at most `limit`."""
    for place, border in enumerate(borders):
        for label in borders[min(place + _AHEAD, len(borders) - 1), LOWER : HIGHER + 1]:
            prefetch(sums, label * sums.shape[1])
        i, j = root_of(parents, border[LOWER]), root_of(parents, border[HIGHER])
        i, j = min(i, j), max(i, j)
        if most and i != j and _cost(sums, own, i, j, border[LENGTH], weights) <= limit:
            own[i] = _own_cost_of_both(sums[i], sums[j])
            for column in range(CENTRE + len(weights.steps)):
                sums[i, column] += sums[j, column]
            parents[j] = i
            most -= 1
