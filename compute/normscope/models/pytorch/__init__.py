"""PyTorch models. Their layers are found by hooks, and recognised by how they answer probes."""

import contextlib
import copy
import os.path
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from normscope.arrays import real_array
from normscope.errors import InputError
from normscope.files.overwriting import note_inputs
from normscope.formats import Array
from normscope.models.facts.choices import ChangedChoice
from normscope.models.facts.fix import Fix
from normscope.models.facts.lazy_lists import mapped
from normscope.models.facts.nesting import parts_of
from normscope.models.facts.operations import (
    Exemptions,
    Keys,
    NarrowDevice,
    Operation,
    OperationTrace,
)
from normscope.models.facts.recording import Framework, Recorder, Unrecognised
from normscope.models.failures import failing_as
from normscope.models.fixing.script import loaded_script, write_script
from normscope.models.inputs.batches import Batch, Given
from normscope.models.inputs.data_sets import ScanInputs
from normscope.models.inputs.labels import with_words
from normscope.models.inputs.processors import Processor
from normscope.models.inputs.user_code import source_files
from normscope.models.network import LayerSettings, Outputs
from normscope.models.pytorch import hooks, inputs
from normscope.models.pytorch.candidates import Formulas
from normscope.models.pytorch.converted import ConvertedMode
from normscope.models.pytorch.copies import changed_batch, fresh_copy, uncompiled
from normscope.models.pytorch.finding import LayerFinder
from normscope.models.pytorch.operators import DTYPES, fills_storage, reals_in
from normscope.models.pytorch.rounding import RoundingMode, TensorRounding
from normscope.models.pytorch.running import evaluating, output_of, run_once
from normscope.models.pytorch.tracing import CapturingMode, TracingMode
from normscope.models.pytorch.watching import OperationMode
from normscope.running.memo import Memo

_OUR_OUTPUTS = ".py", ".npz", ".csv"


