"""Weighted straight lines through many groups of points at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from normscope.formats import Array


class LineSums(NamedTuple):
    """The sums that a line fit needs, for each group of points (x, y).

    Attributes:
        size: The sum of the points' weights.
        x: The mean of x.
        y: The mean of y.
        xx: The sum of the squared distances from the mean of x.
        slope: The slope of the best line, which runs through the means.
        least: The sum of the squared residuals that the best line leaves.
    """

    size: Array
    x: Array
    y: Array
    xx: Array
    slope: Array
    least: Array

    @classmethod
    def of(
        cls,
        x: Array,
        y: Array,
        weights: Array,
        total: Callable[[Array], Array],
        spread: Callable[[Array], Array] = np.asarray,
    ) -> "LineSums":
        """Sum up points.

        `total` adds up each group, and `spread` gives each point its group's entry.
        """
        size = total(weights)
        x_mean = _ratio(total(weights * x), size)
        y_mean = _ratio(total(weights * y), size)
        dx, dy = x - spread(x_mean), y - spread(y_mean)
        weighted = weights * dx
        xx = total(weighted * dx)
        slope = _ratio(total(weighted * dy), xx)
        # From the residuals themselves: a difference of sums would lose those of float64.
        return cls(size, x_mean, y_mean, xx, slope, total(weights * (dy - spread(slope) * dx) ** 2))

    @np.errstate(all="ignore")
    def line(self, leeway: Array | float = np.inf) -> tuple[Array, Array, Array]:
        """Return slope, offset and the slope's weight. `leeway` is the offset's variance."""
        held = np.where(self.size > 0, 1 / (1 + self.size * leeway), 1)
        weight = self.xx + held * self.size * self.x**2
        slope = _ratio(self.xx * self.slope + held * self.size * self.x * self.y, weight)
        share = np.where(held < 0.5, 1 - held, np.nan_to_num(held * self.size * leeway))
        return slope, share * (self.y - slope * self.x), weight

    def squares(self, slope: Array, offset: Array) -> Array:
        """Return the sum of squared residuals under these lines."""
        missed = self.y - slope * self.x - offset
        return np.asarray(self.least + self.xx * (slope - self.slope) ** 2 + self.size * missed**2)

    def joined(self, other: "LineSums") -> "LineSums":
        """Return the sums over the points of both groups."""
        size = self.size + other.size
        share = _ratio(other.size, size)
        dx = other.x - self.x
        dy = other.y - self.y
        between = self.size * share * dx
        xx = self.xx + other.xx + between * dx
        slope = _ratio(self.xx * self.slope + other.xx * other.slope + between * dy, xx)
        x, y = self.x + share * dx, self.y + share * dy
        offset = y - slope * x
        least = self.squares(slope, offset) + other.squares(slope, offset)
        return LineSums(size, x, y, xx, slope, least)


def _ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros_like(above), where=below != 0)
