"""A copy of an ONNX model in a narrow format, with casts only at the edges of what stays wide."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from normscope.models.onnx.editing import GraphEditor, set_attribute
from normscope.models.onnx.graph import fill_of, first_output, name_of, subgraphs, tensors_in, uses
from normscope.models.onnx.runtime import Program, keeps_its_operands
from normscope.models.onnx.sessions import is_random

_FP32 = np.dtype(np.float32)
_WIDE_TYPES = TensorProto.FLOAT, TensorProto.DOUBLE
_NO_WEIGHTS = TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL, TensorProto.STRING
_SCALES = {"Resize": (1, 2), "Upsample": (1,)}
"""The positions of operands that stay fp32 in a narrow node, whatever their schema allows."""
_NAMES_ITS_TYPE = "Cast", "EyeLike", "ConstantOfShape"
_NEED_EVERY_BIT = re.compile("Quantize|Dequantize|QLinear|BitCast")
"""The real operands of these nodes define their integers, and so stay in fp32."""


class _Places(NamedTuple):
    """The positions of a node's operands and results that are narrow."""

    inputs: set[int]
    outputs: set[int]


_WIDE = _Places(set(), set())


def _formal(parameters: Sequence[Any], position: int) -> Any:
    """Return the parameter of a schema at a position. The last one may stand for many."""
    return parameters[min(position, len(parameters) - 1)]


class Converter:
    """Converts one model. `program` is that of the model, and knows its types from a run."""

    def __init__(self, model: onnx.ModelProto, program: Program, dtype: np.dtype[Any]) -> None:
        self._editor = GraphEditor(model)
        self._program = program
        self._narrow = dtype
        self._made: dict[tuple[str, bool], str] = {}
        """The name of each fp32 value in its narrow form, with True, or in its wide one."""

    def converted(self, wide: Collection[str]) -> onnx.ModelProto:
        """Return the narrow model, with narrow inputs and outputs. The nodes named stay in fp32."""
        graph = self._editor.model.graph
        graph.ClearField("value_info")
        holders = (node for node in self._program.nodes if any(subgraphs(node)))
        in_subgraphs = {name for node in holders for name in uses(node)}
        # A weight that is also an input or an output keeps the type in which it is stored.
        unchanged = in_subgraphs | self._program.stored.keys()
        for declared in *graph.input, *graph.output:
            is_fp32 = declared.type.tensor_type.elem_type == TensorProto.FLOAT
            if is_fp32 and declared.name not in unchanged:
                declared.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(self._narrow)
                self._made[declared.name, True] = declared.name
        for node in self._program.nodes:
            is_named = name_of(node) in wide or not in_subgraphs.isdisjoint(node.output)
            self._convert(first_output(node), _WIDE if is_named else self._narrow_places(node))
        return self._editor.finish()

    def _narrow_places(self, node: NodeProto) -> _Places:
        """Return which of a node's operands and results become narrow, as its schema allows."""
        names = [name for name in (*node.input, *node.output) if name]
        has_sequences = any(name not in self._program.dtypes for name in names)
        needs_bits = _NEED_EVERY_BIT.search(node.op_type)
        if has_sequences or needs_bits or keeps_its_operands(node) or is_random(node):
            return _WIDE
        if not onnx.defs.has(node.op_type, self._editor.opset, node.domain):
            # ONNX Runtime's own normalizations take any type, and give their moments in fp32.
            return _Places(set(range(len(node.input))), {0, 3})
        schema = onnx.defs.get_schema(node.op_type, self._editor.opset, node.domain)
        allowed = f"tensor({self._narrow.name})"
        formal = {
            i: _formal(schema.inputs, i) for i, n in enumerate(node.input) if self._is_fp32(n)
        }
        inputs = {i for i, each in formal.items() if allowed in each.types}
        inputs -= set(_SCALES.get(node.op_type, ()))
        if formal and min(formal) not in inputs:
            return _WIDE
        # A result is narrow if its type is tied to that of a narrow operand, or can be chosen.
        tied = {formal[i].type_str for i in inputs}
        results = (_formal(schema.outputs, i) for i in range(len(node.output)))
        is_free = node.op_type in _NAMES_ITS_TYPE
        outputs = {
            i
            for i, each in enumerate(results)
            if each.type_str in tied or (is_free and allowed in each.types)
        }
        return _Places(inputs, outputs)

    def _convert(self, key: str, narrow: _Places) -> None:
        editor = self._editor
        node = self._editor.nodes[key]
        for position, name in enumerate(node.input):
            if self._is_fp32(name):
                form = self._in_form(name, position in narrow.inputs, editor.before[key])
                node.input[position] = form
        for position, name in enumerate(node.output):
            is_narrow = position in narrow.outputs
            if self._is_fp32(name) and (name, True) in self._made and not is_narrow:
                node.output[position] = self._made[name, False] = editor.new_name(f"{name}_fp32")
                self._cast(node.output[position], True, editor.after[key])
                editor.after[key][-1].output[0] = name  # An output of the model keeps its name.
            elif self._is_fp32(name):
                self._made[name, is_narrow] = name
        if 0 in narrow.outputs and self._is_fp32(key):
            self._retype(node)

    def _retype(self, node: NodeProto) -> None:
        """Narrow the attribute by which a node names the type of its output."""
        if node.op_type == "Cast":
            set_attribute(node, "to", helper.np_dtype_to_tensor_dtype(self._narrow))
        elif node.op_type == "EyeLike":
            set_attribute(node, "dtype", helper.np_dtype_to_tensor_dtype(self._narrow))
        elif (fill := fill_of(node)) is not None:
            set_attribute(node, "value", numpy_helper.from_array(self._narrowed(fill)))

    def _in_form(self, name: str, is_narrow: bool, into: list[NodeProto]) -> str:
        """Return the name of a value as narrow or wide, and add a cast or a constant if needed."""
        if (name, is_narrow) not in self._made:
            if name not in self._program.stored:
                form = self._cast(self._made.get((name, not is_narrow), name), is_narrow, into)
            elif is_narrow:
                values = self._narrowed(self._program.read(name))
                form = self._editor.constant(f"{name}_narrow", values)
            else:
                form = name
            self._made[name, is_narrow] = form
        return self._made[name, is_narrow]

    def _cast(self, name: str, is_narrow: bool, into: list[NodeProto]) -> str:
        to = helper.np_dtype_to_tensor_dtype(self._narrow if is_narrow else _FP32)
        return self._editor.add(into, name, "Cast", name, to=to)

    def _is_fp32(self, name: str) -> bool:
        return self._program.dtypes.get(name) == _FP32 and name in self._program.dtypes

    @np.errstate(over="ignore")
    def _narrowed(self, array: Any) -> Any:
        return array.astype(self._narrow)


def narrow_share(model: onnx.ModelProto, wide: Collection[str]) -> float:
    """Return the share of a model's weights that are narrow; without weights, of its nodes.

    `wide` names the nodes that stay in fp32.
    """
    weights = [each for each in tensors_in(model.graph) if each.data_type not in _NO_WEIGHTS]
    sizes = [(math.prod(each.dims), each.data_type in _WIDE_TYPES) for each in weights]
    total = sum(size for size, _ in sizes if size > 1)
    if not total:
        nodes = [node for node in model.graph.node if node.op_type not in ("Cast", "Constant")]
        return 1 - len(wide) / max(len(nodes), 1)
    return 1 - sum(size for size, is_wide in sizes if is_wide and size > 1) / total
