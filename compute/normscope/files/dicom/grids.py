"""The order of a series' slices, and the grid that they make in the patient."""

import numpy as np

from normscope.errors import InputError
from normscope.files.dicom.frames import Frame
from normscope.files.geometry import SCANNER, Geometry, NiftiForm
from normscope.formats import Array

_TO_NIFTI_AXES = np.diag([-1.0, -1.0, 1.0, 1.0])
"""DICOM counts to the patient's left and back, and NIfTI to the right and front."""
_COLUMNS_FIRST = 2, 1, 0
"""The order in which ITK, and the viewers that are built on it, hold the axes of a series."""
_UNEVEN = 0.1
"""How far a slice may lie from its place on an even grid, as a share of one step."""


def arranged(frames: list[Frame]) -> tuple[list[Frame], Geometry]:
    """Return the frames in the order of their places, and the grid that they make."""
    first = frames[0]
    if not all(np.allclose(frame.pixel_size, first.pixel_size, rtol=1e-3) for frame in frames):
        raise InputError("its slices have pixels of different sizes; the series needs resampling")
    places = np.array([each for frame in frames if (each := frame.position) is not None])
    is_one_file = len({frame.path for frame in frames}) == 1
    is_film = is_one_file and len(places) > 1 and (places == places[0]).all()
    if first.axes is None or len(places) < len(frames) or is_film or min(first.pixel_size) <= 0:
        frames = sorted(frames, key=lambda frame: int(frame.value("InstanceNumber", 0)))
        geometry = _without_place(first)
    else:
        order = np.argsort(places @ first.axes[2], kind="stable")
        frames = [frames[each] for each in order]
        geometry = _in_patient(first, first.axes, places[order])
    return frames, geometry if len(frames) > 1 else geometry.of_slice(0)


def _depth(frame: Frame) -> float:
    thickness = frame.value("SpacingBetweenSlices", frame.value("SliceThickness", 0))
    return abs(float(thickness)) or frame.pixel_size[0]


def _without_place(frame: Frame) -> Geometry:
    spacing = _depth(frame), *frame.pixel_size
    return Geometry(spacing, nifti_axes=_COLUMNS_FIRST) if min(spacing) > 0 else Geometry()


def _in_patient(frame: Frame, axes: Array, places: Array) -> Geometry:
    """Return the grid of slices at these places.

    A tilted gantry shears the grid. The sform has the shear. The qform cannot hold one, so it has
    the upright grid on which ITK reads the series.
    """
    down, across, through = axes
    height, width = frame.pixel_size
    step = _even_step(places) if len(places) > 1 else _depth(frame) * through

    def form(step: Array) -> NiftiForm:
        affine = np.eye(4)
        affine[:3] = np.transpose([step, height * down, width * across, places[0]])
        return NiftiForm.of(_TO_NIFTI_AXES @ affine, SCANNER)

    if abs(step @ through) < 1e-3:
        raise InputError("its slices lie side by side in one plane, so they make no volume")
    return Geometry.of_scan(form(np.linalg.norm(step) * through), form(step), 3, _COLUMNS_FIRST)


def _even_step(places: Array) -> Array:
    """Return the step from slice to slice, or refuse slices that make no even grid."""
    gaps = np.linalg.norm(np.diff(places, axis=0), axis=1)
    if gaps.min() < 1e-3:
        raise InputError(
            "two of its slices lie at the same place; put each phase or echo in a folder of its own"
        )
    step = (places[-1] - places[0]) / len(gaps)
    even = np.linspace(places[0], places[-1], len(places))
    furthest = np.linalg.norm(places - even, axis=1).max()
    if furthest > _UNEVEN * np.linalg.norm(step):
        raise InputError(
            f"its slices are from {gaps.min():.3g} to {gaps.max():.3g} mm apart, and one lies "
            f"{furthest:.3g} mm off an even grid; a slice may be missing, or the series "
            "needs resampling"
        )
    return np.asarray(step)
