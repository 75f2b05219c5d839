"""The parameter update, and the evidence that splits and merges compare."""

import math

from normscope.formats import Array
from normscope.kernels.bass_model import EVIDENCE_SHAPE, LN2, LOG_TERMS, PRIOR_WEIGHT, ROOT_HALF
from normscope.kernels.cpu.jit import inline, kernel, subroutine
from normscope.kernels.protocol import (
    COLOR,
    COLOR_SQUARED,
    COLOR_UNIT,
    COUNT,
    SUMS,
    XX,
    XY,
    YY,
    X,
    Y,
)

ONE, BY_COLOR, BY_X, BY_XX, BY_XY, BY_Y, BY_YY, TERMS = 0, 1, 4, 5, 6, 7, 8, 9
"""The coefficients of a superpixel's cost as a polynomial, and their number."""

COST_SHIFT = 16
"""The polynomial is the cost with this many more bits."""


@inline
def monomials(color: tuple[int, int, int], x: int, y: int) -> tuple[int, ...]:
    """Return the terms of colour and position that the cost's coefficients multiply."""
    return 1, color[0], color[1], color[2], x, x * x, x * y, y, y * y


@subroutine
def logarithm(x: float) -> float:
    """Return ln x from + - * / alone, because library logarithms differ between devices."""
    mantissa, exponent = math.frexp(x)
    if mantissa < ROOT_HALF:
        mantissa = 2 * mantissa
        exponent = exponent - 1
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for term in range(LOG_TERMS - 1, -1, -1):
        series = series * (ratio * ratio) + 2 / (2 * term + 1)
    return exponent * LN2 + ratio * series


@subroutine
def evidence(sums: Array, color_std: float) -> float:
    """Return the log evidence that these pixels share one colour."""
    count = float(sums[COUNT])
    spread = 0.0
    for channel in range(3):
        total = float(sums[COLOR + channel])
        scatter = (sums[COLOR_SQUARED + channel] - total * total / count) / COLOR_UNIT**2
        spread += logarithm(1 + scatter / (2 * EVIDENCE_SHAPE * color_std))
    return -1.5 * logarithm(count) - (EVIDENCE_SHAPE + count / 2) * spread


@inline
def _nearest(value: float) -> int:
    return math.floor(value + 0.5)


@inline
def _covariance(sums: Array, prior: float) -> tuple[float, float, float, float]:
    """Return the fitted covariance of a superpixel: C_xx, C_xy, C_yy and the determinant."""
    count = float(sums[COUNT])
    x, y = sums[X] / count, sums[Y] / count
    weight = count + PRIOR_WEIGHT * prior - 3
    xx = (prior * prior + (sums[XX] - count * x * x)) / weight
    xy = (sums[XY] - count * x * y) / weight
    yy = (prior * prior + (sums[YY] - count * y * y)) / weight
    if xx * yy - xy * xy <= 0:
        xx, yy = xx + 1e-5, yy + 1e-5
    det = xx * yy - xy * xy
    return xx, xy, yy, det if det > 0 else 1e-4


@inline
def _fit(sums: Array, prior: float, unit: float, terms: Array) -> None:
    """Multiply out the cost, before its shift and without the |colour|² that all labels share.

    The integers may wrap round on the way; the polynomial's value is exact all the same.
    """
    count = float(sums[COUNT])
    xx, xy, yy, det = _covariance(sums, prior)
    constant = _nearest(unit * logarithm(det))
    for channel in range(3):
        mean = _nearest(sums[COLOR + channel] / count)
        terms[BY_COLOR + channel] = -2 * mean << COST_SHIFT
        constant += mean * mean
    x = _nearest(16 * (sums[X] / count))
    y = _nearest(16 * (sums[Y] / count))
    j_xx = _nearest(256 * unit * (yy / det))
    j_yy = _nearest(256 * unit * (xx / det))
    j_xy = _nearest(256 * unit * (-xy / det))
    terms[ONE] = (constant << COST_SHIFT) + j_xx * x * x + 2 * j_xy * x * y + j_yy * y * y
    terms[BY_X] = -32 * (j_xx * x + j_xy * y)
    terms[BY_Y] = -32 * (j_xy * x + j_yy * y)
    terms[BY_XX] = 256 * j_xx
    terms[BY_XY] = 512 * j_xy
    terms[BY_YY] = 256 * j_yy


@inline
def _collect(changes: Array, label: int, sums: Array) -> bool:
    """Move each band's changes to a superpixel into its sums. Return whether there were any."""
    noted = 0
    for band in range(len(changes)):
        for column in range(SUMS):
            noted |= changes[band, label, column]
            sums[column] += changes[band, label, column]
            changes[band, label, column] = 0
    return noted != 0


@kernel
def update(
    changes: Array, sums: Array, priors: Array, unit: float, terms: Array, first: int, last: int
) -> None:
    """Fit anew each of these superpixels that has gained or lost a pixel."""
    for label in range(first, last):
        if _collect(changes, label, sums[label]) and sums[label, COUNT]:
            _fit(sums[label], priors[label], unit, terms[label])
