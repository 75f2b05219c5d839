"""Batches held against what an ONNX model declares, and plausible ones where none are given."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from normscope.arrays import describe_shape, is_torch, real_array
from normscope.errors import InputError
from normscope.files.overwriting import note_inputs
from normscope.formats import Array
from normscope.models.inputs.batches import Batch, Given
from normscope.models.inputs.processors import Processor
from normscope.models.onnx.graph import Graph

_TOKENS = 16
_SIDE = 224
_IDS = 32
_PROCESSORS = (
    "tokenizer.json",
    "tokenizer_config.json",
    "preprocessor_config.json",
    "processor_config.json",
)


def processor_beside(path: Path) -> str:
    """Return the folder of a model's file, or the one above, if a processor lies there."""
    files = (folder / name for folder in path.parents[:2] for name in _PROCESSORS)
    return next((str(file.parent) for file in files if file.is_file()), "")


def processed(graph: Graph, given: Given, processor: Processor, max_values: int) -> Batch:
    """Return a batch for a text, an image or a sound, with any positions and empty cache."""
    if isinstance(given, Batch):
        return given
    if Path(processor.origin).is_dir():
        note_inputs(Path(processor.origin, name) for name in _PROCESSORS)
    arrays = processor.arrays(given, list(graph.inputs))
    tokens = arrays.get("input_ids", np.zeros((1, 0), int))
    for name, declared in graph.inputs.items():
        usual = {"position_ids": np.indices(tokens.shape)[-1], "token_type_ids": 0 * tokens}
        if name not in arrays and name in usual:
            arrays[name] = usual[name]
        elif name not in arrays and name.startswith(("past", "use_cache")):
            arrays[name] = _noise(declared, np.random.default_rng(0), max_values)
    return Batch((), arrays)


def checked(graph: Graph, given: Batch) -> dict[str, Array]:
    """Return each input by name, in the declared type."""
    names = list(graph.inputs)
    listed = ", ".join(names) or "none"
    if len(given.positional) > len(names):
        raise InputError(f"{len(given.positional)} inputs are too many; the model takes {listed}")
    arrays = dict(zip(names, given.positional, strict=False)) | given.named
    for name in (name for name in arrays if name not in names):
        raise InputError(f"the model has no input {name!r}; it takes {listed}")
    for name in (name for name in names if name not in arrays):
        raise InputError(f"the input {name!r} is missing; the model takes {listed}")
    return {name: _as_declared(arrays[name], graph.inputs[name]) for name in names}


def _as_declared(given: Any, declared: onnx.ValueInfoProto) -> Array:
    dtype, lengths = _type_of(declared)
    array = real_array(given, declared.name) if is_torch(given) else np.asarray(given)
    kinds = "iub" if dtype.kind in "iub" else f"f{dtype.kind}"
    if array.dtype.kind not in kinds:
        raise InputError(f"the input {declared.name!r} must hold {dtype}, not {array.dtype}")
    pairs = zip(array.shape, lengths or (), strict=False)
    is_off = any(isinstance(length, int) and length != own for own, length in pairs)
    if lengths is not None and (is_off or len(lengths) != array.ndim):
        raise InputError(
            f"the input {declared.name!r} must be {describe_shape(lengths)}, "
            f"not {describe_shape(array.shape)}"
        )
    return array.astype(dtype, "C", copy=False)


def _type_of(declared: onnx.ValueInfoProto) -> tuple[np.dtype[Any], tuple[Any, ...] | None]:
    """Return an input's declared dtype and lengths. A length that is free is given by its name."""
    if not declared.type.HasField("tensor_type"):
        raise InputError(f"the input {declared.name!r} is not a tensor")
    tensor = declared.type.tensor_type
    lengths = tuple(max(each.dim_value, 0) or each.dim_param or "?" for each in tensor.shape.dim)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return dtype, lengths if tensor.HasField("shape") else None


def made_up(graph: Graph, max_values: int) -> Batch:
    rng = np.random.default_rng(0)
    return Batch((), {name: _noise(each, rng, max_values) for name, each in graph.inputs.items()})


def _noise(declared: onnx.ValueInfoProto, rng: np.random.Generator, max_values: int) -> Array:
    dtype, lengths = _type_of(declared)
    name = declared.name.lower()
    if lengths is None or dtype.kind not in "biuf":
        raise InputError(f"cannot make up {declared.name!r}; give the model inputs")
    shape = tuple(_length(lengths, axis) for axis in range(len(lengths)))
    if math.prod(shape) > max_values:
        raise InputError(f"{declared.name!r} is over the limit of {max_values:,} values")
    if "mask" in name:
        return np.ones(shape, dtype)
    if dtype.kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    if "position" in name:
        return np.indices(shape, dtype)[-1]
    if "type" in name or dtype.kind == "b":
        return np.zeros(shape, dtype)
    return rng.integers(_IDS, size=shape).astype(dtype)


def _length(lengths: tuple[Any, ...], axis: int) -> int:
    if isinstance(length := lengths[axis], int):
        return length
    if "past" in length and "+" not in length:
        return 0
    if axis == 0 and len(lengths) > 1:
        return 1
    is_image = len(lengths) == 4 and not any("seq" in str(each) for each in lengths)
    return (3 if axis == 1 and not isinstance(lengths[3], int) else _SIDE) if is_image else _TOKENS
