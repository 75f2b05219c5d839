"""Where the pixels of a scan or a map lie in space."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from normscope.formats import Array

Matrix = tuple[tuple[float, ...], ...]
SCANNER = 1
"""NIfTI's code for the scanner's own space."""


class NiftiForm(NamedTuple):
    """One of the two places that a NIfTI file gives, which it calls the qform and the sform.

    Attributes:
        affine: The 4 x 4 matrix that takes an index of the array to a place in the patient: to
            the right, the front and the top. A flat image has a third index of 0.
        space: NIfTI's code for the space that the affine leads to; 0 if the file leaves it unset.
    """

    affine: Matrix
    space: int

    @classmethod
    def of(cls, affine: Array, space: int) -> "NiftiForm":
        return cls(tuple(map(tuple, affine.tolist())), space)


class ControlPoint(NamedTuple):
    """A place in an image, counted from its corner, and the same place on the map."""

    row: float
    column: float
    x: float
    y: float
    z: float


@dataclass(frozen=True)
class MapPlace:
    """Where an image lies on the Earth, in any of the three ways that GDAL knows.

    Attributes:
        crs: The coordinate system as well-known text; empty if the file names none.
        transform: The two rows of the matrix that takes a column, a row and 1 to x and y.
        points: Control points, for an image that has no transform.
        camera: A satellite's RPC model, as GDAL's names and values.
    """

    crs: str = ""
    transform: tuple[float, ...] | None = None
    points: tuple[ControlPoint, ...] = ()
    camera: tuple[tuple[str, str], ...] = ()

    def resized(self, height: float, width: float) -> "MapPlace":
        """Return the place of the same area in pixels that are so many times as high and wide."""
        transform = self.transform
        if transform:
            transform = tuple(np.multiply(transform, (width, height, 1) * 2).tolist())
        points = tuple(
            point._replace(row=point.row / height, column=point.column / width)
            for point in self.points
        )
        camera = dict(self.camera)
        if camera:
            for axis, factor in ("LINE", height), ("SAMP", width):
                # An RPC model counts from the middle of the first pixel.
                camera[f"{axis}_OFF"] = repr((float(camera[f"{axis}_OFF"]) + 0.5) / factor - 0.5)
                camera[f"{axis}_SCALE"] = repr(float(camera[f"{axis}_SCALE"]) / factor)
        return MapPlace(self.crs, transform, points, tuple(camera.items()))


@dataclass(frozen=True)
class Geometry:
    """What a file says about the place of its pixels. Most files say nothing.

    Attributes:
        spacing: The distance between neighbours along each axis but the channels'.
        unit: The unit of the spacing and the forms, by NIfTI's name for it.
        forms: A scan's qform and sform. The second has the affine that counts.
        nifti_axes: The axis of the array for each axis of a NIfTI file that lies on the scan voxel
            for voxel. A flat image has a third axis of length 1. Empty if the file is no scan.
        on_map: The place of a map.
    """

    spacing: tuple[float, ...] | None = None
    unit: str = "mm"
    forms: tuple[NiftiForm, ...] = ()
    nifti_axes: tuple[int, ...] = ()
    on_map: MapPlace | None = None

    @classmethod
    def of_scan(
        cls,
        qform: NiftiForm,
        sform: NiftiForm,
        rank: int,
        nifti_axes: tuple[int, ...],
        unit: str = "mm",
    ) -> "Geometry":
        """Return the geometry of `rank` axes, with the spacing that the sform implies."""
        lengths = np.linalg.norm(np.array(sform.affine)[:3, :rank], axis=0)
        spacing = tuple(float(f"{each:.6g}") for each in lengths)
        return cls(spacing, unit, (qform, sform), nifti_axes)

    @property
    def affine(self) -> Array | None:
        """The matrix that takes an index to a place in the patient, if the file gives one."""
        return np.array(self.forms[-1].affine) if self.forms else None

    @property
    def is_in_patient(self) -> bool:
        """Whether the file says where the patient's right, front and top are."""
        return any(form.space for form in self.forms)

    def of_slice(self, number: int) -> "Geometry":
        """Return the geometry of one slice along the first axis of a volume."""
        if self.spacing is None or len(self.spacing) != 3:
            return self
        to_volume = np.array([[0, 0, 1, number], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
        return replace(
            self,
            spacing=self.spacing[1:],
            forms=self._forms_after(to_volume),
            nifti_axes=tuple((axis - 1) % 3 for axis in self.nifti_axes),
        )

    def resized(self, before: tuple[int, ...], after: tuple[int, ...]) -> "Geometry":
        """Return the geometry of a flat image that covers the same area with another shape."""
        height, width = np.divide(before, after).tolist()
        to_before = np.diag([height, width, 1, 1])
        to_before[:2, 3] = (height - 1) / 2, (width - 1) / 2  # An index is a pixel's middle.
        return replace(
            self,
            spacing=self.spacing and (self.spacing[0] * height, self.spacing[1] * width),
            forms=self._forms_after(to_before),
            on_map=self.on_map and self.on_map.resized(height, width),
        )

    def _forms_after(self, to_own_index: Array) -> tuple[NiftiForm, ...]:
        return tuple(NiftiForm.of(form.affine @ to_own_index, form.space) for form in self.forms)
