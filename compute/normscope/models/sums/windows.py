"""Convolutions and pools as running sums over the windows of a channels-first tensor."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.models.sums.products import ColumnPlaces, RunningSums


class Windows(NamedTuple):
    """How windows lie on a tensor. Each field has an entry for each axis after the channels.

    Attributes:
        counts: How many windows there are, which is the result's length.
        padding: How many zeros lie before the tensor. As many as are needed follow it.
    """

    counts: Sequence[int]
    strides: Sequence[int]
    padding: Sequence[int]
    dilations: Sequence[int]


def of_convolution(x: Array, weight: Array, bias: Array | None, windows: Windows) -> RunningSums:
    """Return a convolution's sums. The channels of one place are added before the next place."""
    groups = x.shape[1] // weight.shape[1]
    rank = x.ndim - 2
    view = _windows_of(x, weight.shape[2:], windows)
    view = view.reshape(len(x), groups, -1, *view.shape[2:])
    view = np.moveaxis(view, (1, 2), (rank + 1, -1))  # Image, window, group, place, channel.
    places = (len(x), *windows.counts)
    left = np.moveaxis(weight, 1, -1).reshape(groups, len(weight) // groups, -1)

    def columns(at: ColumnPlaces) -> Array:
        numbers = np.arange(*at.indices(math.prod(places))) if isinstance(at, slice) else at
        terms = view[np.unravel_index(numbers, places)].reshape(len(numbers), groups, -1)
        return terms.transpose(1, 2, 0)

    def finish(sums: Array) -> Array:
        result = sums.reshape(len(weight), *places).swapaxes(0, 1)
        return result if bias is None else result + bias.reshape(-1, *[1] * rank)

    return RunningSums("convolution", left, columns, math.prod(places), x, finish)


def of_transposed_convolution(
    x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int
) -> RunningSums:
    """Return the sums as those of a plain convolution, with zeros between the input's values."""
    spatial = tuple(range(2, x.ndim))
    lengths = ((n - 1) * stride + 1 for n, stride in zip(x.shape[2:], windows.strides, strict=True))
    spread = np.zeros((*x.shape[:2], *lengths), x.dtype)
    spread[:, :, *(slice(None, None, stride) for stride in windows.strides)] = x
    by_group = np.flip(weight, spatial).reshape(groups, -1, *weight.shape[1:])
    turned = by_group.swapaxes(1, 2).reshape(-1, len(weight) // groups, *weight.shape[2:])
    reach = (np.array(weight.shape[2:]) - 1) * windows.dilations
    plain = windows._replace(strides=[1] * len(spatial), padding=(reach - windows.padding).tolist())
    return of_convolution(spread, turned, bias, plain)


def of_pool(x: Array, kernel: Sequence[int], windows: Windows, of_ones: Array) -> RunningSums:
    """Return an average pool's sums. `of_ones` is its result for one channel of ones.

    That result tells what each sum is divided by, whichever way the pool counts its padding.
    """
    ones = np.ones((1, 1, *x.shape[2:]), np.float32)
    inside = _windows_of(ones, kernel, windows).sum(axis=tuple(range(-len(kernel), 0)))
    return _pooled(x, kernel, windows, of_ones / inside.clip(min=1))


def of_adaptive_pool(x: Array, counts: Sequence[int]) -> RunningSums:
    """Return the sums of a pool whose windows differ in length. Zeros make them all alike."""
    kernel = []
    factors = np.ones(())
    for axis, count in enumerate(counts, 2):
        numbers = np.arange(count)
        length = x.shape[axis]
        starts = numbers * length // count
        ends = -(-(numbers + 1) * length // count)
        places = starts[:, None] + np.arange((ends - starts).max())
        padded = np.pad(x, [(0, int(each == axis)) for each in range(x.ndim)])
        x = padded.take(np.where(places < ends[:, None], places, length).ravel(), axis)
        kernel.append(places.shape[1])
        factors = factors[..., None] / (ends - starts)
    return _pooled(
        x, kernel, Windows(counts, kernel, [0] * len(kernel), [1] * len(kernel)), factors
    )


def _pooled(x: Array, kernel: Sequence[int], windows: Windows, factors: Array) -> RunningSums:
    planes = x.reshape(-1, 1, *x.shape[2:])
    sums = of_convolution(planes, np.ones((1, 1, *kernel), np.float32), None, windows)
    return replace(sums, kind="pool", finish=lambda totals: sums.finish(totals) * factors)


def _windows_of(x: Array, kernel: Sequence[int], windows: Windows) -> Array:
    """Return a view with the axes image, channel, window and place in the window."""
    spans = (np.array(kernel) - 1) * windows.dilations + 1
    needed = (np.array(windows.counts) - 1) * windows.strides + spans
    before = np.array(windows.padding)
    after = needed - before - x.shape[2:]
    padded = np.pad(x, [(0, 0), (0, 0), *zip(before.clip(min=0), after.clip(min=0), strict=True)])
    kept = (slice(start, start + n) for start, n in zip((-before).clip(min=0), needed, strict=True))
    view = np.lib.stride_tricks.sliding_window_view(padded[:, :, *kept], spans, range(2, x.ndim))  # type: ignore[call-overload]
    steps = (slice(None, None, step) for step in (*windows.strides, *windows.dilations))
    return view[:, :, *steps]
