"""One run of BASS: its arrays, and how each step is shared between threads."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from normscope.formats import Array
from normscope.kernels.bass_model import cost_unit, mismatch_price, starting_prior_counts
from normscope.kernels.cpu.bass import parameters, pixel_states, proposals, sweeps
from normscope.kernels.cpu.bass.image import (
    OUTSIDE,
    PaddedImage,
    count_rows,
    mark_interior,
    relabel_rows,
)
from normscope.kernels.cpu.bass.masks import SPAN
from normscope.kernels.cpu.bass.proposals import NOBODY, PART_B, PARTS, UNREACHED
from normscope.kernels.cpu.bass.sweeps import LEAST_BAND, Costs, Wedge
from normscope.kernels.protocol import COUNT, SUMS, BassStep, Priors, Snapshot
from normscope.kernels.threads import run_chunks, run_each, threads_worth

_FIT_COST = 64
"""Fitting a superpixel takes about as long as touching this many values."""


class CpuSegmenter:
    """The `Segmenter` of the CPU.

    Each band of rows has a thread, and its own changes to the sums.
    """

    def __init__(self, colors: Array, labels: Array, count: int, priors: Priors) -> None:
        self._image = _with_margin(colors, labels)
        self._priors = priors
        self._unit = cost_unit(priors.color_std)
        self._parts = np.zeros_like(self._image.states)
        height = len(labels)
        bands = max(1, min(threads_worth(labels.size), height // LEAST_BAND))
        self._seams = [height * band // bands for band in range(bands + 1)]
        self._changes = np.zeros((bands, count, SUMS), np.int64)
        self._sums = np.zeros((count, SUMS), np.int64)
        self._terms = np.zeros((count, parameters.TERMS), np.int64)
        self._prior_count = starting_prior_counts(labels, count)
        self._costs_with = _costs_with(priors, self._image.stride)
        self._in_bands(lambda band, *rows: count_rows(self._image, self._changes[band], *rows))
        self._in_bands(lambda _, *rows: mark_interior(self._image, *rows))

    def run(self, steps: Sequence[BassStep]) -> None:
        for step in steps:
            self._update()
            match step:
                case BassStep.SWEEP:
                    self._sweep()
                case BassStep.MERGE_DOWN:
                    self._merge(self._image.stride)
                case BassStep.MERGE_LEFT:
                    self._merge(-1)
                case BassStep.SPLIT_X:
                    self._split((1, 0))
                case BassStep.SPLIT_Y:
                    self._split((0, 2))

    def snapshot(self) -> Snapshot:
        self._update()
        image = self._image
        labels = image.labels.reshape(-1, image.stride)[1 : image.height + 1, 1 : image.width + 1]
        return Snapshot(labels.copy(), self._sums.copy(), self._prior_count.copy())

    def _in_bands(self, task: Callable[[int, int, int], object]) -> None:
        run_each(lambda band: task(band, *self._seams[band : band + 2]), len(self._changes))

    def _update(self) -> None:
        arguments = self._changes, self._sums, self._prior_count, self._unit, self._terms
        run_chunks(lambda *span: parameters.update(*arguments, *span), len(self._sums), _FIT_COST)

    def _sweep(self) -> None:
        image = self._image
        costs = self._costs_with(self._terms)

        def sweep(band: int, wedge: Wedge) -> None:
            columns = np.empty(image.stride + SPAN, np.int32)
            margins = np.empty(image.stride, np.int64)
            sweeps.sweep_wedge(image, costs, self._changes[band], wedge, columns, margins)

        def sweep_band(band: int, top: int, bottom: int) -> None:
            sweep(band, Wedge(top, bottom, int(top > 0), -int(bottom < image.height)))

        self._in_bands(sweep_band)
        seams = self._seams[1:-1]
        run_each(lambda i: sweep(i, Wedge(seams[i], seams[i], -1, 1)), len(seams))

    def _merge(self, offset: int) -> None:
        count = len(self._sums)
        seen = np.full((len(self._changes), count), NOBODY)
        self._in_bands(
            lambda i, *rows: proposals.find_partners(self._image, offset, seen[i], *rows)
        )
        winners = np.full(count, NOBODY)
        scratch = np.empty(SUMS, np.int64)
        proposals.find_winners(self._sums, seen.max(axis=0), self._priors, winners, scratch)
        stays = winners != NOBODY
        stays[winners[stays]] = False
        hosts = np.flatnonzero(stays)
        self._prior_count[hosts] += self._prior_count[winners[hosts]]
        self._relabel(winners[hosts], slice(None), hosts[:, None])

    def _split(self, reach: tuple[int, int]) -> None:
        image = self._image
        count = len(self._sums)
        largest = self._sums[:, COUNT].max()
        accepted = np.zeros(count, bool)
        self._parts.fill(UNREACHED)
        arguments = image, self._sums, reach, self._priors.color_std, self._parts, accepted

        def task(first: int, last: int) -> None:
            queue = np.empty(largest, np.int64)
            halves = np.empty((2, SUMS), np.int64)
            proposals.try_splits(*arguments, queue, halves, first, last)

        run_chunks(task, count, image.labels.size // count)
        parents = np.flatnonzero(accepted)
        self._prior_count[parents] = np.maximum(self._prior_count[parents] / 2, 1)
        self._prior_count = np.append(self._prior_count, self._prior_count[parents])
        self._changes, self._sums, self._terms = (
            _with_more_rows(table, parents.size)
            for table in (self._changes, self._sums, self._terms)
        )
        self._relabel(parents, PART_B, count + np.arange(parents.size))

    def _relabel(self, labels: Array, parts: int | slice, new_labels: Array) -> None:
        if labels.size == 0:
            return
        targets = np.arange(len(self._sums)).repeat(PARTS).reshape(-1, PARTS)
        targets[labels, parts] = new_labels

        def task(band: int, top: int, bottom: int) -> None:
            relabel_rows(self._image, self._changes[band], self._parts, targets, top, bottom)

        self._in_bands(task)
        self._in_bands(lambda _, *rows: mark_interior(self._image, *rows))


def _costs_with(priors: Priors, stride: int) -> Callable[[Array], Costs]:
    """Return a function from the terms, which every split replaces, to the whole `Costs`."""
    price = mismatch_price(priors.color_std, priors.beta)
    sides = pixel_states.side_offsets(stride)
    rivals, leads = pixel_states.rivals_and_leads(stride)
    handicaps = leads * price << parameters.COST_SHIFT
    return lambda terms: Costs(terms, price, sides, rivals, handicaps)


def _with_margin(colors: Array, labels: Array) -> PaddedImage:
    height, width = labels.shape
    shape = height + 2 + math.ceil(SPAN / (width + 2)), width + 2
    inside = np.s_[1 : height + 1, 1 : width + 1]
    all_labels = np.full(shape, OUTSIDE, np.int32)
    all_colors = np.zeros((*shape, 3), np.int16)
    all_labels[inside] = labels
    all_colors[inside] = colors
    states = np.full(all_labels.size, pixel_states.STALE, np.uint8)
    return PaddedImage(
        all_labels.reshape(-1), all_colors.reshape(-1, 3), states, width, height, shape[1]
    )


def _with_more_rows(table: Array, count: int) -> Array:
    more = np.zeros_like(table, shape=(*table.shape[:-2], count, table.shape[-1]))
    return np.concatenate([table, more], axis=-2)
