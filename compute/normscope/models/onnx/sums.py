"""The running sums in ONNX's operators."""

import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import NodeProto

from normscope.formats import Array
from normscope.models.fixing.long_sums import summed_axes_of
from normscope.models.onnx.graph import attributes
from normscope.models.onnx.runtime import Program, is_real
from normscope.models.sums import products, windows
from normscope.models.sums.products import RunningSums

REDUCTIONS = "ReduceSum", "ReduceMean"


def running_sums(
    program: Program, node: NodeProto, operands: dict[str, Any], result: Any
) -> RunningSums | None:
    """Return the sums that a device adds up in order to get this result; None if there are none."""
    if node.domain or node.op_type not in _BUILDERS or not is_real(result):
        return None
    arrays = [operands[name] if name else None for name in node.input]
    if not is_real(arrays[0]):
        return None
    arrays = [np.asarray(x, np.float32) if is_real(x) else x for x in arrays]
    given = attributes(node) | {"shape": result.shape, "kind": node.op_type}
    if node.op_type == "AveragePool":
        ones = {node.input[0]: np.ones((1, 1, *operands[node.input[0]].shape[2:]), np.float32)}
        given["of_ones"] = program.wide(node, ones)[node.output[0]]
    return _BUILDERS[node.op_type](given, *arrays)


def can_split(node: NodeProto, operands: dict[str, Any]) -> bool:
    """Return whether a fix has a form of a node with short running sums."""
    if node.domain or node.op_type not in _BUILDERS:
        return False
    if attributes(node).get("group", 1) > 1:
        return node.op_type == "Conv" and operands[node.input[1]].shape[1] > 1
    if node.op_type != "Einsum":
        return True
    return is_plain_einsum(node) and bool(summed_axes_of(attributes(node)["equation"].decode()))


def reduced_axes(given: dict[str, Any], rank: int, axes: Any = None) -> tuple[int, ...]:
    """Return the axes of a reduction, counted from the start, from its attributes or its input."""
    listed = [int(axis) for axis in (given.get("axes", ()) if axes is None else axes)]
    if not (listed or given.get("noop_with_empty_axes")):
        return tuple(range(rank))
    return tuple(sorted(axis % rank for axis in listed))


def is_plain_einsum(node: NodeProto) -> bool:
    """Return whether an Einsum is a product of two operands, and takes no diagonal or other sum."""
    equation = attributes(node)["equation"].decode().replace(" ", "").replace(".", "")
    operands, arrow, result = equation.partition("->")
    if not arrow or len(terms := operands.split(",")) != 2:
        return False
    has_diagonal = any(len(set(term)) < len(term) for term in terms)
    return not has_diagonal and set(terms[0]) ^ set(terms[1]) <= set(result)


def _of_gemm(given: dict[str, Any], a: Array, b: Array, bias: Any = None) -> RunningSums:
    alpha = given.get("alpha", 1.0)
    beta = given.get("beta", 1.0)
    added = 0 if bias is None else beta * bias
    left = a.T if given.get("transA") else a
    right = b.T if given.get("transB") else b
    return products.of_product(left, right, lambda sums: alpha * sums + added)


def _of_einsum(given: dict[str, Any], *operands: Array) -> RunningSums | None:
    equation = given["equation"].decode().replace(" ", "")
    if len(operands) != 2 or "->" not in equation:
        return None
    *terms, result = equation.replace("->", ",").split(",")
    spare = "".join(sorted(set(string.ascii_letters) - set(equation)))

    def spelt(term: str, rank: int) -> str:
        return term.replace("...", spare[: rank - len(term) + 3][::-1])

    a, b = (spelt(term, x.ndim) for term, x in zip(terms, operands, strict=True))
    result = spelt(result, len(given["shape"]))
    if len(set(a)) < len(a) or len(set(b)) < len(b) or not set(a) ^ set(b) <= set(result):
        return None
    shared = [axis for axis in a if axis in b and axis in result]
    summed = [axis for axis in a if axis not in result]
    rows = [axis for axis in a if axis not in b]
    columns = [axis for axis in b if axis not in a]
    left = _as_matrices(operands[0], a, shared, rows, summed)
    right = _as_matrices(operands[1], b, shared, summed, columns)
    order = [*shared, *rows, *columns]

    def finish(sums: Array) -> Array:
        laid_out = sums.reshape([given["shape"][result.index(axis)] for axis in order])
        return laid_out.transpose([order.index(axis) for axis in result])

    return products.of_product(left, right, finish) if left.shape[-1] == right.shape[-2] else None


def _as_matrices(
    x: Array, axes: str, stack: list[str], rows: list[str], columns: list[str]
) -> Array:
    moved = x.transpose([axes.index(axis) for axis in (*stack, *rows, *columns)])
    height = math.prod(moved.shape[len(stack) : len(stack) + len(rows)])
    return moved.reshape(*moved.shape[: len(stack)], height, -1)


def _of_reduction(given: dict[str, Any], x: Array, axes: Any = None) -> RunningSums | None:
    listed = reduced_axes(given, x.ndim, axes)
    if not listed or x.ndim - 1 in listed:
        return None
    return products.of_reduction(x, listed, is_mean=given["kind"] == "ReduceMean")


def _of_global_pool(_: dict[str, Any], x: Array) -> RunningSums:
    return products.of_reduction(x, tuple(range(2, x.ndim)), True, "pool")


def _windows(given: dict[str, Any], x: Array, kernel: Any) -> windows.Windows:
    rank = x.ndim - 2
    counts = np.array(given["shape"][2:])
    strides, dilations = (given.get(name, [1] * rank) for name in ("strides", "dilations"))
    padding = np.array(given.get("pads", [0] * rank)[:rank])
    mode = given.get("auto_pad", b"NOTSET")
    if mode.startswith(b"SAME") or "output_shape" in given:
        inner = np.array(x.shape[2:])
        outer = counts
        if given["kind"] != "ConvTranspose":
            inner, outer = outer, inner
        total = (inner - 1) * strides + (np.array(kernel) - 1) * dilations + 1 - outer
        total = (total + given.get("output_padding", 0)).clip(min=0)
        padding = total // 2 if mode == b"SAME_UPPER" else total - total // 2
    return windows.Windows(counts.tolist(), strides, padding.tolist(), dilations)


def _of_convolution(
    given: dict[str, Any], x: Array, weight: Array, bias: Any = None
) -> RunningSums:
    places = _windows(given, x, weight.shape[2:])
    if given["kind"] == "ConvTranspose":
        return windows.of_transposed_convolution(x, weight, bias, places, given.get("group", 1))
    return windows.of_convolution(x, weight, bias, places)


def _of_pool(given: dict[str, Any], x: Array) -> RunningSums:
    kernel = given["kernel_shape"]
    return windows.of_pool(x, kernel, _windows(given, x, kernel), given["of_ones"])


_BUILDERS: dict[str, Callable[..., RunningSums | None]] = {
    "MatMul": lambda _, a, b: products.of_product(a, b),
    "Gemm": _of_gemm,
    "Einsum": _of_einsum,
    "ReduceSum": _of_reduction,
    "ReduceMean": _of_reduction,
    "GlobalAveragePool": _of_global_pool,
    "AveragePool": _of_pool,
    "Conv": _of_convolution,
    "ConvTranspose": _of_convolution,
}
