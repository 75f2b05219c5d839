"""How each of ONNX's operators passes on a power of two. An unknown one passes on none."""

from onnx import NodeProto

from normscope.models.facts.operations import Relation, equal, pinned, product
from normscope.models.onnx.graph import Graph

_LINEAR = {
    *("Add", "Sub", "Sum", "Mean", "Neg", "Abs", "Relu", "LeakyRelu", "Max", "Min", "Clip"),
    *("Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Concat", "Split", "Slice", "Gather", "GatherElements", "GatherND", "Expand", "Tile"),
    *("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "CumSum", "Pad", "DepthToSpace"),
    *("AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool"),
    *("ScatterND", "Trilu", "Where"),
}
_PRODUCTS = "Mul", "MatMul", "Gemm", "Conv", "ConvTranspose"


def relations_of(
    node: NodeProto, inputs: dict[int, int], outputs: list[int], graph: Graph
) -> list[Relation]:
    """Return what rescaling must keep to. `inputs` has the values of real operands, by position."""
    kind = node.op_type
    values = list(inputs.values())
    if outputs and 0 in inputs and not node.domain:
        if kind in _PRODUCTS and 1 in inputs:
            with_bias = equal([outputs[0], *values[2:]])
            return product(outputs[0], [(inputs[0], 1), (inputs[1], 1)]) + with_bias
        if kind == "Div" and 1 in inputs:
            return product(outputs[0], [(inputs[0], 1), (inputs[1], -1)])
        if kind == "Pow" and (power := graph.number(node.input[1])) in (2, 3):
            return product(outputs[0], [(inputs[0], int(power))]) + pinned(values[1:])
        if kind in ("Resize", "Upsample", "Dropout"):
            return equal([outputs[0], inputs[0]]) + pinned(values[1:])
    if outputs and inputs and kind in _LINEAR and not node.domain:
        return equal([*outputs, *values])
    return pinned([*values, *outputs])
