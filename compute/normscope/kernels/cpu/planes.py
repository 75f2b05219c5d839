"""Batch, instance and group norm in plain fp32, fused: one set at a time, while it is cached."""

from functools import partial

import numpy as np

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel, read_only
from normscope.kernels.cpu.memory import (
    AHEAD,
    aligned_like,
    is_streamed,
    load_up_to,
    put_out,
    store_up_to,
)
from normscope.kernels.cpu.moments import (
    PartialSums,
    deviation_times,
    find_moments,
    partial_sums_for,
    scale_for,
)
from normscope.kernels.cpu.rounding import clamped
from normscope.kernels.cpu.simd import WIDTH, fence, narrowed, prefetch
from normscope.kernels.protocol import FusedSettings, Planes
from normscope.kernels.threads import run_chunks, threads_worth

_MOST_GATHERED = 1 << 18
"""A larger set whose planes lie apart would not stay in the cache."""


@inline
def _write(
    plane: Array, parameters: Array, recipe: FusedSettings, out: Array, streamed: bool
) -> None:
    weight = parameters[0]
    bias = parameters[1]
    mean = parameters[2]
    scale = scale_for(narrowed(parameters[3]), recipe)
    for i in range(0, plane.size, WIDTH):
        prefetch(plane, i + AHEAD)
        z = deviation_times(load_up_to(plane, i, plane.size - i) - mean, scale, mean)
        z = (z if weight == 1 else z * weight) + bias
        put_out(out, i, clamped(z, recipe.lower, recipe.upper), plane.size - i, streamed)


@inline
def _gather(values: Array, planes: Array, together: Array) -> None:
    size = values.shape[1]
    for place, plane in enumerate(planes):
        for i in range(0, size, WIDTH):
            prefetch(values[plane], i + AHEAD)
            vector = load_up_to(values[plane], i, size - i)
            store_up_to(together, place * size + i, vector, size - i)


@kernel
def _apply_moments(
    values: Array,
    parameters: Array,
    recipe: FusedSettings,
    out: Array,
    streamed: bool,
    first: int,
    last: int,
) -> None:
    for plane in range(first, last):
        _write(values[plane], parameters[:, plane], recipe, out[plane], streamed)
    fence()


@kernel
def _normalize_sets(
    values: Array,
    sets: Array,
    parameters: Array,
    recipe: FusedSettings,
    partials: PartialSums,
    together: Array,
    to_read: Array,
    out: Array,
    streamed: bool,
    first: int,
    last: int,
) -> None:
    """Normalize the sets from `first` to `last`.

    `to_read` is `together` if sets have to be gathered there, and otherwise has a row for each.
    """
    for number in range(first, last):
        planes = sets[number]
        if together.size:
            _gather(values, planes, together)
        row = 0 if together.size else number
        head = slice(planes[0], planes[0] + 1)
        find_moments(
            to_read[row : row + 1], recipe, partials, parameters[2][head], parameters[3][head]
        )
        for plane in planes:
            for moment in 2, 3:
                parameters[moment, plane] = parameters[moment, planes[0]]
            _write(values[plane], parameters[:, plane], recipe, out[plane], streamed)
    fence()


def normalize(work: Planes) -> tuple[Array, ...] | None:
    """Normalize planes, and return the output, the mean and the variance."""
    recipe, values, sets, parameters = work._replace(values=read_only(work.values))
    out = aligned_like(values)
    target = out, is_streamed(out, out.shape[1])
    if sets is None:
        run_chunks(partial(_apply_moments, values, parameters, recipe, *target), *values.shape)
        return out, parameters[2], parameters[3]
    n = values.size // len(sets)
    is_scattered = sets[0, -1] >= sets.shape[1]
    if len(sets) < threads_worth(values.size) or (is_scattered and n > _MOST_GATHERED):
        return None

    def task(first: int, last: int) -> None:
        together = np.empty((1, n if is_scattered else 0), np.float32)
        to_read = read_only(together) if is_scattered else values.reshape(-1, n)
        memory = partial_sums_for(n, recipe.block), together, to_read
        _normalize_sets(values, sets, parameters, recipe, *memory, *target, first, last)

    run_chunks(task, len(sets), n)
    return out, parameters[2, sets[:, 0]], parameters[3, sets[:, 0]]
