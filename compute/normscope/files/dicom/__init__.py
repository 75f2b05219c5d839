"""DICOM: one file, or a folder whose files are the slices of one or more series."""

import contextlib
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from normscope.errors import InputError
from normscope.files import SUFFIXES, dicom_files, suffix_of
from normscope.files.dicom.frames import Frame, frames_of
from normscope.files.dicom.grids import arranged
from normscope.files.dicom.pixels import dtype_of, read_frames
from normscope.files.entry import ONLY, Contents, Entry, ImageTags, unreadable
from normscope.running.cancelling import check_cancelled
from normscope.running.quiet import ignoring_warnings


@ignoring_warnings()
def contents(path: Path) -> Contents:
    series = _series_in(_slices_in(path) if path.is_dir() else [path])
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


@ignoring_warnings()
def has_volume(files: list[Path]) -> bool:
    """Return whether several of these files are slices of one series. Damaged ones are not."""
    seen: set[object] = set()
    for file in files:
        with contextlib.suppress(Exception):
            series = {frame.series for frame in frames_of(file) if frame.position is not None}
            if seen & series:
                return True
            seen |= series
    return False


@ignoring_warnings()
def holds_no_image(file: Path) -> bool:
    """Return whether a file is a sound report, plan or directory. A damaged file is not."""
    with contextlib.suppress(Exception):
        return not frames_of(file)
    return False


def _slices_in(folder: Path) -> list[Path]:
    """List a folder's DICOM files. Refuse it if another file is named like them, and so is lost."""
    found = dicom_files(folder)
    patterns = {_pattern_of(file) for file in found}
    for other in sorted(set(folder.iterdir()).difference(found)):
        if _pattern_of(other) in patterns and suffix_of(other) not in SUFFIXES and other.is_file():
            raise InputError(
                f"{other.name} is named like a slice, but is empty, damaged or cannot be opened"
            )
    return found


def _pattern_of(file: Path) -> str:
    """Return a file's name with each number, which may be hexadecimal, as 0."""
    return re.sub(r"[\da-fA-F]*\d[\da-fA-F]*|\b[a-fA-F]{4,}\b", "0", file.name)


def _series_in(files: list[Path]) -> list[list[Frame]]:
    series = defaultdict(list)
    for file in files:
        check_cancelled()
        for frame in frames_of(file):
            series[frame.series].append(frame)
    return list(series.values())


def _entry(frames: list[Frame]) -> Entry:
    frames, geometry = arranged(frames)
    first = frames[0]
    dtype = dtype_of(frames)
    is_stack = len(frames) > 1
    is_hounsfield = first.value("Modality") == "CT" and first.value("RescaleType", "HU") == "HU"
    shape = (len(frames), *first.shape) if is_stack else first.shape
    tags = ImageTags(
        channel_axis=-1 if len(first.shape) == 3 else None,
        is_stack=is_stack,
        is_negative=first.header.PhotometricInterpretation == "MONOCHROME1",
        geometry=geometry,
        unit="HU" if is_hounsfield else "",
    )
    paths = tuple(dict.fromkeys(frame.path for frame in frames))
    read = partial(read_frames, frames, shape, dtype)
    return Entry(shape, dtype.name, read, other_files=paths if len(paths) > 1 else (), tags=tags)
