"""Running a graph node by node, so that each result can be seen, rounded or replaced.

A value is dropped after its last use, so memory does not grow with the depth of the model.
"""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from normscope.files.onnx_models import read_tensor
from normscope.formats import Array
from normscope.models.onnx.graph import attributes, fill_of, first_output, opset_of, subgraphs, uses
from normscope.models.onnx.layer import GraphLayer, Values
from normscope.models.onnx.sessions import run_node
from normscope.running.cancelling import cancellable

NodeStep = Callable[[NodeProto, Values], dict[str, Any]]
"""Computes one node from the values so far, and returns its outputs by name."""
Visit = Callable[[GraphLayer, Values], Array]
"""Sees all that a layer has read and made, and returns the output to go on with."""

NARROW = {"fp16": np.dtype(np.float16), "bf16": np.dtype(ml_dtypes.bfloat16)}
_LARGEST_COPIED = 1 << 14
"""Exporters share equal constants, so a fix gives each use of a small one its own copy."""


def is_narrow(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype in NARROW.values()


def is_real(value: Any) -> bool:
    """Return whether a value is an array of real numbers, with at least one."""
    has_values = isinstance(value, np.ndarray) and value.size > 0
    return has_values and (value.dtype.kind == "f" or is_narrow(value))


def keeps_its_operands(node: NodeProto) -> bool:
    """Return whether a node must get its operands as the file has them."""
    return any(subgraphs(node)) or (node.domain != "" and "Normalization" not in node.op_type)


class _Values(dict[str, Any]):
    """What has been computed, and behind that what the file stores."""

    def __init__(self, program: "Program", feed: Values) -> None:
        super().__init__(feed)
        self._program = program

    def __missing__(self, name: str) -> Array:
        return self._program.read(name)


class Program:
    """A model's nodes and its stored tensors.

    Attributes:
        stored: Initializers and the values of Constant nodes, under each name that they go by.
        nodes: The nodes that compute something.
        dtypes: The type of each value as the graph has it, once it has run.
        shapes: The shape that each value had in that run.
    """

    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        self._opsets = list(model.opset_import)
        self.opset = opset_of(model)
        self.folder = folder
        self.stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self._origins = {name: name for name in self.stored}
        self.nodes: list[NodeProto] = []
        self.dtypes: dict[str, np.dtype[Any]] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        for node in model.graph.node:
            name = first_output(node)
            source = next(iter(node.input), "")
            if node.op_type == "Identity" and source in self.stored:
                self.stored[name] = self.stored[source]
                self._origins[name] = self._origins[source]
            elif node.op_type == "Constant" and (tensor := _constant_of(node)):
                self.stored[name] = tensor
                self._origins[name] = name
            else:
                self.nodes.append(node)

    def read(self, name: str) -> Array:
        return read_tensor(self.stored[name], self.folder)

    def weight_name(self, node: NodeProto, position: int) -> str:
        """Return the name by which a fix knows the stored tensor that a node reads."""
        name = node.input[position]
        is_large = math.prod(self.stored[name].dims) > _LARGEST_COPIED
        return self._origins[name] if is_large else f"{name} in {first_output(node)}#{position}"

    def run(
        self,
        feed: Values,
        wanted: list[str],
        step: NodeStep,
        layers: Iterable[GraphLayer] = (),
        visit: Visit | None = None,
    ) -> dict[str, Any]:
        """Return some values by name. Each of these layers is visited as soon as it has run."""
        values = _Values(self, feed)
        ends = {layer.output: layer for layer in layers}
        last_use = {name: place for place, node in enumerate(self.nodes) for name in uses(node)}
        for place, node in enumerate(self.nodes):
            for name in layer.operands if (layer := ends.get(first_output(node))) else ():
                last_use[name] = max(last_use.get(name, 0), place)
        last_use |= dict.fromkeys(wanted, len(self.nodes))
        for place, node in enumerate(cancellable(self.nodes)):
            values |= step(node, values)
            if visit and (layer := ends.get(first_output(node))):
                values[layer.output] = visit(layer, values)
            for name in [name for name in values if last_use.get(name, -1) <= place]:
                del values[name]
        return {name: values[name] for name in wanted}

    def as_stored(self, node: NodeProto, values: Values) -> dict[str, Any]:
        """Compute a node in the graph's own types. A narrow node is wide inside."""
        operands = self.operands(node, values)
        results = self.wide(node, operands)
        if node.op_type == "Cast":
            dtype = helper.tensor_dtype_to_np_dtype(attributes(node)["to"])
        elif (fill := fill_of(node)) is not None:
            dtype = fill.dtype
        else:
            typed = list(operands.values())[-1 if node.op_type == "CastLike" else 0 :]
            dtype = next((each.dtype for each in typed if is_narrow(each)), None)  # type: ignore[arg-type]
        if dtype in NARROW.values():
            with np.errstate(over="ignore"):
                results = {n: x.astype(dtype) if _is_fp32(x) else x for n, x in results.items()}
        arrays = {name: x for name, x in (operands | results).items() if isinstance(x, np.ndarray)}
        self.dtypes |= {name: x.dtype for name, x in arrays.items()}
        self.shapes |= {name: x.shape for name, x in arrays.items()}
        return results

    def exactly(self, node: NodeProto, values: Values) -> dict[str, Any]:
        """Compute a node in at least fp32."""
        return self.wide(node, self.operands(node, values))

    def operands(self, node: NodeProto, values: Values) -> dict[str, Any]:
        """Return what a node reads, without the weights of a quantized or custom operator."""
        known = (name for name in uses(node) if name in values or name in self.stored)
        unread = self.stored if keeps_its_operands(node) else {}
        return {name: values[name] for name in known if name not in unread}

    def wide(self, node: NodeProto, operands: dict[str, Any]) -> dict[str, Any]:
        """Return a node's outputs on these operands, in at least fp32."""
        constants = []
        if keeps_its_operands(
            node
        ):  # MatMulNBits, for one, silently gives zeros if its scales are fed.
            stored = dict.fromkeys(name for name in uses(node) if name in self.stored)
            constants = list(map(self._named, stored))
            operands = {name: self._as_in_graph(name, value) for name, value in operands.items()}
        else:
            node = _in_fp32(node)
            operands = _widened(operands)
        return _widened(run_node(node, operands, constants, self._opsets, self.folder))

    def _as_in_graph(self, name: str, value: Any) -> Any:
        return value.astype(self.dtypes[name], copy=False) if name in self.dtypes else value

    def _named(self, name: str) -> TensorProto:
        tensor = TensorProto()
        tensor.CopyFrom(self.stored[name])
        tensor.name = name
        return tensor


def _constant_of(node: NodeProto) -> TensorProto | None:
    ((kind, value),) = attributes(node).items()
    if kind in ("value_float", "value_floats"):
        return onnx.numpy_helper.from_array(np.array(value, np.float32))
    return value if kind == "value" else None


def _is_fp32(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float32


def _widened(values: dict[str, Any]) -> dict[str, Any]:
    return {name: x.astype(np.float32) if is_narrow(x) else x for name, x in values.items()}


def _in_fp32(node: NodeProto) -> NodeProto:
    """Return a node that makes fp32 where this one names a narrow type."""
    narrow = TensorProto.FLOAT16, TensorProto.BFLOAT16
    if node.op_type == "Cast" and attributes(node)["to"] in narrow:
        return helper.make_node("Cast", node.input, node.output, to=TensorProto.FLOAT)
    if is_narrow(fill := fill_of(node)):
        value = onnx.numpy_helper.from_array(fill.astype(np.float32))
        return helper.make_node(node.op_type, node.input, node.output, value=value)
    return node
