"""Finding every array in what a model takes or gives, however it is nested."""

import enum
import inspect
import os
import re
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from normscope.arrays import is_torch

_WITHOUT_ARRAYS = type(None), str, bytes, range, slice, type, enum.Enum, os.PathLike, np.dtype
_TORCH_WITHOUT_ARRAYS = "dtype", "device", "layout", "Generator", "Module"
_CACHE_NAME = re.compile(r"past(_key.*|_\d+)?|present(s|[._].*)?|mems|(kv_)?cache(_params)?")


class Part(NamedTuple):
    """An array, a number or a list of numbers, or else an object that cannot be opened.

    Attributes:
        path: The way to it, such as `hidden_states[2]`.
        is_cached: Whether it lies in a cache of earlier steps, such as `past_key_values`.
    """

    path: str
    value: Any
    is_cached: bool
    is_unopened: bool = False


def parts_of(tree: Any) -> Iterator[Part]:
    """Yield the parts of any nest of sequences, mappings, dataclasses and other objects."""
    return _parts(tree, "", False, frozenset())


def _parts(value: Any, path: str, is_cached: bool, outer: frozenset[int]) -> Iterator[Part]:
    if id(value) in outer or _holds_no_arrays(value):
        return
    if _is_leaf(value):
        yield Part(path, value, is_cached)
        return
    children = _children(value)
    if children is None:
        yield Part(path, value, is_cached, is_unopened=True)
        return
    is_cached = is_cached or _is_cache(value)
    for key, child in children.items():
        step = f"[{key}]" if isinstance(key, int) else f".{key}"
        is_named_so = isinstance(key, str) and bool(_CACHE_NAME.fullmatch(key))
        inner = f"{path}{step}".removeprefix(".")
        yield from _parts(child, inner, is_cached or is_named_so, outer | {id(value)})


def _holds_no_arrays(value: Any) -> bool:
    of_torch = (cls for cls in type(value).__mro__ if cls.__module__.partition(".")[0] == "torch")
    is_torchs = any(cls.__name__ in _TORCH_WITHOUT_ARRAYS for cls in of_torch)
    return is_torchs or isinstance(value, _WITHOUT_ARRAYS)


def _is_leaf(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(each, Number) for each in value)
    return is_torch(value) or isinstance(value, np.ndarray | np.generic | Number)


def _is_cache(value: Any) -> bool:
    return any(cls.__name__.endswith("Cache") for cls in type(value).__mro__)


def _children(value: Any) -> Mapping[Any, Any] | None:
    """Return what an object holds, by key or attribute; None if that cannot be known."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, list | tuple | deque):
        return dict(enumerate(value))
    has_attributes = hasattr(value, "__dict__") or hasattr(type(value), "__slots__")
    if not has_attributes or inspect.isroutine(value) or isinstance(value, Iterator | partial):
        return None
    slots = [name for name, _ in inspect.getmembers(type(value), inspect.ismemberdescriptor)]
    in_slots = {name: getattr(value, name, None) for name in slots}
    return getattr(value, "__dict__", {}) | in_slots
