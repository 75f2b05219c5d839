"""DICOM: one file, or a folder whose files are the slices of one or more series."""

import contextlib
import itertools
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from pydicom.encaps import generate_frames
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import pixel_dtype

from normscope.errors import InputError
from normscope.files import dicom_files
from normscope.files.entry import ONLY, Contents, Entry, ImageTags, rescaled, unreadable
from normscope.files.geometry import Geometry
from normscope.formats import Array
from normscope.running.cancelling import check_cancelled

_TO_NIFTI_AXES = np.diag([-1.0, -1.0, 1.0, 1.0])
"""DICOM counts to the patient's left and back, and NIfTI to the right and front."""
_UNEVEN = 0.1
"""How far a slice may lie from its place on an even grid, as a share of one step."""
_DECODERS: dict[Any, Callable[[bytes], Any]] = {
    pydicom.uid.JPEGLossless: imagecodecs.jpeg_decode,
    pydicom.uid.JPEGLosslessSV1: imagecodecs.jpeg_decode,
    pydicom.uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    pydicom.uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
}
"""Compressions that archives often use, and that pydicom cannot decode without a plugin."""


@dataclass(frozen=True)
class _Frame:
    """One image of a file, which may hold several."""

    path: Path
    header: Any
    number: int

    def value(self, keyword: str, default: Any = None) -> Any:
        """Return a value from the frame's own groups, the shared groups, or the file's top."""
        own = self.header.get("PerFrameFunctionalGroupsSequence", [])[self.number : self.number + 1]
        shared = self.header.get("SharedFunctionalGroupsSequence", [])
        groups = (each.value for group in (*own, *shared) for each in group if each.VR == "SQ")
        found = (each.get(keyword) for each in (*itertools.chain(*groups), self.header))
        return next((each for each in found if each not in (None, "")), default)

    @property
    def position(self) -> Array | None:
        """The place of the first pixel in the patient, in millimetres."""
        found = self.value("ImagePositionPatient")
        if found is None or self.axes is None:
            return None
        offsets = self.value("GridFrameOffsetVector")
        along = offsets[self.number] - offsets[0] if self.number and offsets else 0
        return np.asarray(np.array(found, float) + along * self.axes[2])

    @property
    def axes(self) -> Array | None:
        """Unit vectors down a column, along a row and through the slice, as rows."""
        if (found := self.value("ImageOrientationPatient")) is None:
            return None
        across, down = np.array(found, float).reshape(2, 3)
        return np.array([down, across, np.cross(across, down)])

    @property
    def series(self) -> object:
        """A key that the slices of one volume share. A scout view at another angle has its own."""
        angle = None if self.axes is None else (self.axes.round(2) + 0).tobytes()
        return self.header.get("SeriesInstanceUID"), self.shape, angle

    @property
    def scale(self) -> tuple[float, float]:
        """The slope and the intercept that turn stored numbers into the file's own unit."""
        slope = self.value("RescaleSlope", self.value("DoseGridScaling", 1))
        return float(slope), float(self.value("RescaleIntercept", 0))

    @property
    def shape(self) -> tuple[int, ...]:
        header = self.header
        has_palette = header.PhotometricInterpretation == "PALETTE COLOR"
        channels = 3 if has_palette else header.SamplesPerPixel
        return (header.Rows, header.Columns, channels)[: 2 if channels == 1 else 3]


def contents(path: Path) -> Contents:
    series = _series_in(dicom_files(path) if path.is_dir() else [path])
    if not series:
        raise InputError(
            "it holds no image" if path.is_file() else "it is a folder with no DICOM image"
        )
    if len(series) == 1:
        return {ONLY: _entry(series[0])}
    entries = {}
    for number, frames in enumerate(series, 1):
        name = f"series {number} {frames[0].value('SeriesDescription', '')}".strip()
        try:
            entries[name] = _entry(frames)
        except InputError as error:
            entries[name] = unreadable((len(frames), *frames[0].shape), "", str(error))
    return entries


def has_volume(files: list[Path]) -> bool:
    """Return whether several of these files are slices of one series. Damaged ones are not."""
    seen: set[object] = set()
    for file in files:
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            series = {frame.series for frame in _frames_of(file) if frame.position is not None}
            if seen & series:
                return True
            seen |= series
    return False


def _series_in(files: list[Path]) -> list[list[_Frame]]:
    series = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        for file in files:
            check_cancelled()
            for frame in _frames_of(file):
                series[frame.series].append(frame)
    return list(series.values())


def _frames_of(file: Path) -> list[_Frame]:
    header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    if "Rows" not in header:
        _check_has_no_image(file, header)
        return []
    return [_Frame(file, header, number) for number in range(_frame_count(file, header))]


