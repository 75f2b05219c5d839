"""The CPU's work in NumPy, by the slow twins, so that a first start need not wait for kernels."""

import math
from typing import Any

import numpy as np

from normscope.formats import Array, Format, StageFormats
from normscope.kernels import compiled_backend
from normscope.kernels.protocol import (
    MEAN,
    STEPS,
    Difference,
    LazyOutput,
    Measure,
    Summation,
    Transform,
)
from normscope.normalization import reference as twin
from normscope.normalization.problem import Problem
from normscope.normalization.reference_curves import curved
from normscope.superpixels.methods.reference import ReferenceSegmenter

MOST_VALUES = 1 << 21
_MOST_TURNS = 256


def is_quick(problem: Problem) -> bool:
    """Return whether the twins take less time than the wait.

    Each turn of the lanes is a call of NumPy.
    """
    settings = problem.settings
    n = int(problem.sets.sizes.max())
    block = min(settings.block or n, n)
    turns = block // settings.lanes + min(block, settings.lanes)
    return problem.values.size <= MOST_VALUES and turns <= _MOST_TURNS


class NumpyBackend:
    """A `HostBackend` in NumPy.

    Outputs have the kernels' bits; what has no twin goes to its kernel.
    """

    name = "cpu"
    hardware = "NumPy"
    upload = download = staticmethod(np.asarray)
    segmenter = staticmethod(ReferenceSegmenter)

    def __getattr__(self, name: str) -> Any:
        return getattr(compiled_backend(), name)

    def small_kernel(self, *_: object) -> None:
        """Return None, since the twins have no single kernel for small inputs."""

    fused = small_rows = small_kernel

    def round_values(self, values: Array, number_format: Format) -> Array:
        return number_format.round(values)

    @np.errstate(all="ignore")
    def total(self, values: Array, axes: tuple[int, ...], summation: Summation) -> Array:
        rows, shape = _as_rows(summation.formats.input.round(values), axes)
        return twin.total(rows, summation).reshape(shape)

    @np.errstate(all="ignore")
    def total_squares(
        self, values: Array, axes: tuple[int, ...], summation: Summation, centre: Array | None
    ) -> Array:
        x = summation.formats.input.round(values)
        rows, shape = _as_rows(x if centre is None else x - centre, axes)
        return twin.total_squares(rows, summation).reshape(shape)

    @np.errstate(all="ignore")
    def welford(
        self, values: Array, axes: tuple[int, ...], summation: Summation
    ) -> tuple[Array, Array]:
        rows, shape = _as_rows(summation.formats.input.round(values), axes)
        _, mean, squares = twin.welford(rows, summation)
        return mean.reshape(shape), squares.reshape(shape)

    def extremes(
        self, values: Array, axes: tuple[int, ...], formats: StageFormats
    ) -> tuple[Array, Array]:
        x = formats.input.round(values)
        return x.min(axes, keepdims=True), x.max(axes, keepdims=True)

    @np.errstate(all="ignore")
    def transform(self, values: Array, steps: Transform) -> Array:
        return _activated(_normalized(values, steps), steps).astype(steps.formats.output.dtype)

    @np.errstate(all="ignore")
    def compare(
        self,
        right: LazyOutput,
        output: Array | LazyOutput,
        sets: tuple[int, ...],
        lookup: Array | None,
        keep_error: bool = False,
    ) -> Difference:
        z = _normalized(*right)
        y = self.transform(*output) if isinstance(output, LazyOutput) else output.reshape(z.shape)
        error = y - _activated(z, right.steps)
        kept = error.astype(y.dtype) if keep_error else np.empty(0)
        return Difference(kept, _largest(z, sets, lookup), _largest(error, sets, lookup))

    @np.errstate(all="ignore")
    def shrink(
        self, values: Array, rows: Array, columns: Array, measure: Measure, output: Array | None
    ) -> Array:
        def in_cells(fold: np.ufunc, plane: Array) -> Array:
            lines = fold.reduceat(plane[: rows[-1], : columns[-1]], rows[:-1], 0, np.float64)
            return fold.reduceat(lines, columns[:-1], 1)

        if measure.kind == MEAN:
            totals = in_cells(np.add, np.where(np.isinf(values), np.inf, values)[..., :3])
            return totals * (1 / np.outer(np.diff(rows), np.diff(columns)))[..., None]
        sizes = np.abs(values) if output is None else _sizes(values, output, measure)
        return in_cells(np.maximum, _folded(sizes, [2]))

    @np.errstate(all="ignore")
    def colorize(self, cells: Array, low: float, high: float, table: Array) -> Array:
        levels = ((cells - low) * (255 / (high - low)) + 0.5).clip(0, 255).astype(np.uint8)
        if cells.shape[2] == 1:
            rgba = table.take(levels[..., 0], axis=0)
        else:
            rgba = np.insert(levels, 3, 255, axis=2)
        if not np.isfinite(cells).all():
            total = np.abs(cells).sum(axis=2)
            rgba[np.isnan(total)], rgba[np.isinf(total)] = table[256:]
        return rgba

    def to_lab(self, srgb: Array, linear: Array, matrix: Array, curve: Array) -> Array:
        mixed = matrix @ linear[srgb.reshape(-1, 3).T]
        x, y, z = curve[np.minimum((mixed + 8192) >> 14, 65535)]
        lab = np.stack([116 * y - (512 << 10), 500 * (x - y), 200 * (y - z)], axis=1)
        return ((lab + 512) >> 10).astype(np.int16).reshape(srgb.shape)

    def nearest_cells(
        self, height: int, columns: Array, across: Array, pitch: float, used: Array
    ) -> Array:
        y = np.arange(height)
        rows = (y / pitch).astype(np.int64) + np.array([[0], [1]])
        upper, lower = across[rows & 1] + ((y - pitch * rows) ** 2)[..., None]
        cells = rows[..., None] * used.shape[1] + columns[rows & 1]
        labels = np.where(upper < lower, *cells).astype(np.int32)
        used.put(labels, True)
        return labels

    def close_gaps(self, labels: Array, used: Array) -> None:
        labels[...] = np.append(np.cumsum(used) - 1, -1)[labels]


