"""Moving border pixels, one after another, to the neighbouring region that fits them best."""

import math
from typing import NamedTuple

import numpy as np
from numba import float32, uintp

from normscope.formats import Array
from normscope.kernels.cpu.bass.masks import ring_pattern
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.cpu.merge.region_sums import add_pixel, light_variance
from normscope.kernels.merge_model import (
    FEATURE_UNIT,
    FEATURES,
    LEAST_VARIANCE,
    LIGHT_SQUARED,
    LIKENESS,
    MAY_LEAVE,
    PULL,
    SIZE,
    SPREAD,
    SUPPORT,
)

_X, _Y, _LIGHT_WEIGHT, _CONSTANT, _VARIANCE, MODEL = 4, 5, 6, 7, 8, 9
"""A region's model is its four mean features, its centre and then these."""
_MAY_LEAVE, _SUPPORT = np.array(MAY_LEAVE), np.array(SUPPORT, np.float32)
_NEXT_SIDE = np.array(
    [next(s for s in range(5) if not i >> 2 * s & 1) for i in range(256)], np.uint8
)
"""For each pattern, the first side that it lacks, or 4."""


class Image(NamedTuple):
    """The pixels as flat arrays with a margin.

    A sweep visits each pixel that is `waiting` by then.
    """

    labels: Array
    features: Array
    waiting: Array
    stride: int


@kernel
def mark_borders(labels: Array, stride: int, waiting: Array) -> None:
    for pixel in range(stride, len(labels) - stride):
        label = labels[uintp(pixel)]
        across = (labels[uintp(pixel - 1)] ^ label) | (labels[uintp(pixel + 1)] ^ label)
        down = (labels[uintp(pixel - stride)] ^ label) | (labels[uintp(pixel + stride)] ^ label)
        waiting[uintp(pixel)] = (across | down) != 0


@kernel
def fit(sums: Array, models: Array) -> None:
    for label, row in enumerate(sums):
        model = models[label]
        for column in range(6):
            model[column] = row[FEATURES + column] / row[SIZE]
        variance = light_variance(row[SIZE], row[FEATURES], row[LIGHT_SQUARED])
        widened = LEAST_VARIANCE + variance
        model[_LIGHT_WEIGHT] = 1 + SPREAD / widened
        constant = SPREAD * (math.log(widened) - variance / widened)
        model[_CONSTANT] = FEATURE_UNIT**2 * constant
        model[_VARIANCE] = FEATURE_UNIT**2 * variance


@inline
def _misfit(model: Array, features: Array) -> float:
    light, a = float32(features[0]) - model[0], float32(features[1]) - model[1]
    b, texture = float32(features[2]) - model[2], float32(features[3]) - model[3]
    color = (model[_LIGHT_WEIGHT] * (light * light) + texture * texture) + (a * a + b * b)
    return color + model[_CONSTANT]


@inline
def _distance(model: Array, x: int, y: int) -> float:
    dx, dy = float32(x) - model[_X], float32(y) - model[_Y]
    return dx * dx + dy * dy


@inline
def _pull(own: Array, other: Array) -> float:
    """Return the weight of distance between two regions.

    Where both are flat and alike, nothing but nearness can place their border.
    """
    light, a, b = own[0] - other[0], own[1] - other[1], own[2] - other[2]
    unlikeness = (light * light + a * a) + (b * b + (own[_VARIANCE] + other[_VARIANCE]))
    return max(float32(FEATURE_UNIT**2 * PULL) - float32(PULL / LIKENESS) * unlikeness, float32(0))


@inline
def _best_label(image: Image, models: Array, reward: float, x: int, y: int) -> int:
    """Return the label that fits a pixel best.

    Its own wins a tie, then north, east, south and west.
    """
    pixel = y * image.stride + x
    best, features = image.labels[uintp(pixel)], image.features[uintp(pixel)]
    seen = ring_pattern(image.labels, pixel, image.stride, best)
    if best < 0 or not _MAY_LEAVE[seen]:
        return best
    own = models[uintp(best)]
    lowest = _misfit(own, features) - reward * _SUPPORT[seen]
    offsets = -image.stride, 1, image.stride, -1
    while _NEXT_SIDE[seen] < 4:
        label = image.labels[uintp(pixel + offsets[_NEXT_SIDE[seen]])]
        pattern = ring_pattern(image.labels, pixel, image.stride, label)
        seen |= pattern
        if label >= 0:
            other = models[uintp(label)]
            cost = _misfit(other, features) - reward * _SUPPORT[pattern]
            cost += _pull(own, other) * (_distance(other, x, y) - _distance(own, x, y))
            best = label if cost < lowest else best
            lowest = min(cost, lowest)
    return best


@inline
def _move(image: Image, sums: Array, x: int, y: int, label: int) -> None:
    pixel = y * image.stride + x
    add_pixel(sums[uintp(image.labels[uintp(pixel)])], image.features[uintp(pixel)], x, y, -1.0)
    add_pixel(sums[uintp(label)], image.features[uintp(pixel)], x, y, 1.0)
    image.labels[uintp(pixel)] = label
    for row in (pixel - image.stride, pixel, pixel + image.stride):
        for column in range(-1, 2):
            image.waiting[uintp(row + column)] = 1


@kernel
def sweep(image: Image, models: Array, sums: Array, smoothness: float, backwards: bool) -> None:
    """Move border pixels to their best labels, in raster order or against it."""
    reward = float32(FEATURE_UNIT**2 * smoothness)
    width, height = image.stride - 2, len(image.labels) // image.stride - 3
    for row in range(height):
        y = height - row if backwards else row + 1
        for column in range(width):
            x = width - column if backwards else column + 1
            pixel = uintp(y * image.stride + x)
            if image.waiting[pixel]:
                best = _best_label(image, models, reward, x, y)
                if best != image.labels[pixel]:
                    _move(image, sums, x, y, best)
                image.waiting[pixel] = 0
