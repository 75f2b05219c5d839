"""What the header of a DICOM file says about each of its images."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from normscope.errors import InputError
from normscope.formats import Array


@dataclass(frozen=True)
class Frame:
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
        through = np.cross(across, down)
        return np.array([down, across, through]) if through.any() else None

    @property
    def pixel_size(self) -> tuple[float, float]:
        """The height and the width of a pixel, in millimetres."""
        height, width = self.value("PixelSpacing", self.value("ImagerPixelSpacing", [1, 1]))
        return float(height), float(width)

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
    def has_palette(self) -> bool:
        return bool(self.header.PhotometricInterpretation == "PALETTE COLOR")

    @property
    def shape(self) -> tuple[int, ...]:
        header = self.header
        channels = 3 if self.has_palette else header.SamplesPerPixel
        return (header.Rows, header.Columns, channels)[: 2 if channels == 1 else 3]


def frames_of(file: Path) -> list[Frame]:
    """Return the images of a file. A report or a directory has none."""
    header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    if "Rows" not in header:
        _check_has_no_image(file, header)
        return []
    return [Frame(file, header, number) for number in range(frame_count(file, header))]


def frame_count(file: Path, header: Any) -> int:
    count = int(header.get("NumberOfFrames") or 1)
    if count > file.stat().st_size:
        raise InputError(f"{file.name} is damaged: it claims {count:,} frames")
    return count


def _check_has_no_image(file: Path, header: Any) -> None:
    """Refuse a file that should hold an image, so that no series silently loses a slice."""
    kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
    if not kind or "Image Storage" in kind.name:
        raise InputError(f"{file.name} is damaged or cut short: it describes no image")
