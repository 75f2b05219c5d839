"""HDF5, and MATLAB's version 7.3, which is HDF5 with the axes reversed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from normscope.errors import InputError
from normscope.files.entry import Contents, Entry, dtype_named, unreadable
from normscope.files.isolation import isolated
from normscope.files.matlab import NUMERIC_CLASSES
from normscope.formats import DTYPE_OF_FORMAT, Array


class _Dataset(NamedTuple):
    """Where an array lies.

    Attributes:
        place: The array's path in the file, which in a MATLAB cell differs from its name.
        other_files: The files that a link or a virtual data set takes its values from.
        fault: Why it cannot be read, if that is so.
    """

    place: str
    shape: tuple[int, ...]
    dtype: str
    other_files: tuple[Path, ...] = ()
    fault: str = ""


def contents(path: Path) -> Contents:
    return {name: _entry(path, dataset) for name, dataset in isolated(_datasets, path).items()}


def _entry(path: Path, dataset: _Dataset) -> Entry:
    if dataset.fault:
        return unreadable(dataset.shape, dataset.dtype, dataset.fault)
    read = partial(isolated, _read, path, dataset)
    return Entry(dataset.shape, dataset.dtype, read, other_files=dataset.other_files)


def _datasets(path: Path) -> dict[str, _Dataset]:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        return dict(_in_group(file, "", {file.id}))


def _in_group(group: Any, prefix: str, seen: set[Any]) -> Iterator[tuple[str, _Dataset]]:
    """Follow links, which h5py's own `visit` does not, but enter no group twice."""
    import h5py

    for key in (key for key in group if prefix or not key.startswith("#")):
        name = prefix + key
        item = group.get(key)
        if item is None:
            link = group.get(key, getlink=True)
            target = getattr(link, "filename", None) or getattr(link, "path", "an object")
            fault = f"{name} is a link to {target}, which is missing"
            yield name, _Dataset(name, (), "missing", fault=fault)
        elif isinstance(item, h5py.Group) and item.id not in seen:
            seen.add(item.id)
            yield from _in_group(item, f"{name}/", seen)
        elif isinstance(item, h5py.Dataset) and item.shape is not None:
            if _matlab_class(item) or _matlab_class(group):
                yield from _in_matlab(name, item)
            else:
                yield name, _described(name, item)


def _described(name: str, item: Any) -> _Dataset:
    own = Path(item.file.filename)
    sources = {
        (own if each.file_name == "." else own.parent / each.file_name, each.dset_name)
        for each in (item.virtual_sources() if item.is_virtual else ())
    }
    # HDF5 would put zeros in the place of a source that it cannot find.
    missing = (f"{file.name}:{place}" for file, place in sources if not _holds(file, place))
    fault = next((f"{name} takes values from {each}, which is missing" for each in missing), "")
    raw_files = (own.parent / file for file, *_ in item.external or ())
    other_files = own, *(file for file, _ in sources), *raw_files
    return _Dataset(name, item.shape, _dtype_of(item), other_files, fault)


def _holds(path: Path, place: str) -> bool:
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r", locking=False) as file:
        return file.get(place) is not None


def _dtype_of(item: Any) -> str:
    """Return the name of a dataset's type.

    Keras stores the types that HDF5 lacks as opaque bytes, and names them in an attribute.
    """
    declared = item.attrs.get("dtype") if item.dtype.kind == "V" else None
    declared = declared.decode() if isinstance(declared, bytes) else str(declared)
    return declared if declared in DTYPE_OF_FORMAT.values() else item.dtype.name


def _matlab_class(item: Any) -> str:
    name = item.attrs.get("MATLAB_class", b"")
    return name.decode() if isinstance(name, bytes) else str(name)


def _in_matlab(name: str, item: Any) -> Iterator[tuple[str, _Dataset]]:
    """Yield the numeric arrays in a MATLAB variable.

    Text, objects and sparse matrices are left out.
    """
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
            inner = f"{name}/{index}" if item.size > 1 else name
            yield from _in_matlab(inner, item.file[reference])


def _read(path: Path, dataset: _Dataset) -> Array:
    import h5py

    if 0 in dataset.shape:
        return np.empty(dataset.shape, dataset.dtype)
    with h5py.File(path, "r", locking=False) as file:
        stored = file[dataset.place]
        if stored.dtype.hasobject:
            raise InputError(f"{dataset.place.lstrip('/')} holds text or references, not numbers")
        if stored.dtype.names == ("real", "imag"):
            raise InputError("it is complex; save its real part or its magnitude")
        values = np.asarray(stored[()])
        if _matlab_class(stored):
            return values.T.astype(dataset.dtype, copy=False)
        is_named_in_attribute = dataset.dtype != values.dtype.name
        return values.view(dtype_named(dataset.dtype)) if is_named_in_attribute else values
