"""PyTorch models. Their layers are found by hooks, and recognised by how they answer probes."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from normscope.arrays import real_array
from normscope.errors import InputError
from normscope.files.guard import note_inputs
from normscope.models.batches import Batch, Given, describe
from normscope.models.failures import failing_as
from normscope.models.network import LayerSettings, Output, Repair
from normscope.models.patch import write_patch
from normscope.models.pytorch import hooks, inputs
from normscope.models.pytorch.candidates import candidates
from normscope.models.recording import Framework, Recorder
from normscope.models.user_code import source_files

_ONE_AT_A_TIME = threading.RLock()
"""Held for each run. A module's hooks and mode, and PyTorch's seed, are shared by all threads."""
_OUR_OUTPUTS = ".py", ".npz", ".csv"


class TorchNetwork:
    """The `Network` of a PyTorch module, run in evaluation mode without gradients."""

    framework: Framework = "pytorch"

    def __init__(
        self, model: torch.nn.Module, given: list[Given] | None, unloaded: str = ""
    ) -> None:
        """Prepare the inputs. `unloaded` names a part of the stored model that this one lacks."""
        if isinstance(model, torch.jit.ScriptModule):
            raise InputError("TorchScript hides its layers; scan the module that it was made from")
        self._model = model
        self._candidates = candidates(model)
        self._unloaded = unloaded
        origin = getattr(model, "name_or_path", None) or type(model).__name__
        self.name = Path(origin).resolve().name if Path(origin).is_dir() else origin
        note_inputs(_files_of(model))
        self.is_made_up = given is None
        preparing = failing_as(f"cannot prepare inputs for {self.name}")
        with _ONE_AT_A_TIME, preparing, _evaluating(model):
            given = given or [inputs.made_up(model)]
            self._batches = [inputs.prepared(model, each) for each in given]
        self.inputs = describe(given)

    def record(self, recorder: Recorder) -> Iterator[Output | None]:
        for batch in self._batches:
            with _ONE_AT_A_TIME, hooks.recording(self._model, self._candidates, recorder):
                output = self._forward(batch)
            yield output
        if self._unloaded:
            recorder.refuse(self._unloaded, "transformers has no class that uses these weights")
        found = {layer.name for layer in recorder.layers}
        for name in (name for name in self._candidates if name not in found):
            recorder.refuse(name, "these inputs never reach it")

    def run(self, emulated: LayerSettings) -> Iterator[Output | None]:
        for batch in self._batches:
            with _ONE_AT_A_TIME, hooks.emulating(self._candidates, emulated, in_any_thread=False):
                output = self._forward(batch)
            yield output

    def emulating(self, emulated: LayerSettings) -> contextlib.AbstractContextManager[None]:
        return hooks.emulating(self._candidates, emulated, in_any_thread=True)

    def write_fixed(self, path: Path, repairs: list[Repair]) -> None:
        write_patch(path, repairs)

    def _forward(self, batch: Batch) -> Output | None:
        """Run the model on copies of a batch, which it may change."""
        positional = [_copied(value) for value in batch.positional]
        named = {name: _copied(value) for name, value in batch.named.items()}
        with failing_as(f"{self.name} fails on {describe([batch])}"), _evaluating(self._model):
            return _judged(self._model(*positional, **named))


def _files_of(model: torch.nn.Module) -> list[Path]:
    """Return the files that define a model: the user's source code, and a Hugging Face folder."""
    found = source_files(list({type(module).__module__ for module in model.modules()}))
    if (origin := getattr(model, "name_or_path", None)) and Path(origin).is_dir():
        found += (path for path in Path(origin).iterdir() if path.suffix not in _OUR_OUTPUTS)
    return found


@contextlib.contextmanager
def _evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Put a model in evaluation mode within the block, with equal random numbers in each run."""
    modes = {module: module.training for module in model.modules()}
    gpus = list({each.device for each in model.parameters() if each.is_cuda})
    try:
        with torch.no_grad(), torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(0)
            for gpu in gpus:
                torch.cuda.default_generators[gpu.index].manual_seed(0)
            model.eval()
            yield
    finally:
        for module, is_training in modes.items():
            module.training = is_training


def _copied(value: Any) -> Any:
    return value.clone() if isinstance(value, torch.Tensor) else value


def _judged(output: Any) -> Output | None:
    """Return the logits, or else the first tensor."""
    logits = (
        output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    )
    tensor = logits if isinstance(logits, torch.Tensor) else next(_tensors(output), None)
    return None if tensor is None else Output(real_array(tensor, "the output"), tensor is logits)


def _tensors(output: Any) -> Iterator[torch.Tensor]:
    if isinstance(output, torch.Tensor):
        yield from ([output] if output.numel() else [])
    elif isinstance(output, list | tuple):
        for each in output:
            yield from _tensors(each)
    elif isinstance(output, Mapping) or dataclasses.is_dataclass(output):
        yield from _tensors(
            list((output if isinstance(output, Mapping) else vars(output)).values())
        )
