"""Summing sets of any layout in the prescribed order.

Each block of each set is a *piece*. A few pieces are summed side by side, so that pieces times
lanes fill whole vectors. Rows, and sets that are neighbours in memory as channels last are, lie
ready for that; the terms of others are first interleaved in a small tile. Pieces are independent,
so any number of threads gives the same bits.
"""

from typing import NamedTuple, TypeVar

import numpy as np
from numba import uintp

from normscope.formats import FP64, Array, Floating
from normscope.kernels.addressing import Terms, locate_sets
from normscope.kernels.cpu.accumulators import (
    Accumulator,
    Arithmetic,
    Places,
    Totals,
    Welford,
    merge,
    take,
)
from normscope.kernels.cpu.carriers import carrier
from normscope.kernels.cpu.jit import inline, kernel, read_only, subroutine
from normscope.kernels.cpu.memory import (
    Floats,
    load_up_to,
    per_thread,
    scratch,
    source,
    store_up_to,
)
from normscope.kernels.cpu.rounding import as_record
from normscope.kernels.cpu.simd import WIDTH, load, store
from normscope.kernels.protocol import Summation
from normscope.kernels.rules import rules_for
from normscope.kernels.threads import run_chunks

TILE = 8192
SHORT_PIECE = 128
"""Below this length the rounds and the tail dominate, and they vectorise only across pieces."""

AnyState = TypeVar("AnyState", Totals, Welford)


class Pieces(NamedTuple):
    """Pieces of sets, all of one length. Piece p is block `p // sets` of set `p % sets`.

    The first `body` terms of a piece go to the lanes, and the rest are its tail.
    """

    values: Floats
    starts: Array
    centres: Array
    terms: Terms
    block: int
    length: int
    body: int
    lanes: int
    abreast: int
    left_to_right: bool


class Lines(NamedTuple):
    """Pieces side by side: term t of piece p is at `start + t * stride + p`."""

    values: Floats
    start: int
    stride: int


class Scratch(NamedTuple):
    """One thread's working memory: the tile, and start, first term and centre of its pieces."""

    tile: Array
    tile_to_read: Floats
    starts: Array
    firsts: Array
    centres: Array


@inline
def _copy(values: Array, start: int, stride: int, tile: Array, at: int, step: int, n: int) -> None:
    if stride == 1 and step == 1:
        for i in range(0, n, WIDTH):
            store(tile, at + i, load_up_to(values, start + i, n - i))
    else:
        for i in range(n):
            tile[uintp(at + i * step)] = values[uintp(start + i * stride)]


@subroutine
def _gather(pieces: Pieces, memory: Scratch, count: int, first: int, length: int) -> None:
    """Interleave `length` terms of each piece in the tile, from its term `first` on."""
    terms = pieces.terms
    values = pieces.values
    abreast = pieces.abreast
    for slot in range(count):
        term = memory.firsts[slot] + first
        done = 0
        run, within = (0, term) if term < terms.run else divmod(term, terms.run)
        while done < length:
            n = min(terms.run - within, length - done)
            start = memory.starts[slot] + run * terms.run_stride + within * terms.stride
            at = done * abreast + slot
            if values.narrow.size:
                _copy(values.narrow, start, terms.stride, memory.tile, at, abreast, n)
            else:
                _copy(values.wide, start, terms.stride, memory.tile, at, abreast, n)
            run = run + 1
            within = 0
            done = done + n


@inline
def _in_place(terms: Terms, start: int, first: int, length: int, size: int) -> int:
    """Return where these terms of a set start, or -1 if they span two runs or end near `size`."""
    run, within = (0, first) if first < terms.run else divmod(first, terms.run)
    start += run * terms.run_stride + within * terms.stride
    fits = within + length <= terms.run and start + length * terms.stride + WIDTH <= size
    return start if fits else -1


