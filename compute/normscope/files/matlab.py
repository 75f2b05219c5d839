"""MATLAB's .mat up to version 7. Cells and structs are opened up into names like a/0/field."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io

from normscope.files.entry import Contents, Entry, in_memory
from normscope.formats import Array

_DTYPES = {"double": "float64", "single": "float32", "logical": "bool"}


def contents(path: Path) -> Contents:
    entries: dict[str, Entry] = {}
    for name, shape, kind in scipy.io.whosmat(path, appendmat=False):
        if kind in ("cell", "struct"):
            entries |= dict(_inside(name, _variable(path, name)))
        elif kind in _DTYPES or "int" in kind:
            entries[name] = Entry(shape, _DTYPES.get(kind, kind), partial(_variable, path, name))
    return entries


def _variable(path: Path, name: str) -> Array:
    return np.asarray(scipy.io.loadmat(path, appendmat=False, variable_names=[name])[name])


def _inside(name: str, value: object) -> Iterator[tuple[str, Entry]]:
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names:
        for field in value.dtype.names:
            yield from _inside(f"{name}/{field}", value[field])
    elif value.dtype.hasobject:
        for index, item in enumerate(value.flat):
            yield from _inside(f"{name}/{index}" if value.size > 1 else name, item)
    elif value.dtype.kind != "U":
        yield name, in_memory(value)
