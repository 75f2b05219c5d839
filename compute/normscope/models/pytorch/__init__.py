"""PyTorch models. Their layers are found by hooks, and recognised by how they answer probes."""

import contextlib
import copy
import dataclasses
import os.path
import threading
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map

from normscope.arrays import real_array
from normscope.errors import InputError
from normscope.files.guard import note_inputs
from normscope.formats import Array
from normscope.models.facts.fix import Fix
from normscope.models.facts.operations import Device, Keys, Operation, Trace
from normscope.models.facts.recording import Framework, Recorder
from normscope.models.failures import failing_as
from normscope.models.fixing.script import loaded_script, write_script
from normscope.models.inputs.batches import Batch, Given, describe
from normscope.models.inputs.user_code import source_files
from normscope.models.network import LayerSettings, NarrowRun, Output, Outputs
from normscope.models.pytorch import hooks, inputs
from normscope.models.pytorch.candidates import candidates
from normscope.models.pytorch.copies import light_copy
from normscope.models.pytorch.narrow import DTYPES, ConvertedMode, Rounding, RoundingMode
from normscope.models.pytorch.tracing import CapturingMode, TracingMode
from normscope.models.pytorch.watching import OperationMode, is_real
from normscope.running.memo import Memo

_ONE_AT_A_TIME = threading.RLock()
"""Held for each run. A module's hooks and mode, and PyTorch's seed, are shared by all threads."""
_OUR_OUTPUTS = ".py", ".npz", ".csv"


