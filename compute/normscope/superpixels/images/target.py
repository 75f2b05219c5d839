"""The checks that a mask or a label image belongs to its image, and the turn that lays it there."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.files.alignment import Turn, is_same_place, turn_between
from normscope.files.entry import NO_TAGS, ImageTags
from normscope.files.geometry import Geometry
from normscope.formats import Array

_QUARTER_TURNS = 5, 6, 7, 8
"""The EXIF orientations that swap height and width."""


class TargetImage(NamedTuple):
    """The image that a label image or a mask belongs to."""

    name: str
    shape: tuple[int, ...]
    tags: ImageTags = NO_TAGS
    geometry: Geometry = Geometry()

    def laid_on(self, other: Path, values: Array, tags: ImageTags) -> Array:
        """Return another file's pixels in the order of the image's."""
        turn = self.turn_of(other, values.shape, tags)
        return turn.applied_to(values) if turn else values

    def turn_of(self, other: Path, shape: tuple[int, ...], tags: ImageTags) -> Turn | None:
        """Return how to lay another file on the image, unless it is to be taken as it is stored.

        A file that lies at another place is refused.
        """
        own = self.geometry
        theirs = tags.geometry
        if (
            own.on_map
            and theirs.on_map
            and not is_same_place(own.on_map, theirs.on_map, self.shape)
        ):
            raise InputError(
                f"{other.name} lies at another place on the map than {self.name}, or has other "
                "pixels; resample it onto the image"
            )
        if theirs.affine is None or len(shape) != len(theirs.spacing or ()):
            return None
        if own.affine is None:
            return self._turn_onto_picture(other, shape, theirs)
        if turn := turn_between(theirs, shape, own, self.shape):
            return turn
        raise InputError(
            f"{other.name} has another affine than {self.name}, so their voxels lie at "
            "different places; resample it onto the image"
        )

    def _turn_onto_picture(
        self, other: Path, shape: tuple[int, ...], scan: Geometry
    ) -> Turn | None:
        """Return how to lay a NIfTI on an image file without a place.

        ITK stores the columns of such an image first, and lays it to the left and the back.
        """
        assert scan.affine is not None
        starts_along_x = np.abs(scan.affine[:3, 0]).argmax() == 0 and scan.nifti_axes[0] == 0
        if self.tags == NO_TAGS or not starts_along_x or shape[::-1] != self.shape:
            return None
        if scan.affine[0, 0] < 0 and scan.affine[1, 1] < 0:
            return Turn.reversing(shape)
        if shape == self.shape:
            raise InputError(
                f"{self.name} has no place in space, and {other.name} fits it with either its rows "
                "or its columns first; save that file as .npy, PNG or TIFF"
            )
        return None

    def check_orientation(self, other: Path, tags: ImageTags) -> None:
        """Refuse a file that fits the image both as it is stored and as its EXIF tag turns it."""
        shape_decides = self.tags.orientation in _QUARTER_TURNS and self.shape[0] != self.shape[1]
        if self.tags.orientation != 1 and tags.orientation == 1 and not shape_decides:
            raise InputError(
                f"{self.name} is turned by its EXIF tag and {other.name} has no such tag, so it "
                "may belong to either view; save both upright"
            )

    def misfit(self, other: Path, shape: tuple[int, ...]) -> InputError:
        """Return the error for a file of another shape."""
        is_turned = self.tags.orientation in _QUARTER_TURNS
        turned = " once its EXIF tag has turned it" if is_turned else ""
        return InputError(
            f"{other.name} is {describe_shape(shape)}, "
            f"but the image is {describe_shape(self.shape)}{turned}"
        )
