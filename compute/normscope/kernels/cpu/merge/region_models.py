"""What a sweep knows of each region, and how well a pixel or a voxel fits one."""

import math

from numba import float32, uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.cpu.merge.region_sums import light_variance
from normscope.kernels.guide_model import EMBEDDING, EMBEDDING_SUMS
from normscope.kernels.merge_model import (
    CENTRE,
    FEATURE_UNIT,
    FEATURES,
    LEAST_VARIANCE,
    LIGHT_SQUARED,
    LIKENESS,
    PULL,
    SIZE,
    SPREAD,
)

Features = Array | tuple[float, ...]
_LIGHT_WEIGHT, _CONSTANT, _VARIANCE, MODEL_CENTRE = 4, 5, 6, 7
"""A region's model is its four mean features and then these. The centre has x, y and any z."""
_MODEL_EMBEDDING = MODEL_CENTRE + 2
GUIDED_MODEL = MODEL_CENTRE + 6


@inline
def _fit_means(row: Array, model: Array, rank: int) -> float:
    """Fill in a model's features, centre and variance, and return the variance of L."""
    for feature in range(4):
        model[feature] = row[FEATURES + feature] / row[SIZE]
    for axis in range(rank):
        model[MODEL_CENTRE + axis] = row[CENTRE + axis] / row[SIZE]
    variance = light_variance(row[SIZE], row[FEATURES], row[LIGHT_SQUARED])
    model[_VARIANCE] = FEATURE_UNIT**2 * variance
    return variance


@kernel
def fit(sums: Array, models: Array, first: int, last: int) -> None:
    for label in range(uintp(first), uintp(last)):
        row = sums[label]
        model = models[label]
        variance = _fit_means(row, model, len(row) - CENTRE)
        widened = LEAST_VARIANCE + variance
        model[_LIGHT_WEIGHT] = 1 + SPREAD / widened
        constant = SPREAD * (math.log(widened) - variance / widened)
        model[_CONSTANT] = FEATURE_UNIT**2 * constant


@kernel
def fit_guided(sums: Array, models: Array, first: int, last: int) -> None:
    """Fit models that have a mean embedding, and in which the spread of lightness is free."""
    for label in range(uintp(first), uintp(last)):
        row = sums[label]
        model = models[label]
        _fit_means(row, model, 2)
        model[_LIGHT_WEIGHT] = 1
        model[_CONSTANT] = 0
        for place in range(4):
            model[_MODEL_EMBEDDING + place] = row[EMBEDDING_SUMS + place] / row[SIZE]


@inline
def embedding_misfit(model: Array, maps: Array) -> float:
    total = float32(0)
    for place in range(4):
        gap = float32(maps[EMBEDDING + place]) - model[_MODEL_EMBEDDING + place]
        total += gap * gap
    return total


@inline
def misfit(model: Array, features: Features) -> float:
    light = float32(features[0]) - model[0]
    a = float32(features[1]) - model[1]
    b = float32(features[2]) - model[2]
    texture = float32(features[3]) - model[3]
    color = (model[_LIGHT_WEIGHT] * (light * light) + texture * texture) + (a * a + b * b)
    return color + model[_CONSTANT]


@inline
def _distance(model: Array, place: tuple[int, ...], steps: tuple[float, ...]) -> float:
    total = float32(0)
    for axis in range(len(steps)):
        gap = float32(steps[axis]) * (float32(place[axis]) - model[MODEL_CENTRE + axis])
        total += gap * gap
    return total


@inline
def pull(own: Array, other: Array, place: tuple[int, ...], steps: tuple[float, ...]) -> float:
    """Return what a pixel pays for being further from another region's centre than from its own.

    Where both regions are flat and alike, nothing but nearness can place their border.
    """
    light = own[0] - other[0]
    a = own[1] - other[1]
    b = own[2] - other[2]
    unlikeness = (light * light + a * a) + (b * b + (own[_VARIANCE] + other[_VARIANCE]))
    weight = float32(FEATURE_UNIT**2 * PULL) - float32(PULL / LIKENESS) * unlikeness
    further = _distance(other, place, steps) - _distance(own, place, steps)
    return max(weight, float32(0)) * further
