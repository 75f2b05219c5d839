"""Loading and running a written model whole, as its user will, and not node by node."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from normscope.files.overwriting import protecting
from normscope.models.onnx.editing import write_model
from normscope.models.onnx.graph import nodes_in
from normscope.models.onnx.layer import Values
from normscope.models.onnx.sessions import FATAL_ONLY, IR_VERSION, is_random, outputs_of, seed


def run_whole(
    model: onnx.ModelProto, folder: Path, is_split: bool, feeds: Iterable[Values]
) -> Iterator[dict[str, Any] | None]:
    """Write a model to a temporary file, load that, and yield its outputs for each feed.

    ONNX Runtime's CPU has few kernels for bf16. A graph of valid types that lacks only those yields
    None, and must be run node by node.
    """
    draws = any(map(is_random, model.graph.node))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        path = Path(temporary, "model.onnx")
        with protecting([]):
            write_model(path, _for_this_runtime(model), folder, is_split)
        session = _loaded(path, model)
        for feed in feeds:
            if session is None:
                yield None
                continue
            names = [each.name for each in session.get_outputs()]
            yield dict(zip(names, outputs_of(session, names, dict(feed)), strict=True))
            session = _loaded(path, model) if draws else session  # Each run draws alike.


def _for_this_runtime(original: onnx.ModelProto) -> onnx.ModelProto:
    """Return a model with the seeds and the format version under which the original has run."""
    if original.ir_version <= IR_VERSION and not any(map(is_random, original.graph.node)):
        return original
    model = onnx.ModelProto()
    model.CopyFrom(original)
    model.ir_version = min(model.ir_version, IR_VERSION)
    for node in model.graph.node:
        seed(node, node)
    return model


def _loaded(path: Path, model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    options.enable_cpu_mem_arena = False
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        if _has_bf16(model):
            return None
        raise


def _has_bf16(model: onnx.ModelProto) -> bool:
    graph = model.graph
    types = {each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)}
    types |= {each.data_type for each in graph.initializer}
    types |= {each.i for node in nodes_in(graph) for each in node.attribute if each.name == "to"}
    return onnx.TensorProto.BFLOAT16 in types
