"""A vector of 32 numbers for Numba, which LLVM maps onto whatever registers the CPU has.

Kernels use `+ - * /`, `abs` and comparisons on vectors as they would on scalars. A scalar operand
is converted to the type of the vector and repeated.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32
CACHE_LINE = 64


Vector = Any
"""What a kernel's annotations call a vector; the values exist only in compiled code."""

_I32 = ir.IntType(32)
_I64 = ir.IntType(64)


class VectorType(types.Type):
    """Numba's type for `WIDTH` floats, or for the booleans that comparing them gives."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, WIDTH))


def _of(element: Any) -> Any:
    return ir.VectorType(element, WIDTH)


def _indices(numbers: Any) -> Any:
    numbers = list(numbers)
    return ir.Constant(ir.VectorType(_I32, len(numbers)), numbers)


def repeated(builder: Any, scalar: Any, count: int = WIDTH) -> Any:
    """Emit, within an intrinsic, a vector that holds one scalar throughout."""
    first = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, _I32(0))
    return builder.shuffle_vector(first, first, _indices([0] * count))


def _convert(context: Any, builder: Any, value: Any, source: Any, dtype: Any) -> Any:
    """Return a scalar or a vector as a vector of `dtype`."""
    if not isinstance(source, VectorType):
        return repeated(builder, context.cast(builder, value, source, dtype))
    if source.dtype == dtype:
        return value
    resize = builder.fpext if dtype.bitwidth > source.dtype.bitwidth else builder.fptrunc
    return resize(value, _of(context.get_value_type(dtype)))


def _call(builder: Any, name: str, vector_type: Any, result: Any, arguments: list[Any]) -> Any:
    """Call the LLVM intrinsic `name`, in which {} stands for the vector's type."""
    suffix = f"v{WIDTH}f{64 if vector_type.element == ir.DoubleType() else 32}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name.format(suffix))
    return builder.call(function, arguments)