STAND_IN = NumpyBackend()
"""One for all frames, so that what is cached for a back end serves the next."""


def _as_rows(values: Array, axes: tuple[int, ...]) -> tuple[Array, list[int]]:
    """Return a row for each set, and the shape of one entry for each."""
    shape = [1 if axis in axes else length for axis, length in enumerate(values.shape)]
    return np.moveaxis(values, axes, range(-len(axes), 0)).reshape(math.prod(shape), -1), shape


def _normalized(values: Array, steps: Transform) -> Array:
    def of_set(operand: Array) -> Array:
        return operand if steps.lookup is None or operand.size == 1 else operand.take(steps.lookup)

    scaled = steps.formats.scale.round
    stored = steps.formats.output.round
    z = x = steps.formats.input.round(values)
    if steps.folding:
        assert steps.centre is not None
        assert steps.factor is not None
        operands = of_set(steps.centre), of_set(steps.factor), steps.weight, steps.bias
        return twin.folded(x, *operands, steps.folding, steps.formats.scale)
    if steps.centre is not None:
        z = scaled(z - of_set(steps.centre))
    if steps.factor is not None:
        z = scaled(z / of_set(steps.factor) if steps.divides else z * of_set(steps.factor))
    if steps.skip is not None:
        z = np.where(of_set(steps.skip) > 0, x, z)
    if steps.weight is not None:
        z = scaled((scaled(stored(z)) if steps.round_before_weight else z) * steps.weight)
    return z if steps.bias is None else scaled(z + steps.bias)


def _activated(z: Array, steps: Transform) -> Array:
    stored = steps.formats.output.round
    y = np.minimum(np.maximum(stored(z), steps.lower), steps.upper)
    return stored(curved(y, steps.curve)) if steps.curve else y


def _folded(sizes: Array, axes: list[int]) -> Array:
    """Return maxima along one axis after the other: over several at once NumPy is far slower."""
    for axis in axes:
        sizes = sizes.max(axis, keepdims=True)
    return sizes


def _largest(values: Array, sets: tuple[int, ...], lookup: Array | None) -> Array:
    """Return the largest magnitude of each set; infinity if it has NaN."""
    sizes = np.fmin(np.abs(values), np.inf)
    if lookup is None:
        return _folded(sizes, [axis for axis, length in enumerate(sets) if length == 1])
    largest = np.zeros(sets)
    np.maximum.at(largest.reshape(-1), lookup, sizes)
    return largest


def _sizes(error: Array, output: Array, measure: Measure) -> Array:
    truth = np.abs(output - error.astype(np.float64))
    if measure.kind == STEPS:
        truth = (truth.view(np.int64) & 0x7FF << 52).view(np.float64)
    sizes = np.abs(error) / (truth.clip(measure.low, measure.high) * measure.scale)
    return np.where(np.isinf(error), np.inf, sizes)
