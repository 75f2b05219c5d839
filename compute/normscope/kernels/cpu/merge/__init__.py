"""The method `merge`: joining regions, and moving their borders."""

import copy
import itertools

import numpy as np

from normscope.formats import Array
from normscope.kernels.cpu import regions
from normscope.kernels.cpu.merge import joining, region_models, region_sums, sweeps
from normscope.kernels.merge_model import CENTRE, PASS_OVERSHOOT, MergeWeights
from normscope.kernels.threads import run_chunks, run_each, threads_worth
from normscope.running.cancelling import check_cancelled

_MARGINS = {2: ((1, 2), (1, 1)), 3: ((1, 1),) * 3}
"""The outside pixels around the labels. An image's rings are read four labels at a time."""
_MOST_BANDS, _LEAST_BAND = 4, 1 << 18
"""Bands are few, since each thread needs sums of its own, and have at least so many pixels."""
_JITTER = np.float32(0.01)
_ROW_COST = 8
"""The work on one region or border, as a number of values."""


class CpuMerger:
    """The `Merger` of the CPU."""

    def __init__(self, features: Array, labels: Array, count: int, weights: MergeWeights) -> None:
        margin = _MARGINS[labels.ndim]
        self._inner = tuple(slice(before, -after) for before, after in margin)
        self._labels = np.pad(labels, margin, constant_values=-1)
        self._features = np.pad(features, (*margin, (0, 0)))
        self._weights = weights
        self._sums = np.zeros((count, CENTRE + labels.ndim))
        region_sums.add_up(self._labels, self._features, self._sums)

    @property
    def count(self) -> int:
        return len(self._sums)

    def labels(self) -> Array:
        return self._labels[self._inner].copy()

    def copy(self) -> "CpuMerger":
        twin = copy.copy(self)
        twin._labels, twin._sums = self._labels.copy(), self._sums.copy()
        return twin

    def join(self, count: int) -> None:
        borders = regions.borders_of(self._labels, self.count, self._weights.faces)
        names = np.arange(self.count, dtype=np.int32)
        while self.count > count and len(borders):
            check_cancelled()
            renames = self._join_cheapest(borders, self.count - count)
            borders, names = regions.renamed(borders, renames, self.count), renames.take(names)
        regions.rename(self._labels, names)

    def sweep(self, times: int) -> None:
        grid = sweeps.grid_of(self._labels, self._features, self._weights)
        models = np.empty((self.count, region_models.MODEL_CENTRE + len(grid.steps)), np.float32)
        for number in range(times):
            check_cancelled()
            run_chunks(
                lambda i, j: region_models.fit(self._sums[i:j], models[i:j]), self.count, _ROW_COST
            )
            self._sweep_bands(grid, models, backwards=number % 2 == 1)

    def _sweep_bands(self, grid: sweeps.Grid, models: Array, backwards: bool) -> None:
        """Sweep bands of rows at once, and then the single rows that keep them apart.

        The bands depend on the shape alone, so that any number of threads gives the same labels.
        """
        rows = len(self._labels[self._inner])
        bands = min(_MOST_BANDS, self._labels.size // _LEAST_BAND, rows // 8) // 2 * 2 or 1
        seams = [(rows + 1) * band // bands for band in range(bands + 1)]
        workers = min(threads_worth(self._labels.size), bands) or 1
        sums = [self._sums, *(np.zeros(self._sums.shape) for _ in range(workers - 1))]
        waiting = iter(list(itertools.pairwise(seams)))

        def work(worker: int) -> None:
            for above, below in waiting:
                sweeps.sweep(grid, models, sums[worker], backwards, above + 1, below)

        run_each(work, workers)
        for changes in sums[1:]:
            self._sums += changes
        for seam in seams[1:-1]:
            sweeps.sweep(grid, models, self._sums, backwards, seam, seam + 1)

    def _join_cheapest(self, borders: Array, most: int) -> Array:
        """Join regions in one pass over the cheapest borders, and return their new labels."""
        own, costs = np.empty(self.count), np.empty(len(borders))
        sums, weights = self._sums, self._weights
        run_chunks(lambda i, j: joining.price_regions(sums[i:j], own[i:j]), len(own), _ROW_COST)
        run_chunks(
            lambda i, j: joining.price_borders(sums, own, borders[i:j], weights, costs[i:j]),
            len(costs),
            _ROW_COST,
        )
        if self._labels.ndim == 3:  # Ties in raster order would stretch a flat region's cells.
            costs += np.random.default_rng(0).random(len(costs), np.float32) * _JITTER
        order = _cheapest(costs, min(self.count, PASS_OVERSHOOT * most, len(costs)))
        limit = costs[order].max()
        parents = np.arange(self.count, dtype=np.int32)
        joining.join(sums, own, borders.take(order, axis=0), weights, limit, most, parents)
        self._sums = sums.compress(parents == np.arange(self.count), axis=0)
        regions.number_roots(parents)
        return parents


def _cheapest(costs: Array, count: int) -> Array:
    """Return the indices of the lowest costs in stable order. Integer keys sort far faster."""
    bits = costs.astype(np.float32).view(np.int32)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | np.arange(len(costs))
    keys.partition(count - 1)
    return np.sort(keys[:count]) & 0xFFFFFFFF
