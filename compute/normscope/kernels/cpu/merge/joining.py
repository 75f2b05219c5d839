"""What it costs to join two regions, and a pass that joins the cheapest."""

import math

import numpy as np
from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.cpu.merge.region_sums import light_variance
from normscope.kernels.cpu.regions import HIGHER, LENGTH, LOWER, root_of
from normscope.kernels.cpu.simd import prefetch_line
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
    size = one[SIZE] + other[SIZE]
    total = one[FEATURES] + other[FEATURES]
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
def price_regions(sums: Array, own: Array, first: int, last: int) -> None:
    """Fill in each region's own cost."""
    for i in range(uintp(first), uintp(last)):
        own[i] = _own_cost(sums[i, SIZE], sums[i, FEATURES], sums[i, LIGHT_SQUARED])


@kernel
def price_borders(
    sums: Array,
    own: Array,
    borders: Array,
    weights: MergeWeights,
    costs: Array,
    first: int,
    last: int,
) -> None:
    """Fill in the cost of removing each border."""
    for index in range(uintp(first), uintp(last)):
        border = borders[index]
        costs[index] = _cost(sums, own, border[LOWER], border[HIGHER], border[LENGTH], weights)


@kernel
def sort_keys(costs: Array, keys: Array, first: int, last: int) -> None:
    """Fill in integers that sort as the costs do in float32, and end in their own index."""
    for index in range(uintp(first), uintp(last)):
        bits = np.float32(costs[index]).view(np.int32)
        keys[index] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | np.int64(index)


@kernel
def join(
    sums: Array,
    own: Array,
    borders: Array,
    order: Array,
    weights: MergeWeights,
    limit: float,
    most: int,
    parents: Array,
) -> None:
    """Remove up to `most` borders in this order: those that still cost at most `limit`."""
    for place, index in enumerate(order):
        prefetch_line(borders, order[min(place + 2 * _AHEAD, len(order) - 1)] * borders.shape[1])
        for label in borders[order[min(place + _AHEAD, len(order) - 1)], LOWER : HIGHER + 1]:
            prefetch_line(sums, label * sums.shape[1])
            prefetch_line(sums, (label + 1) * sums.shape[1] - 1)
            prefetch_line(own, label)
            prefetch_line(parents, label)
        border = borders[index]
        i = root_of(parents, border[LOWER])
        j = root_of(parents, border[HIGHER])
        i, j = min(i, j), max(i, j)
        if most and i != j and _cost(sums, own, i, j, border[LENGTH], weights) <= limit:
            own[i] = _own_cost_of_both(sums[i], sums[j])
            for column in range(CENTRE + len(weights.steps)):
                sums[i, column] += sums[j, column]
            parents[j] = i
            most -= 1


@kernel
def keep_roots(sums: Array, parents: Array) -> int:
    """Move the sums of the regions that are left to the first rows, and return their number."""
    count = 0
    for label in range(len(parents)):
        for column in range(sums.shape[1]):
            sums[count, column] = sums[label, column]
        count += parents[label] == label
    return count
