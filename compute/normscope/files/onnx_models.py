"""The weights and constants of an ONNX model."""

from functools import partial
from pathlib import Path

import onnx

from normscope.files.entry import Contents, Entry


def read_model(path: Path) -> onnx.ModelProto:
    """The model, without the weights that it keeps in other files."""
    return onnx.load(path, format="protobuf", load_external_data=False)


def contents(path: Path) -> Contents:
    return constants(read_model(path), path.parent)


def constants(model: onnx.ModelProto, folder: Path) -> Contents:
    """Initializers and the values of Constant nodes. `folder` holds any external data."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
    return {
        name: Entry(
            tuple(tensor.dims),
            onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).name,
            partial(onnx.numpy_helper.to_array, tensor, str(folder)),
        )
        for name, tensor in tensors.items()
    }
