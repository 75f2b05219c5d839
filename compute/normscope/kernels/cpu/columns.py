"""Sets that run down the columns, as the channels of a photograph do, in plain fp32.

Term t of a set goes to lane t % 32. So 32 rows of any width are one stretch of memory that holds
every lane of every set once, and adding such stretches reads the tensor straight through. A matrix
whose lanes would not fit in the cache is summed in strips of columns.
"""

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
    scratch,
    store_up_to,
)
from normscope.kernels.cpu.rounding import clamped, product
from normscope.kernels.cpu.simd import WIDTH, Vector, convert, fence, load, prefetch, store
from normscope.kernels.protocol import Columns, FusedSettings
from normscope.kernels.threads import run_chunks

_WIDEST_WHOLE = 128
_WIDEST_STRIP = 1024
_TOGETHER = 4
"""So many terms of a strip are added to a lane in one visit."""
_MEAN, _SCALE, _WEIGHT, _BIAS = range(4)


@inline
def _term(x: Vector, centres: Vector, squared: bool) -> Vector:
    deviation = x - centres
    return product(deviation, deviation) if squared else x


@inline
def _add_stretches(rows: Array, centres: Array, squared: bool, lanes: Array) -> None:
    """Add whole stretches of narrow rows to the lanes."""
    lane = place = 0
    for i in range(0, rows.size, WIDTH):
        prefetch(rows, i + AHEAD)
        store(lanes, lane, load(lanes, lane) + _term(load(rows, i), load(centres, place), squared))
        lane = 0 if lane + WIDTH == lanes.size else lane + WIDTH
        place = _next_place(place, centres.size)


