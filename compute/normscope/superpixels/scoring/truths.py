"""Reading label images: ground truth, and the labels of other programs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from normscope import files
from normscope.errors import InputError
from normscope.files.entry import Entry, with_no_data_masked
from normscope.formats import Array
from normscope.superpixels.images.color import eight_bit
from normscope.superpixels.images.target import TargetImage
from normscope.superpixels.scoring.scores import numbered, void_pixels


def load_truths(
    path: Path,
    target: TargetImage,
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


def load_labels(path: Path, target: TargetImage, max_values: int = files.MAX_VALUES) -> Array:
    """Read one label image, in which negative labels and those without data stay outside."""
    labels = _only(path, _planes(path, files.entry_in(path), target, max_values))
    return np.where(labels < 0, -1, numbered(labels))


def load_label_image(
    path: Path, target: TargetImage, max_values: int, number_colors: Callable[[Array], Array]
) -> Array:
    """Read one label image with its own numbers, and -1 for no data.

    `number_colors` gives the numbers of a picture that has a colour for each region.
    """
    entry = files.entry_in(path)
    planes = _planes(path, entry, target, max_values, number_colors)
    target.check_orientation(path, entry.tags)
    return _only(path, planes)


def _only(path: Path, planes: list["_Plane"]) -> Array:
    if len(planes) > 1:
        raise InputError(f"{path.name} holds {len(planes)} label images, not one")
    return planes[0].labels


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


def _planes(
    path: Path,
    entry: Entry,
    target: TargetImage,
    max_values: int,
    number_colors: Callable[[Array], Array] | None = None,
) -> list[_Plane]:
    """Return each label image of an entry as whole numbers in the target's shape."""
    tags = entry.tags
    shape = target.shape
    if tags.is_lossy:
        raise InputError(f"{path.name} is compressed with loss, which changes labels; use PNG")
    stored = with_no_data_masked(files.read_masked(path, entry, max_values), tags)
    values: Array = np.ma.getdata(stored)
    is_missing: Any = np.ma.getmaskarray(stored)
    may_be_greys = True
    if tags.read_indices:
        indices = files.read(path, Entry(entry.shape[:-1], "uint8", tags.read_indices), max_values)
        may_be_greys = bool((eight_bit(values[..., :3]) == indices[..., None]).all())
        values = indices
        is_missing = is_missing.any(axis=-1)
    if values.dtype.kind == "f" and np.any(values[~is_missing] % 1 != 0):
        raise InputError(f"{path.name} holds fractions or NaN, so it is not a label image")
    values, is_missing = (target.laid_on(path, each, tags) for each in (values, is_missing))
    if values.ndim > len(shape) + 1 or values.shape[-len(shape) :] != shape:
        if not (values.ndim == 3 and values.shape[:2] == shape and values.shape[2] <= 4):
            raise target.misfit(path, values.shape)
        is_missing = is_missing.any(axis=-1)
        values = values[..., 0] if _is_grey(values) else (number_colors or _regions_of)(values)
    if is_missing.any():
        values = np.where(is_missing, -1, values.astype(np.result_type(values, np.int8)))
    return [_Plane(labels, may_be_greys) for labels in values.reshape(-1, *shape)]


def _is_grey(picture: Array) -> bool:
    """Return whether a picture is grey that was saved as colour, perhaps with a constant alpha."""
    first, *others = np.moveaxis(picture, 2, 0)
    if len(others) % 2 and others[-1].min() == others[-1].max():
        others.pop()
    return all(np.array_equal(channel, first) for channel in others)


def _regions_of(picture: Array) -> Array:
    """Give each colour a number. If only the first channel tells them apart, that is its value."""
    colors = np.moveaxis(picture, 2, 0)
    varying = [channel for channel in colors if channel.min() < channel.max()]
    if varying and all(np.array_equal(channel, colors[0]) for channel in varying):
        return colors[0]
    regions = np.zeros(colors[0].shape, np.int64)
    for channel in varying:
        regions = numbered(regions * regions.size + numbered(channel))
    return regions