@inline
def _locate_pieces(pieces: Pieces, memory: Scratch, piece: int, most: int) -> int:
    """Note where the next pieces start, repeat their centres for each lane, and count them."""
    block, number = divmod(piece, pieces.starts.size)
    if pieces.terms.stride >= pieces.abreast > 1:
        most = min(most, pieces.terms.stride - number % pieces.terms.stride)
    for slot in range(most):
        memory.starts[slot] = pieces.starts[number]
        memory.firsts[slot] = block * pieces.block
        memory.centres[slot] = pieces.centres[number] if pieces.centres.size else 0.0
        number += 1
        if number == pieces.starts.size:
            block = block + 1
            number = 0
    if pieces.abreast == 1:
        store(memory.centres, 0, memory.centres[0])
    elif pieces.abreast < WIDTH:
        for lane in range(WIDTH):
            memory.centres[uintp(pieces.abreast + lane)] = memory.centres[lane]
    return most


@inline
def _clear(state: Accumulator, size: int) -> None:
    for field in state:
        for i in range(0, size, WIDTH):
            store(field, i, 0.0)


@subroutine
def _merge_in_pairs(state: Accumulator, rows: int, width: int, arithmetic: Arithmetic) -> None:
    """Merge neighbouring rows of `width` accumulators in rounds, until the first holds them all."""
    end = rows * width
    span = width
    divides = width <= WIDTH and not width & (width - 1)
    while span < end:
        # One vector may cover several pairs. What it writes between them is never read again.
        left = 0
        stride = max(2 * span, WIDTH) if divides else 2 * span
        while left < end - span:
            stop = min(left + stride - 2 * span + width, end - span)
            for i in range(left, stop, WIDTH):
                merge(state, i, i + span, stop - i, arithmetic)
            left += stride
        span *= 2


@subroutine
def _merge_from_left(state: Accumulator, rows: int, width: int, arithmetic: Arithmetic) -> None:
    """Merge each row of `width` accumulators into the first, in turn."""
    for row in range(1, rows):
        merge(state, 0, row * width, width, arithmetic)


@inline
def _lined_up(pieces: Pieces, memory: Scratch, count: int, first: int, length: int) -> Lines:
    """Return some terms of the pieces in hand: in place if that will do, else in the tile."""
    terms = pieces.terms
    values = pieces.values
    last = count - 1
    if (
        (terms.stride == pieces.abreast or pieces.abreast == WIDTH)
        and memory.starts[last] == memory.starts[0] + last
        and memory.firsts[last] == memory.firsts[0]
    ):
        size = values.narrow.size + values.wide.size
        start = _in_place(terms, memory.starts[0], memory.firsts[0] + first, length, size)
        if start >= 0:
            return Lines(values, start, terms.stride)
    _gather(pieces, memory, count, first, length)
    return Lines(memory.tile_to_read, 0, pieces.abreast)


@inline
def _add_to_lanes(
    lines: Lines,
    turns: int,
    lanes: int,
    abreast: int,
    centres: Array,
    state: Accumulator,
    arithmetic: Arithmetic,
) -> None:
    """Give each lane of each piece some terms."""
    for at in range(0, lanes * abreast, WIDTH):
        offset = at if lines.stride == abreast else at // WIDTH * lines.stride
        places = Places(lines.start + offset, lanes * lines.stride, turns)
        centre = load(centres, at % abreast if abreast & (abreast - 1) else 0)
        take(state, at, lines.values, places, centre, arithmetic)


