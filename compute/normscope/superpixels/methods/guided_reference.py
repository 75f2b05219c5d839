"""The slow twin of the kernels of `merge` under a guide."""

from collections import defaultdict

import numpy as np

from normscope.formats import Array
from normscope.kernels import guide_model as model
from normscope.kernels.bass_model import RING
from normscope.kernels.guide_model import CHANCES, LOGITS, Guidance
from normscope.kernels.merge_model import FEATURE_UNIT, MergeWeights
from normscope.superpixels.methods.borders import neighbours
from normscope.superpixels.methods.merge_reference import Place, ReferenceMerger, RegionModel


class ReferenceGuidedMerger(ReferenceMerger):
    """A `GuidedMerger` that follows the formulas in float64."""

    def __init__(
        self, features: Array, labels: Array, count: int, weights: MergeWeights, guidance: Guidance
    ) -> None:
        super().__init__(features, labels, count, weights)
        self._judge = guidance.judge
        self._embedding = guidance.maps[..., :LOGITS] / model.EMBEDDING_UNIT
        self._logits = guidance.maps[..., LOGITS:CHANCES] / model.LOGIT_UNIT
        self._chances = guidance.maps[..., CHANCES:] / model.CHANCE_UNIT

    def describe_borders(self) -> tuple[Array, Array]:
        crossings = defaultdict(list)
        for axis, (own, following) in zip((1, 0), neighbours(self._labels), strict=True):
            for place in zip(
                *np.nonzero((own != following) & ((own | following) >= 0)), strict=True
            ):
                pair = tuple(sorted((own[place], following[place])))
                crossings[pair].append((self._logits[place][axis], self._chances[place][axis]))
        columns = [self._inputs(i, j, np.array(each)) for (i, j), each in crossings.items()]
        return np.reshape([*crossings], (-1, 2)), np.reshape(columns, (-1, model.BORDER_INPUTS)).T

    def join(self, count: int) -> None:
        while self.count > count and len((described := self.describe_borders())[0]):
            pairs, inputs = described
            answers = self._judge(np.ascontiguousarray(inputs, np.float32))
            costs = [self._guided_cost(i, j, p) for (i, j), p in zip(pairs, answers, strict=True)]
            most = min(self.count - count, max(self.count // model.JOINS_PER_PASS, 1))
            names = np.arange(self.count)
            taken = set[int]()
            for i, j in pairs[np.argsort(costs)[: self.count]]:
                if len(taken) < 2 * most and not taken & {i, j}:
                    names[j] = i
                    taken |= {i, j}
            inside = self._labels >= 0
            self._labels[inside] = np.unique(names, return_inverse=True)[1][self._labels[inside]]

    def _inputs(self, i: int, j: int, crossings: Array) -> Array:
        small, large = sorted((self._labels == i, self._labels == j), key=np.count_nonzero)
        gaps = (self._values[small].mean(0) - self._values[large].mean(0)) ** 2
        embeddings = np.sum((self._embedding[small].mean(0) - self._embedding[large].mean(0)) ** 2)
        logit, chance = crossings.mean(axis=0)
        values = [gaps[0], gaps[1:3].sum(), gaps[3] / model.TEXTURE_WEIGHT**2, embeddings]
        values += gaps[4:].sum(), len(crossings), chance
        for own in small, large:
            values += own.sum(), self._chances[own].mean()
            values += self._values[own][:, 0].var(), self._embedding[own].var(axis=0).sum()
        return np.array([logit, *np.log(np.add(values, model.FLOORS))])

    def _guided_cost(self, i: int, j: int, answer: float) -> float:
        one = self._values[self._labels == i]
        other = self._values[self._labels == j]
        gaps = (one.mean(0) - other.mean(0)) ** 2
        m = len(one)
        n = len(other)
        gap = model.UNLIKENESS * answer + model.COLOR_WEIGHT * gaps[:3].sum()
        gap += self._weights.compactness * gaps[4:].sum()
        return float(m * n / (m + n) * gap - model.SMALLNESS * (1 / m + 1 / n - 1 / (m + n)))

    def _model_of(self, pixels: Array) -> RegionModel:
        return super()._model_of(pixels)._replace(embedding=self._embedding[pixels].mean(0))

    def _misfit(self, region: RegionModel, place: Place) -> float:
        gaps = (self._embedding[place] - region.embedding) * model.EMBEDDING_UNIT / FEATURE_UNIT
        return float(np.sum((self._values[place] - region.mean)[:4] ** 2) + np.sum(gaps**2))

    def _rewards(self, place: Place, usual: dict[int, float]) -> dict[int, float]:
        labels = np.pad(self._labels, 1, constant_values=-1)
        y, x = place
        rewards: dict[int, float] = defaultdict(float)
        for dx, dy in RING:
            logit = self._logits[y + min(dy, 0), x + min(dx, 0), abs(dy)]
            bond = model.CORNER_BOND if dx and dy else model.BOND + model.BOND_PER_LOGIT * logit
            rewards[labels[y + 1 + dy, x + 1 + dx]] += self._weights.smoothness * bond
        return rewards
