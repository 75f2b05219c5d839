"""PyTorch checkpoints, without PyTorch.

They are pickles. No class that one names is ever imported: the few that make up tensors are
replaced by plain records, and any other is refused.
"""

import collections
import pickle
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from normscope.errors import InputError
from normscope.files.entry import Contents, Entry, dtype_named
from normscope.formats import Array

_STORAGES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}
_DTYPES = (*_STORAGES.values(), "float8_e4m3fn", "float8_e5m2", "uint16", "uint32", "uint64")

ReadBytes = Callable[[str, int, int], bytes]
"""Takes the key of a storage, an offset and a length."""


class _Storage(NamedTuple):
    key: str
    dtype: str


class _Tensor(NamedTuple):
    key: str
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _tensor(storage: _Storage, offset: int, shape: Any, strides: Any, *more: Any) -> _Tensor:
    dtype = more[2] if len(more) > 2 and isinstance(more[2], str) else storage.dtype
    return _Tensor(storage.key, dtype, offset, tuple(map(int, shape)), tuple(map(int, strides)))


_ALLOWED: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "torch.Size": tuple,
    "torch.device": lambda *_: None,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch.storage.UntypedStorage": "uint8",
    **{f"torch.{name}Storage": dtype for name, dtype in _STORAGES.items()},
    **{f"torch.{dtype}": dtype for dtype in _DTYPES},
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (allowed := _ALLOWED.get(f"{module}.{name}")) is None:
            raise InputError(
                f"it holds a pickled {module}.{name}, and only tensors are loaded; "
                "save the state_dict() alone"
            )
        # A pickle can set attributes on what it is given, so it gets a wrapper of its own.
        return (lambda *arguments: allowed(*arguments)) if callable(allowed) else allowed

    def persistent_load(self, saved: Any) -> _Storage:
        _, dtype, key, *_ = saved
        return self.storages.setdefault(key, _Storage(key, dtype))


def contents(path: Path) -> Contents:
    with path.open("rb") as file:
        saved, read_bytes = (_zipped if file.read(2) == b"PK" else _before_zip)(path)
    return {name: _entry(tensor, read_bytes) for name, tensor in _tensors(saved, (), set())}


def _zipped(path: Path) -> tuple[Any, ReadBytes]:
    with zipfile.ZipFile(path) as archive:
        index = min((name for name in archive.namelist() if name.endswith("/data.pkl")), key=len)
        saved = _Unpickler(archive.open(index)).load()

    def read_bytes(key: str, offset: int, length: int) -> bytes:
        with zipfile.ZipFile(path) as archive:
            member = archive.open(f"{index.removesuffix('.pkl')}/{key}")
            member.seek(offset)
            return member.read(length)

    return saved, read_bytes


def _before_zip(path: Path) -> tuple[Any, ReadBytes]:
    """Before PyTorch 1.6: five pickles, then each storage behind its count of elements."""
    starts = {}
    with path.open("rb") as file:
        for _ in ("magic number", "version", "system"):
            _Unpickler(file).load()
        unpickler = _Unpickler(file)
        saved = unpickler.load()
        for key in _Unpickler(file).load():
            count = int.from_bytes(file.read(8), "little")
            starts[key] = file.tell()
            file.seek(count * dtype_named(unpickler.storages[key].dtype).itemsize, 1)

    def read_bytes(key: str, offset: int, length: int) -> bytes:
        with path.open("rb") as file:
            file.seek(starts[key] + offset)
            return file.read(length)

    return saved, read_bytes


def _tensors(saved: Any, keys: tuple[Any, ...], seen: set[int]) -> Iterator[tuple[str, _Tensor]]:
    if isinstance(saved, _Tensor):
        yield ".".join(map(str, keys)), saved
    elif isinstance(saved, dict | list | tuple) and id(saved) not in seen:
        seen.add(id(saved))
        for key, value in saved.items() if isinstance(saved, dict) else enumerate(saved):
            yield from _tensors(value, (*keys, key), seen)


def _entry(tensor: _Tensor, read_bytes: ReadBytes) -> Entry:
    def read() -> Array:
        dtype = dtype_named(tensor.dtype)
        if 0 in tensor.shape:
            return np.empty(tensor.shape, dtype)
        last = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.strides, strict=True))
        data = read_bytes(tensor.key, tensor.offset * dtype.itemsize, (last + 1) * dtype.itemsize)
        strides = [stride * dtype.itemsize for stride in tensor.strides]
        return np.ndarray(tensor.shape, dtype, data, strides=strides).copy()

    return Entry(tensor.shape, str(tensor.dtype), read)
