"""The regions of the method `merge`, and the order of its kernels."""

import copy
import itertools
from functools import partial

import numpy as np

from normscope.formats import Array
from normscope.kernels.cpu import regions
from normscope.kernels.cpu.merge import joining, region_models, region_sums, sweeps
from normscope.kernels.cpu.merge.refiner import CpuRefiner
from normscope.kernels.merge_model import CENTRE, PASS_OVERSHOOT, MergeWeights
from normscope.kernels.threads import run_chunks, run_each, threads_worth
from normscope.running.cancelling import check_cancelled

_JITTER = np.float32(0.01)
ROW_COST = 8
"""The work on one region or border, as a number of values."""


class CpuMerger:
    """The `Merger` of the CPU."""

    def __init__(
        self,
        features: Array,
        labels: Array,
        count: int,
        weights: MergeWeights,
        maps: Array | None = None,
    ) -> None:
        margin = sweeps.MARGINS[labels.ndim]
        self._inner = tuple(slice(before, -after) for before, after in margin)
        self._labels = np.pad(labels, margin, constant_values=-1)
        self._features = _padded(features, margin)
        self._maps = None if maps is None else _padded(maps, margin).reshape(-1, maps.shape[-1])
        self._weights = weights
        self._sums = self._empty_sums(count)
        region_sums.add_up(self._labels, self._features, self._maps, self._sums)
        self._seams = sweeps.seams_of(self._labels)

    @property
    def count(self) -> int:
        return len(self._sums)

    def labels(self) -> Array:
        return self._labels[self._inner].copy()

    def copy(self) -> "CpuMerger":
        twin = copy.copy(self)
        twin._labels = self._labels.copy()
        twin._sums = self._sums.copy()
        return twin

    def join(self, count: int) -> None:
        borders = self._borders()
        names = np.arange(self.count, dtype=np.int32)
        while self.count > count and len(borders):
            check_cancelled()
            renames = np.arange(self.count, dtype=np.int32)
            self._join_cheapest(borders, self.count - count, renames)
            self._sums = self._sums[: joining.keep_roots(self._sums, renames)]
            regions.number_roots(renames)
            borders = regions.renamed(borders, renames, self.count)
            names = renames.take(names)
        regions.rename(self._labels, names)

    def sweep(self, times: int) -> None:
        grid = sweeps.grid_of(self._labels, self._features, self._weights, self._maps is not None)
        workers = min(threads_worth(self._labels.size), len(self._seams) - 1)
        sums = [self._sums, *(np.zeros(self._sums.shape) for _ in range(workers - 1))]
        for number in range(times):
            self._sweep_bands(grid, self._fitted_models(), sums, backwards=number % 2 == 1)

    def refiner(self) -> CpuRefiner:
        return CpuRefiner(self._labels[self._inner], self._fitted_models())

    def _empty_sums(self, count: int) -> Array:
        return np.zeros((count, CENTRE + self._labels.ndim))

    def _borders(self) -> Array:
        return regions.borders_of(self._labels, self.count, self._weights.faces, self._maps)

    def _fitted_models(self) -> Array:
        models = np.empty((self.count, region_models.MODEL_CENTRE + self._labels.ndim), np.float32)
        run_chunks(partial(region_models.fit, self._sums, models), self.count, ROW_COST)
        return models

    def _sweep_bands(
        self, grid: sweeps.PixelGrid, models: Array, sums: list[Array], backwards: bool
    ) -> None:
        """Sweep bands of rows at once, and then the single rows that keep them apart.

        `sums` has the regions' own, and a table of changes for each further thread.
        """
        waiting = iter(list(itertools.pairwise(self._seams)))

        def work(worker: int) -> None:
            for above, below in waiting:
                sweeps.sweep(grid, self._maps, models, sums[worker], backwards, above + 1, below)

        run_each(work, len(sums))
        for changes in sums[1:]:
            run_chunks(partial(region_sums.collect, changes, self._sums), self.count, ROW_COST)
        for seam in self._seams[1:-1]:
            sweeps.sweep(grid, self._maps, models, self._sums, backwards, seam, seam + 1)

    def _join_cheapest(self, borders: Array, most: int, parents: Array) -> None:
        """Join regions in one pass over the cheapest borders, and note each one's parent."""
        own = np.empty(self.count)
        costs = np.empty(len(borders))
        sums = self._sums
        weights = self._weights
        run_chunks(partial(joining.price_regions, sums, own), len(own), ROW_COST)
        price_borders = partial(joining.price_borders, sums, own, borders, weights, costs)
        run_chunks(price_borders, len(costs), ROW_COST)
        if self._labels.ndim == 3:  # Ties in raster order would stretch a flat region's cells.
            costs += np.random.default_rng(0).random(len(costs), np.float32) * _JITTER
        order = cheapest(costs, min(self.count, PASS_OVERSHOOT * most, len(costs)))
        limit = costs[order].max()
        joining.join(sums, own, borders, order, weights, limit, most, parents)


def _padded(values: Array, margin: tuple[tuple[int, int], ...]) -> Array:
    """Return int16 values within a margin. Four of a pixel are copied far faster as one number."""
    return np.pad(values.view(np.int64), (*margin, (0, 0))).view(np.int16)


def cheapest(costs: Array, count: int) -> Array:
    """Return the indices of the lowest costs in stable order. Integer keys sort far faster."""
    keys = np.empty(len(costs), np.int64)
    run_chunks(partial(joining.sort_keys, costs, keys), len(costs))
    keys.partition(count - 1)
    return np.sort(keys[:count]) & 0xFFFFFFFF
