"""MATLAB's .mat up to version 7. Cells and structs are opened up into names like a/0/field."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from normscope.files.entry import Contents, Entry, in_memory
from normscope.files.isolation import isolated
from normscope.formats import Array

NUMERIC_CLASSES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def contents(path: Path) -> Contents:
    entries: dict[str, Entry] = {}
    for name, shape, kind in isolated(_variables, path):
        if kind in ("cell", "struct"):
            entries |= {key: in_memory(a) for key, a in isolated(_arrays_in, path, name).items()}
        elif kind in NUMERIC_CLASSES:
            read = partial(isolated, _read, path, name)
            entries[name] = Entry(shape, NUMERIC_CLASSES[kind], read)
    return entries


def _variables(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    import scipy.io

    return scipy.io.whosmat(str(path), appendmat=False)


def _read(path: Path, name: str) -> Array:
    """Read a variable in its MATLAB class. The file may hold it in a smaller type."""
    import scipy.io

    load = partial(scipy.io.loadmat, str(path), appendmat=False, variable_names=[name])
    # This runs in the helper process, so the filter reaches no other code.
    warnings.simplefilter("error", np.exceptions.ComplexWarning)
    try:
        return np.asarray(load(mat_dtype=True)[name])
    except np.exceptions.ComplexWarning:  # SciPy would drop the imaginary part.
        return np.asarray(load()[name])


def _arrays_in(path: Path, name: str) -> dict[str, Array]:
    return dict(_inside(name, _read(path, name)))


def _inside(name: str, value: object) -> Iterator[tuple[str, Array]]:
    """Yield the arrays in a cell or struct. Objects and function handles hold no data."""
    if type(value) is not np.ndarray:
        return
    if value.dtype.names:
        for field in value.dtype.names:
            yield from _inside(f"{name}/{field}", value[field])
    elif value.dtype.hasobject:
        for index, item in enumerate(value.flat):
            yield from _inside(f"{name}/{index}" if value.size > 1 else name, item)
    elif value.dtype.kind != "U":
        yield name, value
