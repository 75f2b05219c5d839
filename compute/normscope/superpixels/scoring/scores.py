"""How good a set of superpixels is, by itself and against segmentations that people drew."""

import math
from collections.abc import Iterable
from functools import cached_property
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays import describe_shape, label_array, real_array
from normscope.errors import InputError
from normscope.formats import Array
from normscope.kernels import cpu_backend

RECALL_DISTANCE = 2
OF_TRUTH = "boundary_recall", "undersegmentation_error", "asa"
TITLES = {
    "K": "Superpixels",
    "boundary_recall": "Boundary recall",
    "undersegmentation_error": "Undersegmentation",
    "asa": "ASA",
    "explained_variation": "Explained variation",
    "compactness": "Compactness",
    "contour_density": "Contour density",
    "disconnected": "Disconnected",
    "pieces": "Pieces",
}
Scores = dict[str, float]


def score(labels: ArrayLike, image: ArrayLike, truths: ArrayLike | None = None) -> Scores:
    """Measure the superpixels of any program. Pixels with a negative label count in nothing.

    Args:
        labels: H x W integers.
        image: H x W or H x W x C. `explained_variation` is that of all its channels.
        truths: One segmentation of H x W, or a stack of them, over which scores are averaged.
            Void pixels count in none of those scores: negative ones, and 255 beside small numbers.

    Returns:
        `K`, `explained_variation`, `compactness`, `contour_density`, `disconnected` and `pieces`;
        with truths also `boundary_recall`, `undersegmentation_error` and `asa`. The recall is NaN
        if no truth has a border.

    Raises:
        InputError: The shapes do not agree, or the labels are not integers.

    Example:
        >>> halves = np.repeat([[0, 1]], 4, axis=0)
        >>> ns.score(halves, image=halves, truths=halves)["asa"]
        1.0
    """
    values = real_array(image.data if isinstance(image, np.ma.MaskedArray) else image, "the image")
    if values.ndim not in (2, 3):
        raise InputError(
            f"the image must be H x W or H x W x C, not {describe_shape(values.shape)}"
        )
    regions = _Regions(label_array(labels, values.shape))
    scores: Scores = {"K": len(regions.area)}
    if truths is not None:
        each = [regions.against(truth) for truth in _as_stack(truths, values.shape[:2])]
        scores |= zip(OF_TRUTH, map(mean_of_known, zip(*each, strict=True)), strict=True)
    pieces = regions.pieces()
    return scores | {
        "explained_variation": regions.explained_variation(values),
        "compactness": regions.compactness(),
        "contour_density": float(regions.contour.sum() / len(regions.counted)),
        "disconnected": int(np.sum(pieces > 1)),
        "pieces": int(pieces.sum()),
    }


def mean_of_known(scores: Iterable[float]) -> float:
    """Return the mean of the scores that are not NaN, or NaN if all are."""
    known = [each for each in scores if not math.isnan(each)]
    return fmean(known) if known else math.nan


def void_pixels(truth: Array) -> Array:
    """Return which pixels of a truth belong to no region.

    Void are the negative pixels, and the largest number of 8 or 16 bits where it stands apart from
    at least two class numbers, as in PASCAL VOC. In evenly spread greys, white is a region.
    """
    is_void = truth < 0
    if (top := truth.max()) in (255, 65535):
        gaps = np.diff(np.unique(truth[~is_void]))
        if len(gaps) > 1 and gaps[-1] > 2 * int(gaps[:-1].min()):
            is_void |= truth == top
    return is_void


def numbered(values: Array) -> Array:
    """Return each value's rank among the distinct ones."""
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() <= values.size:
        return (np.cumsum(np.bincount(values.ravel().astype(np.intp)) > 0) - 1).take(
            values.astype(np.intp)
        )
    return np.searchsorted(np.unique(values), values)


def _as_stack(truths: ArrayLike, shape: tuple[int, ...]) -> Array:
    stack = real_array(truths, "the ground truth")
    if stack.ndim not in (2, 3) or stack.shape[-2:] != shape:
        raise InputError(
            f"the ground truth is {describe_shape(stack.shape)}, "
            f"but the image is {describe_shape(shape)}"
        )
    if stack.dtype.kind == "f" and np.any(stack % 1 != 0):
        raise InputError("the ground truth holds fractions or NaN, so it is not a label image")
    return stack.reshape(-1, *shape)


