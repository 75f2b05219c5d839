"""Masks as people save them: in grey, in colour, with a palette or as a JPEG."""

from pathlib import Path

import numpy as np

from normscope import files
from normscope.errors import InputError
from normscope.files.entry import NO_TAGS, ImageTags
from normscope.formats import Array

NAMED_MASKS = "none", "finite", "alpha"
_MOST_GREY = 0.05
"""The share of a lossy mask's pixels that may be far from both black and white."""


def load_mask(path: Path, max_values: int = files.MAX_VALUES) -> tuple[Array, ImageTags]:
    """Read a file as an array that is true inside, and return it with the file's tags."""
    entry = files.entry_in(path)
    return mask_in(path, files.read(path, entry, max_values), entry.tags), entry.tags


def mask_in(path: Path, stored: Array, tags: ImageTags = NO_TAGS) -> Array:
    """Return which pixels are inside, given the values and the tags of a mask's file."""
    with files.errors_naming(path):
        if tags.is_stack or tags.geometry.affine is not None:
            return as_mask(stored, is_volume=True)
        if tags.read_indices:
            return _of_palette(tags.read_indices(), as_mask(stored))
        return _of_lossy(stored) if tags.is_lossy else as_mask(stored)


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