def _define(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Let `function` take a vector and then any number of vectors or scalars."""

    @type_callable(function)
    def _(_context: Any) -> Any:
        def typer(a: Any, b: Any = None) -> Any:
            return VectorType(result or a.dtype) if isinstance(a, VectorType) else None

        return typer

    @lower_builtin(function, VectorType, types.VarArg(types.Any))
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = signature.args[0].dtype
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_convert(context, builder, *pair, dtype) for pair in pairs))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), types.boolean)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), types.boolean)
_define(operator.ne, lambda builder, a, b: builder.fcmp_unordered("!=", a, b), types.boolean)
_define(abs, lambda builder, a: _call(builder, "llvm.fabs.{}", a.type, a.type, [a]))


def _elementwise(name: str) -> Any:
    """Return a function of vectors that is one LLVM intrinsic."""

    def function(*_: Vector) -> Vector:
        raise TypeError(f"{name} exists only in compiled code")

    _define(function, lambda b, *v: _call(b, f"llvm.{name}.{{}}", v[0].type, v[0].type, list(v)))
    return function


floor = _elementwise("floor")
sqrt = _elementwise("sqrt")
copysign = _elementwise("copysign")


@intrinsic
def convert(_: Any, value: Any, like: Any) -> Any:
    """Return a scalar or a vector as a vector of the dtype of the array or vector `like`."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _convert(context, builder, values[0], value, like.dtype)

    return VectorType(like.dtype)(value, like), emit


def _converter(dtype: Any) -> Any:
    @intrinsic
    def converted(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return _convert(context, builder, values[0], value, dtype)

        return VectorType(dtype)(value), emit

    return converted


narrowed = _converter(types.float32)
widened = _converter(types.float64)


def _as_integers(builder: Any, vector: Any, dtype: Any) -> Any:
    return builder.bitcast(vector, _of(ir.IntType(dtype.bitwidth)))


@intrinsic
def power_of_two(_: Any, vector: Any) -> Any:
    """Return the power of two at or below each magnitude: 0 for a subnormal, inf for NaN."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        bits = _as_integers(builder, values[0], vector.dtype)
        exponent = 0x7FF << 52 if vector.dtype.bitwidth == 64 else 0xFF << 23
        return builder.bitcast(builder.and_(bits, bits.type(exponent)), values[0].type)

    return vector(vector), emit


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """Return the larger of two magnitudes.

    Magnitudes are ordered as their bits are, with NaN above infinity.
    """

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first, second = (_as_integers(builder, value, a.dtype) for value in values)
        chosen = builder.select(builder.icmp_signed(">", first, second), first, second)
        return builder.bitcast(chosen, values[0].type)

    return a(a, b), emit


@intrinsic
def has_tiny(_: Any, vector: Any) -> Any:
    """Return whether the square of any float32 element but 0 is too small to be a normal number."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        bits = _as_integers(builder, values[0], types.float32)
        # Doubling drops the sign, and subtracting 1 wraps a zero round to the top.
        ranks = builder.sub(builder.add(bits, bits), bits.type(1))
        tiny = builder.icmp_unsigned("<", ranks, bits.type((127 - 63) << 24))
        return builder.icmp_unsigned("!=", builder.bitcast(tiny, _I32), _I32(0))

    return types.boolean(vector), emit


@intrinsic
def low_halves(_: Any, vector: Any) -> Any:
    """Return the last 32 bits of each float64 element, as a float32."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        bits = builder.trunc(_as_integers(builder, values[0], types.float64), _of(_I32))
        return builder.bitcast(bits, _of(ir.FloatType()))

    return VectorType(types.float32)(vector), emit


@intrinsic
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen`, which may be a scalar, where the condition holds, and `other` elsewhere."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first = _convert(context, builder, values[1], chosen, other.dtype)
        return builder.select(values[0], first, values[2])

    return other(condition, chosen, other), emit


@intrinsic
def sum_in_pairs(_: Any, vector: Any) -> Any:
    """Return the sum of the elements: neighbours first, then neighbouring sums, and so on."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        sums = values[0]
        while (count := sums.type.count) > 1:
            even, odd = (
                builder.shuffle_vector(sums, sums, _indices(range(first, count, 2)))
                for first in (0, 1)
            )
            sums = builder.fadd(even, odd)
        return builder.extract_element(sums, _I32(0))

    return vector.dtype(vector), emit


def vector_at(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int = WIDTH
) -> Any:
    """Emit, within an intrinsic, the address of the vector at a flat index. Return its type too."""
    data = context.make_array(array_type)(context, builder, array).data
    vector_type = ir.VectorType(context.get_value_type(array_type.dtype), count)
    return builder.bitcast(builder.gep(data, [index]), vector_type.as_pointer()), vector_type


def _first(builder: Any, count: Any) -> Any:
    count = repeated(builder, builder.trunc(count, _I32))
    return builder.icmp_signed("<", _indices(range(WIDTH)), count)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return the vector that starts at a flat index of a contiguous array."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        address, vector_type = vector_at(context, builder, array, *values)
        return builder.load(address, align=1, typ=vector_type)

    return VectorType(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or a repeated scalar, from a flat index of a contiguous array."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        address, _ = vector_at(context, builder, array, *values[:2])
        builder.store(_convert(context, builder, values[2], value, array.dtype), address, align=1)

    return types.void(array, types.intp, value), emit


@intrinsic
def stream(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Store a vector past the caches. The place must start a cache line."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        address, _ = vector_at(context, builder, array, *values[:2])
        written = builder.store(values[2], address, align=CACHE_LINE)
        written.set_metadata("nontemporal", builder.module.add_metadata([_I32(1)]))

    return types.void(array, types.intp, value), emit


@intrinsic
def fence(_: Any) -> Any:
    """Let other threads see all that has been streamed."""

    def emit(_context: Any, builder: Any, _signature: Any, _values: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), emit


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Load only `count` elements of a vector; the others are 0."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        address, vector_type = vector_at(context, builder, array, *values[:2])
        arguments = [address, _I32(1), _first(builder, values[2]), vector_type(None)]
        return _call(builder, "llvm.masked.load.{}.p0", vector_type, vector_type, arguments)

    return VectorType(array.dtype)(array, types.intp, types.intp), emit


@intrinsic
def store_first(_: Any, array: Any, index: Any, value: Any, count: Any) -> Any:
    """Store only `count` elements of a vector."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        address, vector_type = vector_at(context, builder, array, *values[:2])
        vector = _convert(context, builder, values[2], value, array.dtype)
        arguments = [vector, address, _I32(1), _first(builder, values[3])]
        _call(builder, "llvm.masked.store.{}.p0", vector_type, ir.VoidType(), arguments)

    return types.void(array, types.intp, value, types.intp), emit


def _prefetcher(count: int) -> Any:
    @intrinsic
    def fetch(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
            address, _ = vector_at(context, builder, array, *values)
            first = builder.bitcast(address, cgutils.voidptr_t)
            signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
            function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
            for line in range(0, count * array.dtype.bitwidth // 8, CACHE_LINE):
                arguments = builder.gep(first, [_I64(line)]), _I32(0), _I32(2), _I32(1)
                builder.call(function, arguments)

        return types.void(array, types.intp), emit

    return fetch


prefetch = _prefetcher(WIDTH)
"""Ask the cache for the vector at a flat index, which may lie beyond the end."""
prefetch_line = _prefetcher(1)
"""Ask the cache for the one value at a flat index, which may lie beyond the end."""
