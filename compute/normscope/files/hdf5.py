"""HDF5, and MATLAB's version 7.3, which is HDF5 with the axes reversed."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np

from normscope.errors import InputError
from normscope.files.entry import Contents, Entry
from normscope.formats import Array


def contents(path: Path) -> Contents:
    entries = {}

    def note(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None and name[0] != "#":
            shape = item.shape[::-1] if "MATLAB_class" in item.attrs else item.shape
            entries[name] = Entry(shape, item.dtype.name, partial(_read, path, name))

    with h5py.File(path, "r", locking=False) as file:
        file.visititems(note)
    return entries


def _read(path: Path, name: str) -> Array:
    with h5py.File(path, "r", locking=False) as file:
        dataset = file[name]
        if dataset.dtype.hasobject:
            raise InputError(f"{name} holds text or references, not numbers")
        values = np.asarray(dataset[()])
        return values.T if "MATLAB_class" in dataset.attrs else values
