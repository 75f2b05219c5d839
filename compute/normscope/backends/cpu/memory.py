"""Reading and writing tensors whose width, float32 or float64, is a run-time value."""

from typing import NamedTuple

import numpy as np

from normscope.backends.cpu.jit import inline, read_only
from normscope.backends.cpu.simd import WIDTH, Vector, convert, load, load_first, store, store_first
from normscope.formats import Array


class Floats(NamedTuple):
    """A flat array in one of two fields, the other being empty, so one kernel serves both."""

    narrow: Array
    wide: Array


def destination(array: Array) -> Floats:
    """A row-major array that a kernel writes."""
    if array.dtype == np.float32:
        return Floats(array.reshape(-1), np.empty(0, np.float64))
    return Floats(np.empty(0, np.float32), array.reshape(-1))


def source(array: Array) -> Floats:
    """A row-major array that a kernel only reads."""
    return Floats(*map(read_only, destination(array)))


def scratch(size: int, dtype: type[np.generic]) -> Array:
    """Zeros that start on a cache line and have room to read one vector past the end."""
    padded = np.zeros(size + 2 * WIDTH, dtype)
    return padded[-padded.__array_interface__["data"][0] % 64 // padded.itemsize :]


@inline
def load_up_to(array: Array, index: int, count: int) -> Vector:
    return load(array, index) if count >= WIDTH else load_first(array, index, count)


@inline
def store_up_to(array: Array, index: int, vector: Vector, count: int) -> None:
    if count >= WIDTH:
        store(array, index, vector)
    else:
        store_first(array, index, vector, count)


@inline
def read(floats: Floats, index: int, count: int, like: Array) -> Vector:
    """Up to `count` values, in the dtype of `like`."""
    if floats.narrow.size:
        return convert(load_up_to(floats.narrow, index, count), like)
    return convert(load_up_to(floats.wide, index, count), like)


@inline
def write(floats: Floats, index: int, vector: Vector, count: int) -> None:
    if floats.narrow.size:
        store_up_to(floats.narrow, index, vector, count)
    else:
        store_up_to(floats.wide, index, vector, count)
