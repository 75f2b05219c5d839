"""Where the pixels of a scan or a map lie in space."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from normscope.formats import Array

Affine = tuple[tuple[float, ...], ...]
TiffTag = tuple[int, int, int, Any]
"""A tag's code, type, count and value."""


@dataclass(frozen=True)
class Geometry:
    """What a file says about the place of its pixels. Most files say nothing.

    Attributes:
        spacing: The distance between neighbours along each axis but the channels'.
        affine: The 4 x 4 matrix that takes an index of the array to a place in the patient: to
            the right, the front and the top, as in NIfTI. A flat image has a third index of 0.
        space: NIfTI's code for the space that `affine` leads to; 1 is the scanner's.
        unit: The unit of `affine`, by NIfTI's name for it.
        map_tags: The tags that put a GeoTIFF on the map.
    """

    spacing: tuple[float, ...] | None = None
    affine: Affine | None = None
    space: int = 1
    unit: str = "mm"
    map_tags: tuple[TiffTag, ...] = ()

    @classmethod
    def of_affine(cls, affine: Array, rank: int, **more: Any) -> "Geometry":
        """Return the geometry of `rank` axes, with the spacing that an affine implies."""
        lengths = np.linalg.norm(affine[:3, :rank], axis=0)
        if not (np.isfinite(affine).all() and lengths.all()):
            return cls()
        return cls(tuple(float(f"{each:.6g}") for each in lengths), _frozen(affine), **more)

    def of_slice(self, number: int) -> "Geometry":
        """Return the geometry of one slice along the first axis of a volume."""
        if self.spacing is None or len(self.spacing) != 3:
            return self
        if self.affine is None:
            return replace(self, spacing=self.spacing[1:])
        through, down, across, origin = np.transpose(self.affine)
        moved = np.transpose([down, across, through, origin + number * through])
        return replace(self, spacing=self.spacing[1:], affine=_frozen(moved))

    def contradicts(self, other: "Geometry") -> bool:
        """Return whether both give an affine, and the two differ by more than rounding."""
        if self.affine is None or other.affine is None:
            return False
        rank = min(len(self.spacing or ()), len(other.spacing or ()))
        own, theirs = (np.array(each.affine)[:3, [*range(rank), 3]] for each in (self, other))
        return not np.allclose(own, theirs, atol=0.01 * min(self.spacing or [1]))


def _frozen(matrix: Array) -> Affine:
    return tuple(map(tuple, matrix.tolist()))
