"""The pickle inside a PyTorch checkpoint, read without importing or running anything.

The few functions that rebuild tensors are replaced by ones that make plain records. Every other
class or function becomes an inert stand-in.
"""

import pickle
import pickletools
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from normscope.errors import InputError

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
    "QInt8": "int8",
    "QUInt8": "uint8",
    "QInt32": "int32",
}
_FLOAT8 = "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"
_DTYPES = *_STORAGES.values(), "uint16", "uint32", "uint64", *(f"float8_{each}" for each in _FLOAT8)


class Storage(NamedTuple):
    key: str
    dtype: str


class TensorRecord(NamedTuple):
    """A view of a storage. `dtype` is None if it is one that is not known here."""

    key: str
    dtype: str | None
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_negated: bool


class _StandIn(dict[Any, Any]):
    """Stands in for any unknown object of a pickle.

    Only its items are kept, as it may be a dict.
    """

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def _ignore(self, *_: Any) -> "_StandIn":
        return self

    __call__ = __setstate__ = append = extend = add = _ignore


class _ScriptObject(_StandIn):
    """Stands in for a TorchScript module, whose attributes are its tensors and submodules."""

    def __setstate__(self, attributes: Any) -> None:  # type: ignore[override]
        self.update(attributes if isinstance(attributes, dict) else {"state": attributes})


def _tensor(storage: Storage, offset: int, shape: Any, strides: Any, *more: Any) -> TensorRecord:
    """Describe a tensor.

    `more` is requires_grad, the hooks, and perhaps the flags of a lazy negation.
    """
    view = int(offset), tuple(map(int, shape)), tuple(map(int, strides))
    flags = more[2] if len(more) > 2 else None
    return TensorRecord(storage.key, storage.dtype, *view, bool(flags and flags.get("neg")))


def _typed_tensor(*arguments: Any) -> TensorRecord:
    dtype = arguments[6] if isinstance(arguments[6], str) else None
    return _tensor(*arguments[:6], *arguments[7:])._replace(dtype=dtype)


class _Dict(dict[Any, Any]):
    """A dict that takes attributes, as a state_dict has."""


_KNOWN: dict[str, Any] = {
    "collections.OrderedDict": _Dict,
    "torch.Size": tuple,
    "torch.device": lambda *_: None,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": _typed_tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._tensor._rebuild_from_type_v2": lambda rebuild, _, arguments, __: rebuild(*arguments),
    "torch.jit._pickle.build_tensorlist": lambda tensors: tensors,
    "torch.jit._pickle.restore_type_tag": lambda value, _: value,
    "torch.storage.UntypedStorage": "uint8",
    **{f"torch.{name}Storage": dtype for name, dtype in _STORAGES.items()},
    **{f"torch.{dtype}": dtype for dtype in _DTYPES},
}


class Pickle(pickle.Unpickler):
    """The next pickle in a file.

    Attributes:
        storages: The storages that the pickle refers to, by key.
        skipped: The names of the classes and functions that were replaced by stand-ins.
    """

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.storages: dict[str, Storage] = {}
        self.skipped: list[str] = []
        _check_memo(file)
        self.value = self.load()

    def tensors(self) -> dict[str, TensorRecord]:
        """Return the tensors in dicts, lists and tuples, named by the keys that lead to them."""
        return dict(_tensors(self.value, (), set()))

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it is given, so it gets a copy of its own.
        if (known := _KNOWN.get(f"{module}.{name}")) is None:
            self.skipped.append(f"{module}.{name}")
            is_script = module.partition(".")[0] == "__torch__"
            return type("StandIn", (_ScriptObject if is_script else _StandIn,), {})
        return (lambda *arguments: known(*arguments)) if callable(known) else known

    def persistent_load(self, saved: Any) -> Any:
        kind, what, key, *_ = saved
        return self.storages.setdefault(key, Storage(key, what)) if kind == "storage" else what


def _check_memo(file: IO[bytes]) -> None:
    """Refuse a pickle with a damaged index, for which the unpickler would allocate gigabytes."""
    start = file.tell()
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        if opcode.name.endswith("PUT") and int(argument or 0) > count:
            raise InputError("it is damaged: its list of contents makes no sense")
    file.seek(start)


def _tensors(
    value: Any, keys: tuple[Any, ...], seen: set[int]
) -> Iterator[tuple[str, TensorRecord]]:
    if isinstance(value, TensorRecord):
        yield ".".join(map(str, keys)), value
    elif isinstance(value, dict | list | tuple) and id(value) not in seen:
        seen.add(id(value))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tensors(item, (*keys, key), seen)
