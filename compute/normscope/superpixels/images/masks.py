"""Masks as people save them: in grey, in colour, with a palette or as a JPEG."""

from pathlib import Path

import numpy as np

from normscope import files
from normscope.errors import InputError
from normscope.files.entry import ImageTags, with_no_data_masked
from normscope.formats import Array
from normscope.superpixels.images.target import TargetImage

NAMED_MASKS = "none", "finite", "alpha"
_MOST_GREY = 0.05
"""The share of a lossy mask's pixels that may be far from both black and white."""


def load_mask(
    path: Path, target: TargetImage | None = None, max_values: int = files.MAX_VALUES
) -> Array:
    """Read a file as an array that is true inside."""
    entry = files.entry_in(path)
    return mask_in(path, files.read_masked(path, entry, max_values), entry.tags, target)


def mask_in(path: Path, stored: Array, tags: ImageTags, target: TargetImage | None) -> Array:
    """Return which pixels of an image are inside, given the values and the tags of a mask's file.

    Pixels for which the mask itself has no data are outside.
    """
    with files.errors_naming(path):
        inside = _inside(np.ma.getdata(stored), tags)
    is_missing = np.ma.getmaskarray(with_no_data_masked(stored, tags))
    inside &= ~is_missing.reshape(*inside.shape, -1).any(axis=-1)
    if target is None:
        return inside
    inside = target.laid_on(path, inside, tags)
    if inside.shape == target.shape:
        target.check_orientation(path, tags)
    return inside


def _inside(values: Array, tags: ImageTags) -> Array:
    if tags.is_stack or tags.geometry.forms:
        return as_mask(values, is_volume=True)
    if tags.read_indices:
        return _of_palette(tags.read_indices(), as_mask(values))
    return _of_lossy(values) if tags.is_lossy else as_mask(values)


def as_mask(values: Array, is_volume: bool = False) -> Array:
    """Return true for each pixel that is neither zero, NaN, black nor transparent."""
    is_set = (values != 0) & ~np.isnan(values)
    if is_volume or values.ndim != 3 or values.shape[2] > 4:
        return is_set
    if values.shape[2] % 2:
        return np.asarray(is_set.any(-1))
    return is_set[..., :-1].any(-1) & is_set[..., -1]


def _of_palette(indices: Array, is_visible: Array) -> Array:
    inside = indices != 0
    if (is_visible & ~inside).any() and (inside & ~is_visible).any():
        raise InputError(
            "its palette gives index 0 a colour and makes another index black, so either may be "
            "outside; save the mask in grey, with 0 outside"
        )
    return inside


def _of_lossy(stored: Array) -> Array:
    """Return which pixels of a lossy mask are inside.

    Compression leaves faint noise around each edge, so inside is what is nearer to white.
    """
    brightness = np.atleast_3d(stored)[..., :3].max(axis=-1)
    shares = brightness / max(float(brightness.max()), 1)
    if brightness.max() < 64 or np.mean(np.abs(shares - 0.5) < 0.25) > _MOST_GREY:
        raise InputError("it is compressed with loss and is not black and white; save it as PNG")
    return shares > 0.5
