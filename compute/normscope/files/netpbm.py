"""PGM, PPM and PFM. Pillow would rescale their values, or drop them to 8 bits."""

import math
import re
from pathlib import Path

import numpy as np

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents, Entry, ImageTags, read_at
from normscope.formats import Array

_HEADER = re.compile(rb"P([2356fF])" + rb"(?:\s|#[^\n]*\n)+([-+.\deE]+)" * 3 + rb"\s")


def contents(path: Path) -> Contents:
    with path.open("rb") as file:
        header = _HEADER.match(file.read(4096))
    if not header:
        raise InputError("its header is damaged or cut short")
    kind, width, height, scale = header.groups()
    shape = (int(height), int(width), *((3,) if kind in b"36F" else ()))
    if kind in b"fF":
        code = "<f4" if float(scale) < 0 else ">f4"
        row_order = -1
    else:
        code = "u1" if int(scale) < 256 else ">u2"
        row_order = 1
    start = header.end()
    dtype = np.dtype(code)

    def read() -> Array:
        if kind in b"23":
            return _as_text(path, start, shape, dtype)
        return read_at(path, start, shape, dtype)[::row_order]

    return {ONLY: Entry(shape, dtype.name, read, tags=ImageTags(channel_axis=-1))}


def _as_text(path: Path, start: int, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    words = re.sub(rb"#[^\r\n]*", b"", path.read_bytes()[start:]).split()
    if len(words) != math.prod(shape):
        raise InputError(f"it has {len(words):,} values, but its header says {math.prod(shape):,}")
    return np.array(list(map(int, words)), dtype).reshape(shape)
