"""Layer norm and RMS norm in plain fp32, fused: each row is read from memory once."""

from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel, read_only
from normscope.kernels.cpu.memory import (
    AHEAD,
    aligned_like,
    is_streamed,
    load_up_to,
    put_out,
    scratch,
)
from normscope.kernels.cpu.moments import (
    PartialSums,
    deviation_times,
    find_moments,
    find_moments_with_tails,
    partial_sums_for,
    scale_for,
)
from normscope.kernels.cpu.rounding import clamped, product
from normscope.kernels.cpu.simd import WIDTH, Vector, fence, load, narrowed, prefetch, store
from normscope.kernels.cpu.transposing import transpose
from normscope.kernels.protocol import FusedSettings, Rows
from normscope.kernels.threads import run_chunks

_TOGETHER = 4096
"""Short rows go through each step together, about this many values at a time."""


class PaddedRows(NamedTuple):
    """The fields of `Rows`, with a weight and a bias that are empty or padded at their end."""

    recipe: FusedSettings
    values: Array
    weight: Array
    bias: Array
    streamed: bool


@inline
def _write(rows: Array, means: Array, scales: Array, work: PaddedRows, out: Array) -> None:
    """Write the outputs of some rows.

    A vector that reaches into the next row is overwritten when that row's turn comes.
    """
    count, n = rows.shape
    recipe, _, weight, bias, streamed = work
    for row in range(count):
        mean = means[row]
        scale = narrowed(scales[row])
        for column in range(0, n, WIDTH):
            i = row * n + column
            prefetch(rows, i + rows.size)
            z = deviation_times(load_up_to(rows, i, rows.size - i) - mean, scale, mean)
            z = z * load(weight, column) if weight.size else z
            z = z + load(bias, column) if bias.size else z
            put_out(out, i, clamped(z, recipe.lower, recipe.upper), rows.size - i, streamed)


@kernel
def normalize_rows(
    work: PaddedRows, partials: PartialSums, out: Array, moments: Array, first: int, last: int
) -> None:
    together = max(1, min(WIDTH, _TOGETHER // out.shape[1]))
    for top in range(first, last, together):
        few = slice(top, min(top + together, last))
        rows = work.values[few]
        means = moments[0][few]
        variances = moments[1][few]
        find_moments(rows, work.recipe, partials, means, variances)
        store(partials.totals, 0, scale_for(load_up_to(variances, 0, len(rows)), work.recipe))
        _write(rows, means, partials.totals[0], work, out[few])
    fence()


@inline
def _write_columns(columns: Array, means: Vector, scales: Vector, work: PaddedRows) -> None:
    recipe, _, weight, bias, _ = work
    for column in range(len(columns)):
        z = product(load(columns, column * WIDTH) - means, scales)
        z = z * weight[column] if weight.size else z
        z = z + bias[column] if bias.size else z
        store(columns, column * WIDTH, clamped(z, recipe.lower, recipe.upper))


@kernel
def _normalize_short_rows(
    work: PaddedRows,
    partials: PartialSums,
    tile: Array,
    out: Array,
    moments: Array,
    first: int,
    last: int,
) -> None:
    """Normalize rows that are shorter than a vector, side by side in groups of `WIDTH`."""
    n = out.shape[1]
    columns = partials.tails
    for top in range(first * WIDTH, last * WIDTH, WIDTH):
        few = slice(top, top + WIDTH)
        rows = work.values[few]
        means = moments[0][few]
        variances = moments[1][few]
        for i in range(0, rows.size, WIDTH):
            prefetch(rows, i + AHEAD)
            store(tile, i, load_up_to(rows, i, rows.size - i))
        transpose(tile, WIDTH, n, columns)
        find_moments_with_tails(rows, work.recipe, partials, means, variances)
        scales = scale_for(load_up_to(variances, 0, len(rows)), work.recipe)
        _write_columns(columns, load_up_to(means, 0, len(rows)), scales, work)
        transpose(columns, n, WIDTH, tile)
        for i in range(0, rows.size, WIDTH):
            put_out(out, top * n + i, load(tile, i), rows.size - i, work.streamed)
    fence()


def padded(parameter: Array | None) -> Array:
    """Return a weight or a bias with room to read past its end, or an empty array for None."""
    if parameter is None:
        return np.empty(0, np.float32)
    padded = scratch(parameter.size, np.float32)
    padded[: parameter.size] = parameter
    return padded


def normalize(work: Rows) -> tuple[Array, ...]:
    """Normalize rows, and return the output, the mean and the variance."""
    recipe = work.recipe
    count, n = work.values.shape
    out = aligned_like(work.values)
    moments = np.zeros((2, count), np.float32)
    is_short = n < WIDTH
    parameters = padded(work.weight), padded(work.bias)
    group = WIDTH if is_short else 1
    filled = PaddedRows(recipe, read_only(work.values), *parameters, is_streamed(out, group * n))

    def task(first: int, last: int) -> None:
        partials = partial_sums_for(n, recipe.block)
        if is_short:
            tile = scratch(WIDTH * WIDTH, np.float32)
            _normalize_short_rows(filled, partials, tile, out, moments, first, last)
        else:
            normalize_rows(filled, partials, out, moments, first, last)

    run_chunks(task, -(-count // group), group * n)
    return out, moments[0], moments[1]
