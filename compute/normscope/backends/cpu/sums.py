"""Summing sets of any layout in the prescribed order.

Each block of each set is a *piece*. A few pieces are summed side by side, so that pieces times
lanes fill whole vectors: their terms are interleaved in a small tile, whose rows then line up
with the accumulators. Pieces are independent, so any number of threads gives the same bits.
"""

from typing import NamedTuple, TypeVar

import numpy as np
from numba import uintp

from normscope.backends.addressing import Terms, locate_sets
from normscope.backends.cpu.accumulators import Arithmetic, State, Totals, Welford, merge, take
from normscope.backends.cpu.jit import inline, kernel, read_only, subroutine
from normscope.backends.cpu.memory import Floats, load_up_to, scratch, source, store_up_to
from normscope.backends.cpu.rounding import carrier
from normscope.backends.cpu.simd import WIDTH, load, store
from normscope.backends.protocol import Summation
from normscope.backends.rules import rules_for
from normscope.backends.threads import run_chunks
from normscope.formats import Array

TILE = 2048
SHORT_PIECE = 128
"""Below this length the rounds and the tail dominate, and they vectorise only across pieces."""

AnyState = TypeVar("AnyState", Totals, Welford)


class Pieces(NamedTuple):
    """Pieces of one length. Piece p is block `p // sets` of set `p % sets`."""

    values: Floats
    starts: Array
    centres: Array
    terms: Terms
    block: int
    length: int
    lanes: int
    abreast: int


class Bench(NamedTuple):
    """One thread's working memory: the tile, and start, first term and centre of its pieces."""

    tile: Array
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
def _gather(pieces: Pieces, bench: Bench, count: int, first: int, length: int) -> None:
    """Interleave `length` terms of each piece in the tile, from its term `first` on."""
    terms, values, abreast = pieces.terms, pieces.values, pieces.abreast
    for slot in range(count):
        term, done = bench.firsts[slot] + first, 0
        run, within = (0, term) if term < terms.run else divmod(term, terms.run)
        while done < length:
            n = min(terms.run - within, length - done)
            start = bench.starts[slot] + run * terms.run_stride + within * terms.stride
            at = done * abreast + slot
            if values.narrow.size:
                _copy(values.narrow, start, terms.stride, bench.tile, at, abreast, n)
            else:
                _copy(values.wide, start, terms.stride, bench.tile, at, abreast, n)
            run, within, done = run + 1, 0, done + n


@inline
def _seat(pieces: Pieces, bench: Bench, piece: int, count: int) -> None:
    """Note where each of the next pieces starts, and line their centres up with the lanes."""
    block, number = divmod(piece, pieces.starts.size)
    for slot in range(count):
        bench.starts[slot], bench.firsts[slot] = pieces.starts[number], block * pieces.block
        if pieces.centres.size:
            for lane in range(slot, WIDTH, pieces.abreast):
                bench.centres[lane] = pieces.centres[number]
        number += 1
        if number == pieces.starts.size:
            block, number = block + 1, 0


@subroutine
def _merge_in_pairs(state: State, rows: int, width: int, arithmetic: Arithmetic) -> None:
    """Merge neighbouring rows of `width` accumulators in rounds, until the first holds them all."""
    end, span = rows * width, width
    while span < end:
        # One vector may cover several pairs. What it writes between them is never read again.
        stride = max(2 * span, WIDTH) if WIDTH % width == 0 else 2 * span
        for left in range(0, end - span, stride):
            stop = min(left + stride - 2 * span + width, end - span)
            for i in range(left, stop, WIDTH):
                merge(state, i, i + span, stop - i, arithmetic)
        span *= 2


@inline
def _sum_body(
    pieces: Pieces, bench: Bench, count: int, body: int, state: State, arithmetic: Arithmetic
) -> None:
    row = pieces.lanes * pieces.abreast
    terms_in_tile = TILE // pieces.abreast
    for first in range(0, body, terms_in_tile):
        length = min(terms_in_tile, body - first)
        _gather(pieces, bench, count, first, length)
        for column in range(0, row, WIDTH):
            places = range(column, length * pieces.abreast, row)
            take(state, column, bench.tile, places, bench.centres, arithmetic)
    _merge_in_pairs(state, pieces.lanes, pieces.abreast, arithmetic)


