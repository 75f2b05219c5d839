"""The weights and constants of an ONNX model."""

from functools import partial
from pathlib import Path

import onnx

from normscope.errors import InputError
from normscope.files.entry import Contents, Entry, bytes_at
from normscope.formats import Array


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
            partial(read_tensor, tensor, folder),
        )
        for name, tensor in tensors.items()
    }


def read_tensor(tensor: onnx.TensorProto, folder: Path) -> Array:
    if is_external(tensor):
        data = external_bytes(tensor, folder)
        tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
    return onnx.numpy_helper.to_array(tensor)


def is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def external_bytes(tensor: onnx.TensorProto, folder: Path) -> bytes:
    """onnx itself refuses a symbolic link, which every file in Hugging Face's cache is."""
    place = {each.key: each.value for each in tensor.external_data}
    name = Path(place["location"])
    if name.anchor or ".." in name.parts:
        raise InputError(f"it keeps its weights in {name}, which is outside its own folder")
    if not (file := folder / name).is_file():
        raise InputError(f"it keeps its weights in {name}, which is missing")
    offset = int(place.get("offset", 0))
    length = int(place.get("length", file.stat().st_size - offset))
    return bytes_at(file, offset, length)
