"""Reading arrays from files. The content decides the reader; each is imported on first use."""

import contextlib
import errno
import importlib
import math
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from normscope.arrays import describe_shape
from normscope.errors import InputError, UnknownKindError
from normscope.files.entry import ONLY, Contents, Entry, with_no_data_masked
from normscope.files.overwriting import note_inputs
from normscope.files.raw import raw_entry, retyped
from normscope.formats import Array
from normscope.running.cancelling import CancelledError

MAX_VALUES = 1_000_000_000
"""The default limit on one array: 4 GB as float32, or a 330-megapixel colour image."""

_HEAD = 1024
_DICOM_MARK = rb".{128}DICM"
_BARE_DICOM = rb"(?:[\x02\x08]\0.\0|\0\x08\0.).*1\.2\.840\.10008\."
"""A file of an old archive starts right with its elements, and soon names its kind."""
_BY_CONTENT = {
    _DICOM_MARK: "dicom",  # What comes before this mark is free, and is often a TIFF's start.
    rb".{4}\0{4}\{": "safetensors",  # Early, because its header's length can spell any other mark.
    rb"\x93NUMPY": "npy",
    rb"PK\x03\x04|PK\x05\x06": "npz",
    rb"\x80\x02\x8a\x0a": "checkpoints",
    rb"\x89HDF|MATLAB 7\.3 MAT": "hdf5",
    rb"MATLAB \d\.\d MAT": "matlab",
    rb"II[*+]\0|MM\0[*+]": "tiff",
    rb"P[2356fF]\s+[\d#]": "netpbm",
    rb"GGUF.{0,3}\0": "gguf_models",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP": "images",
}
_BY_SUFFIX = {
    "images": ".png .jpg .jpeg .bmp .gif .webp .avif .pbm .pgm .ppm .pfm .tga .jp2 .j2k",
    "tiff": ".tif .tiff",
    "nifti": ".nii .nii.gz",
    "dicom": ".dcm .dicom .ima",
    "npy": ".npy",
    "npz": ".npz",
    "safetensors": ".safetensors",
    "checkpoints": ".pt .pth .ckpt",
    "onnx_models": ".onnx",
    "onnx_tensors": ".pb",
    "gguf_models": ".gguf",
    "hdf5": ".h5 .hdf5",
    "matlab": ".mat",
    "tables": ".csv .tsv .txt .dat",
}
_UNSUPPORTED = re.compile(r"unsupported|not (yet )?(support|implemented)|missing codec", re.I)
"""How decoders say that a file may be sound, since few of them have an error class for that."""
_READERS = {suffix: name for name, suffixes in _BY_SUFFIX.items() for suffix in suffixes.split()}
SUFFIXES = tuple(_READERS)
SHARD_INDEX = ".index.json"
"""How the file ends that lists the shards of a large model."""
IMAGE_SUFFIXES = tuple(suffix for suffix, name in _READERS.items() if name in ("images", "tiff"))
SCAN_SUFFIXES = tuple(suffix for suffix, name in _READERS.items() if name in ("nifti", "dicom"))


def load(
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    shape: Sequence[int] | None = None,
    dtype: str | None = None,
    max_values: int = MAX_VALUES,
    masked: bool = False,
) -> Array:
    """Read one array from a file: its stored values. No code in the file is run.

    Only the values of a scan are scaled, by the slope and the intercept or the table that it has.

    Args:
        path: An image, a scan, a folder of DICOM slices, a tensor file, a checkpoint, a model or a
            table of numbers.
        name: Which array, if the file holds several.
        shape: With `dtype`, reads the file as a raw little-endian dump. One length may be -1.
        dtype: The type of a raw dump, such as "fp16", "bf16" or "int8"; or of a .npy or .npz that
            does not record it.
        max_values: Larger arrays are refused before they are read.
        masked: Return a masked array if the file marks values as having no data: by a map's
            no-data value or mask, or as the padding of a DICOM image. `segment` leaves those out.

    Returns:
        The array in its stored type, except that bf16 and fp8 come as float32.

    Raises:
        InputError: The file cannot be read. The message says why.

    Example:
        >>> np.savez("layer.npz", input=np.ones((4, 8)), weight=np.ones(8))
        >>> ns.load("layer.npz", "weight").shape
        (8,)
    """
    path = Path(path)
    with advising_a_type():
        entry = entry_in(path, name, shape, dtype)
        values = read_masked(path, entry, max_values)
    return with_no_data_masked(values, entry.tags) if masked else np.ma.getdata(values)


