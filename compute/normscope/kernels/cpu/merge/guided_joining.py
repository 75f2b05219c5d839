"""Joining under a guide: what its border net is told, and a pass that joins disjoint pairs."""

from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.cpu.merge.region_sums import light_variance
from normscope.kernels.cpu.regions import HIGHER, LENGTH, LOWER
from normscope.kernels.guide_model import (
    CHANCE_SUM,
    CHANCE_UNIT,
    COLOR_WEIGHT,
    EMBEDDING_SQUARED,
    EMBEDDING_SUMS,
    EMBEDDING_UNIT,
    LOGIT_UNIT,
    SMALLNESS,
    TEXTURE_WEIGHT,
)
from normscope.kernels.merge_model import CENTRE, FEATURE_UNIT, FEATURES, LIGHT_SQUARED, SIZE

_LIGHT, _CHROMA, _TEXTURE, _EMBEDDING, _CENTRE, _OWN, TRAITS = 0, 1, 3, 4, 8, 10, 14
"""The columns of a region's traits: its means, and then the four inputs that describe it alone."""


@kernel
def find_traits(sums: Array, traits: Array) -> None:
    """Fill in each region's traits, in the features' and the embedding's own units."""
    for label in range(len(sums)):
        row = sums[label]
        own = traits[label]
        share = 1 / row[SIZE]
        squares = 0.0
        for place in range(4):
            own[_LIGHT + place] = row[FEATURES + place] * share * (1 / FEATURE_UNIT)
            mean = row[EMBEDDING_SUMS + place] * share * (1 / EMBEDDING_UNIT)
            own[_EMBEDDING + place] = mean
            squares += mean * mean
        own[_TEXTURE] /= TEXTURE_WEIGHT
        own[_CENTRE] = row[CENTRE] * share
        own[_CENTRE + 1] = row[CENTRE + 1] * share
        own[_OWN] = row[SIZE]
        own[_OWN + 1] = row[CHANCE_SUM] * share * (0.5 / CHANCE_UNIT)
        own[_OWN + 2] = max(light_variance(row[SIZE], row[FEATURES], row[LIGHT_SQUARED]), 0)
        own[_OWN + 3] = max(row[EMBEDDING_SQUARED] * share * EMBEDDING_UNIT**-2 - squares, 0)


@inline
def _squared_gap(one: Array, other: Array, first: int, count: int) -> float:
    total = (one[first] - other[first]) ** 2
    for column in range(first + 1, first + count):
        total += (one[column] - other[column]) ** 2
    return total


@kernel
def describe(
    traits: Array,
    borders: Array,
    distance_weight: float,
    inputs: Array,
    stakes: Array,
    costs: Array,
    first: int,
    last: int,
) -> None:
    """Fill in the border net's inputs before their logarithms, and the rest of each join's cost.

    The cost of a join is its entry in `costs`, plus its stake times the weighted answer of the net.
    """
    for index in range(uintp(first), uintp(last)):
        border = borders[index]
        small = traits[uintp(border[LOWER])]
        large = traits[uintp(border[HIGHER])]
        if small[_OWN] > large[_OWN]:
            small, large = large, small
        light = _squared_gap(small, large, _LIGHT, 1)
        chroma = _squared_gap(small, large, _CHROMA, 2)
        distance = _squared_gap(small, large, _CENTRE, 2)
        inputs[0, index] = border[LENGTH + 1] / (LOGIT_UNIT * border[LENGTH])
        inputs[1, index] = light
        inputs[2, index] = chroma
        inputs[3, index] = _squared_gap(small, large, _TEXTURE, 1)
        inputs[4, index] = _squared_gap(small, large, _EMBEDDING, 4)
        inputs[5, index] = distance
        inputs[6, index] = border[LENGTH]
        inputs[7, index] = border[LENGTH + 2] / (CHANCE_UNIT * border[LENGTH])
        for place in range(4):
            inputs[8 + place, index] = small[_OWN + place]
            inputs[12 + place, index] = large[_OWN + place]
        both = small[_OWN] + large[_OWN]
        stakes[index] = stake = small[_OWN] * large[_OWN] / both
        gaps = COLOR_WEIGHT * (light + chroma) + distance_weight * distance
        costs[index] = stake * gaps - SMALLNESS * (1 / stake - 1 / both)


@kernel
def join_pairs(
    sums: Array, borders: Array, order: Array, most: int, is_taken: Array, parents: Array
) -> None:
    """Remove up to `most` borders in this order, but no two of one region."""
    for index in order:
        i = uintp(borders[index, LOWER])
        j = uintp(borders[index, HIGHER])
        if most and not (is_taken[i] or is_taken[j]):
            for column in range(sums.shape[1]):
                sums[i, column] += sums[j, column]
            is_taken[i] = is_taken[j] = True
            parents[j] = i
            most -= 1