class TorchNetwork:
    """The `Network` of a PyTorch module, run in evaluation mode without gradients."""

    framework: Framework = "pytorch"

    def __init__(
        self,
        model: torch.nn.Module,
        given: list[Given] | None,
        processor: str = "",
        unloaded: str = "",
    ) -> None:
        """Prepare the inputs. `unloaded` names a part of the stored model that this one lacks."""
        if isinstance(model, torch.jit.ScriptModule):
            raise InputError("TorchScript hides its layers; scan the module that it was made from")
        self._model = model
        self._candidates = candidates(model)
        self._unloaded = unloaded
        self._fix: Fix | None = None
        self._unfixed = model
        self._roundings: Memo[Rounding] = Memo()
        self.has_checkpoint = inputs.is_hugging_face(model)
        self.takes = inputs.kinds_taken(model)
        origin = getattr(model, "name_or_path", None) or type(model).__name__
        self.name = Path(origin).resolve().name if Path(origin).is_dir() else origin
        note_inputs(_files_of(model))
        self.is_made_up = given is None
        preparing = failing_as(f"cannot prepare inputs for {self.name}")
        with _ONE_AT_A_TIME, preparing, _evaluating(model):
            given = given or [inputs.made_up(model)]
            self._batches = [inputs.prepared(model, each, processor) for each in given]
        self.inputs = describe(given)

    @property
    def batch_count(self) -> int:
        return len(self._batches)

    def record(self, recorder: Recorder) -> Outputs:
        for batch in self._batches:
            with _ONE_AT_A_TIME, hooks.recording(self._model, self._candidates, recorder):
                output = _judged(self._forward(self._model, batch))
            yield output
        if self._unloaded:
            recorder.refuse(self._unloaded, "transformers has no class that uses these weights")
        found = {layer.name for layer in recorder.layers}
        for name in (name for name in self._candidates if name not in found):
            recorder.refuse(name, "these inputs never reach it")

    def run(self, emulated: LayerSettings) -> Outputs:
        for batch in self._batches:
            with _ONE_AT_A_TIME, hooks.emulating(self._candidates, emulated, in_any_thread=False):
                output = _judged(self._forward(self._model, batch))
            yield output

    def emulating(self, emulated: LayerSettings) -> contextlib.AbstractContextManager[None]:
        return hooks.emulating(self._candidates, emulated, in_any_thread=True)

    def trace(self, layers: Collection[str], device: Device, probe: bool) -> Trace:
        def parameters_of(layer: str) -> dict[str, torch.Tensor]:
            return self._candidates[layer].parameters()

        rounding = self._rounding(device) if probe else None
        mode = TracingMode(self._model, device.format.largest, parameters_of, rounding)
        for batch in self._batches:
            output = self._watched(self._model, batch, mode, layers)
            mode.trace.fixed += map(mode.index_of, filter(is_real, _tensors(output)))
        return mode.finish()

    def tensor_of(self, key: Hashable, layers: Collection[str], operand: bool) -> Array:
        mode = CapturingMode(key, operand)
        for batch in self._batches:
            self._watched(self._model, batch, mode, layers)
        return real_array(max(mode.found, key=lambda x: x.abs().max()), "the tensor")

    def run_rounded(self, device: Device, layers: LayerSettings, wide: Keys) -> Outputs:
        rounding = self._rounding(device)
        wide_layers = {key[0] for key in wide if isinstance(key, tuple) and not key[1]}
        is_strict = device.target == "strict"
        emulated = {name: layers[name] for name in layers if is_strict and name not in wide_layers}
        for batch in self._batches:
            mode = RoundingMode(rounding, device, wide)
            output = self._watched(self._model, batch, mode, layers, emulated)
            yield _judged(output, rounding.rounded)

    def run_converted(self, device: Device, layers: Collection[str]) -> NarrowRun:
        mode, dtype = ConvertedMode(device), DTYPES[device.format.name]

        def outputs() -> Outputs:
            model = light_copy(self._unfixed)
            model = loaded_script(self._fix).convert(model) if self._fix else model.to(dtype)
            for batch in self._batches:
                yield _judged(self._watched(model, _in_type(batch, dtype), mode, layers))

        return NarrowRun(outputs(), mode.own_wide, mode.last_begun)

    def names_of(self, region: Iterable[Operation]) -> list[str]:
        """Return the innermost module that holds a whole region."""
        paths = [operation.place.split(".") for operation in region]
        return [".".join(os.path.commonprefix(paths))]  # noqa: RUF071 (these are lists of names)

    def on_batches(self, chosen: slice) -> "TorchNetwork":
        other = copy.copy(self)
        other._batches = self._batches[chosen]
        return other

    def widened(self) -> "TorchNetwork":
        if not any(each.dtype in DTYPES.values() for each in self._model.parameters()):
            return self
        other = self._with_model(light_copy(self._model).float())
        other._batches = [_in_type(batch, torch.float32) for batch in self._batches]
        return other

    def with_fix(self, fix: Fix) -> "TorchNetwork":
        self._roundings.clear()  # Memory then holds the rounded weights of one model at a time.
        other = self._with_model(loaded_script(fix).apply(light_copy(self._model)))
        other._fix, other._unfixed = fix, self._model
        return other

    def write_fixed(
        self, path: Path, fix: Fix, *, convert: bool, as_folder: bool
    ) -> "TorchNetwork | None":
        if convert:
            raise InputError(
                "convert is for ONNX; for PyTorch, call convert(model) of the written file"
            )
        if not as_folder:
            write_script(path, fix)
            return None
        if not self.has_checkpoint:
            raise InputError(
                "only a Hugging Face model is written as a folder; end the name in .py"
            )
        from normscope.models.pytorch.checkpoints import write_checkpoint

        return self.widened()._with_model(write_checkpoint(path, self._model, fix))

    def _with_model(self, model: torch.nn.Module) -> "TorchNetwork":
        other = copy.copy(self)
        other._model = other._unfixed = model
        other._candidates, other._roundings = candidates(model), Memo()
        return other

    def _rounding(self, device: Device) -> Rounding:
        weights = filter(is_real, self._model.parameters())
        return self._roundings(device[1:], partial(Rounding, device, weights))

    def _watched(
        self,
        model: torch.nn.Module,
        batch: Batch,
        mode: OperationMode,
        layers: Collection[str],
        emulated: LayerSettings | None = None,
    ) -> Any:
        with (
            _ONE_AT_A_TIME,
            mode.following(model, layers),
            hooks.emulating(self._candidates, emulated or {}, in_any_thread=False),
        ):
            return self._forward(model, batch, mode)

    def _forward(self, model: torch.nn.Module, batch: Batch, mode: Any = None) -> Any:
        """Run a model on copies of a batch, which it may change."""
        positional = [_copied(value) for value in batch.positional]
        named = {name: _copied(value) for name, value in batch.named.items()}
        failing = failing_as(f"{self.name} fails on {describe([batch])}")
        with failing, _evaluating(model), mode or contextlib.nullcontext():
            return model(*positional, **named)


def _in_type(batch: Batch, dtype: torch.dtype) -> Batch:
    return Batch(*tree_map(lambda x: x.to(dtype) if is_real(x) else x, tuple(batch)))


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


def _judged(output: Any, rounded: Any = lambda x: x) -> Output | None:
    """Return the logits, or else the first tensor of real numbers, or else the first tensor."""
    is_mapping = isinstance(output, Mapping)
    logits = output.get("logits") if is_mapping else getattr(output, "logits", None)
    others = sorted(_tensors(output), key=is_real, reverse=True)
    tensor = logits if isinstance(logits, torch.Tensor) else next(iter(others), None)
    if tensor is None:
        return None
    return Output(real_array(rounded(tensor), "the output"), tensor is logits)


def _tensors(output: Any) -> Iterator[torch.Tensor]:
    if isinstance(output, torch.Tensor):
        yield from ([output] if output.numel() else [])
    elif isinstance(output, list | tuple):
        for each in output:
            yield from _tensors(each)
    elif isinstance(output, Mapping):
        yield from _tensors(list(output.values()))
    elif dataclasses.is_dataclass(output):
        yield from _tensors(vars(output))
