"""Adding nodes and constants to a copy of an ONNX model, and writing that copy."""

from collections import defaultdict
from pathlib import Path
from typing import Any, BinaryIO

import onnx
from onnx import NodeProto, helper, numpy_helper

from normscope.files.onnx_models import external_bytes, is_external
from normscope.files.writers import replacing, write_companion
from normscope.formats import Array
from normscope.models.onnx.graph import first_output, opset_of, tensors_in, uses

_ALIGNMENT = 64
_LARGEST_INLINE = 1 << 20
_FREE_CONSTANTS = 4
"""Before this version of the format, each constant had to be an input as well."""


class GraphEditor:
    """Edits a copy of a model. Constants are added and never changed, since nodes may share them.

    Attributes:
        nodes: The copy's nodes, by their first output in the original.
        before: By that key, the new nodes that run just before a node.
        after: The new nodes that run just after it.
    """

    def __init__(self, original: onnx.ModelProto) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(original)
        self.model.ir_version = max(self.model.ir_version, _FREE_CONSTANTS)
        self.opset = opset_of(original)
        graph = self.model.graph
        self.nodes = {first_output(node): node for node in graph.node}
        self.before: dict[str, list[NodeProto]] = defaultdict(list)
        self.after: dict[str, list[NodeProto]] = defaultdict(list)
        self._names = {name for node in graph.node for name in (*node.input, *node.output)}
        self._names |= {each.name for each in (*graph.node, *graph.initializer)}

    def new_name(self, wanted: str) -> str:
        name = wanted
        number = 0
        while name in self._names:
            name = f"{wanted}_{(number := number + 1)}"
        self._names.add(name)
        return name

    def constant(self, name: str, value: Array) -> str:
        """Store an array, and return the name that it got."""
        name = self.new_name(name)
        self.model.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def add(
        self, into: list[NodeProto], prefix: str, kind: str, *inputs: str, **attributes: Any
    ) -> str:
        """Append a node with one output to a list, and return that output's name."""
        name = self.new_name(f"{prefix}/{kind}")
        output = self.new_name(f"{name}_output")
        into.append(helper.make_node(kind, inputs, [output], name, **attributes))
        return output

    def finish(self) -> onnx.ModelProto:
        """Return the edited model, without the nodes and constants that nothing reads any more."""
        graph = self.model.graph
        runs = ((*self.before[key], node, *self.after[key]) for key, node in self.nodes.items())
        needed = {each.name for each in graph.output}
        kept = []
        for node in reversed([node for run in runs for node in run]):
            if not needed.isdisjoint(node.output):
                needed.update(uses(node))
                kept.append(node.SerializeToString())
        graph.ClearField("node")
        graph.node.extend(map(NodeProto.FromString, reversed(kept)))
        unused = {tensor.name for tensor in graph.initializer} - needed
        for entries in graph.initializer, graph.input, graph.value_info:
            for place in reversed([i for i, each in enumerate(entries) if each.name in unused]):
                del entries[place]
        return self.model


def set_attribute(node: NodeProto, name: str, value: Any) -> None:
    others = [each for each in node.attribute if each.name != name]
    node.ClearField("attribute")
    node.attribute.extend([*others, helper.make_attribute(name, value)])


def write_model(path: Path, original: onnx.ModelProto, folder: Path, is_split: bool) -> None:
    """Write a model whose external weights lie in `folder`.

    With `is_split`, those and all other large weights go to a new file beside the model.
    """
    model = onnx.ModelProto()
    model.CopyFrom(original)
    tensors = tensors_in(model.graph) if is_split else ()
    moved = [each for each in tensors if is_external(each) or len(each.raw_data) > _LARGEST_INLINE]

    def write_weights(weights: BinaryIO) -> None:
        for tensor in moved:
            weights.write(bytes(-weights.tell() % _ALIGNMENT))
            data = external_bytes(tensor, folder) if is_external(tensor) else tensor.raw_data
            place = {"offset": weights.tell(), "length": weights.write(data)}
            tensor.ClearField("raw_data")
            tensor.ClearField("external_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))

    with replacing(path) as file:
        if moved:
            data = write_companion(Path(f"{path}.data"), write_weights)
            for tensor in moved:
                tensor.external_data.add(key="location", value=data.name)
        file.write(model.SerializeToString())
