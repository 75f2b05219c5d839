"""The checks that a mask or a label image belongs to its image."""

from pathlib import Path
from typing import NamedTuple

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.files.entry import NO_TAGS, ImageTags
from normscope.files.geometry import Geometry

_QUARTER_TURNS = 5, 6, 7, 8
"""The EXIF orientations that swap height and width."""


class Target(NamedTuple):
    """The image that a label image or a mask belongs to."""

    name: str
    shape: tuple[int, ...]
    tags: ImageTags = NO_TAGS
    geometry: Geometry = Geometry()

    def check_orientation(self, other: Path, tags: ImageTags) -> None:
        """Refuse a file that fits the image both as it is stored and as its EXIF tag turns it.

        A scan whose affine differs from the image's is refused too.
        """
        if self.geometry.contradicts(tags.geometry):
            raise InputError(
                f"{other.name} has another affine than {self.name}, so their voxels lie at "
                "different places; resample it onto the image"
            )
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