def _check_has_no_image(file: Path, header: Any) -> None:
    """Refuse a file that should hold an image, so that no series silently loses a slice."""
    kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
    if not kind or "Image Storage" in kind.name:
        raise InputError(f"{file.name} is damaged or cut short: it describes no image")


def _frame_count(file: Path, header: Any) -> int:
    count = int(header.get("NumberOfFrames") or 1)
    if count > file.stat().st_size:
        raise InputError(f"{file.name} is damaged: it claims {count:,} frames")
    return count


def _entry(frames: list[_Frame]) -> Entry:
    first = frames[0]
    frames, geometry = _arranged(frames)
    has_palette = first.header.PhotometricInterpretation == "PALETTE COLOR"
    stored = np.zeros(1, "uint16" if has_palette else pixel_dtype(first.header).name)
    dtype = np.result_type(*{rescaled(stored, *frame.scale).dtype for frame in frames})
    is_stack, is_ct = len(frames) > 1, first.value("Modality") == "CT"
    shape = (len(frames), *first.shape) if is_stack else first.shape
    tags = ImageTags(
        channel_axis=-1 if len(first.shape) == 3 else None,
        is_stack=is_stack,
        geometry=geometry,
        unit="HU" if is_ct and first.value("RescaleType", "HU") == "HU" else "",
    )
    paths = tuple(dict.fromkeys(frame.path for frame in frames))
    read = partial(_read, frames, shape, dtype)
    return Entry(shape, dtype.name, read, other_files=paths if len(paths) > 1 else (), tags=tags)


def _arranged(frames: list[_Frame]) -> tuple[list[_Frame], Geometry]:
    """Return the frames in the order of their places, and the grid that they make."""
    first, axes = frames[0], frames[0].axes
    pixel = first.value("PixelSpacing", first.value("ImagerPixelSpacing", [1, 1]))
    down, across = map(float, pixel)
    thickness = first.value("SpacingBetweenSlices", first.value("SliceThickness", 0))
    depth = abs(float(thickness)) or down
    places = np.array([each for frame in frames if (each := frame.position) is not None])
    is_one_file = len({frame.path for frame in frames}) == 1
    is_film = is_one_file and len(places) > 1 and (places == places[0]).all()
    if axes is None or len(places) < len(frames) or is_film:
        frames = sorted(frames, key=lambda frame: int(frame.value("InstanceNumber", 0)))
        spacing = (depth, down, across)[-min(len(frames) + 1, 3) :]
        return frames, Geometry(spacing if min(spacing) > 0 else None)
    order = np.argsort(places @ axes[2], kind="stable")
    step = _even_step(places[order]) if len(frames) > 1 else depth * axes[2]
    affine = np.eye(4)
    affine[:3] = np.transpose([step, down * axes[0], across * axes[1], places[order[0]]])
    geometry = Geometry.of_affine(_TO_NIFTI_AXES @ affine, 3)
    return [frames[each] for each in order], geometry if len(frames) > 1 else geometry.of_slice(0)


def _even_step(places: Array) -> Array:
    """Return the step from slice to slice, or refuse slices that make no even grid."""
    gaps = np.linalg.norm(np.diff(places, axis=0), axis=1)
    if gaps.min() < 1e-3:
        raise InputError(
            "two of its slices lie at the same place; put each phase or echo in a folder of its own"
        )
    if np.ptp(gaps) > _UNEVEN * gaps.min():
        raise InputError(
            f"its slices are from {gaps.min():.3g} to {gaps.max():.3g} mm apart; "
            "one may be missing, or the series needs resampling"
        )
    return np.asarray((places[-1] - places[0]) / len(gaps))


def _read(frames: list[_Frame], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    values, decoded = np.empty((len(frames), *frames[0].shape), dtype), {}
    for place, frame in enumerate(frames):
        check_cancelled()
        if frame.path not in decoded:
            decoded = {frame.path: _pixels(frame.path).reshape(-1, *frame.shape)}
        values[place] = rescaled(decoded[frame.path][frame.number], *frame.scale)
    return values.reshape(shape)


def _pixels(path: Path) -> Array:
    with warnings.catch_warnings(action="ignore"):
        file = pydicom.dcmread(path, force=True)
        coding = file.file_meta.get("TransferSyntaxUID")
        pixels = _decoded(file, _DECODERS[coding]) if coding in _DECODERS else file.pixel_array
        has_palette = file.PhotometricInterpretation == "PALETTE COLOR"
        return np.asarray(apply_color_lut(pixels, file) if has_palette else pixels)


def _decoded(file: Any, decode: Callable[[bytes], Array]) -> Array:
    """Decode each frame, and give its stored bits their sign."""
    frames = generate_frames(file.PixelData, number_of_frames=int(file.get("NumberOfFrames") or 1))
    spare = file.BitsAllocated - file.BitsStored
    return np.stack([decode(each) for each in frames]).astype(pixel_dtype(file)) << spare >> spare