def load_spacing(path: str | os.PathLike[str], name: str | None = None) -> tuple[float, ...] | None:
    """Return the distance between neighbours along each axis of a scan or a TIFF stack.

    Args:
        path: A file, or a folder of DICOM slices.
        name: Which array, if there are several.

    Returns:
        The `spacing` for `segment`, in the order of `load`'s axes; None if the file has none.

    Raises:
        InputError: The file cannot be read.

    Example:
        >>> np.save("plain.npy", np.ones((4, 8)))
        >>> print(ns.load_spacing("plain.npy"))
        None
    """
    return entry_in(Path(path), name).tags.geometry.spacing


def suffix_of(path: Path) -> str:
    """Return a file's suffix in lower case, counting .nii.gz as one."""
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def stem_of(path: Path) -> str:
    """Return a file's name without `suffix_of` it.

    A folder keeps its whole name, and so does a file such as IM.0001, which ends in a number.
    """
    if path.is_dir() or path.suffix[1:].isdigit():
        return path.name
    return path.name[: len(path.name) - len(suffix_of(path))]


def dicom_files(folder: Path) -> list[Path]:
    """List the DICOM files of a folder, which often have no suffix."""
    named = (path for path in sorted(folder.iterdir()) if path.name[0] != "." and path.is_file())
    return [path for path in named if _is_dicom(path)]


def _is_dicom(path: Path) -> bool:
    if by_name := _READERS.get(suffix_of(path)):
        return by_name == "dicom"
    marks = _DICOM_MARK + b"|" + _BARE_DICOM
    return os.access(path, os.R_OK) and bool(re.match(marks, _head_of(path), re.S))


def unnamed_dicom_images(folder: Path) -> list[Path]:
    """List the DICOM images of a folder that no suffix marks as such."""
    with errors_naming(folder):
        if not (found := [each for each in dicom_files(folder) if suffix_of(each) not in _READERS]):
            return []
        from normscope.files.dicom import holds_no_image

        return [path for path in found if not holds_no_image(path)]


def is_series(path: Path) -> bool:
    """Return whether a path is a folder of DICOM slices, and so is read as one file is."""
    with errors_naming(path):
        if not path.is_dir() or len(found := dicom_files(path)) < 2:
            return False
        from normscope.files.dicom import has_volume

        return has_volume(found)


def entry_in(
    path: Path,
    name: str | None = None,
    shape: Sequence[int] | None = None,
    dtype: str | None = None,
) -> Entry:
    """Return the entry of this name in a file, or its only one."""
    entries = contents(path, shape, dtype)
    return entries[choose(path, entries, name)]


@contextlib.contextmanager
def advising_a_type(advice: str = "") -> Iterator[None]:
    """Add to an `UnknownKindError` what to give. Only for callers that take a shape and a type."""
    try:
        yield
    except UnknownKindError as error:
        parts = str(error), advice or error.advice
        raise UnknownKindError("; ".join(part for part in parts if part)) from None


def contents(path: Path, shape: Sequence[int] | None = None, dtype: str | None = None) -> Contents:
    """Return the arrays in a file by name, from its header where the format has one."""
    note_inputs([path])
    with errors_naming(path):
        if shape is None and dtype is None:
            return _listed_by(reader_of(path), path)
        marked = _marked_reader(path)
        if marked in ("npy", "npz"):
            return retyped(_listed_by(marked, path), shape, dtype)
        if marked and marked == _READERS.get(suffix_of(path)):
            raise InputError("it has a header, so it is no raw dump; give no shape and no type")
        return {ONLY: raw_entry(path, shape, dtype)}


def _listed_by(reader: str, path: Path) -> Contents:
    entries: Contents = importlib.import_module(f"{__name__}.{reader}").contents(path)
    note_inputs(other_files_of(entries))
    return entries


def other_files_of(entries: Contents) -> list[Path]:
    """Return the files besides the listed one that hold values of these entries."""
    return list(dict.fromkeys(file for entry in entries.values() for file in entry.other_files))


def choose(path: Path, entries: Contents, name: str | None) -> str:
    """Return the name of the array that is meant."""
    if not entries:
        raise InputError(f"{path.name} holds no arrays")
    if name is None and len(entries) == 1:
        return next(iter(entries))
    if name is not None and name in entries:
        return name
    names = ", ".join(list(entries)[:12]) + (", ..." if len(entries) > 12 else "")
    if name is None:
        raise InputError(f"{path.name} holds {len(entries)} arrays; choose one by name: {names}")
    raise InputError(f"{path.name} has no array {name!r}; it holds {names or 'one without a name'}")


