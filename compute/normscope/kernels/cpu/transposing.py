"""Transposing a small matrix, a square of 8 by 8 at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline
from normscope.kernels.cpu.simd import vector_at

SIDE = 8
_ZIPS = [[half + place // 2 + place % 2 * SIDE for place in range(SIDE)] for half in (0, SIDE // 2)]


@intrinsic
def _transpose_square(
    _: Any, source: Any, start: Any, step: Any, target: Any, at: Any, target_step: Any
) -> Any:
    """Transpose a square in three rounds, each of which zips the upper rows with the lower ones."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        def places(kind: Any, array: Any, first: Any, stride: Any) -> list[Any]:
            starts = (builder.add(first, builder.mul(stride, first.type(i))) for i in range(SIDE))
            return [vector_at(context, builder, kind, array, each, SIDE) for each in starts]

        rows = [builder.load(at, align=1, typ=kind) for at, kind in places(source, *values[:3])]
        zips = [ir.VectorType(ir.IntType(32), SIDE)(each) for each in _ZIPS]
        for _round in range(3):
            pairs = zip(rows[: SIDE // 2], rows[SIDE // 2 :], strict=True)
            rows = [builder.shuffle_vector(*pair, each) for pair in pairs for each in zips]
        for row, (address, _) in zip(rows, places(target, *values[3:]), strict=True):
            builder.store(row, address, align=1)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit


@inline
def transpose(source: Array, rows: int, columns: int, target: Array) -> None:
    """Transpose a matrix.

    Both arrays are flat, of one type, and have room for a square beyond their end.

    A square that reaches past the end of a row is written before those that it covers.
    """
    for top in range((rows - 1) & -SIDE, -1, -SIDE):
        for left in range(0, columns, SIDE):
            _transpose_square(
                source, top * columns + left, columns, target, left * rows + top, rows
            )
