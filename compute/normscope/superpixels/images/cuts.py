"""Flat cuts through a volume, turned as people expect to see them. An image is its own cut."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from normscope.files.geometry import Geometry
from normscope.formats import Array

VoxelIndex = tuple[int, ...]
_ANATOMICAL = "Axial", "Coronal", "Sagittal"


@dataclass(frozen=True)
class Cut:
    """The plane of two axes through the voxel `at`.

    Attributes:
        down: The axis that runs down the picture.
        across: The axis that runs across it.
        flipped: The axes whose indices fall in that direction.
        aspect: The height of a voxel over its width.
        name: What the plane is called, if it is one of a volume's three.
        sides: A letter for the patient's side at the left and at the right edge, if that is known.
    """

    shape: VoxelIndex
    at: VoxelIndex
    down: int = 0
    across: int = 1
    flipped: tuple[int, ...] = ()
    aspect: float = 1.0
    name: str = ""
    sides: str = ""

    @classmethod
    def all_through(
        cls, shape: VoxelIndex, at: VoxelIndex | None, geometry: Geometry
    ) -> list["Cut"]:
        """Return a volume's three cuts through a voxel or its middle; or an image's one."""
        at = at if at and _is_within(at, shape) else tuple(length // 2 for length in shape)
        if len(shape) == 2:
            return [cls(shape, (0, 0))]
        (top, front, side), flipped = _anatomical_axes(geometry)
        spacing = geometry.spacing or (1.0, 1.0, 1.0)
        planes = (top, front, side), (front, top, side), (side, top, front)
        cuts = []
        for name, (normal, down, across) in zip(_ANATOMICAL, planes, strict=True):
            kind = f"{name} slice" if geometry.is_in_patient else f"Axis {normal}, slice"
            title = f"{kind} {at[normal]} of 0 to {shape[normal] - 1}"
            aspect = spacing[down] / spacing[across]
            sides = ("RL" if across == side else "AP") if geometry.is_in_patient else ""
            cuts.append(cls(shape, at, down, across, flipped, aspect, title, sides))
        return cuts

    @classmethod
    def middle_of(cls, shape: VoxelIndex, geometry: Geometry) -> "Cut":
        return cls.all_through(shape, None, geometry)[0]

    @property
    def plane_shape(self) -> tuple[int, int]:
        return self.shape[self.down], self.shape[self.across]

    def through(self, at: VoxelIndex | None) -> "Cut":
        """Return the parallel cut through another voxel, if that lies in the volume."""
        return replace(self, at=at) if at and _is_within(at, self.shape) else self

    def plane(self, array: Array) -> Array:
        """Return the cut of an array as a view, with any channels last."""
        parts: list[Any] = list(self.at)
        for axis in self.down, self.across:
            parts[axis] = slice(None, None, -1 if axis in self.flipped else 1)
        return array[*parts] if self.down < self.across else array[*parts].swapaxes(0, 1)

    def sampled(self, array: Array, rows: Array, columns: Array, stride: int = 1) -> Array:
        """Return some rows and columns of the cut. The array may hold only every n-th voxel."""
        thinned = replace(self, at=tuple(each // stride for each in self.at), flipped=())
        rows = self._turned(self.down, rows)
        columns = self._turned(self.across, columns)
        return thinned.plane(array).take(rows // stride, axis=0).take(columns // stride, axis=1)

    def index_of(self, x: int, y: int) -> VoxelIndex:
        """Return the voxel at a place of the picture."""
        index = list(self.at)
        index[self.down] = self._turned(self.down, y)
        index[self.across] = self._turned(self.across, x)
        return tuple(index)

    def place_of(self, index: VoxelIndex) -> tuple[int, int]:
        """Return the x and y in the picture that a voxel lies behind."""
        x, y = (self._turned(axis, index[axis]) for axis in (self.across, self.down))
        return x, y

    def moved(self, slices: int) -> VoxelIndex:
        """Return the voxel so many slices on from `at`, but within the volume."""
        normal = 3 - self.down - self.across
        index = list(self.at)
        index[normal] = min(max(index[normal] + slices, 0), self.shape[normal] - 1)
        return tuple(index)

    def _turned(self, axis: int, positions: Any) -> Any:
        return self.shape[axis] - 1 - positions if axis in self.flipped else positions


def _is_within(at: VoxelIndex, shape: VoxelIndex) -> bool:
    return len(at) == len(shape) and all(0 <= i < n for i, n in zip(at, shape, strict=True))


def _anatomical_axes(geometry: Geometry) -> tuple[VoxelIndex, VoxelIndex]:
    """Return the axes that run from head to foot, from front to back and from right to left.

    Also return which of them run the other way in the array. Radiologists look at a patient so.
    Without an affine, the axes stay as they are.
    """
    if geometry.affine is None:
        return (0, 1, 2), ()
    directions = geometry.affine[2::-1, :3]
    directions /= np.linalg.norm(directions, axis=0)
    axes: list[int] = []
    for along in np.abs(directions):
        axes.append(max((axis for axis in range(3) if axis not in axes), key=along.__getitem__))
    return tuple(axes), tuple(axis for row, axis in enumerate(axes) if directions[row, axis] > 0)
