"""Raw dumps: bare values, whose shape and type the user knows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.files.entry import Contents, Entry, dtype_named, read_at, unreadable
from normscope.formats import DTYPE_OF_FORMAT, FLOATING, Array

_INTEGERS = "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"
RAW_TYPES = (*(name for name in DTYPE_OF_FORMAT if FLOATING[name].bits >= 8), *_INTEGERS)


def raw_entry(path: Path, shape: Sequence[int] | None, dtype: str | None) -> Entry:
    """Return the whole file as one array."""
    if shape is None or dtype is None:
        raise InputError("a raw dump needs both a shape and a type")
    element = _element(dtype)
    full = _filling(path.stat().st_size, shape, element)
    return Entry(full, element.name, lambda: read_at(path, 0, full, element))


def retyped(entries: Contents, shape: Sequence[int] | None, dtype: str | None) -> Contents:
    """Give entries another type.

    NumPy lacks bf16 and fp8, so people save them as bytes or integers.
    """
    is_alone = len(entries) == 1
    return {name: _retyped(entry, shape, dtype, is_alone) for name, entry in entries.items()}


def _retyped(entry: Entry, shape: Sequence[int] | None, dtype: str | None, alone: bool) -> Entry:
    if not (alone or entry.dtype.startswith("void")):
        return entry
    element = _element(dtype or entry.dtype)
    bits = 8 * element.itemsize
    if entry.dtype not in (element.name, f"void{bits}", f"int{bits}", f"uint{bits}"):
        return unreadable(entry.shape, entry.dtype, f"it holds {entry.dtype}, not {element.name}")
    size = math.prod(entry.shape) * element.itemsize
    full = _filling(size, shape, element) if shape else entry.shape

    def read() -> Array:
        stored = entry.read()
        return stored.astype(stored.dtype.newbyteorder("=")).view(element).reshape(full)

    return replace(entry, shape=full, dtype=element.name, read=read)


def _element(dtype: str) -> np.dtype[np.generic]:
    try:
        return dtype_named(DTYPE_OF_FORMAT.get(dtype, dtype))
    except TypeError:
        raise InputError(f"{dtype!r} is not a type; use {', '.join(RAW_TYPES)}") from None


def _filling(size: int, shape: Sequence[int], element: np.dtype[np.generic]) -> tuple[int, ...]:
    """Return the shape of so many bytes. A length of -1 takes what the others leave."""
    if any(length < 1 and length != -1 for length in shape) or list(shape).count(-1) > 1:
        raise InputError(f"the shape {tuple(shape)} needs positive lengths, and at most one -1")
    known = abs(math.prod(shape)) * element.itemsize
    full = tuple(max(1, size // known) if length == -1 else int(length) for length in shape)
    if (needed := math.prod(full) * element.itemsize) != size:
        raise InputError(
            f"it has {size:,} bytes, but {describe_shape(full)} of {element.name} takes {needed:,}"
        )
    return full
