"""Writing files so that each is either whole or not there."""

import contextlib
import csv
import errno
import filecmp
import io
import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.files import suffix_of
from normscope.files.geometry import Geometry
from normscope.files.grid_writers import nifti_bytes, tiff_bytes
from normscope.files.overwriting import check_outputs
from normscope.files.partial_files import partial_in
from normscope.formats import Array
from normscope.running.cancelling import check_cancelled


class _CheckedFile(io.BufferedWriter):
    """A file that hides its descriptor.

    Given one, NumPy writes through C's buffer and misses a full disk.
    """

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")

    def write(self, data: Any) -> int:
        check_cancelled()
        return super().write(data)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path`, or what that links to, if the block succeeds."""
    with _successor_of(path) as temporary, _opened(temporary) as file:
        yield file


@contextlib.contextmanager
def replacing_together(outputs: Mapping[Path, bytes]) -> Iterator[None]:
    """Write all these files under other names. They take their places if the block succeeds."""
    with contextlib.ExitStack() as stack:
        for path, data in outputs.items():
            with _opened(stack.enter_context(_successor_of(path))) as file:
                file.write(data)
        yield


@contextlib.contextmanager
def _successor_of(path: Path) -> Iterator[Path]:
    check_outputs([path])
    target = Path(os.path.realpath(path))
    with _errors_naming(path), partial_in(target.parent) as temporary:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise OSError(errno.EACCES, "it is read-only, or not a plain file")
        yield temporary
        with contextlib.suppress(OSError):
            shutil.copymode(target, temporary)
        temporary.replace(target)


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder that becomes `path` if the block succeeds. Only an empty one is replaced."""
    target = Path(os.path.realpath(path))
    with _errors_naming(path), partial_in(target.parent, is_folder=True) as temporary:
        if target.exists() and any(target.iterdir()):
            raise OSError(errno.EEXIST, "it already holds files; choose a new folder")
        yield temporary
        with contextlib.suppress(FileNotFoundError):
            target.rmdir()
        temporary.rename(target)


def write_companion(wanted: Path, write: Callable[[BinaryIO], object]) -> Path:
    """Write a file that the user did not name, and return its path. No file is ever replaced.

    If other contents have the wanted name, a number is added to it. Equal contents are reused.
    """
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    with _errors_naming(wanted), partial_in(wanted.parent) as temporary:
        with _opened(temporary) as file:
            write(file)
        path = wanted
        while os.path.lexists(path):
            if path.is_file() and filecmp.cmp(path, temporary, shallow=False):
                return path
            path = next(numbered)
        return temporary.rename(path)


@contextlib.contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with _CheckedFile(raw := io.FileIO(path, "w")) as file:
        yield file
        file.flush()
        os.fsync(raw.fileno())  # A network drive reports a full disk only now.


def relative_path(file: Path, folder: Path) -> str:
    """Return how a file that is written in `folder` names another: from there, if it can."""
    if file.is_relative_to(folder):
        return file.relative_to(folder).as_posix()
    try:  # The system follows a link before it goes up, so both folders must be the real ones.
        return Path(os.path.relpath(file.parent.resolve() / file.name, folder.resolve())).as_posix()
    except ValueError:  # On Windows, no relative path leads from one drive to another.
        return str(file)


def write_bytes(path: Path, data: bytes) -> None:
    """Write a whole file."""
    with replacing(path) as file:
        file.write(data)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8."""
    write_bytes(path, text.encode(errors="backslashreplace"))


def save_array(path: Path, array: Array) -> None:
    """Write an array, with every bit, in the format that the suffix names."""
    writer = _writer_for(path)
    with replacing(path) as file:
        writer(file, array)


def encoded(path: Path, array: Array) -> bytes:
    """Return the bytes that `save_array` would write."""
    memory = io.BytesIO()
    _writer_for(path)(memory, array)
    return memory.getvalue()


def encoded_on_grid(
    path: Path, labels: Array, geometry: Geometry, no_data: int | None = None
) -> bytes:
    """Return a label image or volume in the format that a path names.

    A NIfTI or a TIFF also holds where the labels lie, and a GeoTIFF the value that means no data.
    """
    if (suffix := suffix_of(path)) in (".nii", ".nii.gz"):
        return nifti_bytes(labels, geometry, compress=suffix == ".nii.gz")
    if suffix in (".tif", ".tiff"):
        return tiff_bytes(labels, geometry, no_data)
    if suffix not in _WRITERS or (labels.ndim == 3 and suffix != ".npy"):
        flat = ", .png, .csv" if labels.ndim == 2 else ""
        raise InputError(f"cannot write {path.name}: end the name in .npy{flat}, .tif or .nii.gz")
    return encoded(path, labels)


def encoded_together(arrays: Mapping[str, Any]) -> bytes:
    """Return several arrays as the bytes of an .npz file."""
    np.savez(memory := io.BytesIO(), **arrays)
    return memory.getvalue()


def table_text(rows: Iterable[Iterable[object]]) -> str:
    """Return CSV in which no text starts like a formula, which a spreadsheet would run."""

    def inert(cell: object) -> object:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if is_formula else cell

    csv.writer(memory := io.StringIO()).writerows(map(inert, row) for row in rows)
    return memory.getvalue()


def _writer_for(path: Path) -> Callable[[BinaryIO, Array], None]:
    if (writer := _WRITERS.get(path.suffix.lower())) is None:
        raise InputError(f"cannot write {path.name}: end the name in {', '.join(_WRITERS)}")
    return writer


def _tiff(file: BinaryIO, array: Array) -> None:
    import tifffile

    is_color = array.ndim == 3 and array.shape[2] in (3, 4)
    tifffile.imwrite(file, array, photometric="rgb" if is_color else "minisblack")


def _csv(file: BinaryIO, array: Array) -> None:
    """Write a line for each run along the last axis.

    Floats keep a point, or 0,1,2 could be a header.
    """
    digits = "{:.9g}" if array.itemsize <= 4 else "{:.17g}"

    def as_float(value: float) -> str:
        text = digits.format(value)
        return f"{text}.0" if text.lstrip("-").isdigit() else text

    spelt = "{:d}".format if array.dtype.kind in "iub" else as_float
    for row in array.reshape(-1, array.shape[-1] if array.ndim else 1):
        file.write(f"{','.join(map(spelt, row.tolist()))}\n".encode())


def _png(file: BinaryIO, array: Array) -> None:
    """Write a picture in 8 bits, or labels in 16."""
    from PIL import Image

    if array.dtype != np.uint8:
        if array.dtype.kind not in "iu" or array.ndim != 2:
            raise InputError(
                f"a PNG cannot hold {describe_shape(array.shape)} of {array.dtype}; "
                "use .tif or .npy"
            )
        if array.min() < 0 or array.max() > 65535:
            raise InputError(f"a 16-bit PNG cannot hold labels up to {array.max():,}; use .npy")
        array = array.astype(np.uint16)
    Image.fromarray(array).save(file, "PNG", compress_level=3)


_WRITERS: dict[str, Callable[[BinaryIO, Array], None]] = {
    ".npy": np.save,
    ".tif": _tiff,
    ".tiff": _tiff,
    ".csv": _csv,
    ".png": _png,
}
