"""safetensors: a JSON header and then bare values. Its own NumPy loader lacks bf16 and fp8."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from normscope.errors import InputError
from normscope.files.entry import Contents, Entry, dtype_named, read_at, unreadable
from normscope.formats import Array

_LONGEST_HEADER = 100_000_000
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F4": "float4_e2m1fn",
    "F8_E8M0": "float8_e8m0fnu",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def contents(path: Path) -> Contents:
    header, start = _header(path)
    header.pop("__metadata__", None)
    return {name: _entry(path, start, fields) for name, fields in header.items()}


def metadata(path: Path) -> dict[str, str]:
    """Return the free-form notes in the header."""
    return dict(_header(path)[0].get("__metadata__") or {})


def _header(path: Path) -> tuple[dict[str, Any], int]:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > _LONGEST_HEADER:
            raise InputError("it does not start with a safetensors header")
        return json.loads(file.read(length)), 8 + length


def _entry(path: Path, start: int, fields: dict[str, Any]) -> Entry:
    shape = tuple(map(int, fields["shape"]))
    code = str(fields["dtype"])
    if code not in _DTYPES:
        return unreadable(shape, code, f"tensors of type {code} are not supported")

    def read() -> Array:
        dtype = dtype_named(_DTYPES[code])
        begin, end = fields["data_offsets"]
        bits = 4 if code == "F4" else 8 * dtype.itemsize
        if begin < 0 or math.prod(shape) * bits != 8 * (end - begin):
            raise InputError("it is damaged: a tensor's shape and its size disagree")
        if bits > 4:
            return read_at(path, start + begin, shape, dtype)
        pairs = read_at(path, start + begin, (end - begin,), np.dtype(np.uint8))
        return np.stack([pairs & 15, pairs >> 4], axis=1).view(dtype).reshape(shape)

    return Entry(shape, _DTYPES[code], read)
