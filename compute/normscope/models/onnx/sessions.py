"""Running one ONNX node on ONNX Runtime. Nodes that are alike share a session."""

import ctypes
import functools
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import NodeProto, TensorProto, helper

from normscope.files.onnx_models import external_bytes, is_external
from normscope.formats import Array
from normscope.models.onnx.graph import name_of, subgraphs, tensors_in

IR_VERSION = 10
"""onnx stamps a model with its own newest version, which ONNX Runtime often does not know yet."""
FATAL_ONLY = 4
_RARE_TYPE = re.compile("bfloat16|float8")
_HEAVY = re.compile("MatMul|Gemm|Conv|Attention|Einsum|LSTM|GRU|If|Loop|Scan")
"""Only these nodes are worth a pool of threads."""
_RANDOM = re.compile("Random|Multinomial|Bernoulli")


def is_random(node: NodeProto) -> bool:
    return bool(_RANDOM.match(node.op_type))


def seed(node: NodeProto, original: NodeProto) -> None:
    """Give a random node a seed, if it has none, that is the same in every run of the original."""
    if is_random(node) and "seed" not in {each.name for each in node.attribute}:
        number = float(sum(name_of(original).encode()))
        node.attribute.append(helper.make_attribute("seed", number))


def run_node(
    node: NodeProto,
    operands: Mapping[str, Any],
    constants: Sequence[TensorProto],
    opsets: Sequence[onnx.OperatorSetIdProto],
    folder: Path,
) -> dict[str, Any]:
    """Return a node's outputs by name. `constants` are the operands that must not be fed."""
    outputs = [name for name in node.output if name]
    keeps_names = bool(constants) or any(subgraphs(node))
    names = {name: name if keeps_names else f"v{i}" for i, name in enumerate([*operands, *outputs])}
    alone = NodeProto(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
    alone.input.extend(names.get(name, name) for name in node.input)
    alone.output.extend(names.get(name, name) for name in node.output)
    seed(alone, node)
    feed = {names[name]: value for name, value in operands.items()}
    declared = [_declared(name, value) for name, value in feed.items()]
    results = [helper.make_empty_tensor_value_info(names[name]) for name in outputs]
    graph = helper.make_graph([alone], "node", declared, results, constants)
    for tensor in tensors_in(graph):
        if is_external(tensor):
            tensor.raw_data = external_bytes(tensor, folder)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    # A new session draws the same random numbers again, and one with weights is too large to keep.
    start = _session if keeps_names or is_random(node) else _shared_session
    session = start(model.SerializeToString(), bool(_HEAVY.search(node.op_type)))
    values = outputs_of(session, [each.name for each in results], feed)
    return dict(zip(outputs, values, strict=True))


def _session(model: bytes, is_heavy: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = FATAL_ONLY
    options.enable_cpu_mem_arena = False
    options.intra_op_num_threads = 0 if is_heavy else 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


_shared_session = functools.lru_cache(256)(_session)


def outputs_of(session: Any, names: list[str], feed: dict[str, Any]) -> list[Any]:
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
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)
