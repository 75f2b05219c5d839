"""Many comparisons at once, answered as the bits of an integer."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from normscope.kernels.bass_model import RING
from normscope.kernels.cpu.simd import repeated, vector_at

SPAN = 16
"""How many pixels are read at once. Arrays need this much room beyond their last pixel."""

_I16 = ir.IntType(16)
_I32 = ir.IntType(32)
_EVEN_PLACES = np.array(
    [2 * place for bits in range(256) for place in sorted(range(8), key=lambda i: ~bits >> i & 1)],
    np.int32,
)
"""Eight entries for each byte, which start with twice the places of its set bits."""


def _load(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    address, vector_type = vector_at(context, builder, kind, array, index, count)
    return builder.load(address, align=1, typ=vector_type)


def _shuffle(builder: Any, first: Any, second: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(places))(places))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


@intrinsic
def ring_pattern(_: Any, labels: Any, pixel: Any, stride: Any, label: Any) -> Any:
    """Return which of a pixel's eight neighbours have this label, as bits in `RING`'s order."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        array, centre, step, wanted = values
        west = builder.sub(centre, centre.type(1))
        above, beside, below = (
            _load(context, builder, labels, array, start, 4)
            for start in (builder.sub(west, step), west, builder.add(west, step))
        )
        upper, lower = (
            _shuffle(builder, *rows, list(range(8))) for rows in ((above, beside), (below, below))
        )
        ring = _shuffle(builder, upper, lower, [4 * (y + 1) + x + 1 for x, y in RING])
        return _bits(builder, builder.icmp_signed("==", ring, repeated(builder, wanted, 8)))

    return types.uint64(labels, types.intp, types.intp, types.int32), emit


@intrinsic
def face_pattern(_: Any, labels: Any, voxel: Any, offsets: Any, label: Any) -> Any:
    """Return which of the six voxels at these offsets have this label, as bits."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        array, centre, steps, wanted = values
        faces = ir.VectorType(_I32, 8)([-2] * 8)  # The label -2 matches no pixel.
        for side in range(6):
            place = builder.add(centre, builder.extract_value(steps, side))
            loaded = builder.extract_element(
                _load(context, builder, labels, array, place, 1), _I32(0)
            )
            faces = builder.insert_element(faces, loaded, _I32(side))
        return _bits(builder, builder.icmp_signed("==", faces, repeated(builder, wanted, 8)))

    return types.uint64(labels, types.intp, offsets, types.int32), emit


@intrinsic
def list_flagged(
    _: Any, states: Any, pixel: Any, flag: Any, x: Any, columns: Any, count: Any
) -> Any:
    """Append those of the columns x, x + 2, ..., x + 14 whose state has a flag.

    Return the new count.

    `pixel` is the place of x. Eight entries are always written, so that there is no branch.
    """

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        source, start, wanted, first, target, listed = values
        span = _load(context, builder, states, source, start, SPAN)
        pairs = builder.bitcast(span, ir.VectorType(_I16, 8))
        kept = builder.and_(pairs, repeated(builder, wanted, 8))
        bits = _bits(builder, builder.icmp_unsigned("!=", kept, pairs.type(None)))
        table = context.make_constant_array(builder, columns, _EVEN_PLACES)
        places = _load(context, builder, columns, table, builder.mul(bits, bits.type(8)), 8)
        places = builder.add(places, repeated(builder, first, 8))
        address, _ = vector_at(context, builder, columns, target, listed, 8)
        builder.store(places, address, align=1)
        return builder.add(listed, builder.ctpop(bits))

    return types.intp(states, types.intp, types.uint16, types.int32, columns, types.intp), emit
