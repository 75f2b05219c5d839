"""Turning a large array into a screenful of colours without losing a single NaN."""

import math
from typing import NamedTuple

import numpy as np
from numba import uintp

from normscope.formats import FP64, Array
from normscope.kernels.cpu.jit import inline, kernel, read_only
from normscope.kernels.cpu.memory import Floats, expect, read, scratch, source
from normscope.kernels.cpu.rounding import clamped
from normscope.kernels.cpu.simd import WIDTH, Vector, larger, load, power_of_two, store, where
from normscope.kernels.protocol import ABSOLUTE, MEAN, STEPS, Measure
from normscope.kernels.threads import run_chunks

_LARGEST = FP64.largest


class _Plane(NamedTuple):
    values: Floats
    output: Floats
    width: int
    channels: int


@inline
def _size_of_error(error: Vector, output: Vector, measure: Measure) -> Vector:
    truth = abs(output - error)
    if measure.kind == STEPS:
        truth = power_of_two(truth)
    size = abs(error) / (clamped(truth, measure.low, measure.high) * measure.scale)
    return where(abs(error) > _LARGEST, math.inf, size)


@inline
def _fold_row(plane: _Plane, start: int, length: int, measure: Measure, line: Array) -> None:
    for j in range(0, length, WIDTH):
        expect(plane.values, start + j + 32 * WIDTH)
        value = read(plane.values, start + j, length - j, line)
        so_far = load(line, j)
        if measure.kind == MEAN:
            # Infinities of both signs would add up to a NaN that is not there.
            store(line, j, so_far + where(abs(value) > _LARGEST, math.inf, value))
            continue
        if measure.kind != ABSOLUTE:
            value = _size_of_error(value, read(plane.output, start + j, length - j, line), measure)
        store(line, j, larger(abs(value), so_far))


@inline
def _means(line: Array, columns: Array, channels: int, height: int, out: Array) -> None:
    for cell in range(len(out)):
        first, last = columns[cell], columns[cell + 1]
        share = 1 / (height * (last - first))
        for channel in range(out.shape[1]):
            total = 0.0
            for column in range(first, last):
                total += line[uintp(column * channels + channel)]
            out[cell, channel] = total * share


@inline
def _maxima(line: Array, columns: Array, channels: int, out: Array) -> None:
    """Store the largest magnitude in each cell of a line.

    Magnitudes are ordered as their bits are, with NaN above infinity.
    """
    bits = line.view(np.uint64)
    out_bits = out.view(np.uint64)
    for cell in range(len(out)):
        largest = np.uint64(0)
        for j in range(uintp(columns[cell] * channels), uintp(columns[cell + 1] * channels)):
            largest = max(largest, bits[j])
        out_bits[cell, 0] = largest


@kernel
def _shrink(
    plane: _Plane,
    rows: Array,
    left: int,
    columns: Array,
    measure: Measure,
    line: Array,
    out: Array,
    first: int,
    last: int,
) -> None:
    length = columns[-1] * plane.channels
    for cell in range(first, last):
        for j in range(0, length, WIDTH):
            store(line, j, 0.0)
        for row in range(rows[cell], rows[cell + 1]):
            _fold_row(plane, (row * plane.width + left) * plane.channels, length, measure, line)
        if measure.kind == MEAN:
            _means(line, columns, plane.channels, rows[cell + 1] - rows[cell], out[cell])
        else:
            _maxima(line, columns, plane.channels, out[cell])


def shrink(
    values: Array, rows: Array, columns: Array, measure: Measure, output: Array | None
) -> Array:
    """Implement `HostBackend.shrink`."""
    _, width, channels = values.shape
    shown = min(channels, 3) if measure.kind == MEAN else 1
    out = np.empty((len(rows) - 1, len(columns) - 1, shown))
    plane = _Plane(source(values), source(values if output is None else output), width, channels)
    left = int(columns[0])
    length = int(columns[-1] - columns[0]) * channels

    def task(first: int, last: int) -> None:
        line = scratch(length, np.float64)
        _shrink(plane, rows, left, columns - left, measure, line, out, first, last)

    run_chunks(task, len(out), length * int(rows[-1] - rows[0]) // len(out))
    return out


@inline
def _level(value: float, low: float, high: float) -> int:
    return int(min(max((value - low) * (255 / (high - low)) + 0.5, 0.0), 255.0))


@kernel
def _colorize(cells: Array, low: float, high: float, table: Array, out: Array) -> None:
    for i in range(len(cells)):
        total = 0.0
        for value in cells[i]:
            total += abs(value)
        if not math.isfinite(total):
            out[i] = table[256 if math.isnan(total) else 257]
        elif cells.shape[1] == 1:
            out[i] = table[_level(cells[i, 0], low, high)]
        else:
            red = _level(cells[i, 0], low, high)
            green = _level(cells[i, 1], low, high)
            out[i] = red | green << 8 | _level(cells[i, 2], low, high) << 16 | 255 << 24


def colorize(cells: Array, low: float, high: float, table: Array) -> Array:
    """Implement `HostBackend.colorize`."""
    out = np.empty(cells.shape[:2], "<u4")
    colors = read_only(table.view("<u4").reshape(-1))
    _colorize(cells.reshape(out.size, -1), low, high, colors, out.reshape(-1))
    return out.view(np.uint8).reshape(*out.shape, 4)
