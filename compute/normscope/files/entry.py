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
        channel_axis: Where the channels are, once any slice of a stack has been taken.
        is_stack: Whether the first axis counts pages, frames or depths.
        has_alpha: Whether the last channel is opacity.
        no_data: The value that marks pixels without a measurement.
        orientation: The EXIF orientation that was applied in reading; 1 turns nothing.
        is_lossy: Whether the compression has changed values, as JPEG's does.
        read_indices: Reads each pixel's place in the palette, if the image has one.
        geometry: Where the pixels lie in space.
        unit: What the values measure, such as HU, if the file says.
    """

    channel_axis: int | None = None
    is_stack: bool = False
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
        left_out: What the file holds besides that was passed over, in words.
        headings: A name for each column, if it is a table that has them.
        other_files: The files besides the named one that hold its values.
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
