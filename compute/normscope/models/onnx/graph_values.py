"""Values with the few methods of a PyTorch tensor that a fix uses. Each use adds a node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from normscope.formats import Array
from normscope.models.onnx.editing import GraphEditor

_AXES_AS_INPUT = {"Unsqueeze": 13, "ReduceMean": 18, "ReduceMax": 18, "ReduceMin": 18}
"""The opset from which each operator takes its axes as an input."""
_BOUNDS_AS_INPUTS = _PADS_AS_INPUT = 11
_SIZES_AS_INPUT = 13
_COUNT_AS_ATTRIBUTE = 18
_INTEGER = np.dtype(np.int64)


class NodeList:
    """Appends nodes to a list, under one prefix. An equal node or constant is made only once."""

    def __init__(
        self, editor: GraphEditor, nodes: list[NodeProto], prefix: str, real: np.dtype[Any]
    ) -> None:
        """`real` is the type in which real numbers are computed."""
        self.opset = editor.opset
        self.real = real
        self._editor = editor
        self._nodes = nodes
        self._prefix = prefix
        self._made: dict[str, str] = {}

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        key = repr((kind, inputs, attributes))
        if key not in self._made:
            made = self._editor.add(self._nodes, self._prefix, kind, *inputs, **attributes)
            self._made[key] = made
        return self._made[key]

    def constant(self, values: Any, dtype: np.dtype[Any]) -> str:
        key = repr((values, dtype))
        if key not in self._made:
            array = np.array(values, dtype)
            self._made[key] = self._editor.constant(f"{self._prefix}/constant", array)
        return self._made[key]

    def integers(self, values: "Sequence[int | GraphValue]") -> str:
        """Return a vector of integers, some of which the graph may have to compute."""
        if not any(isinstance(each, GraphValue) for each in values):
            return self.constant(list(values), _INTEGER)
        parts = (
            each.name if isinstance(each, GraphValue) else self.constant([each], _INTEGER)
            for each in values
        )
        return self.add("Concat", *parts, axis=0)

    def value(self, name: str, rank: int, dtype: np.dtype[Any]) -> "GraphValue":
        """Return one of the graph's own values, in the type in which the nodes compute."""
        return GraphValue(self, name, rank, dtype).to(self.real)

    def weight(self, name: str, values: Array) -> "GraphValue":
        """Store a part of a weight."""
        stored = self._editor.constant(f"{name}_part", np.ascontiguousarray(values))
        return self.value(stored, values.ndim, values.dtype)

    def apply(
        self, kind: str, operands: "Sequence[GraphValue]", rank: int, **attributes: Any
    ) -> "GraphValue":
        """Return the result of any operator on real numbers."""
        name = self.add(kind, *(each.name for each in operands), **attributes)
        return GraphValue(self, name, rank, self.real)

    def add_several(self, kind: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Append a node with so many outputs, and return their names."""
        first = self._editor.add(self._nodes, self._prefix, kind, *inputs, **attributes)
        self._nodes[-1].output.extend(self._editor.new_name(first) for _ in range(count - 1))
        return list(self._nodes[-1].output)

    def give_out(self, result: "GraphValue", old: NodeProto, name: str) -> None:
        """Let a result take the place of a node's output of this name."""
        old.output[list(old.output).index(name)] = self._editor.new_name(f"{name}_unfixed")
        self.add("Identity", result.name)
        self._nodes[-1].output[0] = name


class GraphValue:
    """A tensor of real numbers, or a length that is known only when the graph runs."""

    def __init__(self, nodes: NodeList, name: str, rank: int, dtype: np.dtype[Any]) -> None:
        self._nodes = nodes
        self.name = name
        self.rank = rank
        self.dtype = dtype

    def __add__(self, other: Any) -> "GraphValue":
        return self._with("Add", self, other)

    def __radd__(self, other: Any) -> "GraphValue":
        return self._with("Add", other, self)

    def __sub__(self, other: Any) -> "GraphValue":
        return self._with("Sub", self, other)

    def __rsub__(self, other: Any) -> "GraphValue":
        return self._with("Sub", other, self)

    def __mul__(self, other: Any) -> "GraphValue":
        return self._with("Mul", self, other)

    def __truediv__(self, other: Any) -> "GraphValue":
        return self._with("Div", self.to(self._nodes.real), other)

    def __rtruediv__(self, other: Any) -> "GraphValue":
        return self._with("Div", other, self.to(self._nodes.real))

    def __floordiv__(self, other: Any) -> "GraphValue":
        return self._with("Div", self, other)

    def __mod__(self, other: Any) -> "GraphValue":
        return self - self // other * other

    def __pow__(self, power: float) -> "GraphValue":
        return {0.5: self.sqrt, 2: lambda: self * self}[power]()

    def __rpow__(self, base: float) -> "GraphValue":
        return self._with("Pow", base, self)

    def __neg__(self) -> "GraphValue":
        return self._then("Neg")

    def abs(self) -> "GraphValue":
        return self._then("Abs")

    __abs__ = abs

    def sqrt(self) -> "GraphValue":
        return self._then("Sqrt")

    def log(self) -> "GraphValue":
        return self._then("Log")

    def floor(self) -> "GraphValue":
        return self._then("Floor")

    def ceil(self) -> "GraphValue":
        return self._then("Ceil")

    def maximum(self, other: "GraphValue") -> "GraphValue":
        return self._with("Max", self, other)

    def clamp(self, min: float | None = None, max: float | None = None) -> "GraphValue":
        bounds: dict[str, Any] = {"min": min, "max": max}
        if self._nodes.opset < _BOUNDS_AS_INPUTS:
            return self._then("Clip", **bounds)  # An attribute that is None is left out.
        names = ["" if x is None else self._nodes.constant(x, self.dtype) for x in bounds.values()]
        return self._then("Clip", *(names if names[1] else names[:1]))

    def amin(self, axes: list[int], keepdim: bool = False) -> "GraphValue":
        return self._reduced("ReduceMin", axes, keepdim)

    def amax(self, axes: list[int], keepdim: bool = False) -> "GraphValue":
        return self._reduced("ReduceMax", axes, keepdim)

    def mean(self, axes: list[int], keepdim: bool = False) -> "GraphValue":
        return self._reduced("ReduceMean", axes, keepdim)

    def to(self, dtype: np.dtype[Any]) -> "GraphValue":
        if dtype == self.dtype:
            return self
        name = self._nodes.add("Cast", self.name, to=helper.np_dtype_to_tensor_dtype(dtype))
        return GraphValue(self._nodes, name, self.rank, dtype)

    def length(self, axis: int) -> "GraphValue":
        shape = self._nodes.add("Shape", self.name)
        name = self._nodes.add("Gather", shape, self._nodes.integers([axis % self.rank]))
        return GraphValue(self._nodes, name, 1, _INTEGER)

    def unsqueeze(self, axis: int) -> "GraphValue":
        return self._along("Unsqueeze", [axis % (self.rank + 1)], self.rank + 1)

    def permute(self, order: list[int]) -> "GraphValue":
        return self if order == sorted(order) else self._then("Transpose", perm=order)

    def reshape(self, lengths: "Sequence[int | GraphValue]") -> "GraphValue":
        """Return the values in another shape, in which 0 keeps the length that an axis has."""
        return self._then("Reshape", self._nodes.integers(lengths), rank=len(lengths))

    def reshape_as(self, other: "GraphValue") -> "GraphValue":
        return self._then("Reshape", self._nodes.add("Shape", other.name), rank=other.rank)

    def take(self, indices: list[int], axis: int = 0) -> "GraphValue":
        return self._then("Gather", self._nodes.integers(indices), axis=axis)

    def padded(self, count: "int | GraphValue", axis: int = -1) -> "GraphValue":
        """Return the values with so many zeros at the end of an axis."""
        nodes = self._nodes
        axis = axis % self.rank
        if nodes.opset >= _PADS_AS_INPUT:
            ends = (count if each == axis else 0 for each in range(self.rank))
            return self._then("Pad", nodes.integers([*[0] * self.rank, *ends]))
        zero = nodes.constant(np.zeros([1] * self.rank).tolist(), self.dtype)
        lengths = [count if each == axis else self.length(each) for each in range(self.rank)]
        return self._then("Concat", nodes.add("Tile", zero, nodes.integers(lengths)), axis=axis)

    def split(self, parts: int | list[int], axis: int) -> "list[GraphValue]":
        """Cut the values along an axis, into so many equal parts or into parts of these lengths."""
        nodes = self._nodes
        inputs = [self.name]
        options: dict[str, Any] = {"axis": axis % self.rank}
        if isinstance(parts, int):
            options |= {"num_outputs": parts} if nodes.opset >= _COUNT_AS_ATTRIBUTE else {}
        elif nodes.opset >= _SIZES_AS_INPUT:
            inputs.append(nodes.integers(parts))
        else:
            options["split"] = parts
        count = parts if isinstance(parts, int) else len(parts)
        names = nodes.add_several("Split", count, *inputs, **options)
        return [GraphValue(nodes, name, self.rank, self.dtype) for name in names]

    def _then(
        self, kind: str, *inputs: str, rank: int | None = None, **attributes: Any
    ) -> "GraphValue":
        name = self._nodes.add(kind, self.name, *inputs, **attributes)
        return GraphValue(self._nodes, name, self.rank if rank is None else rank, self.dtype)

    def _reduced(self, kind: str, axes: list[int], keepdim: bool) -> "GraphValue":
        rank = self.rank if keepdim else self.rank - len(axes)
        return self._along(kind, [axis % self.rank for axis in axes], rank, keepdims=int(keepdim))

    def _along(self, kind: str, axes: list[int], rank: int, **attributes: Any) -> "GraphValue":
        if self._nodes.opset < _AXES_AS_INPUT[kind]:
            return self._then(kind, rank=rank, axes=axes, **attributes)
        return self._then(kind, self._nodes.integers(axes), rank=rank, **attributes)

    def _with(self, kind: str, *operands: Any) -> "GraphValue":
        """Return an operation on values and plain numbers, in integers if all of them are."""
        nodes = self._nodes
        values = [each for each in operands if isinstance(each, GraphValue)]
        has_fractions = any(isinstance(each, float) for each in operands)
        is_whole = not has_fractions and all(each.dtype == _INTEGER for each in values)
        dtype = _INTEGER if is_whole else nodes.real
        names = [
            each.to(dtype).name if isinstance(each, GraphValue) else nodes.constant(each, dtype)
            for each in operands
        ]
        return GraphValue(nodes, nodes.add(kind, *names), max(each.rank for each in values), dtype)
