"""Running a graph from layer to layer, so that each output can be seen, or replaced.

Each stretch of nodes is a model of its own, and a value is dropped after its last use. So memory
holds one stretch's weights and values, however deep the model is.
"""

import ctypes
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import NodeProto, helper

from normscope.files.onnx_models import external_bytes, is_external, read_tensor
from normscope.formats import Array
from normscope.models.onnx.graph import tensors_in, uses
from normscope.models.onnx.layer import GraphLayer, Values
from normscope.running.cancelling import cancellable

Visit = Callable[[GraphLayer, Values], Array]
"""Sees all that a layer has read and made, and returns the output to go on with."""

_FED = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
_FEWEST_TO_FEED = 1 << 16
"""Large weights are fed like inputs, which spares them two copies and protobuf's 2 GB limit."""
_TAKE_FED_WEIGHTS = "MatMul", "Gemm", "Conv", "ConvTranspose", "Gather", "Transpose", "Cast"
"""Other operators may need a constant: MatMulNBits silently gives zeros if its scales are fed."""
_IR_VERSION = 10
"""onnx stamps a model with its own newest, which ONNX Runtime often does not know yet."""
_FATAL_ONLY = 4
_RARE_TYPE = re.compile("bfloat16|float8")


class _Values(dict[str, Any]):
    """What has been computed, and behind that what the file stores."""

    def __init__(self, model: onnx.ModelProto, folder: Path, feed: Values) -> None:
        super().__init__(feed)
        self.stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self.folder = folder

    def __missing__(self, name: str) -> Array:
        return read_tensor(self.stored[name], self.folder)


def run_in_stretches(
    model: onnx.ModelProto,
    folder: Path,
    feed: Values,
    layers: list[GraphLayer],
    visit: Visit,
    wanted: str,
) -> Any:
    """One output of the model, with each of these layers visited as soon as it has run."""
    nodes, values = list(model.graph.node), _Values(model, folder, feed)
    places = {node.output[0]: place for place, node in enumerate(nodes)}
    ends = {places[layer.output] + 1: layer for layer in layers}
    last_use = {name: place for place, node in enumerate(nodes) for name in uses(node)}
    seen = {end: {*layer.operands, layer.output} for end, layer in ends.items()}
    for end, names in seen.items():
        last_use |= {name: max(last_use.get(name, 0), end - 1) for name in names}
    last_use[wanted] = len(nodes)
    start = 0
    for end in cancellable(sorted({*ends, len(nodes)})):
        made = (name for node in nodes[start:end] for name in node.output if name)
        kept = [n for n in made if last_use.get(n, -1) >= end or n in seen.get(end, ())]
        values |= _run(model, nodes[start:end], values, kept) if kept else {}
        if layer := ends.get(end):
            values[layer.output] = visit(layer, values)
        for name in [name for name in values if last_use.get(name, -1) < end]:
            del values[name]
        start = end
    return values[wanted]


def _run(
    whole: onnx.ModelProto, nodes: list[NodeProto], values: _Values, outputs: list[str]
) -> dict[str, Any]:
    made = {name for node in nodes for name in node.output}
    read = dict.fromkeys(name for node in nodes for name in uses(node) if name not in made)
    stored = [values.stored[name] for name in read if name in values.stored and name not in values]
    picky = (node for node in nodes if node.domain or node.op_type not in _TAKE_FED_WEIGHTS)
    constant = {name for node in picky for name in uses(node)}
    is_fed = {
        each.name: each.data_type in _FED
        and math.prod(each.dims) >= _FEWEST_TO_FEED
        and each.name not in constant
        for each in stored
    }
    feed = {name: values[name] for name in read if name in values or is_fed.get(name)}
    graph = helper.make_graph(
        nodes,
        "stretch",
        [_declared(name, value) for name, value in feed.items()],
        list(map(helper.make_empty_tensor_value_info, outputs)),
        [each for each in stored if not is_fed[each.name]],
    )
    for tensor in filter(is_external, tensors_in(graph)):
        tensor.raw_data = external_bytes(tensor, values.folder)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    model = helper.make_model(graph, opset_imports=whole.opset_import, ir_version=_IR_VERSION)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), _options(), ["CPUExecutionProvider"]
    )
    return dict(zip(outputs, _outputs_of(session, outputs, feed), strict=True))


def _outputs_of(session: Any, names: list[str], feed: dict[str, Any]) -> list[Any]:
    """Run a session and return these outputs.

    ONNX Runtime takes and gives the types that NumPy lacks, such as bf16, only as its own.
    """
    has_rare_output = any(_RARE_TYPE.search(each.type) for each in session.get_outputs())
    feed = {
        name: _to_runtime(value) if has_rare_output or _has_rare_type(value) else value
        for name, value in feed.items()
    }
    if not has_rare_output:
        return session.run(names, feed)
    return list(map(_from_runtime, session.run_with_ort_values(names, feed)))


def _has_rare_type(value: Any) -> bool:
    return isinstance(value, np.ndarray) and bool(_RARE_TYPE.search(value.dtype.name))


def _to_runtime(array: Array) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    bits = np.require(array, requirements="C").view(f"u{array.itemsize}")
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, kind)


def _from_runtime(value: Any) -> Array:
    dtype = helper.tensor_dtype_to_np_dtype(value.element_type())
    data = ctypes.string_at(value.data_ptr(), math.prod(value.shape()) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(value.shape())


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        kind = helper.np_dtype_to_tensor_dtype(value[0].dtype if value else np.dtype("f4"))
        return helper.make_tensor_sequence_value_info(name, kind, None)
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, kind, value.shape)


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _FATAL_ONLY
    options.enable_cpu_mem_arena = False
    return options
