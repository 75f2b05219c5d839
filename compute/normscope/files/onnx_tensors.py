"""A single ONNX TensorProto, such as input_0.pb in the test data of ONNX's model zoo."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from normscope.errors import InputError
from normscope.files.entry import ONLY, Contents
from normscope.files.onnx_models import tensor_entry

_NO_TENSOR = "it is not a whole ONNX tensor; a TensorFlow graph or an ONNX sequence is not read"


def contents(path: Path) -> Contents:
    try:
        tensor = onnx.load_tensor(str(path), format="protobuf")
    except DecodeError:
        raise InputError(_NO_TENSOR) from None
    # Protobuf parses any other message too, and sets aside the fields that it does not expect.
    size = tensor.ByteSize()
    tensor.DiscardUnknownFields()
    if not tensor.data_type or tensor.ByteSize() != size:
        raise InputError(_NO_TENSOR)
    return {ONLY: tensor_entry(tensor, path.parent)}
