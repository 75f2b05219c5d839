"""Laying the pixels of one file on those of another, by the places that both declare."""

import itertools
from typing import NamedTuple

import numpy as np

from normscope.files.geometry import Geometry, MapPlace
from normscope.formats import Array

ImageShape = tuple[int, ...]
_TOLERANCE = 0.25
"""How far apart, in pixels, two pixels may lie and still be the same."""


class Turn(NamedTuple):
    """The steps from one grid to another. Both count as having three axes.

    Attributes:
        before: The first grid's shape.
        parts: The part of each of its axes that is used, which may run backwards.
        axes: The first grid's axis for each of the second's.
        after: The second grid's own shape.
    """

    before: ImageShape
    parts: tuple[slice, ...]
    axes: ImageShape
    after: ImageShape

    @classmethod
    def reversing(cls, shape: ImageShape) -> "Turn":
        """Return the turn that puts the axes of a shape in the opposite order."""
        axes = (2, 1, 0) if len(shape) == 3 else (1, 0, 2)
        return cls(_padded(shape), (slice(None),) * 3, axes, shape[::-1])

    def applied_to(self, values: Array) -> Array:
        return values.reshape(self.before)[self.parts].transpose(self.axes).reshape(self.after)

    @property
    def changes_nothing(self) -> bool:
        is_forwards = not any(part.step for part in self.parts)
        return is_forwards and self.axes == (0, 1, 2) and self.before == _padded(self.after)

    @property
    def code(self) -> str:
        """The Python that does `applied_to` when it follows an array."""
        parts = ", ".join(_slice_code(part) for part in self.parts)
        return f".reshape{self.before}[{parts}].transpose{self.axes}.reshape{self.after}"


def turn_between(
    source: Geometry, before: ImageShape, target: Geometry, after: ImageShape
) -> Turn | None:
    """Return how one scan's voxels give those of another; None if some have no counterpart.

    Programs differ in which form of a NIfTI they read, so either of the target's may match.
    """
    assert source.affine is not None
    for form in reversed(target.forms):
        to_source = np.linalg.solve(source.affine, form.affine)
        if turn := _turn_of(to_source[:3], _padded(before), after):
            return turn
    return None


def _turn_of(to_source: Array, before: ImageShape, after: ImageShape) -> Turn | None:
    """Return the turn that a 3 x 4 matrix stands for, if it only flips, swaps and cuts."""
    lengths = _padded(after)
    start = np.rint(to_source[:, 3]).astype(int)
    corners = np.array([*itertools.product(*((0, length - 1) for length in lengths), [1])]).T
    for axes in itertools.permutations(range(3)):
        steps = np.zeros((3, 3), int)
        steps[axes, range(3)] = np.where(to_source[axes, range(3)] < 0, -1, 1)
        indices = np.column_stack([steps, start]) @ corners
        is_on_grid = np.abs(indices - to_source @ corners).max() <= _TOLERANCE
        if is_on_grid and indices.min() >= 0 and (indices.max(axis=1) < before).all():
            parts = map(_run, indices[:, 0].tolist(), indices[:, -1].tolist())
            return Turn(before, tuple(parts), axes, after)
    return None


def _run(first: int, last: int) -> slice:
    """Return the slice from one index to another, both included."""
    if first <= last:
        return slice(first, last + 1)
    return slice(first, last - 1 if last else None, -1)


def _slice_code(part: slice) -> str:
    ends = ("" if each is None else str(each) for each in (part.start, part.stop))
    return ":".join(ends) + (f":{part.step}" if part.step else "")


def _padded(shape: ImageShape) -> ImageShape:
    return (*shape, 1)[:3]


def is_same_place(one: MapPlace, other: MapPlace, shape: ImageShape) -> bool:
    """Return whether two maps of this shape cover the same ground, as far as both say."""
    if one.transform is None or other.transform is None:
        pairs = (one.points, other.points), (one.camera, other.camera)
        return all(own == theirs for own, theirs in pairs if own and theirs)
    height, width = shape[-2:]
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    places = np.reshape(other.transform, (2, 3)) @ corners
    if one.crs and other.crs and one.crs != other.crs:
        from normscope.files.maps import reprojected

        places = reprojected(places, other.crs, one.crs)
    to_map = np.reshape(one.transform, (2, 3))
    pixels = np.linalg.pinv(to_map[:, :2]) @ (places - to_map[:, 2:])
    return bool(np.abs(pixels - corners[:2]).max() <= _TOLERANCE)
