"""Every normalization in a model: as a layer, or with the reason why it is none."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import onnx

from normscope.files import MAX_VALUES
from normscope.loading.layers import OnnxLayer
from normscope.models.facts.recording import Unrecognised
from normscope.models.onnx.chains import ChainError, chain_at
from normscope.models.onnx.fused import fused_layer
from normscope.models.onnx.graph import (
    GUARD,
    Graph,
    first_output,
    load_model,
    name_of,
    opset_of,
    subgraphs,
)
from normscope.models.onnx.layer import GraphLayer
from normscope.models.onnx.written_out import is_hidden


def find_layers(
    model: onnx.ModelProto, graph: Graph
) -> tuple[list[GraphLayer], dict[str, Unrecognised]]:
    """Return the layers in running order, and by name why other candidates are none."""
    found = list(_search(graph, opset_of(model)))
    layers = [each for each in found if isinstance(each, GraphLayer)]
    count = Counter(layer.name for layer in layers)
    layers = [each if count[each.name] == 1 else replace(each, name=each.output) for each in layers]
    places = {first_output(node): place for place, node in enumerate(graph.nodes)}
    layers.sort(key=lambda layer: places[layer.output])
    return layers, dict(each for each in found if isinstance(each, tuple))


def single_nodes(path: Path) -> list[OnnxLayer]:
    """Return the standard normalization nodes of a model's file, in the order in which they run."""
    model = onnx.shape_inference.infer_shapes(load_model(path, MAX_VALUES))
    layers, _ = find_layers(model, Graph(model.graph, path.parent))
    return [layer.single for layer in layers if layer.single]


def _search(graph: Graph, opset: int) -> Iterator[GraphLayer | tuple[str, Unrecognised]]:
    for node in (node for node in graph.nodes if GUARD not in node.name):
        try:
            layer = fused_layer(node, graph, opset) or chain_at(node, graph)
        except ChainError as error:
            yield name_of(node), Unrecognised(str(error), has_run=True)
            continue
        if layer and graph.is_constant(layer.inputs[0]):
            yield layer.name, Unrecognised("it normalizes a constant, such as a weight", True)
        elif layer:
            yield layer
        elif "Norm" in node.op_type.removeprefix("RandomNorm") or node.op_type == "LRN":
            why = f"this {node.op_type} is not one of normscope's operators"
            yield name_of(node), Unrecognised(why, has_run=not is_hidden(node, opset))
        for inner in subgraphs(node):
            for each in _search(Graph(inner, graph.folder, graph), opset):
                name = each.name if isinstance(each, GraphLayer) else each[0]
                why = f"it is in a subgraph of {node.op_type}, which cannot be recorded"
                yield f"{name_of(node)}/{inner.name}/{name.lstrip('/')}", Unrecognised(why)
