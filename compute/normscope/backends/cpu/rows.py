"""Layer norm and RMS norm in plain fp32, fused: each row is read from memory once.

Adding, subtracting or multiplying two float32 values in float64 and then rounding gives the same
bits as doing it in float32, so only the few operations per row are spelt out in float64.
"""

import math
from typing import NamedTuple

import numpy as np

from normscope.backends.cpu.jit import inline, kernel, read_only
from normscope.backends.cpu.memory import load_up_to, store_up_to
from normscope.backends.cpu.rounding import clamped
from normscope.backends.cpu.simd import WIDTH, convert, load, sum_in_pairs
from normscope.backends.protocol import RowNorm
from normscope.backends.threads import run_chunks
from normscope.formats import Array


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


@inline
def _total_of_piece(terms: Array, centre: np.float32, squared: bool) -> np.float32:
    body = terms.size & -WIDTH
    lanes = convert(0.0, terms)
    for i in range(0, body, WIDTH):
        d = load(terms, i) - centre
        lanes = lanes + (d * d if squared else d)
    total = sum_in_pairs(lanes)
    for term in terms[body:]:
        deviation = term - centre
        total += deviation * deviation if squared else deviation
    return total


@inline
def _total(row: Array, centre: np.float32, squared: bool, block: int, totals: Array) -> float:
    for piece in range(totals.size):
        totals[piece] = _total_of_piece(row[piece * block : (piece + 1) * block], centre, squared)
    span = 1
    while span < totals.size:
        for left in range(0, totals.size - span, 2 * span):
            totals[left] += totals[left + span]
        span *= 2
    return np.float64(totals[0])


@inline
def _write_row(row: Array, mean: np.float32, scale: np.float32, recipe: Recipe, out: Array) -> None:
    for i in range(0, row.size, WIDTH):
        count = row.size - i
        z = (load_up_to(row, i, count) - mean) * scale
        if recipe.weight.size:
            z = z * load_up_to(recipe.weight, i, count)
        if recipe.bias.size:
            z = z + load_up_to(recipe.bias, i, count)
        store_up_to(out, i, clamped(z, recipe.lower, recipe.upper), count)


@kernel
def _normalize_rows(
    rows: Array, recipe: Recipe, totals: Array, out: Array, moments: Array, first: int, last: int
) -> None:
    n = rows.shape[1]
    for index in range(first, last):
        row, mean = rows[index], np.float32(0)
        if recipe.centred:
            mean = np.float32(_total(row, mean, False, recipe.block, totals) / n)
        variance = np.float32(_total(row, mean, True, recipe.block, totals) / (n - recipe.ddof))
        scale = np.float32(1 / math.sqrt(np.float64(variance + np.float32(recipe.eps))))
        _write_row(row, mean, scale, recipe, out[index])
        moments[0, index], moments[1, index] = mean, variance


def fuses(n: int, _block: int) -> bool:
    """A longer row would leave the cache between passes, and is better shared between threads."""
    return n <= 1 << 17


def normalize_rows(rows: Array, norm: RowNorm) -> tuple[Array, Array, Array]:
    """Output, mean and variance of a float32 matrix."""
    count, n = rows.shape
    out, moments = np.empty_like(rows), np.empty((2, count), np.float32)
    weight, bias = (
        np.array(() if each is None else each, np.float32).reshape(-1)
        for each in (norm.weight, norm.bias)
    )
    block = min(norm.block or n, n)
    recipe = Recipe(norm.centred, norm.ddof, block, norm.eps, weight, bias, norm.lower, norm.upper)

    def task(first: int, last: int) -> None:
        totals = np.empty(-(-n // block), np.float32)
        _normalize_rows(read_only(rows), recipe, totals, out, moments, first, last)

    run_chunks(task, count, n)
    return out, moments[0], moments[1]
