"""HDF5, and MATLAB's version 7.3, which is HDF5 with the axes reversed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from normscope.errors import InputError
from normscope.files.entry import Contents, Entry
from normscope.files.isolation import isolated
from normscope.files.matlab import NUMERIC_CLASSES
from normscope.formats import Array


class _Dataset(NamedTuple):
    """`place` is its path in the file, which for what lies in a MATLAB cell is not its name."""

    place: str
    shape: tuple[int, ...]
    dtype: str


def contents(path: Path) -> Contents:
    return {
        name: Entry(dataset.shape, dataset.dtype, partial(isolated, _read, path, dataset))
        for name, dataset in isolated(_datasets, path).items()
    }


def _datasets(path: Path) -> dict[str, _Dataset]:
    import h5py

    found: dict[str, _Dataset] = {}

    def note(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or item.shape is None or name[0] == "#":
            return
        if _matlab_class(item) or _matlab_class(item.parent):
            found.update(_in_matlab(name, item))
        else:
            found[name] = _Dataset(item.name, item.shape, item.dtype.name)

    with h5py.File(path, "r", locking=False) as file:
        file.visititems(note)
    return found


def _matlab_class(item: Any) -> str:
    name = item.attrs.get("MATLAB_class", b"")
    return name.decode() if isinstance(name, bytes) else str(name)


def _in_matlab(name: str, item: Any) -> Iterator[tuple[str, _Dataset]]:
    """Only numbers count. Text, objects and the parts of a sparse matrix are integers too."""
    kind = _matlab_class(item)
    if not hasattr(item, "shape"):
        for field, member in item.items() if kind == "struct" else ():
            yield from _in_matlab(f"{name}/{field}", member)
    elif kind in NUMERIC_CLASSES:
        # An empty array holds its own lengths.
        lengths = item[()].ravel() if item.attrs.get("MATLAB_empty") else item.shape[::-1]
        yield name, _Dataset(item.name, tuple(map(int, lengths)), NUMERIC_CLASSES[kind])
    elif item.dtype.hasobject:
        for index, reference in enumerate(item[()].T.flat):
            yield from _in_matlab(
                f"{name}/{index}" if item.size > 1 else name, item.file[reference]
            )


def _read(path: Path, dataset: _Dataset) -> Array:
    import h5py

    if 0 in dataset.shape:
        return np.empty(dataset.shape, dataset.dtype)
    with h5py.File(path, "r", locking=False) as file:
        stored = file[dataset.place]
        if stored.dtype.hasobject:
            raise InputError(f"{dataset.place[1:]} holds text or references, not numbers")
        if stored.dtype.names == ("real", "imag"):
            raise InputError("it is complex; save its real part or its magnitude")
        values = np.asarray(stored[()])
        return values.T if _matlab_class(stored) else values
