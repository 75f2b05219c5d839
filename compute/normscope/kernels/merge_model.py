"""The constants of the method `merge`, shared by its kernels and their twin."""

from typing import NamedTuple

FEATURE_UNIT = 32
"""Features are int16 multiples of one over this."""

SIZE, FEATURES, LIGHT_SQUARED, CENTRE = 0, 1, 5, 6
"""The columns of a region's sums: its size; L, a, b and texture; L²; and x, y and any z."""

FACE_UNIT = 8
"""The length of a border is a whole multiple of one over this."""

SPREAD = 38.0
"""Each pixel pays this times the logarithm of its region's variance of L."""
LEAST_VARIANCE = 10.0
"""This is added to a variance before its logarithm is taken."""
SMALLNESS = 28_000.0
"""A region pays this over its size, which keeps slivers rare."""
PULL = 1.5
"""The weight of a pixel's squared distance from the centres of two regions that look the same."""
LIKENESS = 25.0
"""The pull ends where two regions' variances of L and squared gap in colour add up to this."""
PASS_OVERSHOOT = 3
"""A pass tries as many borders as there are regions, but at most this many for each join to go."""


VOLUME_SMOOTHNESS, VOLUME_COMPACTNESS = 0.25, 15.0
"""Factors on the priors in a volume, where large regions would otherwise swallow all others."""
FACE_PRICE = 0.5
"""In a sweep a voxel's face costs this times the smoothness."""
NOISE_PRICE = 0.004
"""The price of a face rises by this for each unit of the noise's variance."""
HALF_SMOOTHED = 150.0
"""At this variance of the noise, a voxel's colour moves halfway to the mean of its cube."""

Shifts = tuple[int, ...]
"""A 1 for each axis of an image that is halved, and a 0 for each other."""


class MergeWeights(NamedTuple):
    """The prices of the method, and the grid that they apply to.

    Attributes:
        smoothness: The price of a pixel's side on a border, or of a voxel's face in a join.
        compactness: The price of a squared distance between centres.
        steps: The distance between neighbours along x, y and any z. Their product is 1.
        face_price: The price of a voxel's face in a sweep.
    """

    smoothness: float
    compactness: float
    steps: tuple[float, ...] = (1.0, 1.0)
    face_price: float = 0.0

    @property
    def faces(self) -> tuple[int, ...]:
        """The size of the face between two neighbours along each axis, in `FACE_UNIT`s."""
        return tuple(max(round(FACE_UNIT / step), 1) for step in self.steps)


def _may_leave(pattern: int) -> bool:
    """Return whether the marked sides are one group, joined through marked corners."""
    marks = [pattern >> place & 1 for place in range(8)]
    joins = sum(marks[side] and marks[side - 1] and marks[side - 2] for side in range(0, 8, 2))
    return sum(marks[::2]) - joins == 1 and not all(marks[::2])


MAY_LEAVE = tuple(map(_may_leave, range(256)))
"""For each pattern of `RING`: whether a border pixel can leave that label in one piece."""

SUPPORT = tuple((i & 0x55).bit_count() + (i & 0xAA).bit_count() / 2 for i in range(256))
"""For each pattern: its sides, and half its corners."""
