"""The slow twin of BASS's kernels: every pixel at every step, in NumPy."""

from collections.abc import Sequence

import numpy as np

from normscope.formats import Array
from normscope.kernels.bass_model import (
    EVIDENCE_SHAPE,
    LEAST_LOG_RATIO,
    RING,
    SIMPLE,
    SWEEPS,
    cost_unit,
    starting_prior_counts,
)
from normscope.kernels.protocol import (
    COLOR,
    COLOR_SQUARED,
    COLOR_UNIT,
    COUNT,
    SUMS,
    BassStep,
    Priors,
    Snapshot,
)
from normscope.superpixels.images.color import nearest
from normscope.superpixels.methods.statistics import fit, logarithm

NORTH, EAST, SOUTH, WEST = RING[::2]


class ReferenceSegmenter:
    """A `Segmenter` in plain NumPy."""

    def __init__(self, colors: Array, labels: Array, count: int, priors: Priors) -> None:
        self._colors = colors.astype(np.int64)
        self._labels = labels.copy()
        self._priors = priors
        self._prior_count = starting_prior_counts(labels, count)
        self._inside = labels >= 0
        grid: Array = np.indices(labels.shape)
        self._y, self._x = y, x = grid[0], grid[1]
        color = self._colors
        self._summands = np.dstack([np.ones_like(x), color, color**2, x, y, x * x, x * y, y * y])

    def run(self, steps: Sequence[BassStep]) -> None:
        for step in steps:
            match step:
                case BassStep.SWEEP:
                    self._sweep()
                case BassStep.MERGE_DOWN | BassStep.MERGE_LEFT:
                    self._merge(SOUTH if step is BassStep.MERGE_DOWN else WEST)
                case BassStep.SPLIT_X | BassStep.SPLIT_Y:
                    self._split(*((1, 0) if step is BassStep.SPLIT_X else (0, 2)))

    def snapshot(self) -> Snapshot:
        return Snapshot(self._labels.copy(), self._sums(), self._prior_count.copy())

    def _sums(self) -> Array:
        sums = np.zeros((len(self._prior_count), SUMS), np.int64)
        np.add.at(sums, self._labels[self._inside], self._summands[self._inside])
        return sums

    def _sweep(self) -> None:
        sums = self._sums()
        for column, row in ((0, 0), (0, 1), (1, 0), (1, 1)) * SWEEPS:
            ring = np.stack([_shifted(self._labels, offset, -1) for offset in RING])
            candidates = np.stack([ring[RING.index(side)] for side in (NORTH, SOUTH, WEST, EAST)])
            marks = ring == candidates[:, None]
            patterns = np.packbits(marks, axis=1, bitorder="little")[:, 0]
            simple = np.all(np.take(SIMPLE, patterns) | (candidates < 0), axis=0)
            costs = self._costs(sums, candidates, 8 - marks.sum(axis=1))
            costs[candidates < 0] = np.iinfo(np.int64).max
            best = np.choose(costs.argmin(axis=0), candidates)
            moves = (
                self._inside & simple & (best >= 0) & (self._x % 2 == column) & (self._y % 2 == row)
            )
            self._labels[moves] = best[moves]

    @np.errstate(invalid="ignore")
    def _costs(self, sums: Array, labels: Array, mismatches: Array) -> Array:
        fitted = fit(sums, self._prior_count)
        unit = cost_unit(self._priors.color_std)
        color = nearest(sums[:, COLOR : COLOR + 3] / sums[:, [COUNT]])[labels]
        e = 16 * np.dstack([self._x, self._y]) - nearest(16 * fitted.position_mean)[labels]
        inverse = nearest(256 * unit * fitted.inverse_covariance)[labels]
        return (
            np.sum((self._colors - color) ** 2, axis=-1)
            + (np.einsum("...i,...ij,...j", e, inverse, e) >> 16)
            + nearest(unit * fitted.log_det)[labels]
            + nearest(unit * self._priors.beta) * mismatches
        )

    def _evidence(self, pixels: Array) -> float:
        sums = self._summands[pixels].sum(axis=0).astype(np.float64)
        count = sums[COUNT]
        total = sums[COLOR : COLOR + 3]
        scatter = (sums[COLOR_SQUARED : COLOR_SQUARED + 3] - total * total / count) / COLOR_UNIT**2
        l, a, b = logarithm(1 + scatter / (2 * EVIDENCE_SHAPE * self._priors.color_std))  # noqa: E741
        return float(-1.5 * logarithm(count) - (EVIDENCE_SHAPE + count / 2) * (l + a + b))

    def _merge(self, direction: tuple[int, int]) -> None:
        labels = self._labels
        beside = _shifted(self._labels, direction, -1)
        winner_for = {}
        for k in np.unique(labels[self._inside]):
            f = beside[(labels == k) & (beside != k)].max(initial=-1)
            if f >= 0:
                own = labels == k
                other = labels == f
                gain = self._evidence(own | other) - self._evidence(own) - self._evidence(other)
                if gain - logarithm(self._priors.alpha) > LEAST_LOG_RATIO:
                    winner_for[f] = k
        for f, k in winner_for.items():
            if f not in winner_for.values():
                labels[labels == k] = f
                self._prior_count[f] += self._prior_count[k]

    def _split(self, dx: int, dy: int) -> None:
        for k in np.unique(self._labels[self._inside]):
            whole = self._labels == k
            u = np.floor(self._x[whole].mean())
            v = np.floor(self._y[whole].mean())
            seed_a = whole & (self._x == u + dx) & (self._y == v + dy)
            seed_b = whole & (self._x == u - dx) & (self._y == v - dy)
            if not (seed_a.any() and seed_b.any()):
                continue
            b = _path_lengths(seed_b, whole) < _path_lengths(seed_a, whole)
            gain = self._evidence(whole & ~b) + self._evidence(b) - self._evidence(whole)
            if gain > LEAST_LOG_RATIO:
                self._labels[b] = len(self._prior_count)
                self._prior_count[k] = max(self._prior_count[k] / 2, 1)
                self._prior_count = np.append(self._prior_count, self._prior_count[k])


def _shifted(image: Array, offset: tuple[int, int], outside: int) -> Array:
    """Return, for each pixel, the value of its neighbour at an (x, y) offset."""
    dx, dy = offset
    height, width = image.shape
    return np.pad(image, 1, constant_values=outside)[1 + dy :, 1 + dx :][:height, :width]


def _path_lengths(seed: Array, region: Array) -> Array:
    lengths = np.full(region.shape, np.inf)
    front = seed
    length = 0
    while front.any():
        lengths[front] = length
        length = length + 1
        beside = [_shifted(front, side, False) for side in (NORTH, EAST, SOUTH, WEST)]
        front = np.any(beside, axis=0) & region & np.isinf(lengths)
    return lengths
