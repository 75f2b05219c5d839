"""The parameter update, and the evidence that splits and merges compare."""

import math

from normscope.backends.bass_model import EVIDENCE_SHAPE, LN2, LOG_TERMS, PRIOR_WEIGHT, ROOT_HALF
from normscope.backends.cpu.jit import inline, kernel, subroutine
from normscope.backends.protocol import (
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
from normscope.formats import Array

MEAN_COLOR, MEAN_X, MEAN_Y, J_XX, J_XY, J_YY, LOG_DET, TERMS = 0, 3, 4, 5, 6, 7, 8, 9
"""The columns of a superpixel's integer cost terms, and their number."""


@subroutine
def logarithm(x: float) -> float:
    """ln x from + - * / alone, because library logarithms differ between devices."""
    mantissa, exponent = math.frexp(x)
    if mantissa < ROOT_HALF:
        mantissa, exponent = 2 * mantissa, exponent - 1
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for term in range(LOG_TERMS - 1, -1, -1):
        series = series * (ratio * ratio) + 2 / (2 * term + 1)
    return exponent * LN2 + ratio * series


@subroutine
def evidence(sums: Array, color_std: float) -> float:
    """The log evidence that these pixels share one colour."""
    count, spread = float(sums[COUNT]), 0.0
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
    """C_xx, C_xy, C_yy and the determinant."""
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
    count = float(sums[COUNT])
    for channel in range(3):
        terms[MEAN_COLOR + channel] = _nearest(sums[COLOR + channel] / count)
    terms[MEAN_X] = _nearest(16 * (sums[X] / count))
    terms[MEAN_Y] = _nearest(16 * (sums[Y] / count))
    xx, xy, yy, det = _covariance(sums, prior)
    terms[J_XX] = _nearest(256 * unit * (yy / det))
    terms[J_XY] = _nearest(256 * unit * (-xy / det))
    terms[J_YY] = _nearest(256 * unit * (xx / det))
    terms[LOG_DET] = _nearest(unit * logarithm(det))


@inline
def _collect(changes: Array, label: int, sums: Array) -> bool:
    """Move what each band has noted for a superpixel into its sums. Was there anything?"""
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
