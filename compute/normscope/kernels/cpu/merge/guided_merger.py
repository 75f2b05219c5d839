"""The regions of the method `merge` under a guide."""

from functools import partial

import numpy as np

from normscope.formats import Array
from normscope.kernels.cpu import regions
from normscope.kernels.cpu.merge import guided_joining, region_models
from normscope.kernels.cpu.merge.merger import ROW_COST, CpuMerger, cheapest
from normscope.kernels.guide_model import (
    BORDER_INPUTS,
    FLOORS,
    GUIDED_SUMS,
    JOINS_PER_PASS,
    UNLIKENESS,
    Guidance,
)
from normscope.kernels.merge_model import MergeWeights
from normscope.kernels.threads import run_chunks

_FLOORS = np.array(FLOORS, np.float32)[:, None]


class CpuGuidedMerger(CpuMerger):
    """The `GuidedMerger` of the CPU. The sweeps' kernels take its maps, and the joins its judge."""

    def __init__(
        self, features: Array, labels: Array, count: int, weights: MergeWeights, guidance: Guidance
    ) -> None:
        self._judge = guidance.judge
        super().__init__(features, labels, count, weights, guidance.maps)

    def describe_borders(self) -> tuple[Array, Array]:
        borders = self._borders()
        return borders[:, [regions.LOWER, regions.HIGHER]], self._described(borders)[0]

    def _empty_sums(self, count: int) -> Array:
        return np.zeros((count, GUIDED_SUMS))

    def _fitted_models(self) -> Array:
        models = np.empty((self.count, region_models.GUIDED_MODEL), np.float32)
        run_chunks(partial(region_models.fit_guided, self._sums, models), self.count, ROW_COST)
        return models

    def _join_cheapest(self, borders: Array, most: int, parents: Array) -> None:
        inputs, stakes, costs = self._described(borders)
        costs += UNLIKENESS * stakes * self._judge(inputs)
        order = cheapest(costs, min(self.count, len(costs)))
        most = min(most, max(self.count // JOINS_PER_PASS, 1))
        is_taken = np.zeros(self.count, bool)
        guided_joining.join_pairs(self._sums, borders, order, most, is_taken, parents)

    def _described(self, borders: Array) -> tuple[Array, Array, Array]:
        """Return the border net's inputs, and each join's stake and its cost without the net."""
        traits = np.empty((self.count, guided_joining.TRAITS), np.float32)
        guided_joining.find_traits(self._sums, traits)
        inputs = np.empty((BORDER_INPUTS, len(borders)), np.float32)
        stakes, costs = np.empty((2, len(borders)))
        weight = self._weights.compactness
        describe = partial(guided_joining.describe, traits, borders, weight, inputs, stakes, costs)
        run_chunks(describe, len(borders), ROW_COST)
        inputs[1:] += _FLOORS
        np.log(inputs[1:], out=inputs[1:])
        return inputs, stakes, costs
