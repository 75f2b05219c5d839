"""Finding one's way in an ONNX graph."""

import graphlib
import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import NodeProto

from normscope import files
from normscope.errors import InputError
from normscope.files import errors_naming
from normscope.files.onnx_models import read_model, read_tensor, sparse_entry, tensor_entry
from normscope.files.overwriting import note_inputs

CASTS = "Cast", "CastLike", "Identity"
GUARD = "/range_guard"
"""Marks the names of the nodes that a fix has put in the place of a layer or a mean."""
_LARGEST_SHAPE = 64
_OF_SHAPE_ALONE = "Shape", "Size"


def load_model(path: Path, max_values: int) -> onnx.ModelProto:
    """Load a model with its functions written out and its nodes in order.

    External weights stay on disk.
    """
    with errors_naming(path):
        model = read_model(path)
        if not (model.graph.node and model.graph.output and model.opset_import):
            raise InputError("it holds no graph, or is cut short")
        _shorten_domains(model)
        for sparse in model.graph.sparse_initializer:
            dense = files.read(path, sparse_entry(sparse, path.parent), max_values)
            dense = dense.astype(onnx.helper.tensor_dtype_to_np_dtype(sparse.values.data_type))
            model.graph.initializer.append(onnx.numpy_helper.from_array(dense, sparse.values.name))
        model.graph.ClearField("sparse_initializer")
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        if (order := _run_order(list(model.graph.node))) != sorted(order):
            nodes = [NodeProto.FromString(model.graph.node[i].SerializeToString()) for i in order]
            del model.graph.node[:]
            model.graph.node.extend(nodes)
        stored = (tensor_entry(tensor, path.parent) for tensor in tensors_in(model.graph))
        note_inputs({file for entry in stored for file in entry.other_files})
        return model


def _shorten_domains(model: onnx.ModelProto) -> None:
    """Call the standard domain by its usual name, which is empty."""
    for owner in model, *model.functions:
        for each in (*owner.opset_import, *nodes_in(owner.graph if owner is model else owner)):
            if each.domain == "ai.onnx":
                each.domain = ""


def opset_of(model: onnx.ModelProto) -> int:
    return max((each.version for each in model.opset_import if not each.domain), default=0)


def nodes_in(graph: Any) -> Iterator[NodeProto]:
    """Yield every node of a graph or a function, at any depth."""
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from nodes_in(inner)


def _run_order(nodes: list[NodeProto]) -> list[int]:
    """Return the nodes' indices in an order in which they can run.

    Converters append their casts at the end, and ONNX Runtime lets them.
    """
    maker = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = ({maker[name] for name in uses(node) if name in maker} for node in nodes)
    sorter = graphlib.TopologicalSorter(dict(enumerate(needs)))
    order = []
    ready: list[int] = []
    sorter.prepare()
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order


def fixed_shapes(model: onnx.ModelProto) -> dict[str, tuple[int, ...]]:
    """Return the shapes that follow from a model's inputs, with 0 for a length that can vary."""
    graph = model.graph
    small = [each for each in graph.initializer if math.prod(each.dims) <= _LARGEST_SHAPE]
    declared = {each.name: each for each in graph.input}
    for each in graph.initializer:  # Of a large weight only the shape is copied.
        declared[each.name] = onnx.helper.make_tensor_value_info(
            each.name, each.data_type, each.dims
        )
    bare = onnx.helper.make_graph(graph.node, "shapes", list(declared.values()), [], small)
    inferred = onnx.shape_inference.infer_shapes(
        onnx.helper.make_model(bare, opset_imports=model.opset_import), data_prop=True
    )
    return Graph(inferred.graph, Path()).shapes


def subgraphs(node: NodeProto) -> Iterator[onnx.GraphProto]:
    for each in node.attribute:
        yield from [each.g] if each.HasField("g") else each.graphs


def uses(node: NodeProto) -> Iterator[str]:
    """Yield the values that a node reads, among them any that its subgraphs name."""
    yield from (name for name in node.input if name)
    for graph in subgraphs(node):
        yield from (name for inner in graph.node for name in uses(inner))
        yield from (each.name for each in graph.output)


def numbers_read(node: NodeProto) -> list[str]:
    """Return the inputs of a node whose numbers it reads, and not only their shape or type."""
    if node.op_type in _OF_SHAPE_ALONE:
        return []
    return list(node.input[:1] if node.op_type == "CastLike" else node.input)