class _Regions:
    """A label image without gaps. `counted` has the labels of the pixels inside, in a row."""

    def __init__(self, labels: Array) -> None:
        self._inside = inside = labels >= 0
        if not inside.any():
            raise InputError("every label is negative, so no pixel is inside")
        self._is_whole = bool(inside.all())
        self.counted = numbered(self._within(labels))
        self._labels = np.full(labels.shape, -1, np.int32)
        self._labels[inside] = self.counted
        self.area, self.contour = np.bincount(self.counted), _contour_of(self._labels, inside)

    def against(self, truth: Array) -> tuple[float, float, float]:
        """Return the scores `OF_TRUTH`. One that this truth cannot decide is NaN."""
        is_known = self._inside & ~void_pixels(truth)
        if not is_known.any():
            return math.nan, math.nan, math.nan
        wanted, labels = _contour_of(truth, is_known), self._labels[is_known].astype(np.intp)
        owner, overlap = _overlaps(labels, numbered(truth[is_known]))
        leak = np.minimum(overlap, np.bincount(labels)[owner] - overlap).sum()
        kept = np.maximum.reduceat(overlap, np.flatnonzero(np.diff(owner, prepend=-1))).sum()
        recall = self._near_contour[wanted].mean() if wanted.any() else math.nan
        return recall, leak / len(labels), kept / len(labels)

    def pieces(self) -> Array:
        """Return how many connected pieces each label has."""
        pieces, count = cpu_backend().pieces(self._labels)
        owners = np.empty(count, np.intp)
        owners[self._within(pieces)] = self.counted
        return np.bincount(owners)

    @np.errstate(all="ignore")
    def explained_variation(self, image: Array) -> float:
        between = total = 0.0
        for channel in np.moveaxis(np.atleast_3d(image), 2, 0):
            deviations = self._within(channel).astype(np.float64)
            deviations -= deviations.mean()
            between += np.sum(np.bincount(self.counted, deviations) ** 2 / self.area)
            total += np.einsum("i,i", deviations, deviations)
        return float(between / total) if total else 1.0

    def compactness(self) -> float:
        """Return the mean compactness, weighted by area.

        Each pair of equal neighbours hides two of the four sides that pixels have.
        """
        perimeter, bins = 4 * self.area, self._labels + 1
        for own, other in (bins[1:], bins[:-1]), (bins[:, 1:], bins[:, :-1]):
            perimeter -= 2 * np.bincount(own[own == other], minlength=len(self.area) + 1)[1:]
        return float(np.sum(4 * np.pi * (self.area / perimeter) ** 2) / len(self.counted))

    def _within(self, plane: Array) -> Array:
        return plane.ravel() if self._is_whole else plane[self._inside]

    @cached_property
    def _near_contour(self) -> Array:
        reach, (height, width) = RECALL_DISTANCE, self.contour.shape
        padded, near = np.pad(self.contour, reach), np.zeros_like(self.contour)
        for y, x in np.ndindex(2 * reach + 1, 2 * reach + 1):
            if np.hypot(y - reach, x - reach) <= reach:
                near |= padded[y : y + height, x : x + width]
        return near


def _contour_of(labels: Array, inside: Array) -> Array:
    """Return the pixels that differ from the next to the right or below, if both are inside."""
    marks = np.zeros(labels.shape, bool)
    marks[:-1] = (labels[:-1] != labels[1:]) & inside[1:]
    marks[:, :-1] |= (labels[:, :-1] != labels[:, 1:]) & inside[:, 1:]
    return marks & inside


def _overlaps(labels: Array, regions: Array) -> tuple[Array, Array]:
    """Return the label and the pixel count of each overlap with a region, in rising order."""
    count = int(regions.max()) + 1
    keys = labels * count + regions
    if keys.max() > 4 * len(keys):
        pairs, overlap = np.unique(keys, return_counts=True)
        return pairs // count, overlap
    table = np.bincount(keys)
    pairs = np.flatnonzero(table)
    return pairs // count, table[pairs]
