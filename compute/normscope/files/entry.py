"""What a reader says about a file before it reads any values."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from normscope.errors import InputError
from normscope.files.geometry import Geometry
from normscope.formats import Array

ONLY = ""
"""The name of the array in a file that has no names."""


@dataclass(frozen=True)
class ImageTags:
    """What a file declares about an image, apart from its values. A bare array declares nothing.

    Attributes:
        channel_axis: Where the channels are, counted from the end.
        is_stack: Whether the first axis but the channels' counts pages, frames or depths.
        has_times: Whether that axis counts moments, and each moment is a volume.
        is_negative: Whether the lowest values are shown brightest, as in some radiographs.
        has_alpha: Whether the last channel is opacity.
        no_data: The value that marks pixels without a measurement, unless the entry masks them.
        orientation: The EXIF orientation that was applied in reading; 1 turns nothing.
        is_lossy: Whether the compression has changed values, as JPEG's does.
        read_indices: Reads each pixel's place in the palette, if the image has one.
        geometry: Where the pixels lie in space.
        unit: What the values measure, such as HU, if the file says.
    """

    channel_axis: int | None = None
    is_stack: bool = False
    has_times: bool = False
    is_negative: bool = False
    has_alpha: bool = False
    no_data: float | None = None
    orientation: int = 1
    is_lossy: bool = False
    read_indices: Callable[[], Array] | None = None
    geometry: Geometry = field(default_factory=Geometry)
    unit: str = ""


NO_TAGS = ImageTags()


@dataclass(frozen=True)
class Entry:
    """One array of a file.

    Attributes:
        dtype: The name of the type that it is stored as.
        read: Gives its values: as a masked array, if the file marks some as having no data.
        left_out: What the file holds besides that was passed over, in words.
        headings: A name for each column, if it is a table that has them.
        other_files: The files besides the named one that hold its values or its place.
    """

    shape: tuple[int, ...]
    dtype: str
    read: Callable[[], Array]
    left_out: str = ""
    headings: tuple[str, ...] = ()
    other_files: tuple[Path, ...] = ()
    tags: ImageTags = NO_TAGS


Contents = dict[str, Entry]


def in_memory(array: Array) -> Entry:
    """Return an entry for an array that had to be read to learn its shape."""
    return Entry(array.shape, array.dtype.name, lambda: array)


def unreadable(shape: tuple[int, ...], dtype: str, why: str) -> Entry:
    """Return an entry that can be listed, so that it hides none of the others, but not read."""

    def refuse() -> Array:
        raise InputError(why)

    return Entry(shape, dtype, refuse)


def rescaled(stored: Array, slope: float, intercept: float) -> Array:
    """Return a scan's values in their own unit, as floats unless the scale changes nothing."""
    if (slope, intercept) == (1, 0):
        return stored
    return (stored * np.float64(slope) + intercept).astype(np.result_type(stored, np.float32))


def masked_where(is_missing: Array, values: Array) -> Array:
    """Return values as a masked array if any is missing, and otherwise as they are."""
    if not is_missing.any():
        return values
    return np.ma.array(values, mask=np.broadcast_to(is_missing, values.shape).copy())


@np.errstate(over="ignore")
def no_data_in(values: Array, no_data: float, has_channels: bool) -> Array:
    """Return which values mean no data. Any channels are last.

    Unsigned pixels must have it in every channel, since one channel of a vivid colour is often 0.
    """
    found = np.asarray(values) == no_data
    return found.all(-1, keepdims=True) if has_channels and values.dtype.kind == "u" else found


def with_no_data_masked(values: Array, tags: ImageTags) -> Array:
    """Mask the values that have their file's no-data value, if it declares one."""
    if tags.no_data is None:
        return values
    if math.isnan(tags.no_data):
        return masked_where(np.isnan(values), values)
    has_channels = tags.channel_axis == -1 and values.ndim > 2
    return masked_where(no_data_in(values, tags.no_data, has_channels), values)


def upright(pixels: Array, orientation: int, axis: int = 0) -> Array:
    """Turn an image as its EXIF orientation says. Its rows lie along `axis`."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(axis, axis + 1)
    flips = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}.get(orientation, ())
    return np.ascontiguousarray(np.flip(pixels, tuple(axis + flip for flip in flips)))


def read_text(path: Path, errors: str = "strict") -> str:
    """Read a file of UTF-8, UTF-16 or UTF-32 text, with or without a byte order mark."""
    with path.open("rb") as file:
        return path.read_text(json.detect_encoding(file.read(4)), errors)


def dtype_named(name: str) -> np.dtype[np.generic]:
    """Return a dtype by its NumPy or ml_dtypes name."""
    import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16 and the float8 types)

    return np.dtype(name)


def read_at(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    """Read the row-major values that lie at an offset in a file."""
    count = math.prod(shape)
    _check_within(path, offset, count * dtype.itemsize if min(shape, default=0) >= 0 else -1)
    return np.fromfile(path, dtype, count, offset=offset).reshape(shape)


def bytes_at(path: Path, offset: int, length: int) -> bytes:
    """Read exactly so many bytes from an offset in a file."""
    _check_within(path, offset, length)
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def _check_within(path: Path, offset: int, length: int) -> None:
    if offset < 0 or length < 0:
        raise InputError("it is damaged: a length is negative")
    if (missing := offset + length - path.stat().st_size) > 0:
        raise InputError(f"it is cut short: {missing:,} bytes are missing")
