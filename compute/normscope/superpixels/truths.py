"""Reading label images: ground truth, and the labels of other programs."""

from pathlib import Path

import numpy as np

from normscope import files
from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.formats import Array
from normscope.superpixels.scores import numbered


def load_truths(path: Path, shape: tuple[int, ...], name: str | None = None) -> Array:
    """Ground truth for an image, as segmentations x H x W with regions numbered from 0.

    The file holds a label image (grey, or a colour for each region), a stack of them, or BSDS's
    cell array, of which every segmentation is taken.
    """
    entries = files.contents(path)
    names = [each for each in entries if each.split("/")[-1] == "Segmentation"]
    if name is not None or not names:
        names = [files.choose(path, entries, name)]
    arrays = (files.read(path, entries[each]) for each in names)
    return np.stack([truth for array in arrays for truth in _as_truths(array, shape[:2], path)])


def _as_truths(array: Array, shape: tuple[int, ...], path: Path) -> list[Array]:
    if array.dtype.kind == "f" and np.any(array % 1 != 0):
        raise InputError(f"{path.name} holds fractions or NaN, so it is not a label image")
    if array.ndim in (2, 3) and array.shape[-2:] == shape:
        return [numbered(truth) for truth in array.reshape(-1, *shape)]
    if array.ndim == 3 and array.shape[:2] == shape and array.shape[2] <= 4:
        regions = np.zeros(shape, np.int64)
        for channel in np.moveaxis(array, 2, 0):
            regions = numbered(regions * regions.size + numbered(channel))
        return [regions]
    raise InputError(
        f"{path.name} is {describe_shape(array.shape)}, but the image is {describe_shape(shape)}"
    )


def load_labels(path: Path, shape: tuple[int, ...]) -> Array:
    """One label image, in which negative labels stay outside."""
    array = files.load(path)
    first, *others = _as_truths(array, shape, path)
    if others:
        raise InputError(f"{path.name} holds {len(others) + 1} label images, not one")
    return np.where(array.reshape(shape) < 0, -1, first) if array.size == first.size else first


def as_mask(mask: Array) -> Array:
    """A mask that was saved in colour is inside wherever it is neither black nor transparent."""
    if mask.ndim != 3 or mask.shape[2] > 4:
        return mask
    if mask.shape[2] % 2:
        return np.asarray(mask.any(-1))
    return mask[..., :-1].any(-1) & (mask[..., -1] != 0)


def mask_steps(shape: tuple[int, ...]) -> list[str]:
    """`as_mask`, as expressions for a script."""
    if len(shape) != 3 or shape[2] > 4:
        return []
    return ["mask.any(-1)" if shape[2] % 2 else "mask[..., :-1].any(-1) & (mask[..., -1] != 0)"]
