"""Layer norm and RMS norm in plain fp32, fused: each row is read from memory once.

Adding, subtracting or multiplying two float32 values in float64 and then rounding gives the same
bits as doing it in float32, so only the few operations per row are spelt out in float64.
"""

from typing import NamedTuple

import numpy as np
from numba import uintp

from normscope.backends.cpu.jit import inline, kernel, read_only, subroutine
from normscope.backends.cpu.memory import load_up_to, scratch, store_up_to
from normscope.backends.cpu.rounding import clamped, product
from normscope.backends.cpu.simd import (
    WIDTH,
    Vector,
    load,
    narrowed,
    prefetch,
    sqrt,
    store,
    sum_in_pairs,
    widened,
)
from normscope.backends.protocol import RowNorm
from normscope.backends.threads import run_chunks
from normscope.formats import Array

_AHEAD = 1024
_TOGETHER = 2048
"""Short rows go through each step together, about this many values at a time."""


class Recipe(NamedTuple):
    """A `RowNorm` with empty arrays in place of None."""

    centred: bool
    ddof: int
    block: int
    eps: float
    weight: Array
    bias: Array
    lower: float
    upper: float


class Bench(NamedTuple):
    """Rows of `WIDTH` numbers, one for each row in hand: its blocks' totals, and its tail."""

    totals: Array
    tails: Array


@inline
def _term(x: Vector, centre: Vector, squared: bool) -> Vector:
    return product(x - centre, x - centre) if squared else x


@inline
def _in_pairs(totals: Array) -> Vector:
    span = WIDTH
    while span < totals.size:
        for left in range(0, totals.size - span, 2 * span):
            store(totals, left, load(totals, left) + load(totals, left + span))
        span *= 2
    return load(totals, 0)


@inline
def _stand_up_tails(rows: Array, tails: Array) -> None:
    """Each addition in a tail waits for the one before, so tails are added side by side."""
    body = rows.shape[1] - len(tails)
    for row in range(len(rows)):
        for column in range(len(tails)):
            tails[column, row] = rows[row, uintp(body + column)]


@subroutine
def _add_up(rows: Array, centres: Array, squared: bool, block: int, bench: Bench) -> Vector:
    """The total of each row."""
    (count, n), (totals, tails) = rows.shape, bench
    body, last = n & -WIDTH, (len(totals) - 1) * WIDTH
    store(totals, last, 0.0)
    for row in range(count if body else 0):
        centre = narrowed(centres[row])
        for piece in range(len(totals)):
            lanes = narrowed(0.0)
            for i in range(
                row * n + piece * block, row * n + min((piece + 1) * block, body), WIDTH
            ):
                lanes = lanes + _term(load(rows, i), centre, squared)
            totals[piece, row] = sum_in_pairs(lanes)
    for column in range(len(tails)):
        term = _term(load(tails, column * WIDTH), load_up_to(centres, 0, count), squared)
        store(totals, last, load(totals, last) + term)
    return _in_pairs(totals)


@inline
def _write(rows: Array, means: Array, scales: Array, recipe: Recipe, out: Array) -> None:
    """A vector that reaches into the next row is overwritten when that row's turn comes."""
    count, n = rows.shape
    for row in range(count):
        for column in range(0, n, WIDTH):
            i = row * n + column
            prefetch(rows, i + max(rows.size, _AHEAD))
            prefetch(out, i + _AHEAD)
            z = product(load_up_to(rows, i, rows.size - i) - means[row], narrowed(scales[row]))
            if recipe.weight.size:
                z = z * load(recipe.weight, column)
            if recipe.bias.size:
                z = z + load(recipe.bias, column)
            store_up_to(out, i, clamped(z, recipe.lower, recipe.upper), rows.size - i)


@kernel
def _normalize_rows(
    rows: Array, recipe: Recipe, bench: Bench, out: Array, means: Array, variances: Array
) -> None:
    count, n = rows.shape
    together = max(1, min(WIDTH, _TOGETHER // n))
    for first in range(0, count, together):
        few = slice(first, first + together)
        some, mean = rows[few], means[few]
        _stand_up_tails(some, bench.tails)
        if recipe.centred:
            total = _add_up(some, mean, False, recipe.block, bench)
            store_up_to(mean, 0, widened(total) / n, len(some))
        squares = _add_up(some, mean, True, recipe.block, bench)
        variance = narrowed(widened(squares) / (n - recipe.ddof))
        store_up_to(variances, first, variance, len(some))
        store(bench.totals, 0, widened(1.0) / sqrt(widened(variance + recipe.eps)))
        _write(some, mean, bench.totals[0], recipe, out[few])


def fuses(n: int, _block: int) -> bool:
    """A longer row would leave the cache between passes, and is better shared between threads."""
    return n <= 1 << 17


def _padded(parameter: Array | None) -> Array:
    if parameter is None:
        return np.empty(0, np.float32)
    padded = scratch(parameter.size, np.float32)
    padded[: parameter.size] = parameter.reshape(-1)
    return padded


def normalize_rows(rows: Array, norm: RowNorm) -> tuple[Array, Array, Array]:
    """Output, mean and variance of a float32 matrix."""
    count, n = rows.shape
    out, (means, variances) = np.empty_like(rows), np.zeros((2, count), np.float32)
    block, weight, bias = min(norm.block or n, n), _padded(norm.weight), _padded(norm.bias)
    recipe = Recipe(norm.centred, norm.ddof, block, norm.eps, weight, bias, norm.lower, norm.upper)

    def task(first: int, last: int) -> None:
        bench = Bench(
            *(np.zeros((size, WIDTH), np.float32) for size in (-(-n // block), n % WIDTH))
        )
        few = slice(first, last)
        _normalize_rows(read_only(rows[few]), recipe, bench, out[few], means[few], variances[few])

    run_chunks(task, count, n)
    return out, means, variances
