"""The weights and constants of an ONNX model."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from normscope.errors import InputError
from normscope.files.entry import Contents, Entry, bytes_at
from normscope.files.overwriting import note_inputs
from normscope.formats import Array


def read_model(path: Path) -> onnx.ModelProto:
    """Return the model, without the weights that it keeps in other files."""
    note_inputs([path])
    return onnx.load(path, format="protobuf", load_external_data=False)


def contents(path: Path) -> Contents:
    return constants(read_model(path), path.parent)


def constants(model: onnx.ModelProto, folder: Path) -> Contents:
    """Return the initializers and the values of Constant nodes.

    `folder` holds any external data.
    """
    entries = {tensor.name: tensor_entry(tensor, folder) for tensor in model.graph.initializer}
    for sparse in model.graph.sparse_initializer:
        entries[sparse.values.name] = sparse_entry(sparse, folder)
    for node in (node for node in model.graph.node if node.op_type == "Constant"):
        if node.attribute[0].name == "value":
            entries[node.output[0]] = tensor_entry(node.attribute[0].t, folder)
        elif node.attribute[0].name == "sparse_value":
            entries[node.output[0]] = sparse_entry(node.attribute[0].sparse_tensor, folder)
    return entries


def tensor_entry(tensor: onnx.TensorProto, folder: Path) -> Entry:
    places = (each.value for each in tensor.external_data if each.key == "location")
    return Entry(
        tuple(tensor.dims),
        onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).name,
        partial(read_tensor, tensor, folder),
        other_files=tuple(folder / place for place in places),
    )


def sparse_entry(sparse: onnx.SparseTensorProto, folder: Path) -> Entry:
    """Return an entry for the dense array that a sparse tensor stands for."""
    shape = tuple(sparse.dims)
    stored = tensor_entry(sparse.values, folder)

    def read() -> Array:
        values = stored.read()
        places = read_tensor(sparse.indices, folder)
        dense = np.zeros(shape, values.dtype)
        dense.put(places if places.ndim == 1 else np.ravel_multi_index(places.T, shape), values)
        return dense

    return replace(stored, shape=shape, read=read)


def read_tensor(tensor: onnx.TensorProto, folder: Path) -> Array:
    if is_external(tensor):
        data = external_bytes(tensor, folder)
        tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
    return onnx.numpy_helper.to_array(tensor)


def is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def external_bytes(tensor: onnx.TensorProto, folder: Path) -> bytes:
    """Read a tensor's external data.

    onnx refuses a symbolic link, as all of Hugging Face's cache is.
    """
    place = {each.key: each.value for each in tensor.external_data}
    name = Path(place["location"])
    if name.anchor or ".." in name.parts:
        raise InputError(f"it keeps its weights in {name}, which is outside its own folder")
    if not (file := folder / name).is_file():
        raise InputError(f"it keeps its weights in {name}, which is missing")
    offset = int(place.get("offset", 0))
    length = int(place.get("length", file.stat().st_size - offset))
    return bytes_at(file, offset, length)
