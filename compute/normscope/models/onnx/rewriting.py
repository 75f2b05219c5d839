"""A copy of an ONNX model in which some layers have a prescale and another epsilon."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, helper

from normscope.files.onnx_models import external_bytes, is_external
from normscope.files.writers import replacing, write_companion
from normscope.formats import Array
from normscope.models.onnx.graph import first_output, tensors_in
from normscope.models.onnx.layer import GraphLayer
from normscope.normalization.settings import Normalization, prescaled_eps

_ALIGNMENT = 64
_FREE_CONSTANTS = 4
"""Before this version of the format, each constant had to be an input as well."""


class Fix(NamedTuple):
    """The fix of one layer. `dtypes` are those of the values that enter the layer, by name."""

    layer: GraphLayer
    settings: Normalization
    dtypes: Mapping[str, np.dtype[Any]]


def write_repaired(path: Path, source: Path, original: onnx.ModelProto, fixes: list[Fix]) -> None:
    """Write a mended copy of a model.

    Weights that the original keeps in other files go to a new file beside the new model.
    """
    model = onnx.ModelProto()
    model.CopyFrom(original)
    model.ir_version = max(model.ir_version, _FREE_CONSTANTS)
    editor = _Editor(model.graph)
    for fix in fixes:
        editor.repair(fix)
    editor.finish()
    external = list(filter(is_external, tensors_in(model.graph)))

    def write_weights(weights: BinaryIO) -> None:
        for tensor in external:
            _move(tensor, source.parent, weights)

    with replacing(path) as file:
        if external:
            data = write_companion(Path(f"{path}.data"), write_weights)
            for tensor in external:
                tensor.external_data.add(key="location", value=data.name)
        file.write(model.SerializeToString())


def _move(tensor: onnx.TensorProto, folder: Path, weights: BinaryIO) -> None:
    weights.write(bytes(-weights.tell() % _ALIGNMENT))
    offset, length = weights.tell(), weights.write(external_bytes(tensor, folder))
    tensor.ClearField("external_data")
    for key, value in ("offset", offset), ("length", length):
        tensor.external_data.add(key=key, value=str(value))


class _Editor:
    """Edits a graph. Constants are added and never changed, since other nodes may share them."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._nodes = {first_output(node): node for node in graph.node}
        self._stretches = {name: [node] for name, node in self._nodes.items()}
        self._names = {
            name for node in graph.node for name in (node.name, *node.input, *node.output)
        }
        self._names |= {tensor.name for tensor in graph.initializer}

    def repair(self, fix: Fix) -> None:
        layer, gain, eps = fix.layer, 2.0**-fix.settings.prescale, prescaled_eps(fix.settings)
        nodes = [self._nodes[first_output(node)] for node in layer.nodes]
        before = self._stretches[first_output(nodes[0])]
        for value in dict.fromkeys(layer.inputs) if gain != 1 else ():
            scaled = self._new_name(f"{layer.name}/prescaled")
            before[:0] = self._times(value, np.array(gain, fix.dtypes[value]), scaled)
            for node in nodes:
                node.input[:] = (scaled if name == value else name for name in list(node.input))
        if layer.sum_output and gain != 1:
            nodes[0].output[-1] = scaled = self._new_name(f"{layer.name}/prescaled_sum")
            undo = np.array(1 / gain, fix.dtypes[layer.inputs[0]])
            before += self._times(scaled, undo, layer.sum_output)
        if layer.eps:
            guard = self._nodes[layer.eps.node]
            dtype = fix.dtypes[guard.input[layer.eps.position]]
            guard.input[layer.eps.position] = self._constant(
                f"{layer.name}/eps", np.array(eps, dtype)
            )
        elif layer.access.has_eps:
            others = [each for each in nodes[0].attribute if each.name != "epsilon"]
            nodes[0].ClearField("attribute")
            nodes[0].attribute.extend([*others, helper.make_attribute("epsilon", eps)])

    def finish(self) -> None:
        nodes = [node.SerializeToString() for each in self._stretches.values() for node in each]
        self._graph.ClearField("node")
        self._graph.node.extend(map(NodeProto.FromString, nodes))

    def _times(self, value: str, factor: Array, output: str) -> list[NodeProto]:
        inputs = value, self._constant(f"{output}/factor", factor)
        return [helper.make_node("Mul", inputs, [output], self._new_name(f"{output}/Mul"))]

    def _constant(self, name: str, value: Array) -> str:
        name = self._new_name(name)
        self._graph.initializer.append(onnx.numpy_helper.from_array(value, name))
        return name

    def _new_name(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name
