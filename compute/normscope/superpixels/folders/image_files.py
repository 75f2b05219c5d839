"""From a file to the photo that is segmented, the same for folder runs and for scoring."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from normscope import files
from normscope.errors import InputError
from normscope.formats import Array
from normscope.superpixels.folders.listing import MatchingFiles
from normscope.superpixels.guides.guide import Guide
from normscope.superpixels.images.color import eight_bit
from normscope.superpixels.images.masks import NAMED_MASKS, load_mask
from normscope.superpixels.images.photo import Photo, photo_of, read_photo
from normscope.superpixels.images.selection import Selection, select
from normscope.superpixels.images.target import TargetImage
from normscope.superpixels.settings import Superpixels

MaskArgument = str | os.PathLike[str] | None
"""One of `Selection`'s masks, a file for all images, or a folder with a file for each."""


class OpenedImage(NamedTuple):
    """An image file, opened. `image` has the stored values, and `note` says what was left out."""

    photo: Photo
    image: Array
    note: str
    target: TargetImage


@dataclass(frozen=True)
class Reading:
    """How an image file is read. `name` is that of its array, and `size` a square to resize to."""

    selection: Selection
    mask: Path | None = None
    name: str | None = None
    size: int = 0
    max_values: int = files.MAX_VALUES
    guide: Guide | None = None

    def target_of(self, path: Path) -> TargetImage:
        """Return the shape and the place of an image, without reading its pixels."""
        entry = files.entry_in(path, self.name)
        files.check_size(path, entry, self.max_values)
        blank = np.broadcast_to(np.uint8(0), entry.shape)
        selected = select(blank, replace(self.selection, mask="none", no_data=None), entry.tags)
        return TargetImage(path.name, selected.shape, entry.tags, selected.geometry)

    def open(self, path: Path, settings: Superpixels) -> OpenedImage:
        entry = files.entry_in(path, self.name)
        selected = select(
            files.read_masked(path, entry, self.max_values), self.selection, entry.tags
        )
        target = TargetImage(path.name, selected.shape, entry.tags, selected.geometry)
        if self.mask:
            selected = selected._replace(mask=load_mask(self.mask, target, self.max_values))
        photo = photo_of(selected, settings)
        image = selected.image
        if self.size:
            photo = _resized(photo, self.size)
            image = photo.values
            geometry = target.geometry.resized(target.shape, photo.shape)
            target = target._replace(shape=photo.shape, geometry=geometry)
        photo = self.guide.applied_to(photo) if self.guide else photo
        return OpenedImage(photo, image, files.left_out_of(path, entry), target)


class Readings:
    """The reading of each image of a run, which differ at most in their masks."""

    def __init__(self, reading: Reading, mask: MaskArgument, recursive: bool) -> None:
        self.folder: Path | None = None
        if mask is None or mask in NAMED_MASKS:
            named = replace(reading.selection, mask=mask or "finite")  # type: ignore[arg-type]
            self._reading = replace(reading, selection=named)
        elif not isinstance(mask, str | os.PathLike) or not Path(mask).exists():
            raise InputError(f'mask: {mask} is neither "finite", "alpha", a file nor a folder')
        else:
            self._reading = replace(reading, mask=Path(mask).absolute())
            self.folder = self._reading.mask if Path(mask).is_dir() else None
        self._masks = self.folder and MatchingFiles(self.folder, "mask", recursive, lossy=True)

    def of(self, image: Path, name: Path) -> Reading:
        own = self._masks and self._masks.of(image, name)
        return replace(self._reading, mask=own) if own else self._reading


def _resized(photo: Photo, size: int) -> Photo:
    from PIL import Image

    if photo.is_volume:
        raise InputError("size: a volume cannot be resized")

    def resized(pixels: Array) -> Array:
        picture = Image.fromarray(np.ascontiguousarray(pixels))
        return np.asarray(picture.resize((size, size), Image.Resampling.BILINEAR))

    # A pixel is inside only if nothing from outside is mixed into it.
    inside = None if photo.inside is None else resized(~photo.inside * np.float32(1)) == 0
    small = read_photo(resized(eight_bit(replace(photo, is_negative=False).srgb)), mask=inside)
    return replace(small, warnings=photo.warnings, is_negative=photo.is_negative)
