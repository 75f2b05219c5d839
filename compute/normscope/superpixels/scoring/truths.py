"""Reading label images: ground truth, and the labels of other programs."""

from pathlib import Path

import numpy as np

from normscope import files
from normscope.errors import InputError
from normscope.files.entry import Entry
from normscope.formats import Array
from normscope.superpixels.images.target import Target
from normscope.superpixels.scoring.scores import numbered, void_pixels


def load_truths(
    path: Path,
    target: Target,
    name: str | None = None,
    max_values: int = files.MAX_VALUES,
    ignore: int | None = None,
) -> Array:
    """Read ground truth as a stack of segmentations, with regions from 0 and void pixels as -1.

    The file holds a label image (grey, with a palette, or a colour for each region), a stack of
    them, or BSDS's cell array, of which every segmentation is taken.
    """
    entries = files.contents(path)
    names = [each for each in entries if each.split("/")[-1] == "Segmentation"]
    if name is not None or not names:
        names = [files.choose(path, entries, name)]
    planes = (p for each in names for p in _planes(path, entries[each], target, max_values))
    truths = np.stack(
        [np.where(void_pixels(plane, ignore), -1, numbered(plane)) for plane in planes]
    )
    target.check_orientation(path, entries[names[0]].tags)
    return truths


def load_labels(path: Path, target: Target, max_values: int = files.MAX_VALUES) -> Array:
    """Read one label image, in which negative labels stay outside."""
    first, *others = _planes(path, entry := files.entry_in(path), target, max_values)
    if entry.tags.no_data is not None:
        first = np.where(first == entry.tags.no_data, -1, first.astype(np.int64))
    if others:
        raise InputError(f"{path.name} holds {len(others) + 1} label images, not one")
    return np.where(first < 0, -1, numbered(first))


def _planes(path: Path, entry: Entry, target: Target, max_values: int) -> list[Array]:
    """Return each label image of an entry as whole numbers in the target's shape."""
    if entry.tags.is_lossy:
        raise InputError(f"{path.name} is compressed with loss, which changes labels; use PNG")
    if entry.tags.read_indices:
        entry = Entry(entry.shape[:2], "uint8", entry.tags.read_indices)
    array, shape = files.read(path, entry, max_values), target.shape
    if array.dtype.kind == "f" and np.any(array % 1 != 0):
        raise InputError(f"{path.name} holds fractions or NaN, so it is not a label image")
    if array.ndim <= len(shape) + 1 and array.shape[-len(shape) :] == shape:
        return list(array.reshape(-1, *shape))
    if array.ndim == 3 and array.shape[:2] == shape and array.shape[2] <= 4:
        return [_regions_of_colors(array)]
    raise target.misfit(path, array.shape)


def _regions_of_colors(picture: Array) -> Array:
    """Give each colour a number. Grey that was saved as colour keeps its values."""
    colors = np.moveaxis(picture, 2, 0)
    varying = [channel for channel in colors if channel.min() < channel.max()]
    if varying and all(np.array_equal(channel, colors[0]) for channel in varying):
        return colors[0]
    regions = np.zeros(colors[0].shape, np.int64)
    for channel in varying:
        regions = numbered(regions * regions.size + numbered(channel))
    return regions
