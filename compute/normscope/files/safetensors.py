"""safetensors: a JSON header and then bare values. Its own NumPy loader lacks bf16 and fp8."""

import json
from pathlib import Path
from typing import Any

from normscope.errors import InputError
from normscope.files.entry import Contents, Entry, dtype_named, read_at
from normscope.formats import Array

_LONGEST_HEADER = 100_000_000
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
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
    """The free-form notes in the header."""
    return dict(_header(path)[0].get("__metadata__") or {})


def _header(path: Path) -> tuple[dict[str, Any], int]:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > _LONGEST_HEADER:
            raise InputError("it does not start with a safetensors header")
        return json.loads(file.read(length)), 8 + length


def _entry(path: Path, start: int, fields: dict[str, Any]) -> Entry:
    shape, code = tuple(map(int, fields["shape"])), str(fields["dtype"])

    def read() -> Array:
        if code not in _DTYPES:
            raise InputError(f"tensors of type {code} are not supported")
        begin, end = fields["data_offsets"]
        array = read_at(path, start + begin, shape, dtype_named(_DTYPES[code]))
        if array.nbytes != end - begin:
            raise InputError("it is damaged: a tensor's shape and its size disagree")
        return array

    return Entry(shape, _DTYPES.get(code, code), read)
