"""Reading label images: ground truth, and the labels of other programs."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from normscope import files
from normscope.errors import InputError
from normscope.files.entry import Entry, with_no_data_masked
from normscope.formats import Array
from normscope.superpixels.images.color import eight_bit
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
    planes = [p for each in names for p in _planes(path, entries[each], target, max_values)]
    target.check_orientation(path, entries[names[0]].tags)
    return np.stack([_regions(plane, ignore, path.name) for plane in planes])


def load_labels(path: Path, target: Target, max_values: int = files.MAX_VALUES) -> Array:
    """Read one label image, in which negative labels and those without data stay outside."""
    first, *others = _planes(path, files.entry_in(path), target, max_values)
    if others:
        raise InputError(f"{path.name} holds {len(others) + 1} label images, not one")
    return np.where(first.labels < 0, -1, numbered(first.labels))


class _Plane(NamedTuple):
    """A label image, with -1 where its file has no data.

    Attributes:
        may_be_greys: Whether its numbers may be greys, which places in a palette are not.
    """

    labels: Array
    may_be_greys: bool


def _regions(plane: _Plane, ignore: int | None, name: str) -> Array:
    is_void = void_pixels(plane.labels, ignore, plane.may_be_greys, name)
    return np.where(is_void, -1, numbered(plane.labels))


def _planes(path: Path, entry: Entry, target: Target, max_values: int) -> list[_Plane]:
    """Return each label image of an entry as whole numbers in the target's shape."""
    tags, shape = entry.tags, target.shape
    if tags.is_lossy:
        raise InputError(f"{path.name} is compressed with loss, which changes labels; use PNG")
    stored = with_no_data_masked(files.read_masked(path, entry, max_values), tags)
    values: Array = np.ma.getdata(stored)
    is_missing: Any = np.ma.getmaskarray(stored)
    may_be_greys = True
    if tags.read_indices:
        indices = files.read(path, Entry(entry.shape[:-1], "uint8", tags.read_indices), max_values)
        may_be_greys = bool((eight_bit(values[..., :3]) == indices[..., None]).all())
        values, is_missing = indices, is_missing.any(axis=-1)
    if values.dtype.kind == "f" and np.any(values[~is_missing] % 1 != 0):
        raise InputError(f"{path.name} holds fractions or NaN, so it is not a label image")
    values, is_missing = (target.laid_on(path, each, tags) for each in (values, is_missing))
    if values.ndim > len(shape) + 1 or values.shape[-len(shape) :] != shape:
        if not (values.ndim == 3 and values.shape[:2] == shape and values.shape[2] <= 4):
            raise target.misfit(path, values.shape)
        values, is_missing = _regions_of_colors(values), is_missing.any(axis=-1)
    if is_missing.any():
        values = np.where(is_missing, -1, values.astype(np.result_type(values, np.int8)))
    return [_Plane(labels, may_be_greys) for labels in values.reshape(-1, *shape)]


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
