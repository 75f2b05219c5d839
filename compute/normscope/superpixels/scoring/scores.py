"""How good a set of superpixels is, by itself and against segmentations that people drew."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays import describe_shape, label_array, real_array
from normscope.errors import InputError
from normscope.formats import Array
from normscope.kernels import cpu_backend
from normscope.settings import CheckedSettings, setting
from normscope.superpixels.methods.borders import neighbours

TOLERANCE = 2.0
_LARGEST_TOLERANCE = 100
OF_TRUTH = (
    "boundary_recall",
    "boundary_precision",
    "boundary_f_measure",
    "undersegmentation_error",
    "asa",
)
TITLES = {
    "K": "Superpixels",
    "boundary_recall": "Boundary recall",
    "boundary_precision": "Precision",
    "boundary_f_measure": "F-measure",
    "undersegmentation_error": "Undersegmentation",
    "asa": "ASA",
    "explained_variation": "Explained variation",
    "compactness": "Compactness",
    "contour_density": "Contour density",
    "disconnected": "Disconnected",
    "pieces": "Pieces",
}
Scores = dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Matching(CheckedSettings):
    """How superpixels are held against ground truth."""

    tolerance: float = setting(
        TOLERANCE,
        low=0,
        high=_LARGEST_TOLERANCE,
        label="Tolerance",
        help="How far apart, in pixels, a border and a true one may be and still match.",
    )
    ignore: int | None = setting(
        None,
        label="Ignored label",
        help="A label of the ground truth that counts in no score. Where 255 may be void or "
        "white, give 255 for void and -1 for white.",
    )


def score(
    labels: ArrayLike,
    image: ArrayLike,
    truths: ArrayLike | None = None,
    *,
    tolerance: float = TOLERANCE,
    ignore: int | None = None,
) -> Scores:
    """Measure the superpixels of any program. Pixels with a negative label count in nothing.

    Args:
        labels: H x W or D x H x W integers.
        image: The shape of the labels, with or without a last axis of channels.
            `explained_variation` is that of all its channels.
        truths: One segmentation with the shape of the labels, or a stack of them, over which
            scores are averaged. Void pixels count in none of those scores: negative ones, and 255
            beside class numbers.
        tolerance: How far apart, in pixels, a border and a true one may be and still match.
        ignore: A further label of the truths that is void. Where 255 may be void or white, give
            255 for void and -1 for white.

    Returns:
        `K`, `explained_variation`, `compactness`, `contour_density`, `disconnected` and `pieces`;
        with truths also `boundary_recall`, `boundary_precision`, `boundary_f_measure`,
        `undersegmentation_error` and `asa`. A share of borders is NaN where there is no border.

    Raises:
        InputError: The shapes do not agree, the labels are not integers, or 255 is in doubt.
        SettingsError: The tolerance is not from 0 to 100.

    Example:
        >>> halves = np.repeat([[0, 1]], 4, axis=0)
        >>> ns.score(halves, image=halves, truths=halves)["asa"]
        1.0
    """
    matching = Matching(tolerance=tolerance, ignore=ignore)
    values = real_array(image.data if isinstance(image, np.ma.MaskedArray) else image, "the image")
    rank = 3 if (labels := real_array(labels, "labels")).ndim == 3 else 2
    if rank == 2 and values.ndim not in (2, 3):
        raise InputError(
            f"the image must be H x W or H x W x C, not {describe_shape(values.shape)}"
        )
    regions = _Regions(label_array(labels, values.shape, rank), matching)
    scores: Scores = {"K": len(regions.area)}
    if truths is not None:
        each = [regions.against(truth) for truth in _as_stack(truths, labels.shape)]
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


def standard_error(scores: Iterable[float]) -> float:
    """Return the standard error of `mean_of_known`. A single score has none, which is NaN."""
    known = [each for each in scores if not math.isnan(each)]
    return stdev(known) / math.sqrt(len(known)) if len(known) > 1 else math.nan


def void_pixels(
    truth: Array,
    ignore: int | None = None,
    may_be_greys: bool = True,
    name: str = "the ground truth",
) -> Array:
    """Return which pixels of a truth belong to no region.

    Void are the negative pixels, the label `ignore`, and 255 or 65535 where that cannot be white.
    """
    is_void = truth < 0
    if ignore is not None:
        is_void |= truth == ignore
    if (top := truth.max()) not in (255, 65535) or top == ignore:
        return is_void
    others = np.unique(truth[(truth >= 0) & (truth != top)]).astype(np.int64)
    if len(others) < 2 or top - others[-1] <= 2 * np.diff(others).min():
        return is_void  # The top is one of evenly spread greys, or the last of many classes.
    if not may_be_greys or _are_class_numbers(others, int(top)):
        return is_void | (truth == top)
    if ignore is None:
        raise InputError(
            f"in {name}, {top:g} may be void or a white region; give ignore={top:g} or "
            f"--ignore {top:g} if it is void, and -1 if it is a region; or renumber it in the file"
        )
    return is_void


def _are_class_numbers(labels: Array, white: int) -> bool:
    """Return whether labels are so dark, or so alike, that nobody would choose them as greys."""
    return bool(labels[-1] <= white // 10 or np.diff(labels).min() <= white // 64)


def numbered(values: Array) -> Array:
    """Return each value's rank among the distinct ones."""
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() <= values.size:
        indices = values.astype(np.intp)
        return (np.cumsum(np.bincount(indices.ravel()) > 0) - 1).take(indices)
    return np.searchsorted(np.unique(values), values)


