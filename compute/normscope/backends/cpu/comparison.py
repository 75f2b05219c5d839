"""Holding an output against its float64 reference, which is never stored."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types, uintp
from numba.extending import intrinsic

from normscope.backends.cpu.jit import inline, kernel, subroutine
from normscope.backends.cpu.memory import Floats, destination, expect, read, scratch, source, write
from normscope.backends.cpu.simd import WIDTH, Vector, larger, load, store
from normscope.backends.cpu.tiles import TILE, UNIFORM, Operand, address, same_entries, tiling_of
from normscope.backends.cpu.transform import (
    Operands,
    Steps,
    activated,
    line_up,
    normalized,
    operand_buffers,
    steps_for,
    transform,
)
from normscope.backends.protocol import Curve, Difference, Transform
from normscope.backends.threads import run_chunks
from normscope.formats import Array


class Largest(NamedTuple):
    """The largest magnitude of each set, and those at each place of the tiles not yet counted."""

    of_sets: Operand
    pending: Array


@intrinsic
def _raise_to(_: Any, array: Any, index: Any, magnitude: Any) -> Any:
    """An atomic maximum. Floats that are not negative are ordered as their bits are."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        bits = ir.IntType(64)
        data = context.make_array(array)(context, builder, values[0]).data
        entry = builder.bitcast(builder.gep(data, [values[1]]), bits.as_pointer())
        builder.atomic_rmw("max", entry, builder.bitcast(values[2], bits), "monotonic")

    return types.void(array, types.intp, types.float64), emit


@inline
def _note(largest: Largest, j: int, values: Vector) -> None:
    store(largest.pending, j, larger(abs(values), load(largest.pending, j)))


@inline
def _maximum(magnitudes: Array, length: int) -> float:
    bits = 0  # As integers the loop vectorises; a float maximum would have to mind NaN.
    for j in range(length):
        bits = max(bits, int(np.float64(magnitudes[j]).view(np.int64)))
    return np.int64(bits).view(np.float64)


@subroutine
def _count_pending(largest: Largest, edges: Array, tile: int) -> None:
    sets, pending, length = largest.of_sets, largest.pending, edges[tile + 1] - edges[tile]
    base, pattern = address(sets, tile, edges[tile])
    if sets.kind == UNIFORM:
        _raise_to(sets.values, base, _maximum(pending, length))
    else:
        for j in range(length):
            if not pending[j] <= sets.values[uintp(base + pattern[j])]:
                _raise_to(sets.values, base + pattern[j], pending[j])
    for j in range(0, length, WIDTH):
        store(pending, j, 0.0)


@kernel
def _compare_tiles(
    values: Floats,
    output: Floats,
    steps: Steps,
    buffers: Operands[Array],
    error: Floats,
    peak: Largest,
    worst: Largest,
    first: int,
    last: int,
) -> None:
    for tile in range(first, last):
        line_up(steps, buffers, tile, tile == first)
        start, stop = steps.edges[tile], steps.edges[tile + 1]
        for i in range(start, stop, WIDTH):
            expect(values, i + TILE)
            expect(output, i + TILE)
            z = normalized(read(values, i, stop - i, buffers.centre), steps, buffers, i - start)
            difference = read(output, i, stop - i, buffers.centre) - activated(z, steps)
            if error.narrow.size or error.wide.size:
                expect(error, i + TILE)
                write(error, i, difference, stop - i)
            _note(peak, i - start, z)
            _note(worst, i - start, difference)
        if tile + 1 == last or not same_entries(peak.of_sets, steps.edges, tile, tile + 1):
            _count_pending(peak, steps.edges, tile)
            _count_pending(worst, steps.edges, tile)


def compare(
    values: Array,
    output: Array,
    exact: Transform,
    sets: tuple[int, ...],
    lookup: Array | None,
    keep_error: bool = False,
) -> Difference:
    """See `HostBackend`."""
    if exact.curve:  # The peak is taken before the curve, and the error after it.
        peak = compare(values, output, replace(exact, curve=Curve.NONE), sets, lookup).peak
        right = transform(values, exact)
        difference = compare(right, output, Transform(exact.formats), sets, lookup, keep_error)
        return difference._replace(peak=peak)
    errors = np.empty(output.shape if keep_error else 0, output.dtype)
    result = Difference(errors, np.zeros(sets), np.zeros(sets))
    tiling = tiling_of(values.shape)
    arguments = source(values), source(output), steps_for(exact, tiling)
    per_set = [tiling.operand(each, lookup) for each in (result.peak, result.worst)]

    def task(first: int, last: int) -> None:
        peak, worst = (Largest(each, scratch(TILE, np.float64)) for each in per_set)
        buffers, error = operand_buffers(np.float64), destination(result.error)
        _compare_tiles(*arguments, buffers, error, peak, worst, first, last)

    run_chunks(task, len(tiling), tiling.size)
    for largest in result.peak, result.worst:
        largest[np.isnan(largest)] = np.inf
    return result