def tensors_in(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    """Yield every tensor that a graph stores, at any depth."""
    yield from graph.initializer
    for node in graph.node:
        yield from (each.t for each in node.attribute if each.HasField("t"))
        yield from (tensor for inner in subgraphs(node) for tensor in tensors_in(inner))


def attributes(node: NodeProto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def fill_of(node: NodeProto) -> Any:
    """Return the value that a ConstantOfShape repeats, as an array; None for any other node."""
    if node.op_type != "ConstantOfShape":
        return None
    return onnx.numpy_helper.to_array(node.attribute[0].t) if node.attribute else np.zeros(1, "f4")


def first_output(node: NodeProto) -> str:
    """Return the value by which a node is known. An optional output may have no name."""
    return next((name for name in node.output if name), "")


def is_quantized(node: NodeProto) -> bool:
    """Return whether a node makes, reads or computes on quantized numbers."""
    return bool(re.search(r"[Qq]uant|Integer|^Q[A-Z]|NBits|Bnb4|FpQ4", node.op_type))


def name_of(node: NodeProto) -> str:
    return node.name or first_output(node)


class Graph:
    """An index of a graph: which node makes each value, and which nodes read it.

    Attributes:
        folder: Where external weights are.
        inputs: The inputs that must be fed.
        shapes: The declared shapes of values, with 0 for an unknown length.
    """

    def __init__(self, proto: onnx.GraphProto, folder: Path, outer: "Graph | None" = None) -> None:
        self.folder = folder
        self._stored: dict[str, onnx.TensorProto] = dict(outer._stored) if outer else {}
        self._stored |= {tensor.name: tensor for tensor in proto.initializer}
        self.nodes = list(proto.node)
        self.inputs = {each.name: each for each in proto.input if each.name not in self._stored}
        self.outputs = [each.name for each in proto.output]
        self.shapes = {
            value.name: tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim)
            for value in (*proto.input, *proto.value_info, *proto.output)
            if value.type.tensor_type.HasField("shape")
        }
        self._makers = {name: node for node in self.nodes for name in node.output if name}
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        self._variable: set[str] = {*self.inputs, *(outer._variable if outer else ())}
        for node in self.nodes:
            data = dict.fromkeys(uses(node) if any(subgraphs(node)) else numbers_read(node))
            for name in data:
                if name:
                    self._readers[name].append(node)
            if not self._variable.isdisjoint(name for name in data if name):
                self._variable.update(node.output)

    def is_constant(self, value: str) -> bool:
        """Return whether a value depends on nothing of the inputs but their shapes."""
        return value not in self._variable

    def maker(self, value: str, *kinds: str, through: tuple[str, ...] = CASTS) -> NodeProto | None:
        """Return the node that makes a value, looking back through some, if of these kinds."""
        node = self._makers.get(self.origin(value, through))
        return node if node and node.op_type in kinds else None

    def origin(self, value: str, through: tuple[str, ...] = CASTS) -> str:
        while (node := self._makers.get(value)) and node.op_type in through:
            value = node.input[0]
        return value

    def readers(self, value: str) -> list[NodeProto]:
        """Return the nodes that read a value's numbers, and not only its shape or type."""
        return self._readers.get(value, [])

    def only_reader(self, value: str) -> NodeProto | None:
        readers = self.readers(value)
        return readers[0] if len(readers) == 1 and value not in self.outputs else None

    def between(self, first: str, last: str) -> list[NodeProto]:
        """Return the nodes that lead from one value to another, in order."""
        found = set()
        waiting = [last]
        while waiting:
            value = waiting.pop()
            if value != first and not self.is_constant(value) and value in self._makers:
                node = self._makers[value]
                if first_output(node) not in found:
                    waiting += node.input[:1] if node.op_type in CASTS else node.input
                found.add(first_output(node))
        return [node for node in self.nodes if first_output(node) in found]

    def without_gaps(self, keys: set[str]) -> list[NodeProto]:
        """Return the nodes with these first outputs, and all that lie on a way between two."""
        after: set[str] = set()
        for node in self.nodes:
            if first_output(node) in keys or not after.isdisjoint(numbers_read(node)):
                after.update(name for name in node.output if name)
        needed = set(keys)
        found = []
        for node in reversed(self.nodes):
            if not (needed.isdisjoint(node.output) or after.isdisjoint(node.output)):
                needed.update(name for name in numbers_read(node) if name)
                found.append(node)
        return found[::-1]

    def number(self, value: str) -> float | None:
        """Return the value, if it is a single number that the file holds."""
        held: Any = self._stored.get(self.origin(value))
        if node := self.maker(value, "Constant"):
            held = next(iter(attributes(node).values()))
        if isinstance(held, onnx.TensorProto) and math.prod(held.dims) == 1:
            held = read_tensor(held, self.folder).item()
        return float(held) if isinstance(held, int | float) else None
