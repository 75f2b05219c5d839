"""PyTorch models. Their layers are found by hooks, and recognised by how they answer probes."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from normscope.arrays import real_array
from normscope.errors import InputError
from normscope.models.batches import Batch, Given, describe
from normscope.models.failures import failing_as
from normscope.models.network import LayerSettings, Output, Repair
from normscope.models.patch import write_patch
from normscope.models.pytorch import hooks, inputs
from normscope.models.pytorch.candidates import candidates
from normscope.models.recording import Framework, Recorder


class TorchNetwork:
    """A `Network`. It runs on its own device, in evaluation mode and without gradients."""

    framework: Framework = "pytorch"

    def __init__(self, model: torch.nn.Module, given: list[Given] | None) -> None:
        if isinstance(model, torch.jit.ScriptModule):
            raise InputError("TorchScript hides its layers; scan the module that it was made from")
        self._model = model
        self._candidates = candidates(model)
        self.name = getattr(model, "name_or_path", None) or type(model).__name__
        self.is_made_up = given is None
        with failing_as(f"cannot prepare inputs for {self.name}"), _evaluating(model):
            given = given or [inputs.made_up(model)]
            self._batches = [inputs.prepared(model, each) for each in given]
        self.inputs = describe(given)

    def record(self, recorder: Recorder) -> Iterator[Output | None]:
        for batch in self._batches:
            with hooks.recording(self._model, self._candidates, recorder):
                output = self._forward(batch)
            yield output
        found = {layer.name for layer in recorder.layers}
        for name in (name for name in self._candidates if name not in found):
            recorder.refuse(name, "these inputs never reach it")

    def run(self, emulated: LayerSettings) -> Iterator[Output | None]:
        for batch in self._batches:
            with self.emulating(emulated):
                output = self._forward(batch)
            yield output

    def emulating(self, emulated: LayerSettings) -> contextlib.AbstractContextManager[None]:
        return hooks.emulating(self._candidates, emulated)

    def write_fixed(self, path: Path, repairs: list[Repair]) -> None:
        write_patch(path, repairs)

    def _forward(self, batch: Batch) -> Output | None:
        """The model gets copies, which it may change."""
        positional = [_copied(value) for value in batch.positional]
        named = {name: _copied(value) for name, value in batch.named.items()}
        with failing_as(f"{self.name} fails on {describe([batch])}"), _evaluating(self._model):
            return _judged(self._model(*positional, **named))


@contextlib.contextmanager
def _evaluating(model: torch.nn.Module) -> Iterator[None]:
    """A model that draws random numbers draws the same ones in every run."""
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
    """The logits, or else the first tensor."""
    logits = (
        output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    )
    tensor = logits if isinstance(logits, torch.Tensor) else next(_tensors(output), None)
    return None if tensor is None else Output(real_array(tensor, "the output"), tensor is logits)


def _tensors(output: Any) -> Iterator[torch.Tensor]:
    if isinstance(output, torch.Tensor):
        yield from [output] * bool(output.numel())
    elif isinstance(output, list | tuple):
        for each in output:
            yield from _tensors(each)
    elif isinstance(output, Mapping) or dataclasses.is_dataclass(output):
        yield from _tensors(
            list((output if isinstance(output, Mapping) else vars(output)).values())
        )
