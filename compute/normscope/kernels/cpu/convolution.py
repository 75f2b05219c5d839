"""Convolutions of float32 planes, and the gradients of their weights.

A plane is one flat row, and a tap is an offset along it. Each sum is added in one order, so that
any number of threads gives the same bits.
"""

from functools import partial

import numpy as np
from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel, read_only
from normscope.kernels.cpu.simd import (
    WIDTH,
    Vector,
    load,
    load_first,
    narrowed,
    store,
    sum_in_pairs,
    where,
)
from normscope.kernels.threads import run_chunks

_PRODUCTS_PER_VALUE = 16
"""So many products take about as long as the work on one value elsewhere."""


def convolve(
    planes: Array, weights: Array, bias: Array, taps: tuple[int, ...], rectify: bool
) -> Array:
    """Implement `HostBackend.convolve`."""
    reach = max(taps)
    length = planes.shape[1]
    if length < WIDTH + 2 * reach:
        longer = np.pad(planes, ((0, 0), (0, WIDTH + 2 * reach - length)))
        return convolve(longer, weights, bias, taps, rectify)[:, :length].copy()
    out = np.empty((len(weights), length), np.float32)
    least = np.float32(0 if rectify else -np.inf)
    work = partial(
        _convolve, read_only(planes), read_only(weights), read_only(bias), taps, least, out
    )
    blocks = -(-(length - 2 * reach) // WIDTH)
    run_chunks(work, blocks, WIDTH * weights.size // _PRODUCTS_PER_VALUE)
    return out


@inline
def _at_least(values: Vector, least: np.float32) -> Vector:
    return where(values < least, least, values)


@kernel
def _convolve(
    planes: Array,
    weights: Array,
    bias: Array,
    taps: tuple[int, ...],
    least: np.float32,
    out: Array,
    first: int,
    last: int,
) -> None:
    """Fill in some blocks of every output plane. Two planes at a time share each load."""
    length = planes.shape[1]
    reach = taps[-1]
    for block in range(first, last):
        start = min(reach + block * WIDTH, length - reach - WIDTH)
        for one in range(0, len(out), 2):
            other = min(one + 1, len(out) - 1)
            total = narrowed(bias[one])
            other_total = narrowed(bias[other])
            for plane in range(len(planes)):
                own = weights[uintp(one), uintp(plane)]
                others = weights[uintp(other), uintp(plane)]
                for tap in range(len(taps)):
                    values = load(planes, plane * length + start + taps[tap])
                    total = total + values * own[tap]
                    other_total = other_total + values * others[tap]
            store(out, one * length + start, _at_least(total, least))
            store(out, other * length + start, _at_least(other_total, least))


def weight_gradients(planes: Array, upstream: Array, taps: tuple[int, ...]) -> Array:
    """Implement `HostBackend.weight_gradients`."""
    gradients = np.empty((len(upstream), len(planes), len(taps)), np.float32)
    work = partial(_weight_gradients, read_only(planes), read_only(upstream), taps, gradients)
    run_chunks(work, len(upstream), planes.size * len(taps) // _PRODUCTS_PER_VALUE)
    return gradients


@kernel
def _weight_gradients(
    planes: Array, upstream: Array, taps: tuple[int, ...], gradients: Array, first: int, last: int
) -> None:
    length = planes.shape[1]
    reach = taps[-1]
    for output in range(first, last):
        for plane in range(len(planes)):
            for tap in range(len(taps)):
                one = output * length + reach
                other = plane * length + reach + taps[tap]
                gradients[output, plane, tap] = _dot(
                    upstream, one, planes, other, length - 2 * reach
                )


@inline
def _dot(left: Array, left_start: int, right: Array, right_start: int, count: int) -> float:
    whole = count - count % WIDTH
    rest = count % WIDTH
    total = load_first(left, left_start + whole, rest) * load_first(
        right, right_start + whole, rest
    )
    for place in range(0, whole, WIDTH):
        total = total + load(left, left_start + place) * load(right, right_start + place)
    return sum_in_pairs(total)
