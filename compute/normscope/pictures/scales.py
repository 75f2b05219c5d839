"""From values to colours: levels, colour maps and histograms."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from normscope.formats import Array
from normscope.kernels import cpu_backend

NAN_COLOR, INF_COLOR = (225, 29, 46, 255), (140, 8, 30, 255)
"""Red means wrong, so no colour map for values has it."""
SAMPLE_SIZE = 1 << 15
_ERROR_DECADES = 8


@dataclass(frozen=True, eq=False)
class Scale:
    """256 RGBA `colors` for the values from `low` to `high`, or their powers of ten if `log`."""

    low: float
    high: float
    colors: Array
    log: bool = False

    def paint(self, cells: Array) -> Array:
        """Return RGBA for an H x W x 1 or H x W x 3 array."""
        table = np.vstack([self.colors, NAN_COLOR, INF_COLOR]).astype(np.uint8)
        if self.log:
            cells = np.log10(np.maximum(cells, 1e-300))
        return cpu_backend().colorize(cells, float(self.low), float(self.high), table)


@dataclass(frozen=True, eq=False)
class Histogram:
    """The share of the values between each two edges. The end bins hold all that lie beyond."""

    edges: Array
    shares: Array

    @classmethod
    def of(cls, values: Array, low: float, high: float, bins: int = 96) -> "Histogram":
        """Count the finite values."""
        finite = values[np.isfinite(values)].astype(np.float64).clip(low, high)
        places = ((finite - low) * (bins / (high - low))).astype(np.int64).clip(0, bins - 1)
        return cls(
            np.linspace(low, high, bins + 1), np.bincount(places, minlength=bins) / values.size
        )


@functools.lru_cache(4)
def sample_positions(size: int) -> Array:
    """Return every flat position of a small array, or a fixed random choice from a large one."""
    if size <= SAMPLE_SIZE:
        return np.arange(size)
    # Short runs cost fewer cache misses than single values, and cover each colour equally.
    starts = np.sort(np.random.default_rng(0).integers(0, size - 11, SAMPLE_SIZE // 12))
    return np.add.outer(starts, np.arange(12)).ravel()


def levels_of(values: Array, outliers: float = 0.002) -> tuple[float, float]:
    """Round levels that hold all but a few values; about zero if they have both signs."""
    finite = values[np.isfinite(values)].astype(np.float64).clip(-1e300, 1e300)
    if finite.size == 0:
        return -1.0, 1.0
    low, high = map(float, np.quantile(finite, [outliers, 1 - outliers]))
    if low == high:
        low, high = float(finite.min()), float(finite.max())
    if low < 0 < high:
        low, high = -max(-low, high), max(-low, high)
    if high - low <= max(1e-300, 1e-15 * abs(low)):
        margin = max(1.0, abs(low) / 100)
        return low - margin, high + margin
    unit = 10.0 ** math.floor(math.log10(high - low)) / 2
    return math.floor(low / unit) * unit, math.ceil(high / unit) * unit


def error_levels(unit: str, output_levels: tuple[float, float]) -> tuple[float, float]:
    """Return powers of ten that do not depend on the precision, so colours can be compared."""
    if unit == "ulp":
        return -1.0, 5.0
    top = math.floor(math.log10(max(map(abs, output_levels))) + 0.35) if unit == "absolute" else 0
    return float(top - _ERROR_DECADES), float(top)
