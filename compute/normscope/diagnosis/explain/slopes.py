"""Within a set, the output is a straight line in the input. The slope is one over the divisor."""

from dataclasses import dataclass

import numpy as np

from normscope.diagnosis.explain.least_squares import LineSums
from normscope.diagnosis.explain.moments import moments_of
from normscope.diagnosis.explain.observation import Observation
from normscope.formats import FP32, FP64, Array, Format
from normscope.normalization.operators import Operator


@dataclass(frozen=True, eq=False)
class FittedLines:
    """The line of each set that has enough usable values.

    Attributes:
        spread: The square of the operator's divisor, without epsilon.
        slope_error: The standard error of the slope, relative to it.
        misfit: The mean squared residual, in units of the rounding noise; near 1 if they fit.
        surprise: The negative log likelihood of all residuals and offsets.
    """

    n: int
    mean: Array
    spread: Array
    slope: Array
    slope_error: Array
    misfit: Array
    surprise: float

    @property
    def straight(self) -> bool:
        return self.misfit.size > 0 and bool(np.median(self.misfit) < 6)


def moments_in(sets: Observation, x: Array, operator: Operator) -> tuple[Array, Array]:
    """Return the moments of these sets as they are assumed to be counted, or the given ones."""
    if sets.mean is not None and sets.var is not None:
        return sets.mean[:, :1], sets.var[:, :1]
    return moments_of(x, operator, sets.assumed.miscount)


class ScatterPoints:
    """The outputs of sets that are rows, over their inputs' distance from an operator's centre."""

    def __init__(self, sets: Observation, x: Array, operator: Operator) -> None:
        self._m, self._v = moments_in(sets, x, operator)
        z, noise = sets.before_affine
        usable = np.isfinite(noise)
        d = np.where(usable, x - self._m, 0.0)
        self._rough_slope = np.sqrt(_sum(z * z) / _sum(d * d))
        # Frameworks compute x * slope + shift, whose rounding grows with the distance from zero.
        hardware = FP64 if sets.output_format == FP64 else FP32
        weights = 1 / (noise**2 + hardware.step(self._m * self._rough_slope) ** 2)
        self._sums = LineSums.of(d, z, weights, _sum)
        self._free = _sum(usable) - 1
        self._is_centred = operator.centre is not None
        self._n = x.shape[1]

    def lines(self, inner: Format, slack: float = 1.0) -> FittedLines:
        """Return the lines that cross zero at the centre, give or take `slack` steps of `inner`."""
        m = self._m
        v = self._v
        free = self._free
        sums = self._sums
        leeway = (slack * self._rough_slope * inner.step(np.abs(m) + np.sqrt(v) / 2)) ** 2
        slope, offset, weight = sums.line(leeway if self._is_centred else 0.0)
        squares = sums.squares(slope, offset) + offset**2 / leeway
        surprise = (free + 4) * np.log1p(squares / (free + 4))
        surprise += np.log1p(self._is_centred * leeway * sums.size)
        known = (free > 0) & (slope != 0) & np.isfinite(surprise + slope + v)
        each = m, v, slope, 1 / np.sqrt(weight) / np.abs(slope), squares / free
        m, v, slope, error, misfit = (array[known] for array in each)
        return FittedLines(self._n, m, v, slope, error, misfit, float(surprise[known].sum()) / 2)


def _sum(matrix: Array) -> Array:
    return np.asarray(matrix.sum(axis=1, keepdims=True))