@kernel
def _sum_pieces(
    pieces: Pieces,
    arithmetic: Arithmetic,
    bench: Bench,
    state: State,
    out: State,
    first: int,
    last: int,
) -> None:
    tail = pieces.length % pieces.lanes
    body = pieces.length - tail
    for piece in range(first, last, pieces.abreast):
        count = min(pieces.abreast, last - piece)
        _seat(pieces, bench, piece, count)
        for field in state:
            for i in range(0, pieces.lanes * pieces.abreast if body else WIDTH, WIDTH):
                store(field, i, 0.0)
        if body:
            _sum_body(pieces, bench, count, body, state, arithmetic)
        if tail:
            _gather(pieces, bench, count, body, tail)
            places = range(0, tail * pieces.abreast, pieces.abreast)
            take(state, 0, bench.tile, places, bench.centres, arithmetic)
        for index in range(len(state)):
            store_up_to(out[index], piece, load(state[index], 0), count)


@kernel
def _merge_blocks(state: State, blocks: int, sets: int, arithmetic: Arithmetic) -> None:
    _merge_in_pairs(state, blocks, sets, arithmetic)


def _abreast(lanes: int, length: int) -> int:
    return min(WIDTH, TILE // lanes) if length < SHORT_PIECE else max(1, WIDTH // lanes)


def _sum_range(pieces: Pieces, arithmetic: Arithmetic, out: State, numbers: range) -> None:
    dtype = out[0].dtype.type

    def task(first: int, last: int) -> None:
        starts, firsts = np.empty((2, WIDTH), np.int64)
        bench = Bench(scratch(TILE, dtype), starts, firsts, scratch(WIDTH, dtype))
        state = type(out)(*(scratch(pieces.lanes * pieces.abreast, dtype) for _ in out))
        first, last = numbers.start + first, numbers.start + last
        _sum_pieces(pieces, arithmetic, bench, state, out, first, last)

    if numbers:
        run_chunks(task, len(numbers), pieces.length)


def _accumulate(
    kind: type[AnyState],
    values: Array,
    axes: tuple[int, ...],
    summation: Summation,
    squared: bool = False,
    centres: Array | None = None,
) -> AnyState:
    flat, starts, terms = locate_sets(values, axes)
    block, lanes, sets = min(summation.block or terms.n, terms.n), summation.lanes, starts.size
    whole, rest = divmod(terms.n, block)
    blocks = whole + (rest > 0)
    # Welford's merge multiplies by a float64 share, so float32 arithmetic would round twice.
    dtype = np.float64 if kind is Welford else carrier(summation.formats)
    out = kind._make(scratch(blocks * sets, dtype) for _ in kind._fields)
    arithmetic = Arithmetic(rules_for(summation.formats), squared)
    centres = read_only(np.empty(0) if centres is None else centres.reshape(-1))
    for length, first, last in (block, 0, whole), (rest, whole, blocks):
        abreast = _abreast(lanes, length)
        pieces = Pieces(source(flat), starts, centres, terms, block, length, lanes, abreast)
        _sum_range(pieces, arithmetic, out, range(first * sets, last * sets))
    _merge_blocks(out, blocks, sets, arithmetic)
    shape = [1 if axis in axes else length for axis, length in enumerate(values.shape)]
    return kind._make(np.asarray(field[:sets], np.float64).reshape(shape) for field in out)


def total(values: Array, axes: tuple[int, ...], summation: Summation) -> Array:
    """The sum of each set."""
    return _accumulate(Totals, values, axes, summation).total


def total_squares(
    values: Array, axes: tuple[int, ...], summation: Summation, centre: Array | None
) -> Array:
    """The sum of the squared distances from each set's centre, or from zero."""
    return _accumulate(Totals, values, axes, summation, True, centre).total


def welford(values: Array, axes: tuple[int, ...], summation: Summation) -> tuple[Array, Array]:
    """The mean of each set and the sum of its squared deviations."""
    state = _accumulate(Welford, values, axes, summation)
    return state.mean, state.squares
