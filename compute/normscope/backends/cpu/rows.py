"""Layer norm and RMS norm in plain fp32, fused: each row is read from memory once."""

from typing import NamedTuple

import numpy as np

from normscope.backends.cpu.jit import inline, kernel, read_only
from normscope.backends.cpu.memory import aligned_like, is_streamed, load_up_to, put_out, scratch
from normscope.backends.cpu.moments import (
    PartialSums,
    deviation_times,
    find_moments,
    partial_sums_for,
    scale_for,
)
from normscope.backends.cpu.rounding import clamped
from normscope.backends.cpu.simd import WIDTH, fence, load, narrowed, prefetch, store
from normscope.backends.protocol import Recipe, Rows
from normscope.backends.threads import run_chunks
from normscope.formats import Array

_TOGETHER = 4096
"""Short rows go through each step together, about this many values at a time."""


class Work(NamedTuple):
    """`Rows`, with a weight and a bias that are empty or can be read past their end."""

    recipe: Recipe
    values: Array
    weight: Array
    bias: Array
    streamed: bool


@inline
def _write(rows: Array, means: Array, scales: Array, work: Work, out: Array) -> None:
    """A vector that reaches into the next row is overwritten when that row's turn comes."""
    (count, n), (recipe, _, weight, bias, streamed) = rows.shape, work
    for row in range(count):
        mean, scale = means[row], narrowed(scales[row])
        for column in range(0, n, WIDTH):
            i = row * n + column
            prefetch(rows, i + rows.size)
            z = deviation_times(load_up_to(rows, i, rows.size - i) - mean, scale, mean)
            z = z * load(weight, column) if weight.size else z
            z = z + load(bias, column) if bias.size else z
            put_out(out, i, clamped(z, recipe.lower, recipe.upper), rows.size - i, streamed)


@kernel
def _normalize_rows(
    work: Work, partials: PartialSums, out: Array, moments: Array, first: int, last: int
) -> None:
    together = max(1, min(WIDTH, _TOGETHER // out.shape[1]))
    for top in range(first, last, together):
        few = slice(top, min(top + together, last))
        rows, means, variances = work.values[few], moments[0][few], moments[1][few]
        find_moments(rows, work.recipe, partials, means, variances)
        store(partials.totals, 0, scale_for(load_up_to(variances, 0, len(rows)), work.recipe))
        _write(rows, means, partials.totals[0], work, out[few])
    fence()


def _padded(parameter: Array | None) -> Array:
    if parameter is None:
        return np.empty(0, np.float32)
    padded = scratch(parameter.size, np.float32)
    padded[: parameter.size] = parameter
    return padded


def normalize(work: Rows) -> tuple[Array, ...]:
    """Output, mean and variance."""
    recipe, (count, n) = work.recipe, work.values.shape
    out, moments = aligned_like(work.values), np.zeros((2, count), np.float32)
    streamed = is_streamed(out) and n % WIDTH == 0  # Or a vector would be streamed twice.
    filled = Work(
        recipe, read_only(work.values), _padded(work.weight), _padded(work.bias), streamed
    )

    def task(first: int, last: int) -> None:
        _normalize_rows(filled, partial_sums_for(n, recipe.block), out, moments, first, last)

    run_chunks(task, count, n)
    return out, moments[0], moments[1]
