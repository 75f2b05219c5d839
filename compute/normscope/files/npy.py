"""NumPy's .npy."""

import io
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, Entry, dtype_named, unreadable
from normscope.formats import Array
from normscope.running.cancelling import cancellable

_CHUNK = 1 << 24
_E5M2 = b"'descr': '<f1'"
"""What NumPy writes for ml_dtypes' float8_e5m2, and then cannot read."""


def contents(path: Path) -> Contents:
    return {ONLY: entry_of(lambda: path.open("rb"), path.stat().st_size)}


def entry_of(opened: Callable[[], AbstractContextManager[IO[bytes]]], size: int) -> Entry:
    """Return the array in a stream of `size` bytes that can be opened again and again."""
    with opened() as file:
        shape, is_fortran, dtype = _header(file)
        start = file.tell()
    if dtype.hasobject:
        return unreadable(
            shape, dtype.name, "it holds pickled Python objects, which are never loaded"
        )
    length = math.prod(shape) * dtype.itemsize

    def read() -> Array:
        if start + length > size:
            raise InputError(f"it is cut short: {start + length - size:,} bytes are missing")
        data = np.empty(length, np.uint8)
        with opened() as file:
            file.read(start)
            for at in cancellable(range(0, length, _CHUNK)):
                if file.readinto(part := data[at : at + _CHUNK]) < part.size:  # type: ignore[attr-defined]
                    raise InputError("it is cut short")
            if not npy.MAGIC_PREFIX.startswith(file.read(len(npy.MAGIC_PREFIX))):
                raise InputError("it is damaged: it has more values than its header says")
        return np.ndarray(shape, dtype, data, order="F" if is_fortran else "C")

    entry = Entry(shape, dtype.name, read)
    return replace(entry, left_out="the arrays after the first") if start + length < size else entry


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    if npy.read_magic(file) != (1, 0):
        return npy.read_array_header_2_0(file)
    header = file.read(2)
    header += file.read(int.from_bytes(header, "little"))
    readable = io.BytesIO(header.replace(_E5M2, b"'descr': '|u1'"))
    shape, is_fortran, dtype = npy.read_array_header_1_0(readable)
    return shape, is_fortran, dtype_named("float8_e5m2") if _E5M2 in header else dtype
