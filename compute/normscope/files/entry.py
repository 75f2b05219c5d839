"""What a reader says about a file before it reads any values."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from normscope.errors import InputError
from normscope.formats import Array

ONLY = ""
"""The name of the array in a file that has no names."""


@dataclass(frozen=True)
class Entry:
    """One array of a file. `dtype` names the type that it is stored as."""

    shape: tuple[int, ...]
    dtype: str
    read: Callable[[], Array]


Contents = dict[str, Entry]


def in_memory(array: Array) -> Entry:
    """An array that had to be read to learn its shape."""
    return Entry(array.shape, array.dtype.name, lambda: array)


def dtype_named(name: str) -> np.dtype[np.generic]:
    """A dtype by its NumPy or ml_dtypes name."""
    import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16 and the float8 types)

    return np.dtype(name)


def read_at(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    """Row-major values that lie at an offset in a file."""
    count = math.prod(shape)
    if (missing := offset + count * dtype.itemsize - path.stat().st_size) > 0:
        raise InputError(f"it is cut short: {missing:,} bytes are missing")
    return np.fromfile(path, dtype, count, offset=offset).reshape(shape)