def read(path: Path, entry: Entry, max_values: int = MAX_VALUES) -> Array:
    """Return the values of an entry, in native byte order; bf16 and fp8 as float32."""
    return np.ma.getdata(read_masked(path, entry, max_values))


def check_size(path: Path, entry: Entry, max_values: int) -> None:
    """Refuse an entry of more values than this."""
    with errors_naming(path):
        if math.prod(entry.shape) > max_values:
            raise InputError(
                f"{describe_shape(entry.shape)} is over the limit of {max_values:,} values; "
                "raise it with max_values or --max-values"
            )


def read_masked(path: Path, entry: Entry, max_values: int = MAX_VALUES) -> Array:
    """Return what `read` does, as a masked array if the entry masks some of its values."""
    check_size(path, entry, max_values)
    with errors_naming(path):
        array = entry.read()
        if array.dtype.kind == "c":
            raise InputError("it is complex; save its real part or its magnitude")
        if np.issubdtype(array.dtype, np.number) or array.dtype == bool:
            return array.astype(array.dtype.newbyteorder("="), copy=False)
        if array.dtype.type is np.void and not array.dtype.names:
            raise UnknownKindError(
                f"{path.name} does not record the type of its {array.itemsize}-byte values",
                f"give it as dtype, such as {'bf16' if array.itemsize == 2 else 'fp8_e4m3'}",
            )
        if not np.can_cast(array.dtype, np.float32):
            raise InputError(f"it holds {array.dtype} values, not numbers")
        return array.astype(np.float32)


def left_out_of(path: Path, entry: Entry) -> str:
    """Return a sentence on what was passed over in reading an entry; empty if nothing was."""
    return entry.left_out and f"Left out of {path.name}: {entry.left_out}."


def reader_of(path: Path) -> str:
    """Return the name of the module that reads a file."""
    if path.is_dir() and dicom_files(path):
        return "dicom"
    by_name = "shards" if path.name.endswith(SHARD_INDEX) else _READERS.get(suffix_of(path))
    if reader := _marked_reader(path) or by_name:
        return reader
    if _is_dicom(path):
        return "dicom"
    raise UnknownKindError(
        f"{path.name} is not an image, tensor file or table that normscope knows",
        "for a raw dump, give its shape and type",
    )


def _head_of(path: Path) -> bytes:
    if path.is_dir():  # Windows would say that permission is denied.
        raise IsADirectoryError(errno.EISDIR, "Is a directory")
    with path.open("rb") as file:
        return file.read(_HEAD)


def _marked_reader(path: Path) -> str | None:
    """Return the reader that the first bytes call for."""
    if not (head := _head_of(path)):
        raise InputError("it is empty (0 bytes)")
    found = next((name for mark, name in _BY_CONTENT.items() if re.match(mark, head, re.S)), None)
    if found == "npz":
        with zipfile.ZipFile(path) as archive:
            if any(member.endswith("/data.pkl") for member in archive.namelist()):
                return "checkpoints"
    return found


@contextlib.contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into an `InputError` that names the file."""
    try:
        yield
    except (UnknownKindError, CancelledError):
        raise
    except Exception as error:
        raise InputError(f"cannot read {path.name or path}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    match error:
        case InputError():
            return str(error)
        case ModuleNotFoundError():
            return f'it needs {error.name}; install normscope with pip install ".[files]"'
        case NotImplementedError():
            return f"it uses a feature that cannot be read ({error})"
        case MemoryError():
            return "there is not enough memory"
        case FileNotFoundError() | IsADirectoryError() | PermissionError() if error.strerror:
            return error.strerror.lower()
        case OSError(errno=errno.EINVAL, filename=str(name)) if '"' in name:
            return "its name has a quote; a backslash before a closing quote puts one there"
        case OSError(errno=errno.EINVAL | errno.ENAMETOOLONG | errno.ENOTDIR, filename=str()):
            return "no file can have that name"
    detail = " ".join(str(error).split())[:200] or type(error).__name__
    if _UNSUPPORTED.search(detail):
        return f"it uses a feature that cannot be read ({detail})"
    return f"it is damaged or cut short ({detail})"
