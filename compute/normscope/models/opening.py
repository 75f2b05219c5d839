"""From whatever names a model to the network, or the recording, that it stands for."""

import os
import re
import sys
from pathlib import Path
from typing import Any, Literal, assert_never

from normscope.errors import InputError
from normscope.loading.layers import OnnxLayer
from normscope.models.facts.recording import Recording
from normscope.models.failures import failing_as
from normscope.models.inputs.data_sets import ScanInputs
from normscope.models.inputs.user_code import call_function
from normscope.models.network import Network
from normscope.models.results.recording_file import is_recording, load_recording

Kind = Literal["recording", "onnx", "folder", "function", "hub"]
_FUNCTION = re.compile(r"[\w.]{2,}:\w+|\w:[A-Za-z_]\w*")
_HUB_NAME = re.compile(r"[\w][\w.-]*(/[\w.-]+)?")
_FILE_ENDINGS = ".onnx", ".npz", ".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".py", ".json"


def kind_of(name: str) -> Kind:
    """Return what a name or a path stands for. Nothing is imported or downloaded to find out."""
    path = Path(name)
    if os.path.isfile(name):  # noqa: PTH113 (it never raises)
        if is_recording(path):
            return "recording"
        if path.suffix.lower() == ".onnx":
            return "onnx"
        raise InputError(
            f"{path.name} is neither an ONNX model nor a whole recording; for weights alone, name "
            "the model's Hugging Face folder, or package.module:function that builds it"
        )
    if name and os.path.isdir(name):  # noqa: PTH112
        if not (path / "config.json").is_file():
            raise InputError(f"{name} is not a Hugging Face model: it has no config.json")
        return "folder"
    if _FUNCTION.fullmatch(name):
        return "function"
    if _HUB_NAME.fullmatch(name) and not name.lower().endswith(_FILE_ENDINGS):
        return "hub"
    raise InputError(f"cannot load {name}: there is no such file or folder")


def is_model(path: Path) -> bool:
    """Return whether a file or a folder is one that can be scanned."""
    try:
        return kind_of(str(path)) in ("recording", "onnx", "folder")
    except InputError:
        return False


def onnx_layers(path: Path) -> list[OnnxLayer]:
    """Return the normalization nodes of an ONNX file. Only this call imports onnx."""
    from normscope.models.onnx import finding

    return finding.single_nodes(path)


def open_model(
    model: Any, inputs: Any, max_values: int, processor: str = ""
) -> Network | Recording:
    """Return the network or recording that the arguments of `scan` stand for."""
    batches = None if inputs is None else ScanInputs(inputs, max_values)
    if not isinstance(model, str | os.PathLike):
        if not isinstance(model, getattr(sys.modules.get("torch.nn"), "Module", ())):
            raise InputError(
                f"a model is a torch.nn.Module, a name or a path, not {type(model).__name__}"
            )
        from normscope.models.pytorch import TorchNetwork

        return TorchNetwork(model, batches, processor)
    name = os.fspath(model)
    with failing_as(f"cannot load {name}"):
        match kind := kind_of(name):
            case "recording":
                if batches:
                    raise InputError(f"{Path(name).name} is a recording, so it takes no inputs")
                return load_recording(Path(name).absolute(), max_values)
            case "onnx":
                from normscope.models.onnx import OnnxNetwork

                return OnnxNetwork.open(Path(name).absolute(), batches, max_values, processor)
            case "folder" | "hub":
                from normscope.models.pytorch import TorchNetwork, hugging_face

                loaded, unloaded = hugging_face.load(name)
                return TorchNetwork(loaded, batches, processor, unloaded)
            case "function":
                built = call_function(name)
                has_inputs = isinstance(built, tuple) and len(built) == 2
                module, own_inputs = built if has_inputs else (built, None)
                inputs = own_inputs if inputs is None else inputs
                return open_model(module, inputs, max_values, processor)
            case _:
                assert_never(kind)
