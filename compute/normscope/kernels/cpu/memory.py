"""Reading and writing tensors whose width, float32 or float64, is a run-time value."""

import functools
import threading
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar, cast

import numpy as np

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, read_only
from normscope.kernels.cpu.simd import (
    CACHE_LINE,
    WIDTH,
    Vector,
    convert,
    load,
    load_first,
    prefetch,
    store,
    store_first,
    stream,
)

P = ParamSpec("P")
T = TypeVar("T")
AHEAD = 1024
"""How many values ahead of their use the kernels ask the cache for them."""
_FEWEST_STREAMED = 1 << 20


class Floats(NamedTuple):
    """A flat array in one of two fields, the other being empty, so one kernel serves both."""

    narrow: Array
    wide: Array


_NOTHING = Floats(np.empty(0, np.float32), np.empty(0, np.float64))
_NOTHING_TO_READ = Floats(*map(read_only, _NOTHING))


def _in_its_field(flat: Array, others: Floats) -> Floats:
    return Floats(flat, others.wide) if flat.itemsize == 4 else Floats(others.narrow, flat)


def destination(array: Array) -> Floats:
    """Wrap a row-major array that a kernel writes."""
    return _in_its_field(array.reshape(-1), _NOTHING)


def source(array: Array) -> Floats:
    """Wrap a row-major array that a kernel only reads."""
    return _in_its_field(read_only(array.reshape(-1)), _NOTHING_TO_READ)


def _from_cache_line(flat: Array) -> Array:
    return flat[-flat.ctypes.data % CACHE_LINE // flat.itemsize :]


def scratch(size: int, dtype: type[np.generic]) -> Array:
    """Return zeros that start on a cache line and have room to read one vector past the end."""
    return _from_cache_line(np.zeros(size + 2 * WIDTH, dtype))


def aligned_like(array: Array) -> Array:
    """Return an empty array like this one that starts on a cache line, for faster stores."""
    padded = np.empty(array.size + WIDTH, array.dtype)
    return _from_cache_line(padded)[: array.size].reshape(array.shape)


def is_streamed(out: Array, stretch: int) -> bool:
    """Return whether to write an output past the caches, which saves reading what was there.

    That pays once it is too large to stay in a core's own cache. Each `stretch` of values that is
    written in one go must be whole vectors.
    """
    return out.size >= _FEWEST_STREAMED and stretch % WIDTH == 0


def per_thread(make: Callable[P, T]) -> Callable[P, T]:
    """Let each thread keep the working memory that a function makes, for its next call."""
    untyped: Callable[..., T] = make
    kept = functools.lru_cache(256)(lambda _thread, *arguments: untyped(*arguments))
    return cast(Callable[P, T], lambda *arguments: kept(threading.get_ident(), *arguments))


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
def put_out(array: Array, index: int, vector: Vector, count: int, streamed: bool) -> None:
    """Store part of an output that is written in order. Streaming must end with a `fence`."""
    if streamed and count >= WIDTH:
        stream(array, index, vector)
        return
    if not streamed:
        prefetch(array, index + AHEAD)
    store_up_to(array, index, vector, count)


@inline
def read(floats: Floats, index: int, count: int, like: Array) -> Vector:
    """Read up to `count` values, in the dtype of `like`."""
    if floats.narrow.size:
        return convert(load_up_to(floats.narrow, index, count), like)
    return convert(load_up_to(floats.wide, index, count), like)


@inline
def write(floats: Floats, index: int, vector: Vector, count: int) -> None:
    if floats.narrow.size:
        store_up_to(floats.narrow, index, vector, count)
    else:
        store_up_to(floats.wide, index, vector, count)


@inline
def expect(floats: Floats, index: int) -> None:
    """Ask the cache for the vector at an index. The hardware's own guesses stop at each page."""
    if floats.narrow.size:
        prefetch(floats.narrow, index)
    else:
        prefetch(floats.wide, index)
