"""Matrix products whose running sums are rounded to fp16 after each multiply-add."""

from typing import NamedTuple

import numpy as np

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel, read_only
from normscope.kernels.cpu.simd import (
    WIDTH,
    Vector,
    larger,
    load,
    narrowed,
    power_of_two,
    store_first,
)
from normscope.kernels.threads import run_chunks

_SCALE = 2.0**99
"""The sums are carried so large that the rounding below overflows float32 just where fp16 ends."""
_LEAST_POWER = 2.0**-14 * _SCALE
_SHIFT = 1.5 * 2.0**13
_ROWS_AT_ONCE = 3
"""Three rows fill the registers, and their sums hide each other's latency."""
_ROWS_OF_A_TASK = 384


class _Stack(NamedTuple):
    """A stack of matrices as flat memory, with the steps from one index to the next."""

    values: Array
    matrix_step: int
    row_step: int
    column_step: int


@inline
def _rounded(x: Vector) -> Vector:
    # Adding a number whose last bit is fp16's step makes the hardware round to nearest even.
    shifter = larger(power_of_two(x), narrowed(_LEAST_POWER)) * _SHIFT
    return (x + shifter) - shifter


@inline
def _pack(right: _Stack, matrix: int, column: int, count: int, panel: Array) -> None:
    """Copy `count` columns side by side, so that each term of their sums is one vector."""
    start = matrix * right.matrix_step + column * right.column_step
    for term in range(len(panel) // WIDTH):
        for lane in range(count):
            value = right.values[start + term * right.row_step + lane * right.column_step]
            panel[term * WIDTH + lane] = value * np.float32(_SCALE)


@inline
def _three_rows(left: _Stack, a: int, b: int, c: int, panel: Array) -> tuple[Vector, ...]:
    """Return the sums of the rows that start at these three places, with a panel's columns."""
    first = second = third = narrowed(0.0)
    for term in range(len(panel) // WIDTH):
        columns = load(panel, term * WIDTH)
        offset = term * left.column_step
        first = _rounded(first + columns * left.values[np.uintp(a + offset)])
        second = _rounded(second + columns * left.values[np.uintp(b + offset)])
        third = _rounded(third + columns * left.values[np.uintp(c + offset)])
    return first, second, third


@kernel
def _run_tasks(
    left: _Stack, right: _Stack, panel: Array, out: Array, first: int, last: int
) -> None:
    """Do some tasks. Each is one vector's worth of columns, for some rows of one matrix."""
    _, height, width = out.shape
    panels = -(-width // WIDTH)
    bands = -(-height // _ROWS_OF_A_TASK)
    for task in range(first, last):
        matrix = task // (bands * panels)
        column = task // bands % panels * WIDTH
        top = task % bands * _ROWS_OF_A_TASK
        count = min(width - column, WIDTH)
        if task == first or top == 0:
            _pack(right, matrix, column, count, panel)
        for row in range(top, min(top + _ROWS_OF_A_TASK, height), _ROWS_AT_ONCE):
            rows = row, min(row + 1, height - 1), min(row + 2, height - 1)
            start = matrix * left.matrix_step
            step = left.row_step
            sums = _three_rows(
                left, start + rows[0] * step, start + rows[1] * step, start + rows[2] * step, panel
            )
            for each in range(_ROWS_AT_ONCE):
                place = (matrix * height + rows[each]) * width + column
                store_first(out, place, sums[each] * (1 / _SCALE), count)


def running_sums(left: Array, right: Array) -> Array:
    """Implement `HostBackend.running_sums`."""
    count, height, length = left.shape
    width = right.shape[2]
    if _cost(width, height) < _cost(height, width):
        return running_sums(right.swapaxes(1, 2), left.swapaxes(1, 2)).swapaxes(1, 2)
    out = np.empty((count, height, width), np.float32)
    stacks = _stack_of(left), _stack_of(right)

    def run(first: int, last: int) -> None:
        _run_tasks(*stacks, np.zeros(length * WIDTH, np.float32), out, first, last)

    tasks = count * -(-width // WIDTH) * -(-height // _ROWS_OF_A_TASK)
    run_chunks(run, tasks, cost=length * min(height, _ROWS_OF_A_TASK))
    return out


def _cost(height: int, width: int) -> int:
    """Return the work for one term with the columns in vectors. Copying one costs 12 rows."""
    return -(-width // WIDTH) * WIDTH * max(height, _ROWS_AT_ONCE) + 12 * width


def _stack_of(matrices: Array) -> _Stack:
    is_transposed = matrices.swapaxes(1, 2).flags.c_contiguous
    ordered = matrices.swapaxes(1, 2) if is_transposed else matrices
    values = read_only(np.ascontiguousarray(ordered, np.float32).reshape(-1))
    _, height, width = matrices.shape
    return _Stack(values, height * width, *((1, height) if is_transposed else (width, 1)))
