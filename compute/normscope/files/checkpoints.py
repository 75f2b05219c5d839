"""PyTorch checkpoints, without PyTorch. Objects other than tensors are passed over."""

import io
import struct
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from normscope.errors import InputError
from normscope.files.entry import Contents, Entry, bytes_at, dtype_named, unreadable
from normscope.files.torch_pickles import Pickle, TensorRecord
from normscope.formats import Array
from normscope.running.cancelling import cancellable

_CHUNK = 1 << 24


class _Checkpoint(NamedTuple):
    """A checkpoint's index, and a reader of bytes by a storage's key, offset and length."""

    saved: Pickle
    read_bytes: Callable[[str, int, int], bytes]
    is_big_endian: bool = False


def contents(path: Path) -> Contents:
    with path.open("rb") as file:
        checkpoint = (_zipped if file.read(2) == b"PK" else _before_zip)(path)
    tensors = checkpoint.saved.tensors()
    skipped = checkpoint.saved.skipped
    if skipped and not tensors:
        raise InputError(
            f"it holds a pickled {skipped[0]}, and only tensors are loaded; "
            "save the state_dict() alone"
        )
    return {name: _entry(tensor, checkpoint) for name, tensor in tensors.items()}


def _zipped(path: Path) -> _Checkpoint:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename: member for member in archive.infolist()}
    index = min((name for name in members if name.endswith("/data.pkl")), key=len)
    folder = index.removesuffix("data.pkl")

    def read(name: str, offset: int = 0, length: int | None = None) -> bytes:
        member = members[folder + name]
        return _from_member(path, member, offset, member.file_size if length is None else length)

    def read_bytes(key: str, offset: int, length: int) -> bytes:
        return read(f"data/{key}", offset, length)

    is_big_endian = f"{folder}byteorder" in members and read("byteorder") == b"big"
    return _Checkpoint(Pickle(io.BytesIO(read("data.pkl"))), read_bytes, is_big_endian)


def _from_member(path: Path, member: zipfile.ZipInfo, offset: int, length: int) -> bytes:
    """Read bytes of a zip member directly. zipfile checks a CRC that PyTorch may leave at zero."""
    if offset + length > member.file_size:
        raise InputError("it is damaged: a tensor is larger than its storage")
    if member.compress_type != zipfile.ZIP_STORED:
        with zipfile.ZipFile(path) as archive:
            return archive.read(member.filename)[offset : offset + length]
    header = bytes_at(path, member.header_offset, 30)
    start = member.header_offset + len(header) + sum(struct.unpack("<2H", header[-4:]))
    data = bytes_at(path, start + offset, length)
    if member.CRC:
        crc = zlib.crc32(data, _crc(path, start, start + offset, 0))
        if _crc(path, start + offset + length, start + member.file_size, crc) != member.CRC:
            raise InputError("it is damaged: a checksum is wrong")
    return data


def _crc(path: Path, start: int, stop: int, crc: int) -> int:
    for at in cancellable(range(start, stop, _CHUNK)):
        crc = zlib.crc32(bytes_at(path, at, min(_CHUNK, stop - at)), crc)
    return crc


def _before_zip(path: Path) -> _Checkpoint:
    """Read the format before PyTorch 1.6: five pickles, then each storage after its length."""
    spans = {}
    size = path.stat().st_size
    with path.open("rb") as file:
        *_, index, keys = (Pickle(file) for _ in ("magic", "version", "system", "index", "keys"))
        for key in keys.value:
            count = int.from_bytes(file.read(8).ljust(8, b"\xff"), "little")
            spans[key] = file.tell(), count * dtype_named(index.storages[key].dtype).itemsize
            if sum(spans[key]) > size:
                raise InputError("it is cut short")
            file.seek(sum(spans[key]))

    def read_bytes(key: str, offset: int, length: int) -> bytes:
        start, stored = spans[key]
        if offset + length > stored:
            raise InputError("it is damaged: a tensor is larger than its storage")
        return bytes_at(path, start + offset, length)

    return _Checkpoint(index, read_bytes)


def _entry(tensor: TensorRecord, checkpoint: _Checkpoint) -> Entry:
    if not isinstance(tensor.dtype, str):
        return unreadable(tensor.shape, "unknown", "tensors of this type are not supported")
    return Entry(tensor.shape, tensor.dtype, partial(_read, tensor, tensor.dtype, checkpoint))


def _read(tensor: TensorRecord, dtype_name: str, checkpoint: _Checkpoint) -> Array:
    dtype = dtype_named(dtype_name)
    if min(tensor.offset, *tensor.shape, *tensor.strides, 0) < 0:
        raise InputError("it is damaged: a length is negative")
    if 0 in tensor.shape:
        return np.empty(tensor.shape, dtype)
    last = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.strides, strict=True))
    size = dtype.itemsize
    data = checkpoint.read_bytes(tensor.key, tensor.offset * size, (last + 1) * size)
    if checkpoint.is_big_endian:
        data = np.frombuffer(data, np.uint8).reshape(-1, size)[:, ::-1].tobytes()
    strides = [stride * size for stride in tensor.strides]
    values: Array = np.ndarray(tensor.shape, dtype, data, strides=strides).copy()
    return np.negative(values, out=values) if tensor.is_negated else values
