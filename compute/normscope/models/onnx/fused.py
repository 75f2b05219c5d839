"""Layers that are a single node."""

import functools
import operator
from dataclasses import replace
from functools import partial

from onnx import NodeProto

from normscope.loading.layers import ONNX_PRESETS, OnnxLayer
from normscope.models.facts.calls import Call
from normscope.models.facts.recording import Adjustability
from normscope.models.onnx.graph import Graph, attributes, name_of
from normscope.models.onnx.layer import GraphLayer, Values
from normscope.normalization.layouts import along
from normscope.normalization.problem import PARAMETERS
from normscope.normalization.settings import Normalization

_SKIPS = {
    "SkipLayerNormalization": ("LayerNormalization", ("weight", "bias")),
    "SkipSimplifiedLayerNormalization": ("RMSNormalization", ("weight",)),
}
"""ONNX Runtime's nodes that first add a residual and a bias: what follows, and its parameters."""
_SKIP_EPS = 1e-12
_SUM = 3


def fused_layer(node: NodeProto, graph: Graph, opset: int) -> GraphLayer | None:
    """Return the layer that a single node is, or None for a node of any other kind."""
    kind = node.op_type
    given = attributes(node)
    inputs = node.input[:1]
    parameters = dict(zip(PARAMETERS, node.input[1:], strict=False))
    if kind in _SKIPS:
        kind, roles = _SKIPS[kind]
        inputs = [*node.input[:2], *(name for name in node.input[2 + len(roles) :] if name)]
        parameters = dict(zip(roles, node.input[2:], strict=False))
        given = {"epsilon": _SKIP_EPS} | given
    elif kind not in ONNX_PRESETS and (kind, given.get("p", 2)) != ("LpNormalization", 2):
        return None
    is_used = [bool(graph.readers(name)) or name in graph.outputs for name in node.output]
    has_sum = node.op_type in _SKIPS and any(is_used[_SUM:])
    parameters = {role: name for role, name in parameters.items() if name}
    # Exporters store equal tensors once, and hand them on through Identity nodes.
    stored = {role: graph.origin(name, ("Identity",)) for role, name in parameters.items()}
    described = OnnxLayer(name_of(node), kind, given, stored, graph.shapes.get(inputs[0]), opset)
    return GraphLayer(
        name=described.name,
        nodes=[node],
        inputs=tuple(inputs),
        output=node.output[0],
        calls=partial(_calls, described, inputs, parameters),
        access=Adjustability(
            shares_moments=any(is_used[1:_SUM]), can_be_guarded=kind != "BatchNormalization"
        ),
        parameters=parameters,
        is_per_channel=described.parameter_axis == 1,
        single=described if node.op_type in ONNX_PRESETS else None,
        sum_output=node.output[_SUM] if has_sum else None,
    )


def _calls(
    layer: OnnxLayer, inputs: list[str], names: dict[str, str], values: Values
) -> list[Call]:
    x = functools.reduce(operator.add, (values[name] for name in inputs))
    if layer.kind == "LpNormalization":  # This node leaves a set of zeros unchanged.
        axes = (layer.attributes.get("axis", -1),)
        return [Call(Normalization(operator="l2", axes=axes, eps=0.0), x, {})]
    found = layer.settings(x.ndim)
    settings = replace(found, precision=Normalization.precision, follow_float64=False)
    parameters = {
        role: along(values[names[role]], layer.parameter_axis, x.shape, settings.groups)
        for role in layer.inputs
    }
    return [Call(settings, x, parameters)]
