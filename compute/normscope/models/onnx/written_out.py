"""ONNX's fused operators as single steps, so that `strict` does not depend on their spelling.

Many operators come with a function body. The formulas in `formulas.py` stand in for the others.
"""

import functools
import re
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import NodeProto, helper

from normscope.models.onnx.formulas import formula_of
from normscope.models.onnx.graph import first_output, subgraphs, uses
from normscope.models.onnx.runtime import Program, is_real
from normscope.models.onnx.stepwise import StepHooks, stepwise
from normscope.models.onnx.sums import is_plain_einsum, running_sums

MEANS = "ReduceMean", "GlobalAveragePool"

_SINGLE_STEPS = re.compile(
    # Products, and operators that only pick, move or quantize values.
    r"Gemm|(?!Fused).*MatMul.*|.*Quantize.*|QLinear.*|QGemm|Gather.*|Pad|Range|Trilu"
    r"|CastLike|Clip|.*OrEqual|DepthToSpace|SpaceToDepth|CenterCropPad|.*Window|Bernoulli"
    r"|GridSample|AffineGrid"
    # Activations whose written-out forms overflow only without harm.
    r"|.*(Relu|Gelu|Elu|Selu|Celu)|Swish|HardSigmoid|Shrink|Softsign|ReduceL1|ZipMap|LabelEncoder"
)
_WITH_PLAIN_BODY = re.compile(
    r".*Normalization|Attention|RotaryEmbedding|Mish|HardSwish|(Swi|Ge)GLU|.*Loss"
)
"""Operators whose function body, where they have one, is a plain list of steps with no loop."""
_WITH_STEPS = re.compile(r"LSTM|GRU|RNN|DFT|STFT|Det|(Global)?LpPool|.*Normalization")
"""Standard operators that have several steps, though they may have no function body."""
_PRIVATE = "normscope.body"


@np.errstate(all="ignore")
def run_in_steps(
    program: Program, node: NodeProto, operands: dict[str, Any], hooks: StepHooks
) -> dict[str, Any]:
    """Return a node's outputs by name, with the hooks applied to each real result on the way."""
    formula = formula_of(node, program.opset)
    if formula and is_real(operands[node.input[0]]):
        given = [stepwise(operands[name], hooks) if name else None for name in node.input]
        results = formula(*given)
        return {name: np.asarray(x) for name, x in zip(node.output, results, strict=False) if name}
    if not formula and _schema_with_body(node, program.opset):
        return _run_body(program, node, operands, hooks)
    outputs = program.wide(node, operands)
    if node.op_type in MEANS and is_real(mean := outputs[node.output[0]]):
        count = operands[node.input[0]].size // mean.size
        outputs[node.output[0]] = np.asarray(hooks.after(np.asarray(mean * count)) / count)
    return {
        name: hooks.finished(x, partial(running_sums, program, node, operands, x))
        if is_real(x)
        else x
        for name, x in outputs.items()
    }


def is_fused(node: NodeProto, opset: int) -> bool:
    """Return whether a node has several steps, and they are known."""
    return bool(formula_of(node, opset) or _schema_with_body(node, opset))


def is_hidden(node: NodeProto, opset: int) -> bool:
    """Return whether a node may hold values on the way that nothing here can see."""
    if node.op_type == "Einsum":
        return len(node.input) > 1 and not is_plain_einsum(node)
    if _SINGLE_STEPS.fullmatch(node.op_type) or is_fused(node, opset) or any(subgraphs(node)):
        return False
    if node.domain or not onnx.defs.has(node.op_type, opset, ""):
        return True
    schema = onnx.defs.get_schema(node.op_type, opset, "")
    return _has_body(schema) or bool(_WITH_STEPS.fullmatch(node.op_type))


def _schema_with_body(node: NodeProto, opset: int) -> Any:
    return None if node.domain else _schema_with_plain_body(node.op_type, opset)


@functools.cache
def _schema_with_plain_body(kind: str, opset: int) -> Any:
    if not (_WITH_PLAIN_BODY.fullmatch(kind) and onnx.defs.has(kind, opset, "")):
        return None
    schema = onnx.defs.get_schema(kind, opset, "")
    return schema if _has_body(schema) else None


def _has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def _run_body(
    program: Program, node: NodeProto, operands: dict[str, Any], hooks: StepHooks
) -> dict[str, Any]:
    body = Program(_body_of(node, operands, program.opset), program.folder)

    def step(inner: NodeProto, values: Any) -> dict[str, Any]:
        given = {name: values[name] for name in uses(inner)}
        stored = {n: hooks.after(x) for n, x in given.items() if n in body.stored and is_real(x)}
        return run_in_steps(body, inner, given | stored, hooks)

    return body.run(operands, [name for name in node.output if name], step)


def _body_of(node: NodeProto, operands: dict[str, Any], opset: int) -> onnx.ModelProto:
    """Return a model of a node's function body, which reads and makes the node's own values."""
    schema = _schema_with_body(node, opset)
    call = helper.make_node(node.op_type, node.input, node.output, first_output(node))
    given = {each.name for each in node.attribute}
    defaults = (each.default_value for name, each in schema.attributes.items() if name not in given)
    call.attribute.extend([*node.attribute, *(each for each in defaults if each.name)])
    function = _function_of(schema, call, operands, opset)
    function.domain = call.domain = _PRIVATE
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    inputs = list(map(helper.make_empty_tensor_value_info, operands))
    graph = helper.make_graph([call], "body", inputs, outputs)
    opsets = [*function.opset_import, helper.make_opsetid(_PRIVATE, 1)]
    model = helper.make_model(graph, opset_imports=opsets, functions=[function])
    return onnx.inliner.inline_local_functions(model)


def _function_of(
    schema: Any, node: NodeProto, operands: dict[str, Any], opset: int
) -> onnx.FunctionProto:
    def nearest(versions: list[int]) -> int:
        return max((each for each in versions if each <= opset), default=min(versions))

    if schema.has_function:
        data = schema.get_function_with_opset_version(nearest(schema.function_opset_versions))
        return onnx.FunctionProto.FromString(data)
    types = [_type_of(operands.get(name)).SerializeToString() for name in node.input]
    version = nearest(schema.context_dependent_function_opset_versions)
    build = schema.get_context_dependent_function_with_opset_version
    return onnx.FunctionProto.FromString(build(version, node.SerializeToString(), types))


def _type_of(value: Any) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
