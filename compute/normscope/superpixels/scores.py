"""How good a set of superpixels is, by itself and against segmentations that people drew."""

from pathlib import Path

import numpy as np

from normscope import files
from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.formats import Array

RECALL_DISTANCE = 2


def own_scores(labels: Array, image: Array) -> dict[str, float]:
    """Scores that need no ground truth. Labels run from 0 without gaps; the image is H x W x 3."""
    area = np.bincount(labels.ravel())
    return {
        "explained_variation": _explained_variation(labels, image, area),
        "compactness": _compactness(labels, area),
        "contour_density": float(_contour(labels).mean()),
    }


def truth_scores(labels: Array, truths: Array) -> dict[str, float]:
    """Boundary recall, undersegmentation error and ASA, averaged over a stack of segmentations."""
    area, near = np.bincount(labels.ravel()), _widened(_contour(labels))
    each = []
    for truth in truths:
        regions, wanted = int(truth.max()) + 1, _contour(truth)
        pairs, overlap = np.unique(labels.astype(np.int64) * regions + truth, return_counts=True)
        owner = pairs // regions
        leak = np.minimum(overlap, area[owner] - overlap).sum()
        kept = np.maximum.reduceat(overlap, np.flatnonzero(np.diff(owner, prepend=-1))).sum()
        recall = near[wanted].mean() if wanted.any() else 1.0
        each.append((recall, leak / labels.size, kept / labels.size))
    names = "boundary_recall", "undersegmentation_error", "asa"
    return dict(zip(names, map(float, np.mean(each, axis=0)), strict=True))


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
        return [_numbered(truth) for truth in array.reshape(-1, *shape)]
    if array.ndim == 3 and array.shape[:2] == shape and array.shape[2] <= 4:
        regions = np.zeros(shape, np.int64)
        for channel in np.moveaxis(array, 2, 0):
            regions = _numbered(regions * regions.size + _numbered(channel))
        return [regions]
    raise InputError(
        f"{path.name} is {describe_shape(array.shape)}, but the image is {describe_shape(shape)}"
    )


def _numbered(values: Array) -> Array:
    return np.searchsorted(np.unique(values), values)


def _contour(labels: Array) -> Array:
    """The pixels that differ from the next one to the right or below."""
    padded = np.pad(labels, (0, 1), "edge")
    return np.asarray((labels != padded[1:, :-1]) | (labels != padded[:-1, 1:]))


def _widened(marks: Array) -> Array:
    reach, (height, width) = RECALL_DISTANCE, marks.shape
    padded, near = np.pad(marks, reach), np.zeros_like(marks)
    for y, x in np.ndindex(2 * reach + 1, 2 * reach + 1):
        if np.hypot(y - reach, x - reach) <= reach:
            near |= padded[y : y + height, x : x + width]
    return near


def _explained_variation(labels: Array, image: Array, area: Array) -> float:
    between = total = 0.0
    for channel in np.moveaxis(image, 2, 0):
        deviations = (channel - channel.mean()).ravel()
        between += np.sum(np.bincount(labels.ravel(), deviations) ** 2 / area)
        total += np.einsum("i,i", deviations, deviations)
    return float(between / total) if total else 1.0


def _compactness(labels: Array, area: Array) -> float:
    """Each pair of equal neighbours hides two of the four sides that pixels have."""
    perimeter = 4 * area
    for own, other in (labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1]):
        perimeter -= 2 * np.bincount(own[own == other], minlength=area.size)
    return float(np.sum(4 * np.pi * (area / perimeter) ** 2) / labels.size)
