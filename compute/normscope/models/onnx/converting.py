"""A copy of an ONNX model in a narrow format, with casts only at the edges of what stays wide."""

from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from normscope.models.onnx.editing import Editor, set_attribute
from normscope.models.onnx.graph import fill_of, first_output, name_of, subgraphs, uses
from normscope.models.onnx.runtime import Program, is_opaque
from normscope.models.onnx.sessions import is_random

_FP32 = np.dtype(np.float32)
_SCALES = {"Resize": (1, 2), "Upsample": (1,)}
"""The positions of operands that stay fp32 in a narrow node."""


class Converter:
    """Converts one model. `program` is that of the model, and knows its types from a run."""

    def __init__(self, model: onnx.ModelProto, program: Program, dtype: np.dtype[Any]) -> None:
        self._editor, self._program, self._narrow = Editor(model), program, dtype
        self._made: dict[tuple[str, bool], str] = {}
        """The name of each fp32 value in its narrow form, with True, or in its wide one."""

    def converted(self, wide: Collection[str]) -> onnx.ModelProto:
        """Return the narrow model, with narrow inputs and outputs. The nodes named stay in fp32."""
        graph = self._editor.model.graph
        graph.ClearField("value_info")
        holders = (node for node in self._program.nodes if any(subgraphs(node)))
        in_subgraphs = {name for node in holders for name in uses(node)}
        fed = (each for each in graph.input if each.name not in self._program.stored)
        for declared in (each for each in (*fed, *graph.output) if each.name not in in_subgraphs):
            if declared.type.tensor_type.elem_type == TensorProto.FLOAT:
                declared.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(self._narrow)
                self._made[declared.name, True] = declared.name
        for node in self._program.nodes:
            is_named = name_of(node) in wide or not in_subgraphs.isdisjoint(node.output)
            self._convert(first_output(node), not is_named and self._can_be_narrow(node))
        return self._editor.finish()

    def _can_be_narrow(self, node: NodeProto) -> bool:
        has_run = all(name in self._program.dtypes for name in node.output if name)
        if is_opaque(node) or is_random(node) or not has_run:
            return False
        if not onnx.defs.has(node.op_type, self._editor.opset, node.domain):
            return True  # ONNX Runtime's own normalizations take any type.
        schema = onnx.defs.get_schema(node.op_type, self._editor.opset, node.domain)
        name = f"tensor({self._narrow.name})"
        kinds = [each.types for each in (*schema.inputs[:1], *schema.outputs[:1])]
        return all(name in allowed for allowed in kinds if "tensor(float)" in allowed)

    def _convert(self, key: str, is_narrow: bool) -> None:
        editor, node = self._editor, self._editor.nodes[key]
        for position, name in enumerate(node.input):
            if self._is_fp32(name):
                as_narrow = is_narrow and position not in _SCALES.get(node.op_type, ())
                node.input[position] = self._in_form(name, as_narrow, editor.before[key])
        for position, name in enumerate(node.output):
            if self._is_fp32(name) and (name, True) in self._made and not is_narrow:
                node.output[position] = self._made[name, False] = editor.new_name(f"{name}_fp32")
                self._cast(node.output[position], True, editor.after[key])
                editor.after[key][-1].output[0] = name  # An output of the model keeps its name.
            elif self._is_fp32(name):
                self._made[name, is_narrow] = name
        if is_narrow and self._is_fp32(key):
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
