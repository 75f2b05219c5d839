"""The exact moments of sets that are rows, and those of kernels that count the wrong values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.normalization.operators import Operator

_VECTOR_WIDTHS = [2**power for power in range(1, 13)]


class Miscount(NamedTuple):
    """How a kernel gets the moments of a set wrong, by leaving out a tail or taking in padding.

    Attributes:
        counted: How many values it sees.
        mean_over: What it divides their sum by.
        zeros: How many zeros it counts as deviations from the mean.
        squares_over: What it divides the sum of the squared deviations by.
    """

    counted: int
    mean_over: int
    zeros: int
    squares_over: int

    @classmethod
    def none(cls, n: int) -> "Miscount":
        """Return the way to count a set of n values rightly."""
        return cls(n, n, 0, n)


def miscounts(n: int) -> Iterator[Miscount]:
    """Return the usual ways to miscount a set of n values, the plainest first."""
    padded = {-(-n // width) * width for width in _VECTOR_WIDTHS} | {1 << (n - 1).bit_length()}
    cut = {n // width * width for width in _VECTOR_WIDTHS} | {n - 1}
    for c in sorted(each for each in padded if n < each <= 8 * n):
        yield from (Miscount(c, c, c - n, c), Miscount(c, c, 0, c), Miscount(c, n, c - n, n))
    for c in sorted((each for each in cut if 1 < each < n), reverse=True):
        yield from (Miscount(c, c, 0, c), Miscount(c, n, 0, n), Miscount(c, n, n - c, n))


def moments_of(x: Array, operator: Operator, miscount: Miscount | None) -> tuple[Array, Array]:
    """Return what the operator subtracts from each row, and its squared divisor before epsilon."""
    if operator.centre == "minimum":
        return x.min(axis=1, keepdims=True), np.ptp(x, axis=1, keepdims=True) ** 2
    n = x.shape[1]
    counted, mean_over, zeros, squares_over = miscount or Miscount.none(n)
    seen = x[:, :counted]
    m = seen.sum(axis=1, keepdims=True) / mean_over if operator.has_mean else np.zeros((len(x), 1))
    squares = sum_of_squares(seen - m) + zeros * m**2
    return m, squares if operator.spread and not operator.spread.is_mean else squares / squares_over


def sum_of_squares(rows: Array) -> Array:
    """Return each row's sum of squares, with shape (rows, 1)."""
    return np.asarray(np.einsum("ij,ij->i", rows, rows)[:, None])
