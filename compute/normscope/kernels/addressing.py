"""Where the terms of each set lie in a row-major tensor."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from normscope.formats import Array


class Terms(NamedTuple):
    """Where a set's terms lie in memory.

    Term t of a set lies `t // run * run_stride + t % run * stride` after the set's start.
    """

    n: int
    run: int
    stride: int
    run_stride: int


class Dimension(NamedTuple):
    """One axis of a tensor, or several that follow each other in memory."""

    length: int
    stride: int


def locate_sets(values: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Terms]:
    """Return the flat values, the start of each set in them, and where its terms lie."""
    if len(joined_axes(values.shape, axes)) > 2:
        # Three separate stretches of summed axes are rare enough to afford a copy.
        last = tuple(range(values.ndim - len(axes), values.ndim))
        values = np.moveaxis(values, axes, last).copy()
        axes = last
    single = Dimension(1, 1)
    outer, inner = [single, single, *joined_axes(values.shape, axes)][-2:]
    terms = Terms(outer.length * inner.length, inner.length, inner.stride, outer.stride)
    kept = tuple(axis for axis in range(values.ndim) if axis not in axes)
    return values.reshape(-1), offsets(*joined_axes(values.shape, kept)), terms


def offsets(*dimensions: tuple[int, int]) -> Array:
    """Return the offset of each position in a block of (length, stride) pairs, row-major."""
    steps = (
        np.arange(length, dtype=np.int64) * stride for length, stride in dimensions or [(1, 0)]
    )
    return functools.reduce(np.add.outer, steps).reshape(-1)


def broadcast_strides(shape: tuple[int, ...]) -> list[int]:
    """Return the strides of a row-major array, in elements, with 0 along each axis of length 1."""
    return [math.prod(shape[axis + 1 :]) * (length > 1) for axis, length in enumerate(shape)]


@functools.lru_cache(256)
def joined_axes(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[Dimension, ...]:
    """Return the chosen axes, with neighbours joined and those of length 1 left out."""
    strides = broadcast_strides(shape)
    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    stretches = [
        list(stretch)
        for chosen, stretch in itertools.groupby(long_axes, lambda axis: axis in axes)
        if chosen
    ]
    return tuple(
        Dimension(math.prod(shape[axis] for axis in stretch), strides[stretch[-1]])
        for stretch in stretches
    )
