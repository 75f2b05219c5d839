"""Holding an output against its float64 reference, which is never stored."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types, uintp
from numba.extending import intrinsic

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel, subroutine
from normscope.kernels.cpu.memory import Floats, destination, expect, read, scratch, source, write
from normscope.kernels.cpu.simd import WIDTH, Vector, larger, load, store
from normscope.kernels.cpu.tiles import TILE, UNIFORM, Operand, address, same_entries, tiling_of
from normscope.kernels.cpu.transform import (
    Operands,
    Steps,
    activated,
    line_up,
    normalized,
    operand_buffers,
    steps_for,
    transform,
)
from normscope.kernels.protocol import Curve, Difference, LazyOutput, Transform
from normscope.kernels.rules import UNCHANGED, Rule, Rules
from normscope.kernels.threads import run_chunks

_EXACT = Rules._make(Rule(UNCHANGED) for _ in Rules._fields)
"""A constant, so that the compiler leaves out every rounding."""


class Largest(NamedTuple):
    """The largest magnitude of each set, and those at each place of the tiles not yet counted."""

    of_sets: Operand
    pending: Array


@intrinsic
def _raise_to(_: Any, array: Any, index: Any, magnitude: Any) -> Any:
    """Raise an entry to a magnitude, atomically.

    Floats that are not negative are ordered as their bits.
    """

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        bits = ir.IntType(64)
        data = context.make_array(array)(context, builder, values[0]).data
        entry = builder.bitcast(builder.gep(data, [values[1]]), bits.as_pointer())
        builder.atomic_rmw("max", entry, builder.bitcast(values[2], bits), "monotonic")

    return types.void(array, types.intp, types.float64), emit


class Side(NamedTuple):
    """One side of a comparison: values, the steps that they still take, and buffers for those."""

    values: Floats
    is_final: bool
    steps: Steps
    buffers: Operands[Array]


@inline
def _folded(place: int) -> int:
    """Return where a value's maximum is kept.

    A tile within one set needs one vector of maxima, and another for what is left at its end.
    """
    return min(place & -WIDTH, WIDTH) + place % WIDTH


@inline
def _note(largest: Largest, j: int, length: int, values: Vector) -> None:
    if largest.of_sets.kind == UNIFORM:
        j = _folded(j) if length - j < WIDTH else 0
    store(largest.pending, j, larger(abs(values), load(largest.pending, j)))


@inline
def _maximum(magnitudes: Array, length: int) -> float:
    bits = 0  # As integers the loop vectorises; a float maximum would have to mind NaN.
    for j in range(length):
        bits = max(bits, int(np.float64(magnitudes[j]).view(np.int64)))
    return np.int64(bits).view(np.float64)


@subroutine
def _count_each(magnitudes: Array, length: int, largest: Array, base: int, pattern: Array) -> None:
    for j in range(length):
        if not magnitudes[j] <= largest[uintp(base + pattern[j])]:
            _raise_to(largest, base + pattern[j], magnitudes[j])


@inline
def _count_pending(largest: Largest, edges: Array, tile: int) -> None:
    sets = largest.of_sets
    pending = largest.pending
    length = edges[tile + 1] - edges[tile]
    base, pattern = address(sets, tile, edges[tile])
    if sets.kind == UNIFORM:
        length = _folded(length)
        _raise_to(sets.values, base, _maximum(pending, length))
    else:
        _count_each(pending, length, sets.values, base, pattern)
    for j in range(0, length, WIDTH):
        store(pending, j, 0.0)


@inline
def _unactivated(side: Side, i: int, start: int, stop: int) -> Vector:
    expect(side.values, i + TILE)
    x = read(side.values, i, stop - i, side.buffers.centre)
    return x if side.is_final else normalized(x, side.steps, _EXACT, side.buffers, i - start)


@kernel
def _compare_tiles(
    right: Side, other: Side, error: Floats, peak: Largest, worst: Largest, first: int, last: int
) -> None:
    edges = right.steps.edges
    for tile in range(first, last):
        line_up(right.steps, right.buffers, tile, tile == first)
        if not other.is_final:
            line_up(other.steps, other.buffers, tile, tile == first)
        start, stop = edges[tile], edges[tile + 1]
        for i in range(start, stop, WIDTH):
            z = _unactivated(right, i, start, stop)
            y = _unactivated(other, i, start, stop)
            y = y if other.is_final else activated(y, other.steps)
            difference = y - activated(z, right.steps)
            if error.narrow.size or error.wide.size:
                expect(error, i + TILE)
                write(error, i, difference, stop - i)
            _note(peak, i - start, stop - start, z)
            _note(worst, i - start, stop - start, difference)
        if tile + 1 == last or not same_entries(peak.of_sets, edges, tile, tile + 1):
            _count_pending(peak, edges, tile)
            _count_pending(worst, edges, tile)


def compare(
    right: LazyOutput,
    output: Array | LazyOutput,
    sets: tuple[int, ...],
    lookup: Array | None,
    keep_error: bool = False,
) -> Difference:
    """Implement `HostBackend.compare`."""
    values, exact = right
    if isinstance(output, LazyOutput) and output.steps.curve:
        output = transform(*output)
    if exact.curve:  # The peak is taken before the curve, and the error after it.
        straight = LazyOutput(values, replace(exact, curve=Curve.NONE))
        curved = LazyOutput(transform(*right), Transform(exact.formats))
        peak = compare(straight, output, sets, lookup).peak
        return compare(curved, output, sets, lookup, keep_error)._replace(peak=peak)
    tiling = tiling_of(values.shape)
    steps = steps_for(exact, tiling)
    if isinstance(output, LazyOutput):
        other = source(output.values), False, steps_for(output.steps, tiling)
        dtype = np.float64
    else:
        other = source(output), True, steps
        dtype = output.dtype.type
    errors = np.empty(values.shape if keep_error else 0, dtype)
    result = Difference(errors, np.zeros(sets), np.zeros(sets))
    per_set = [tiling.operand(each, lookup) for each in (result.peak, result.worst)]
    both = (source(values), False, steps), other

    def task(first: int, last: int) -> None:
        peak, worst = (Largest(each, scratch(TILE, np.float64)) for each in per_set)
        one, two = (Side(*each, operand_buffers(np.float64, i)) for i, each in enumerate(both))
        _compare_tiles(one, two, destination(result.error), peak, worst, first, last)

    run_chunks(task, len(tiling), tiling.size)
    for largest in result.peak, result.worst:
        largest[np.isnan(largest)] = np.inf
    return result
