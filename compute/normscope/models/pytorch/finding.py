"""Finding a PyTorch model's layers as it runs, and whatever else normalizes."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from normscope.models.facts.operations import NEVER_REACHED
from normscope.models.facts.recording import Recorder, Unrecognised
from normscope.models.pytorch import hooks
from normscope.models.pytorch.candidates import Formulas, candidates, is_guarded, is_named_as_norm
from normscope.models.pytorch.probes import ModuleArguments, UnrecognisedError

_GUARDED = {"layer_norm", "rms_norm", "group_norm", "instance_norm", "normalize"}
"""The functions of which `fix.py` has a guarded form."""
_NORMALIZING = _GUARDED | {
    *("batch_norm", "native_layer_norm", "native_group_norm", "native_batch_norm"),
    *("local_response_norm", "rsqrt"),
}
"""Functions that normalize. An inverse root hardly serves anything else."""
_SPREADS = _NORMALIZING | {
    *("sqrt", "var", "std", "var_mean", "std_mean"),
    *("norm", "linalg_norm", "linalg_vector_norm", "_weight_norm"),
}
_STATISTICS = _SPREADS | {"mean", "sum", "amax", "amin", "max", "min"}
_TO_NUMPY = {"numpy", "__array"}
_NOTED = _STATISTICS | _TO_NUMPY


class LayerFinder:
    """Tells a recorder of each call of a layer, and in the end of all that is no layer."""

    def __init__(self, model: torch.nn.Module, formulas: Formulas, recorder: Recorder) -> None:
        self._formulas = formulas
        self._recorder = recorder
        self._candidates = {name: is_named_as_norm(m) for name, m in candidates(model).items()}
        self._guarded = {name for name, module in model.named_modules() if is_guarded(module)}
        self._scripts = [
            name
            for name, module in model.named_modules()
            if isinstance(module, torch.jit.ScriptModule)
        ]
        self._calls = _Calls()
        self._refused: dict[str, str] = {}
        self._reached: set[str] = set()

    @contextlib.contextmanager
    def watching(self, model: torch.nn.Module) -> Iterator[None]:
        """Watch a copy of the model while it runs within the block."""
        with contextlib.ExitStack() as stack:
            self._calls.running = stack.enter_context(hooks.running_modules(model))
            for name in self._candidates:
                module = model.get_submodule(name)
                stack.enter_context(hooks.around(module, partial(self._record, name, module)))
            with self._calls:
                yield

    def finish(self) -> None:
        """List the candidates and the bare calls that are not among the layers."""
        recorder = self._recorder
        for name in self._scripts:
            recorder.refuse(name, Unrecognised("it is TorchScript, which hides what it holds"))
        for name, is_named in self._candidates.items():
            if name in self._refused:
                recorder.drop(name)
            if is_named and name not in self._reached:
                recorder.refuse(name, Unrecognised(NEVER_REACHED))
            elif is_named and name in self._refused and self._calls.within(name) & _STATISTICS:
                recorder.refuse(name, Unrecognised(self._refused[name], has_run=True))
        self._list_bare_calls()
        for running, function in self._calls.seen:
            if function in _TO_NUMPY:
                recorder.hidden[running[-1]] = "NumPy"

    def _list_bare_calls(self) -> None:
        recorder = self._recorder
        covered = self._guarded | {layer.name for layer in recorder.layers}
        listed = set(recorder.unrecognised)
        for running, function in self._calls.seen:
            if function not in _NORMALIZING or not covered.isdisjoint(running):
                continue
            if function in _GUARDED or listed.isdisjoint(running):
                place = running[-1]
                caller = place if function in _GUARDED else None
                why = Unrecognised("it is a bare call, and no layer", has_run=True, caller=caller)
                recorder.refuse(f"{place}.{function}()".removeprefix("."), why)

    def _record(
        self,
        name: str,
        module: torch.nn.Module,
        arguments: ModuleArguments | UnrecognisedError,
        y: Any,
    ) -> None:
        self._reached.add(name)
        if name in self._refused:
            return
        try:
            if isinstance(arguments, UnrecognisedError):
                raise arguments
            if not (self._candidates[name] or self._calls.within(name) & _SPREADS):
                raise UnrecognisedError("it takes no spread")
            if arguments.x.numel():
                with self._calls.paused():
                    call, access = self._formulas.recognised(name, module, arguments, y)
                self._recorder.add(name, call, (name,), access)
        except UnrecognisedError as error:
            self._refused[name] = str(error)


class _Calls(TorchFunctionMode):
    """Notes the calls that take a statistic or leave PyTorch, with the modules that made them."""

    def __init__(self) -> None:
        super().__init__()
        self.running = [""]
        self.seen: dict[tuple[tuple[str, ...], str], None] = {}
        self._is_paused = False

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def within(self, module: str) -> set[str]:
        return {function for running, function in self.seen if module in running}

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "").rstrip("_")
        if name in ("pow", "__pow") and isinstance(args[-1], float) and abs(args[-1]) == 0.5:
            name = "sqrt"
        if name in _NOTED and not self._is_paused:
            self.seen[tuple(self.running[1:]) or ("",), name] = None
        return function(*args, **kwargs or {})
