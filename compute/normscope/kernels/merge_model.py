"""The constants of the method `merge`, shared by its kernels and their twin."""

from typing import NamedTuple

FEATURE_UNIT = 32
"""Features are int16 multiples of one over this."""

SIZE, FEATURES, CENTRE, LIGHT_SQUARED, REGION_SUMS = 0, 1, 5, 7, 8
"""The columns of a region's sums: its size; L, a, b and texture; x and y; and L²."""


SPREAD, LEAST_VARIANCE = 38.0, 10.0
"""Each pixel pays the first times the logarithm of the second plus its region's variance of L."""
SMALLNESS = 28_000.0
"""A region pays this over its size, which keeps slivers rare."""
PULL, LIKENESS = 1.5, 25.0
"""The weight of a pixel's squared distance from the centres of two regions that look the same. It
fades to nothing as their variances of L and the squared gap between their colours reach the second.
"""
PASS_OVERSHOOT = 3
"""A pass tries as many borders as there are regions, but at most this many for each join to go."""


class MergeWeights(NamedTuple):
    """The price of a pixel's side on a border, and that of a squared distance between centres."""

    smoothness: float
    compactness: float


def _may_leave(pattern: int) -> bool:
    """Return whether the marked sides are one group, joined through marked corners."""
    marks = [pattern >> place & 1 for place in range(8)]
    joins = sum(marks[side] and marks[side - 1] and marks[side - 2] for side in range(0, 8, 2))
    return sum(marks[::2]) - joins == 1 and not all(marks[::2])


MAY_LEAVE = tuple(map(_may_leave, range(256)))
"""For each pattern of `RING`: whether a border pixel can leave that label in one piece."""

SUPPORT = tuple((i & 0x55).bit_count() + (i & 0xAA).bit_count() / 2 for i in range(256))
"""For each pattern: its sides, and half its corners."""
