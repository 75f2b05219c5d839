"""Putting short running sums in the place of a graph's long ones."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import NodeProto

from normscope.formats import Array
from normscope.models.facts.fix import SumInParts
from normscope.models.fixing.long_sums import mean_of_rows, summed_axes_of
from normscope.models.onnx.editing import GraphEditor
from normscope.models.onnx.graph import GUARD, attributes, first_output, name_of
from normscope.models.onnx.graph_values import GraphValue, NodeList
from normscope.models.onnx.runtime import Program
from normscope.models.onnx.sums import REDUCTIONS, reduced_axes

_PRODUCTS = "MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose"


class SumSplitter:
    """Replaces nodes of an edited model. `program` is that of the original, and has run."""

    def __init__(
        self,
        editor: GraphEditor,
        program: Program,
        shapes: dict[str, tuple[int, ...]],
        stored: Callable[[str], Array | None],
    ) -> None:
        """`shapes` have 0 for a length that can vary. `stored` reads the edited model's weights."""
        self._editor = editor
        self._program = program
        self._shapes = shapes
        self._stored = stored

    def split(self, node: NodeProto, plan: SumInParts) -> None:
        """Compute a node's result by other nodes. A sum over computed axes stays as it is."""
        key = first_output(node)
        dtype = self._program.dtypes[first_output(node)]
        is_mean = node.op_type in (*REDUCTIONS, "GlobalAveragePool")
        prefix = name_of(node) + (GUARD if is_mean else "/in_parts")
        nodes = NodeList(self._editor, self._editor.after[key], prefix, np.result_type("f4", dtype))
        if node.op_type in _PRODUCTS:
            result: GraphValue | None = self._product(nodes, node, plan)
        elif node.op_type == "AveragePool":
            result = self._pool(nodes, node, plan)
        else:
            result = self._mean(nodes, node)
        if result is not None:
            nodes.give_out(result.to(dtype), self._editor.nodes[key], key)

    def _operand(self, nodes: NodeList, node: NodeProto, position: int) -> GraphValue:
        name = node.input[position]
        edited = self._editor.nodes[first_output(node)]
        rank = len(self._program.shapes[name])
        return nodes.value(edited.input[position], rank, self._program.dtypes[name])

    def _product(self, nodes: NodeList, node: NodeProto, plan: SumInParts) -> GraphValue:
        given = attributes(node)
        shapes = [self._program.shapes[name] for name in node.input[:2]]
        axes = _summed_axes(node.op_type, given, len(shapes[1]))
        length = shapes[1][axes[1]]
        terms_of_one = math.prod(shapes[1][2:]) if "Conv" in node.op_type else 1
        size = max(plan.block // terms_of_one, 1) if plan.block else length
        left, right = (self._parts(nodes, node, each, axes[each], size, length) for each in (0, 1))
        has_bias = len(node.input) > 2 and node.input[2]
        bias = [_scaled(self._operand(nodes, node, 2), -plan.exponent)] if has_bias else []
        rank = len(self._program.shapes[node.output[0]])
        totals: list[GraphValue] = []
        for a, b in zip(left, right, strict=True):
            more = bias if bias and not totals else self._no_bias(nodes, node)
            operands = _scaled(a, -plan.exponent), b, *more
            totals.append(nodes.apply(node.op_type, operands, rank, **given))
        return _scaled(_in_pairs(totals), plan.exponent)

    def _no_bias(self, nodes: NodeList, node: NodeProto) -> list[GraphValue]:
        """Return the third operand of a part without a bias, which an old Gemm still needs."""
        is_needed = node.op_type == "Gemm" and nodes.opset < 11
        return [nodes.value(nodes.constant([0], nodes.real), 1, nodes.real)] if is_needed else []

    def _parts(
        self, nodes: NodeList, node: NodeProto, position: int, axis: int, size: int, length: int
    ) -> list[GraphValue]:
        """Cut an operand along its summed axis, into parts of this size if it has this length."""
        starts = range(0, length, size)
        edited = self._editor.nodes[first_output(node)].input[position]
        if len(starts) > 1 and (weight := self._stored(edited)) is not None:
            return [nodes.weight(edited, part) for part in np.split(weight, starts[1:], axis)]
        x = self._operand(nodes, node, position)
        if len(starts) == 1:
            return [x]
        if position == 0 and (groups := attributes(node).get("group", 1)) > 1:
            channels = np.arange(groups * length).reshape(groups, length)
            return [x.take(each.ravel().tolist(), 1) for each in np.split(channels, starts[1:], 1)]
        if self._has_one_length(node):
            return x.split([min(size, length - start) for start in starts], axis)
        count = len(starts)  # Zeros make any length a multiple of that, so no part is empty.
        zeros = (count - x.length(axis) % count) % count
        return x.padded(zeros, axis).split(count, axis)

    def _has_one_length(self, node: NodeProto) -> bool:
        """Return whether the number of a product's terms is the same for every input."""
        ranks = [len(self._program.shapes[name]) for name in node.input[:2]]
        axes = _summed_axes(node.op_type, attributes(node), ranks[1])
        return "Conv" in node.op_type or any(
            name in self._program.stored or self._fixed_length(name, rank, [axis])
            for name, rank, axis in zip(node.input, ranks, axes, strict=False)
        )

    def _fixed_length(self, name: str, rank: int, axes: list[int]) -> int:
        """Return the number of values along some axes; 0 if that can vary."""
        shape = self._shapes.get(name, ())
        return max(math.prod(shape[axis] for axis in axes), 0) if len(shape) == rank else 0

    def _mean(self, nodes: NodeList, node: NodeProto) -> GraphValue | None:
        given = attributes(node)
        rank = len(self._program.shapes[node.input[0]])
        if node.op_type not in REDUCTIONS:
            axes = list(range(2, rank))
        elif not any(node.input[1:]):
            axes = list(reduced_axes(given, rank))
        elif (listed := self._stored(node.input[1])) is not None:
            axes = list(reduced_axes(given, rank, listed))
        else:
            return None
        x = self._operand(nodes, node, 0)
        others = [axis for axis in range(rank) if axis not in axes]
        count: Any = self._fixed_length(node.input[0], rank, axes)
        count = count or functools.reduce(operator.mul, map(x.length, axes))
        rows = x.permute(others + axes).reshape([*[0] * len(others), count])
        y: GraphValue = mean_of_rows(rows, count, is_sum=node.op_type == "ReduceSum")
        y = y.reshape([0] * len(others))
        for axis in axes if given.get("keepdims", 1) else ():
            y = y.unsqueeze(axis)
        return y

    def _pool(self, nodes: NodeList, node: NodeProto, plan: SumInParts) -> GraphValue:
        """Pool along one axis after the other, which gives the same means by shorter sums."""
        x = _scaled(self._operand(nodes, node, 0), -plan.exponent)
        given = attributes(node)
        rank = x.rank - 2
        for axis in reversed(range(rank)):
            own = dict(given)
            for name in given.keys() & {"kernel_shape", "strides", "dilations", "pads"}:
                plain = 0 if name == "pads" else 1
                own[name] = [n if i % rank == axis else plain for i, n in enumerate(given[name])]
            x = nodes.apply("AveragePool", [x], x.rank, **own)
        return _scaled(x, plan.exponent)


def _summed_axes(kind: str, given: dict[str, Any], right_rank: int) -> tuple[int, int]:
    if kind == "Gemm":
        return 0 if given.get("transA") else 1, 1 if given.get("transB") else 0
    if kind == "Einsum":
        left, right = summed_axes_of(given["equation"].decode())
        return left, right
    if kind == "MatMul":
        return -1, -2 if right_rank > 1 else 0
    return 1, 1 if kind == "Conv" else 0


def _scaled(x: GraphValue, exponent: int) -> GraphValue:
    if exponent > 0:  # OpenVINO would fold a plain factor back into the weights before it.
        x = x + x
        exponent = exponent - 1
    return x * 2.0**exponent if exponent else x


def _in_pairs(parts: list[GraphValue]) -> GraphValue:
    if len(parts) == 1:
        return parts[0]
    return _in_pairs(parts[: len(parts) // 2]) + _in_pairs(parts[len(parts) // 2 :])
