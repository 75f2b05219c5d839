"""Writing files so that each is either whole or not there."""

import contextlib
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.formats import Array


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place if the block succeeds."""
    temporary = path.parent / f".{uuid.uuid4().hex}.part"
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8."""
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8")


def save_array(path: Path, array: Array) -> None:
    """Write an array, with every bit, in the format that the suffix names."""
    if (writer := _WRITERS.get(path.suffix.lower())) is None:
        raise InputError(f"cannot write {path.name}: end the name in {', '.join(_WRITERS)}")
    with replacing(path) as temporary:
        writer(temporary, array)


def _npy(path: Path, array: Array) -> None:
    with path.open("wb") as file:
        np.save(file, array)


def _tiff(path: Path, array: Array) -> None:
    import tifffile

    is_color = array.ndim == 3 and array.shape[2] in (3, 4)
    tifffile.imwrite(path, array, photometric="rgb" if is_color else "minisblack")


def _csv(path: Path, array: Array) -> None:
    """A line for each run along the last axis."""
    digits = "%d" if array.dtype.kind in "iub" else "%.9g" if array.itemsize <= 4 else "%.17g"
    np.savetxt(path, array.reshape(-1, array.shape[-1] if array.ndim else 1), digits, ",")


def _png(path: Path, array: Array) -> None:
    """8-bit pictures, or labels in 16 bits."""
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
    Image.fromarray(array).save(path, "PNG", compress_level=3)


_WRITERS: dict[str, Callable[[Path, Array], None]] = {
    ".npy": _npy,
    ".tif": _tiff,
    ".tiff": _tiff,
    ".csv": _csv,
    ".png": _png,
}
