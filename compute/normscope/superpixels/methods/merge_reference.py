"""The slow twin of the kernels of `merge`: every mean and border is found anew from the pixels."""

import copy
import math
from collections import Counter

import numpy as np

from normscope.formats import Array
from normscope.kernels.bass_model import RING
from normscope.kernels.merge_model import (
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


class ReferenceMerger:
    """A `Merger` that follows the formulas in float64, so a near tie may fall the other way."""

    def __init__(self, features: Array, labels: Array, count: int, weights: MergeWeights) -> None:
        y, x = np.indices(labels.shape)
        self._values = np.dstack([features / FEATURE_UNIT, x, y])
        self._labels, self._weights = labels.copy(), weights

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
            before, names = self._labels.copy(), np.arange(self.count)
            costs = {pair: self._cost(*pair, length) for pair, length in borders.items()}
            tried = sorted(costs, key=costs.__getitem__)[: min(self.count, PASS_OVERSHOOT * most)]
            for pair in tried:
                i, j = sorted(names[list(pair)])
                if most and i != j and self._cost(i, j, borders[pair]) <= costs[tried[-1]]:
                    self._labels[self._labels == j], names[names == j] = i, i
                    most -= 1
            names = np.unique(names, return_inverse=True)[1]
            self._labels[before >= 0] = names[before[before >= 0]]
            borders = self._borders()

    def sweep(self, times: int) -> None:
        waiting = np.ones(self._labels.shape, bool)
        places = list(zip(*np.nonzero(self._labels >= 0), strict=True))
        for number in range(times):
            regions = [self._values[self._labels == label] for label in range(self.count)]
            models = [(each.mean(0), each[:, 0].var()) for each in regions]
            for y, x in reversed(places) if number % 2 else places:
                if waiting[y, x] and (best := self._best(models, x, y)) != self._labels[y, x]:
                    self._labels[y, x] = best
                    waiting[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = True
                waiting[y, x] = False

    def _borders(self) -> Counter[tuple[int, int]]:
        pairs = (
            (min(pair), max(pair))
            for grid in (self._labels, self._labels.T)
            for pair in zip(grid[1:].flat, grid[:-1].flat, strict=True)
        )
        return Counter(pair for pair in pairs if 0 <= pair[0] < pair[1])

    def _cost(self, i: int, j: int, length: int) -> float:
        def own(pixels: Array) -> float:
            spread = SPREAD * math.log(LEAST_VARIANCE + pixels[:, 0].var())
            return len(pixels) * spread + SMALLNESS / len(pixels)

        one, other = self._values[self._labels == i], self._values[self._labels == j]
        gaps = (one.mean(0) - other.mean(0)) ** 2
        gap = gaps[:4].sum() + self._weights.compactness * gaps[4:].sum()
        change = own(np.vstack([one, other])) - own(one) - own(other)
        size = len(one) * len(other) / (len(one) + len(other))
        return size * gap + change - 2 * self._weights.smoothness * length

    def _best(self, models: list[tuple[Array, float]], x: int, y: int) -> int:
        padded, own = np.pad(self._labels, 1, constant_values=-1), self._labels[y, x]
        ring = [padded[y + 1 + dy, x + 1 + dx] for dx, dy in RING]

        def pattern(label: int) -> int:
            return sum(1 << place for place, each in enumerate(ring) if each == label)

        def cost(label: int) -> float:
            (mean, v), (own_mean, own_v) = models[label], models[own]
            gaps, widened = (self._values[y, x] - mean) ** 2, LEAST_VARIANCE + v
            misfit = gaps[:4].sum() + SPREAD * ((gaps[0] - v) / widened + math.log(widened))
            unlikeness = np.sum((mean - own_mean)[:3] ** 2) + v + own_v
            further = gaps[4:].sum() - np.sum((self._values[y, x] - own_mean)[4:] ** 2)
            pull = PULL * max(1 - unlikeness / LIKENESS, 0) * further
            return misfit + pull - self._weights.smoothness * SUPPORT[pattern(label)]

        choices = [label for label in (own, *ring[::2]) if label >= 0]
        return min(choices, key=cost) if MAY_LEAVE[pattern(own)] else own