class TorchNetwork:
    """The `Network` of a PyTorch module. Each run is of a fresh copy, in evaluation mode."""

    framework: Framework = "pytorch"

    def __init__(
        self,
        model: torch.nn.Module,
        given: ScanInputs | None,
        processor: str = "",
        unloaded: str = "",
    ) -> None:
        """Prepare the inputs. `unloaded` names a part of the stored model that this one lacks."""
        model = uncompiled(model)
        self._callers_model = model
        if isinstance(model, torch.jit.ScriptModule):
            raise InputError("TorchScript hides its layers; scan the module that it was made from")
        origin = getattr(model, "name_or_path", None) or type(model).__name__
        self.name = Path(origin).resolve().name if Path(origin).is_dir() else origin
        with failing_as(f"cannot copy {self.name}"):
            self._use(fresh_copy(model))
        self._unloaded = unloaded
        self._fix: Fix | None = None
        self._is_widened = False
        self.has_checkpoint = inputs.is_hugging_face(model)
        self.takes = inputs.kinds_taken(model)
        note_inputs(_files_of(model))
        self.is_made_up = given is None
        own_origin = origin if self.has_checkpoint and model.name_or_path else ""
        self._processor = Processor(processor or str(own_origin))
        given, self._batches = self._prepared(given, fresh_copy(model))
        self.inputs = given.summary
        self.input_names: Sequence[str] = given.names

    def _prepared(
        self, given: ScanInputs | None, scratch: torch.nn.Module
    ) -> tuple[ScanInputs, Sequence[Batch]]:
        def prepare(one: Given) -> Batch:
            with failing_as(f"cannot prepare inputs for {self.name}"), evaluating(scratch):
                # A view would take all the data that it is a part of along to the disk.
                return changed_batch(inputs.prepared(scratch, one, self._processor), _compact)

        if given is None:
            with failing_as(f"cannot prepare inputs for {self.name}"), evaluating(scratch):
                given = ScanInputs([inputs.made_up(scratch)])
        return given, given.prepared(self.takes, prepare)

    @property
    def batch_count(self) -> int:
        return len(self._batches)

    def record(self, recorder: Recorder) -> Outputs:
        finder = LayerFinder(self._model, self._formulas, recorder)
        mode = OperationMode(self._is_widened)
        for batch in self._batches:
            model = fresh_copy(self._model)
            with finder.watching(model):
                output = run_once(model, self.name, batch, mode, ())
            yield output_of(output)
        recorder.hidden |= mode.hidden
        recorder.operations = mode.operations
        recorder.is_quantized = any(map(_is_quantized, self._model.modules()))
        recorder.meets_narrow = mode.meets_narrow or _is_stored_narrow(self._model)
        if self._unloaded:
            why = Unrecognised("transformers has no class that uses these weights")
            recorder.refuse(self._unloaded, why)
        finder.finish()

    def run(self, emulated: LayerSettings) -> Outputs:
        for batch in self._batches:
            yield output_of(self._run(batch, OperationMode(self._is_widened), (), emulated))

    @contextlib.contextmanager
    def emulating(self, emulated: LayerSettings) -> Iterator[None]:
        with (
            hooks.without_fast_path(),
            hooks.emulating(self._callers_model, self._formulas, emulated),
        ):
            yield

    def trace(self, layers: Collection[str], device: NarrowDevice, probe: bool) -> OperationTrace:
        mode = TracingMode(device, self._formulas, self._rounding(device) if probe else None)
        for batch in self._batches:
            parts = parts_of(self._run(batch, mode, layers))
            # A cache only returns to the model, so it may change its scale with the weights.
            given = [part.value for part in parts if not part.is_cached]
            mode.trace.fixed += map(mode.index_of, reals_in(given))
        return mode.finish()

    def tensor_of(self, key: Hashable, layers: Collection[str], operand: bool) -> Array:
        captured = (
            self._captured(each, frozenset([key]), layers, operand) for each in self._batches
        )
        found = [reals_in(each[key])[0] for each in captured if reals_in(each.get(key))]
        if not found:
            raise InputError("this cause has no tensor to show")
        return real_array(max(found, key=lambda x: x.abs().max()), "the tensor")

    def run_rounded(
        self, device: NarrowDevice, layers: LayerSettings, exempt: Exemptions
    ) -> Outputs:
        rounding = self._rounding(device)
        wide_layers = {key[0] for key in exempt.wide if isinstance(key, tuple) and not key[1]}
        emulates = device.target == "strict" and not device.only_overflows
        emulated = {name: layers[name] for name in layers if emulates and name not in wide_layers}
        for batch in self._batches:
            decisions = self._captured(batch, exempt.replayed, layers) if exempt.replayed else {}
            mode = RoundingMode(rounding, device, exempt, decisions)
            yield output_of(self._run(batch, mode, layers, emulated), mode.as_output)

    def run_converted(
        self, device: NarrowDevice, layers: Collection[str], own_wide: set[Hashable]
    ) -> Outputs:
        dtype = DTYPES[device.format.name]
        converted = self._converted(dtype)
        for batch in self._batches:
            mode = ConvertedMode(device, own_wide)
            narrow = _in_type(batch, dtype)
            yield output_of(run_once(fresh_copy(converted), self.name, narrow, mode, layers))

    def run_written(self, convert: bool) -> None:
        return None

    def narrow_share(self) -> float:
        wide = [self._model.get_submodule(name) for name in (self._fix.wide if self._fix else ())]
        if self._model in wide:
            return 0.0
        in_fp32 = {weight for module in wide for weight in module.parameters()}
        total = sum(weight.numel() for weight in self._model.parameters())
        return 1 - sum(weight.numel() for weight in in_fp32) / max(total, 1)

    def names_of(self, region: Iterable[Operation]) -> list[str]:
        """Return the innermost module that holds a whole region."""
        paths = [operation.place.split(".") for operation in region]
        return [".".join(os.path.commonprefix(paths))]  # noqa: RUF071 (these are lists of names)

    def with_words(self, choice: ChangedChoice) -> ChangedChoice:
        config = getattr(self._model, "config", None) if self.has_checkpoint else None
        positional, named = self._batches[choice.batch]
        first = {getattr(self._model, "main_input_name", ""): each for each in positional[:1]}
        labels = getattr(config, "id2label", None) or {}
        return with_words(choice, labels, self._processor, first | named)

    def on_batches(self, chosen: Sequence[int]) -> "TorchNetwork":
        other = copy.copy(self)
        other._batches = [self._batches[index] for index in chosen]
        return other

    def widened(self) -> "TorchNetwork":
        other = self._with_model(fresh_copy(self._model)._apply(_at_least_fp32))
        other._batches = mapped(partial(changed_batch, change=_at_least_fp32), self._batches)
        other._is_widened = True
        return other

    def with_fix(self, fix: Fix) -> "TorchNetwork":
        self._roundings.clear()  # Memory then holds the rounded weights of one model at a time.
        with failing_as("cannot apply the fix"):
            other = self._with_model(loaded_script(fix).apply(fresh_copy(self._model)))
        other._fix = fix
        other._unfixed = self._model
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

    def _use(self, model: torch.nn.Module) -> None:
        self._model = model
        self._unfixed = model
        self._formulas = Formulas()
        self._roundings: Memo[TensorRounding] = Memo()

    def _with_model(self, model: torch.nn.Module) -> "TorchNetwork":
        other = copy.copy(self)
        other._use(model)
        return other

    def _converted(self, dtype: torch.dtype) -> torch.nn.Module:
        model = fresh_copy(self._unfixed)
        return loaded_script(self._fix).convert(model) if self._fix else model.to(dtype)

    def _rounding(self, device: NarrowDevice) -> TensorRounding:
        # An overflow alone needs few operations, and is not worth a copy of all the weights.
        if device.only_overflows:
            return TensorRounding(device, ())
        weights = reals_in(list(self._model.parameters()))
        return self._roundings(device.rounding, partial(TensorRounding, device, weights))

    def _captured(
        self, batch: Batch, keys: Keys, layers: Collection[str], operands: bool = False
    ) -> dict[Hashable, Any]:
        mode = CapturingMode(keys, operands)
        self._run(batch, mode, layers)
        return mode.found

    def _run(
        self,
        batch: Batch,
        mode: OperationMode,
        layers: Collection[str],
        emulated: LayerSettings | None = None,
    ) -> Any:
        model = fresh_copy(self._model)
        with hooks.emulating(model, self._formulas, emulated or {}):
            return run_once(model, self.name, batch, mode, layers)


def _in_type(batch: Batch, dtype: torch.dtype) -> Batch:
    return changed_batch(batch, lambda x: x.to(dtype) if x.is_floating_point() else x)


def _at_least_fp32(x: torch.Tensor) -> torch.Tensor:
    return x.float() if x.dtype in DTYPES.values() else x


def _compact(x: torch.Tensor) -> torch.Tensor:
    is_plain = x.layout == torch.strided and not x.is_nested
    return x.clone() if is_plain and not fills_storage(x) else x


def _is_quantized(module: torch.nn.Module) -> bool:
    return ".quantized." in type(module).__module__


def _is_stored_narrow(model: torch.nn.Module) -> bool:
    return any(each.dtype in DTYPES.values() for each in (*model.parameters(), *model.buffers()))


def _files_of(model: torch.nn.Module) -> list[Path]:
    """Return the files that define a model: the user's source code, and a Hugging Face folder."""
    found = source_files(list({type(module).__module__ for module in model.modules()}))
    if (origin := getattr(model, "name_or_path", None)) and Path(origin).is_dir():
        found += (path for path in Path(origin).iterdir() if path.suffix not in _OUR_OUTPUTS)
    return found