@inline
def _add_strip(rows: Array, left: int, centres: Array, squared: bool, lanes: Array) -> None:
    """Add the strip that starts at `left` to the lanes. The rows are whole stretches."""
    width = rows.shape[1]
    strip = lanes.shape[1]
    for top in range(0, len(rows), _TOGETHER * WIDTH):
        terms = min(_TOGETHER, (len(rows) - top) // WIDTH)
        for lane in range(WIDTH):
            for i in range(0, strip, WIDTH):
                total = load(lanes, lane * strip + i)
                own = load(centres, left + i)
                for term in range(terms):
                    at = (top + term * WIDTH + lane) * width + left + i
                    prefetch(rows, at + 4 * WIDTH)
                    total = total + _term(load(rows, at), own, squared)
                store(lanes, lane * strip + i, total)


@inline
def _add_narrow_lanes_in_pairs(lanes: Array) -> None:
    """Do what `_add_in_pairs` does with whole vectors, which leave waste in the other lanes."""
    span = lanes.shape[1]
    while span < lanes.size:
        for i in range(0, lanes.size - span, WIDTH):
            store(lanes, i, load(lanes, i) + load(lanes, i + span))
        span *= 2


@inline
def _add_lanes(rows: Array, left: int, centres: Array, squared: bool, lanes: Array) -> None:
    """Leave the total of each column of a strip in the first lane."""
    for i in range(0, lanes.size, WIDTH):
        store(lanes, i, 0.0)
    if rows.shape[1] <= _WIDEST_WHOLE:
        _add_stretches(rows, centres, squared, lanes)
    else:
        _add_strip(rows, left, centres, squared, lanes)
    if rows.shape[1] < WIDTH // 2:
        _add_narrow_lanes_in_pairs(lanes)
    else:
        _add_in_pairs(lanes)


@inline
def _next_place(place: int, length: int) -> int:
    """Return where the next vector starts in a row of `_repeated` values of this length."""
    period = length - WIDTH
    place = place + WIDTH
    return place - period if place >= period else place


@inline
def _add_in_pairs(rows: Array) -> None:
    """Leave the total of some rows in the first: neighbours first, then neighbouring sums."""
    count, width = rows.shape
    span = 1
    while span < count:
        for left in range(0, count - span, 2 * span):
            one, other = rows[left], rows[left + span]
            for column in range(width):
                one[column] += other[column]
        span *= 2


@kernel
def _sum_blocks(
    values: Array,
    centres: Array,
    squared: bool,
    block: int,
    lanes: Array,
    totals: Array,
    first: int,
    last: int,
) -> None:
    """Fill in the totals of some strips, which are numbered through all blocks and matrices."""
    width = values.shape[2]
    strip = lanes.shape[1]
    strips = -(-width // strip)
    for number in range(first, last):
        matrix, piece = divmod(number // strips, totals.shape[1])
        left = min(number % strips * strip, width - strip)  # The last strip overlaps its neighbour.
        rows = values[matrix, piece * block : (piece + 1) * block]
        own = centres[matrix]
        in_lanes = len(rows) & -WIDTH
        if in_lanes:
            _add_lanes(rows[:in_lanes], left, own, squared, lanes)
        for i in range(left, left + strip, WIDTH):
            total = load(lanes, i - left) if in_lanes else convert(0.0, lanes)
            for row in range(in_lanes, len(rows)):
                x = load_up_to(rows, row * width + i, width - i)
                total = total + _term(x, load(own, i), squared)
            store_up_to(totals[matrix, piece], i, total, width - i)


@kernel
def _join_blocks(totals: Array) -> None:
    for matrix in range(len(totals)):
        _add_in_pairs(totals[matrix])


@kernel
def _write(
    values: Array,
    parameters: Array,
    recipe: FusedSettings,
    is_affine: bool,
    out: Array,
    streamed: bool,
    height: int,
    first: int,
    last: int,
) -> None:
    """Write the outputs of some pieces of `height` rows, numbered through all the matrices."""
    _, n, width = values.shape
    length = parameters.shape[2]
    pieces = -(-n // height)
    for number in range(first, last):
        matrix, piece = divmod(number, pieces)
        own = parameters[matrix]
        place = 0
        start = (matrix * n + piece * height) * width
        stop = min(start + height * width, (matrix + 1) * n * width)
        for i in range(start, stop, WIDTH):
            prefetch(values, i + AHEAD)
            deviation = load_up_to(values, i, stop - i) - load(own, _MEAN * length + place)
            z = product(deviation, load(own, _SCALE * length + place))
            if is_affine:
                z = z * load(own, _WEIGHT * length + place) + load(own, _BIAS * length + place)
            put_out(out, i, clamped(z, recipe.lower, recipe.upper), stop - i, streamed)
            place = _next_place(place, length)
    fence()


def _repeated(per_set: Array) -> Array:
    """Repeat each row for at least a vector and then one more, so that any vector can be read."""
    width = per_set.shape[-1]
    whole = np.tile(per_set, -(-WIDTH // width))
    return np.concatenate([whole, whole[..., :WIDTH]], axis=-1)


def _strip_for(width: int) -> int:
    """Return how many columns are summed together: all of a few, or else whole vectors."""
    if width <= _WIDEST_WHOLE:
        return width
    strips = -(-width // min(_WIDEST_STRIP, width & -WIDTH))
    return -(-width // (strips * WIDTH)) * WIDTH


def _totals(values: Array, centres: Array, squared: bool, block: int) -> Array:
    """Return the total of each column of each matrix, or that of its squared deviations."""
    count, n, width = values.shape
    totals = np.empty((count, -(-n // block), width), np.float32)
    centres = _repeated(centres)
    strip = _strip_for(width)

    def task(first: int, last: int) -> None:
        lanes = scratch(WIDTH * strip, np.float32)[: WIDTH * strip].reshape(WIDTH, strip)
        _sum_blocks(values, centres, squared, block, lanes, totals, first, last)

    run_chunks(task, count * totals.shape[1] * -(-width // strip), min(block, n) * strip)
    _join_blocks(totals)
    return totals[:, 0].astype(np.float64)


@np.errstate(all="ignore")
def normalize(work: Columns) -> tuple[Array, ...]:
    """Normalize the columns, and return the output, the mean and the variance."""
    recipe = work.recipe
    values = read_only(work.values)
    count, n, width = values.shape
    parameters = np.zeros((count, 4, width), np.float32)
    if recipe.centred:
        parameters[:, _MEAN] = _totals(values, parameters[:, _MEAN], False, recipe.block) / n
    squares = _totals(values, parameters[:, _MEAN], True, recipe.block)
    variances = (squares / (n - recipe.ddof)).astype(np.float32)
    parameters[:, _SCALE] = 1 / np.sqrt((variances + np.float32(recipe.eps)).astype(np.float64))
    parameters[:, _WEIGHT] = 1 if work.weight is None else work.weight
    parameters[:, _BIAS] = -0.0 if work.bias is None else work.bias
    out = aligned_like(values)
    is_affine = work.weight is not None or work.bias is not None
    streamed = is_streamed(out, n * width if count > 1 else WIDTH)
    height = WIDTH * -(-_WIDEST_STRIP // width)
    write = partial(_write, values, _repeated(parameters), recipe, is_affine, out, streamed, height)
    run_chunks(write, count * -(-n // height), min(height, n) * width)
    return out, parameters[:, _MEAN].copy(), variances