@kernel
def _sum_pieces(
    pieces: Pieces,
    arithmetic: Arithmetic,
    memory: Scratch,
    state: Accumulator,
    out: Accumulator,
    piece: int,
    last: int,
) -> None:
    abreast = pieces.abreast
    most_turns = TILE // (pieces.lanes * pieces.abreast)
    body = pieces.body
    rules, squared, fused, _ = arithmetic
    in_lanes = Arithmetic(rules, squared, fused, False)
    while piece < last:
        count = _locate_pieces(pieces, memory, piece, min(abreast, last - piece))
        _clear(state, pieces.lanes * abreast if body else WIDTH)
        # The tail is added like the body, but to a single lane.
        for lanes, start, stop in (pieces.lanes, 0, body), (1, body, pieces.length):
            done = start
            adding = arithmetic if start == body else in_lanes
            while done < stop:
                length = min(stop - done, most_turns * pieces.lanes)
                lines = _lined_up(pieces, memory, count, done, length)
                _add_to_lanes(lines, length // lanes, lanes, abreast, memory.centres, state, adding)
                done += length
            if stop and pieces.left_to_right:
                _merge_from_left(state, lanes, abreast, arithmetic)
            elif stop:
                _merge_in_pairs(state, lanes, abreast, arithmetic)
        for index in range(len(state)):
            store_up_to(out[index], piece, load(state[index], 0), count)
        piece += count


@kernel
def _merge_blocks(state: Accumulator, blocks: int, sets: int, arithmetic: Arithmetic) -> None:
    _merge_in_pairs(state, blocks, sets, arithmetic)


def _abreast(lanes: int, length: int, stride: int) -> int:
    """Return how many pieces to sum side by side. `stride` of them are neighbours in memory."""
    neighbours = min(stride, WIDTH)
    if length < SHORT_PIECE:
        return min(WIDTH, TILE // lanes)
    return neighbours if WIDTH <= neighbours * lanes <= TILE else max(1, WIDTH // lanes)


@per_thread
def _scratch_and_state(kind: type[AnyState], dtype: type[np.generic]) -> tuple[Scratch, AnyState]:
    tile = scratch(TILE, dtype)
    starts, firsts = np.empty((2, WIDTH), np.int64)
    memory = Scratch(tile, source(tile), starts, firsts, scratch(2 * WIDTH, dtype))
    return memory, kind._make(scratch(TILE, dtype) for _ in kind._fields)


def _sum_range(pieces: Pieces, arithmetic: Arithmetic, out: AnyState, numbers: range) -> None:
    def task(first: int, last: int) -> None:
        memory = _scratch_and_state(type(out), out[0].dtype.type)
        _sum_pieces(pieces, arithmetic, *memory, out, numbers.start + first, numbers.start + last)

    run_chunks(task, len(numbers), pieces.length)


def _accumulate(
    kind: type[AnyState],
    values: Array,
    axes: tuple[int, ...],
    summation: Summation,
    carried_in: Floating,
    squared: bool = False,
    centres: Array | None = None,
) -> AnyState:
    flat, starts, terms = locate_sets(values, axes)
    block = min(summation.block or terms.n, terms.n)
    sets = starts.size
    lanes = summation.lanes_of(squared)
    fused = squared and summation.fuse_square
    is_scalar = summation.formats.scalar is not None
    carried_in = FP64 if fused or is_scalar else carried_in
    whole, rest = divmod(terms.n, block)
    blocks = whole + (rest > 0)
    out = kind._make(scratch(blocks * sets, carried_in.dtype) for _ in kind._fields)
    rules = as_record(rules_for(summation.formats, carried_in), carried_in)
    arithmetic = Arithmetic(rules, squared, fused, is_scalar)
    centres = read_only(np.empty(0) if centres is None else centres.reshape(-1))
    for length, first, last in (block, 0, whole), (rest, whole, blocks):
        if length:
            body = length - length % summation.lanes
            abreast = _abreast(lanes, length, terms.stride)
            order = block, length, body, lanes, abreast, summation.left_to_right
            pieces = Pieces(source(flat), starts, centres, terms, *order)
            _sum_range(pieces, arithmetic, out, range(first * sets, last * sets))
    if blocks > 1:
        _merge_blocks(out, blocks, sets, arithmetic)
    shape = [1 if axis in axes else length for axis, length in enumerate(values.shape)]
    return kind._make(np.asarray(field[:sets], np.float64).reshape(shape) for field in out)


def total(values: Array, axes: tuple[int, ...], summation: Summation) -> Array:
    """Return the sum of each set."""
    carried_in = carrier(values, summation.formats.input, summation.formats.sum)
    return _accumulate(Totals, values, axes, summation, carried_in).total


def total_squares(
    values: Array, axes: tuple[int, ...], summation: Summation, centre: Array | None
) -> Array:
    """Return the sum of the squared distances from each set's centre, or from zero."""
    formats = summation.formats
    carried_in = carrier(values, formats.input, formats.sum, formats.square, formats.variance)
    return _accumulate(Totals, values, axes, summation, carried_in, True, centre).total


def welford(values: Array, axes: tuple[int, ...], summation: Summation) -> tuple[Array, Array]:
    """Return the mean of each set and the sum of its squared deviations."""
    # The merge multiplies by a float64 share, so float32 arithmetic would round twice.
    state = _accumulate(Welford, values, axes, summation, FP64)
    return state.mean, state.squares