def _as_stack(truths: ArrayLike, shape: tuple[int, ...]) -> Array:
    stack = real_array(truths, "the ground truth")
    if stack.ndim > len(shape) + 1 or stack.shape[-len(shape) :] != shape:
        raise InputError(
            f"the ground truth is {describe_shape(stack.shape)}, "
            f"but the image is {describe_shape(shape)}"
        )
    if stack.dtype.kind == "f" and np.any(stack % 1 != 0):
        raise InputError("the ground truth holds fractions or NaN, so it is not a label image")
    return stack.reshape(-1, *shape)


class _Regions:
    """A label image without gaps. `counted` has the labels of the pixels inside, in a row."""

    def __init__(self, labels: Array, matching: Matching) -> None:
        self._matching = matching
        self._inside = inside = labels >= 0
        if not inside.any():
            raise InputError("every label is negative, so no pixel is inside")
        self._is_whole = bool(inside.all())
        self.counted = numbered(self._within(labels))
        self._labels = np.full(labels.shape, -1, np.int32)
        self._labels[inside] = self.counted
        self.area = np.bincount(self.counted)
        self.contour = _contour_of(self._labels, inside)

    def against(self, truth: Array) -> tuple[float, ...]:
        """Return the scores `OF_TRUTH`. One that this truth cannot decide is NaN."""
        is_known = self._inside & ~void_pixels(truth, self._matching.ignore)
        if not is_known.any():
            return (math.nan,) * len(OF_TRUTH)
        wanted = _contour_of(truth, is_known)
        labels = self._labels[is_known].astype(np.intp)
        owner, overlap = _overlaps(labels, numbered(truth[is_known]))
        leak = np.minimum(overlap, np.bincount(labels)[owner] - overlap).sum()
        kept = np.maximum.reduceat(overlap, np.flatnonzero(np.diff(owner, prepend=-1))).sum()
        found = _contour_of(self._labels, is_known)
        recall = _share(self._near_contour[wanted])
        precision = _share(_near(wanted, self._matching.tolerance)[found])
        f_measure = 2 * recall * precision / (recall + precision) if recall and precision else 0.0
        return recall, precision, f_measure, leak / len(labels), kept / len(labels)

    def pieces(self) -> Array:
        """Return how many connected pieces each label has."""
        pieces, count = cpu_backend().pieces(self._labels)
        owners = np.empty(count, np.intp)
        owners[self._within(pieces)] = self.counted
        return np.bincount(owners)

    @np.errstate(all="ignore")
    def explained_variation(self, image: Array) -> float:
        between = total = 0.0
        for channel in np.moveaxis(image.reshape(*self._labels.shape, -1), -1, 0):
            deviations = self._within(channel).astype(np.float64)
            deviations -= deviations.mean()
            between += np.sum(np.bincount(self.counted, deviations) ** 2 / self.area)
            total += np.einsum("i,i", deviations, deviations)
        return float(between / total) if total else 1.0

    def compactness(self) -> float:
        """Return the mean compactness, weighted by area.

        Each pair of equal neighbours hides two of the sides that pixels have. A disc or a ball
        with a smooth surface would have 1.
        """
        surface = 2 * self._labels.ndim * self.area
        for own, other in neighbours(self._labels + 1):
            surface -= 2 * np.bincount(own[own == other], minlength=len(self.area) + 1)[1:]
        factor = 4 * np.pi if self._labels.ndim == 2 else 36 * np.pi
        weighted = factor * (self.area / surface) ** self._labels.ndim
        return float(weighted.sum() / len(self.counted))

    def _within(self, plane: Array) -> Array:
        return plane.ravel() if self._is_whole else plane[self._inside]

    @cached_property
    def _near_contour(self) -> Array:
        return _near(self.contour, self._matching.tolerance)


def _share(flags: Array) -> float:
    return float(flags.mean()) if flags.size else math.nan


def _near(marks: Array, distance: float) -> Array:
    """Return the pixels within a distance of a marked one. Squared distances add up by axis."""
    beyond = math.floor(distance**2) + 1
    squares = np.where(marks, np.uint16(0), np.uint16(beyond))
    for axis in range(marks.ndim):
        nearest = squares.swapaxes(0, axis)
        before = squares.swapaxes(0, axis).copy(order="K")
        for shift in range(1, math.floor(distance) + 1):
            np.minimum(nearest[shift:], before[:-shift] + shift**2, out=nearest[shift:])
            np.minimum(nearest[:-shift], before[shift:] + shift**2, out=nearest[:-shift])
    return squares < beyond


def _contour_of(labels: Array, inside: Array) -> Array:
    """Return the pixels that differ from the next along any axis, if both are inside."""
    marks = np.zeros(labels.shape, bool)
    pairs = zip(neighbours(labels), neighbours(inside), neighbours(marks), strict=True)
    for (own, following), (_, is_following_inside), (own_marks, _) in pairs:
        np.logical_or(own_marks, (own != following) & is_following_inside, out=own_marks)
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
