"""The slow twin of the kernels of `merge`: every mean and border is found anew from the pixels."""

import copy
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.kernels.bass_model import RING
from normscope.kernels.merge_model import (
    FACE_UNIT,
    FEATURE_UNIT,
    LEAST_VARIANCE,
    LIKENESS,
    MAY_LEAVE,
    PASS_OVERSHOOT,
    PULL,
    SMALLNESS,
    SPREAD,
    SUPPORT,
    MergeWeights,
)
from normscope.superpixels.methods.borders import neighbours

Place = tuple[int, ...]
LabelOptions = tuple[list[int], dict[int, float], bool]
"""The labels that a pixel may take, what each earns it, and whether it may leave its own."""


class RegionModel(NamedTuple):
    """What a sweep knows of a region: its mean values, its variance of L, and any embedding."""

    mean: Array
    variance: float
    embedding: Array | None = None


class ReferenceMerger:
    """A `Merger` that follows the formulas in float64, so a near tie may fall the other way."""

    def __init__(self, features: Array, labels: Array, count: int, weights: MergeWeights) -> None:
        places = np.moveaxis(np.indices(labels.shape)[::-1], 0, -1) * weights.steps
        self._values = np.concatenate([features / FEATURE_UNIT, places], axis=-1)
        self._labels = labels.copy()
        self._weights = weights

    @property
    def count(self) -> int:
        return int(self._labels.max()) + 1

    def labels(self) -> Array:
        return self._labels.copy()

    def copy(self) -> "ReferenceMerger":
        return copy.deepcopy(self)

    def join(self, count: int) -> None:
        borders = self._borders()
        while (most := self.count - count) > 0 and borders:
            before = self._labels.copy()
            names = np.arange(self.count)
            costs = {pair: self._cost(*pair, length) for pair, length in borders.items()}
            tried = sorted(costs, key=costs.__getitem__)[: min(self.count, PASS_OVERSHOOT * most)]
            for pair in tried:
                i, j = sorted(names[list(pair)])
                if most and i != j and self._cost(i, j, borders[pair]) <= costs[tried[-1]]:
                    self._labels[self._labels == j] = i
                    names[names == j] = i
                    most -= 1
            names = np.unique(names, return_inverse=True)[1]
            self._labels[before >= 0] = names[before[before >= 0]]
            borders = self._borders()

    def sweep(self, times: int) -> None:
        waiting = np.ones(self._labels.shape, bool)
        places = list(zip(*np.nonzero(self._labels >= 0), strict=True))
        for number in range(times):
            models = [self._model_of(self._labels == label) for label in range(self.count)]
            for place in reversed(places) if number % 2 else places:
                if waiting[place] and (best := self._best(models, place)) != self._labels[place]:
                    self._labels[place] = best
                    self._wake(waiting, place)
                waiting[place] = False

    def refined(self, features: Array, shifts: tuple[int, ...], weights: MergeWeights) -> Array:
        """Return the labels that a `Refiner` gives at the next larger size, without a mask."""
        coarse = np.indices(features.shape[:-1]).T >> shifts
        larger = ReferenceMerger(features, self._labels[*coarse.T], self.count, weights)
        halved = np.array(shifts[::-1])
        models = [self._model_of(self._labels == label) for label in range(self.count)]
        for model in models:
            centre = model.mean[4:] / self._weights.steps
            model.mean[4:] = (centre + halved * (centre + 0.5)) * weights.steps
            model.mean[3] = 0
        start = larger.labels()
        for place in np.ndindex(start.shape):
            sides = np.abs(np.indices(start.shape).T - place).sum(axis=-1).T == 1
            if (start[sides] != start[place]).any():
                larger._labels[place] = larger._best(models, place)
        return larger.labels()

    def _wake(self, waiting: Array, place: Place) -> None:
        """Mark the pixels whose choice this one bears on: its ring, or a voxel's six neighbours."""
        distances = np.abs(np.indices(waiting.shape).T - place).T
        waiting |= (distances.max(axis=0) if len(place) == 2 else distances.sum(axis=0)) == 1

    def _borders(self) -> dict[tuple[int, int], float]:
        lengths: dict[tuple[int, int], float] = defaultdict(float)
        faces = self._weights.faces[::-1]
        for (own, following), face in zip(neighbours(self._labels), faces, strict=True):
            for pair in zip(own.flat, following.flat, strict=True):
                if 0 <= min(pair) < max(pair):
                    lengths[min(pair), max(pair)] += face / FACE_UNIT
        return lengths

    def _cost(self, i: int, j: int, length: float) -> float:
        def own(pixels: Array) -> float:
            spread = SPREAD * math.log(LEAST_VARIANCE + pixels[:, 0].var())
            return len(pixels) * spread + SMALLNESS / len(pixels)

        one = self._values[self._labels == i]
        other = self._values[self._labels == j]
        gaps = (one.mean(0) - other.mean(0)) ** 2
        gap = gaps[:4].sum() + self._weights.compactness * gaps[4:].sum()
        change = own(np.vstack([one, other])) - own(one) - own(other)
        size = len(one) * len(other) / (len(one) + len(other))
        return size * gap + change - 2 * self._weights.smoothness * length

    def _model_of(self, pixels: Array) -> RegionModel:
        return RegionModel(self._values[pixels].mean(0), self._values[pixels][:, 0].var())

    def _misfit(self, region: RegionModel, place: Place) -> float:
        gaps = (self._values[place] - region.mean) ** 2
        widened = LEAST_VARIANCE + region.variance
        of_spread = (gaps[0] - region.variance) / widened + math.log(widened)
        return float(gaps[:4].sum() + SPREAD * of_spread)

    def _rewards(self, place: Place, usual: dict[int, float]) -> dict[int, float]:
        """Return what each label earns a pixel, given what it would without a guide."""
        return usual

    def _best(self, models: list[RegionModel], place: Place) -> int:
        own = self._labels[place]
        values = self._values[place]
        around = np.pad(self._labels, 1, constant_values=-1)[*(slice(i, i + 3) for i in place)]
        options = _in_image if len(place) == 2 else _in_volume
        choices, rewards, may_leave = options(around, self._weights)
        rewards = self._rewards(place, rewards)

        def cost(label: int) -> float:
            mean, v, _ = models[label]
            own_mean, own_v, _ = models[own]
            unlikeness = np.sum((mean - own_mean)[:3] ** 2) + v + own_v
            further = np.sum((values - mean)[4:] ** 2) - np.sum((values - own_mean)[4:] ** 2)
            pull = PULL * max(1 - unlikeness / LIKENESS, 0) * further
            return float(self._misfit(models[label], place) + pull - rewards[label])

        allowed = [each for each in (own, *choices) if each >= 0] if may_leave else [own]
        return int(min(allowed, key=cost))


def _in_image(around: Array, weights: MergeWeights) -> LabelOptions:
    ring = [around[1 + dy, 1 + dx] for dx, dy in RING]
    patterns = {
        label: sum(1 << place for place, each in enumerate(ring) if each == label)
        for label in around.flat
    }
    rewards = {label: weights.smoothness * SUPPORT[each] for label, each in patterns.items()}
    return ring[::2], rewards, MAY_LEAVE[patterns[around[1, 1]]]


def _in_volume(around: Array, weights: MergeWeights) -> LabelOptions:
    faces = [(1, 1, 0), (1, 1, 2), (1, 0, 1), (1, 2, 1), (0, 1, 1), (2, 1, 1)]
    rewards: dict[int, float] = defaultdict(float)
    for number, face in enumerate(faces):
        rewards[around[face]] += weights.face_price / weights.steps[number // 2]
    rest = {tuple(each) for each in np.argwhere(around == around[1, 1, 1])} - {(1, 1, 1)}
    reached = [face for face in faces if face in rest][:1]
    for voxel in reached:
        reached += [each for each in rest - {*reached} if math.dist(each, voxel) == 1]
    may_leave = bool(reached) and rest & {*faces} <= {*reached}
    return [around[face] for face in faces], rewards, may_leave
