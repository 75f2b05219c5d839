"""llama.cpp's GGUF. A quantized tensor gives the values that it stands for.

The library gguf undoes the quantization. Its own reader is not used, because that makes an array of
every word of the vocabulary, and trusts a damaged count.
"""

import math
import struct
from pathlib import Path
from typing import IO, Any

import gguf
import numpy as np

from normscope.errors import InputError
from normscope.files.entry import Contents, Entry, dtype_named, read_at, unreadable
from normscope.formats import Array

_SCALARS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_TEXT = 8
_LIST = 9
_PLAIN = {
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
}


class _Header:
    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file = file
        self._size = size

    def take(self, length: int) -> bytes:
        if self._file.tell() + length > self._size:
            raise InputError("its header is damaged or cut short")
        return self._file.read(length)

    def number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(f"<{code}")))[0]

    def text(self) -> str:
        return self.take(self.number("Q")).decode(errors="replace")

    def value(self, kind: int) -> Any:
        """Read a number or a text. A list is passed over."""
        if kind != _LIST:
            return self.text() if kind == _TEXT else self.number(_SCALARS[kind])
        kind = self.number("I")
        count = self.number("Q")
        if kind in _SCALARS:
            self.take(count * struct.calcsize(f"<{_SCALARS[kind]}"))
        else:
            for _ in range(count):
                self.value(kind)
        return None

    def tensor(self) -> tuple[tuple[int, ...], int, int]:
        """Read a tensor's shape, type and offset. The file lists the fastest axis first."""
        lengths = [self.number("Q") for _ in range(self.number("I"))]
        return tuple(reversed(lengths)), self.number("I"), self.number("Q")


def contents(path: Path) -> Contents:
    with path.open("rb") as file:
        header = _Header(file, path.stat().st_size)
        if header.take(4) != b"GGUF" or header.number("I") not in (2, 3):
            raise InputError("it is not a little-endian GGUF file of version 2 or 3")
        tensor_count = header.number("Q")
        field_count = header.number("Q")
        fields = {header.text(): header.value(header.number("I")) for _ in range(field_count)}
        tensors = {header.text(): header.tensor() for _ in range(tensor_count)}
        start = file.tell() + -file.tell() % fields.get("general.alignment", 32)
    return {
        name: _entry(path, shape, code, start + offset)
        for name, (shape, code, offset) in tensors.items()
    }


def _entry(path: Path, shape: tuple[int, ...], code: int, offset: int) -> Entry:
    if code not in gguf.GGML_QUANT_SIZES:
        return unreadable(shape, "unknown", f"this version of gguf knows no type {code}")
    kind = gguf.GGMLQuantizationType(code)
    if plain := _PLAIN.get(kind.name):
        return Entry(shape, plain, lambda: read_at(path, offset, shape, dtype_named(plain)))

    def read() -> Array:
        values, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = read_at(path, offset, (math.prod(shape) // values, size), np.dtype(np.uint8))
        with np.errstate(all="ignore"):
            return gguf.dequantize(blocks, kind).reshape(shape)

    return Entry(shape, kind.name, read)
