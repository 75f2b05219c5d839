"""Raw dumps: bare values, whose shape and type the user knows."""

import math
from collections.abc import Sequence
from pathlib import Path

from normscope.arrays import describe_shape
from normscope.errors import InputError
from normscope.files.entry import Entry, dtype_named, read_at
from normscope.formats import DTYPE_OF_FORMAT

RAW_TYPES = (*DTYPE_OF_FORMAT, "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")


def raw_entry(path: Path, shape: Sequence[int] | None, dtype: str | None) -> Entry:
    """The whole file as one array. A length of -1 takes what the others leave."""
    if shape is None or dtype is None:
        raise InputError("a raw dump needs both a shape and a type")
    try:
        element = dtype_named(DTYPE_OF_FORMAT.get(dtype, dtype))
    except TypeError:
        raise InputError(f"{dtype!r} is not a type; use {', '.join(RAW_TYPES)}") from None
    if any(length < 1 and length != -1 for length in shape) or list(shape).count(-1) > 1:
        raise InputError(f"the shape {tuple(shape)} needs positive lengths, and at most one -1")
    size, known = path.stat().st_size, abs(math.prod(shape)) * element.itemsize
    full = tuple(max(1, size // known) if length == -1 else int(length) for length in shape)
    if (needed := math.prod(full) * element.itemsize) != size:
        raise InputError(
            f"it has {size:,} bytes, but {describe_shape(full)} of {element.name} takes {needed:,}"
        )
    return Entry(full, element.name, lambda: read_at(path, 0, full, element))
