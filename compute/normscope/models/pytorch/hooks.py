"""Hooks that record a model's layers, or replace their outputs. Each leaves nothing behind."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from threading import get_ident
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from normscope.errors import InputError
from normscope.models.facts.recording import Recorder
from normscope.models.network import LayerSettings
from normscope.models.pytorch.candidates import CandidateModule, is_written_out
from normscope.models.pytorch.probes import Arguments, UnrecognisedError
from normscope.running.cancelling import check_cancelled

_NORMALIZING = {
    *("layer_norm", "rms_norm", "group_norm", "batch_norm", "instance_norm", "normalize"),
    *("native_layer_norm", "native_group_norm", "native_batch_norm", "local_response_norm"),
    "rsqrt",
}
"""Functions that normalize. An inverse root hardly serves anything else."""

_After = Callable[[Arguments | UnrecognisedError, Any], Any]


@contextlib.contextmanager
def recording(
    model: torch.nn.Module, candidates: Mapping[str, CandidateModule], recorder: Recorder
) -> Iterator[None]:
    """Tell the recorder of each call of a candidate, and of normalizing outside any."""

    def record(name: str, arguments: Arguments | UnrecognisedError, output: Any) -> None:
        try:
            if isinstance(arguments, UnrecognisedError):
                raise arguments
            if arguments.x.numel() and name not in recorder.unrecognised:
                call, access = candidates[name].recognised(arguments, output)
                recorder.add(name, call, (name,), access)
        except UnrecognisedError as error:
            recorder.refuse(name, str(error))

    with contextlib.ExitStack() as stack:
        covered = {name for name, module in model.named_modules() if is_written_out(module)}
        running = stack.enter_context(running_modules(model))
        for name, module in model.named_modules():
            if isinstance(module, torch.jit.ScriptModule):
                recorder.refuse(name, "it is TorchScript, which hides what it holds")
            elif name in candidates:
                stack.enter_context(_around(module, partial(record, name)))
        with without_fast_path(), _BareCalls({*candidates, *covered}, running, recorder):
            yield


@contextlib.contextmanager
def running_modules(model: torch.nn.Module) -> Iterator[list[str]]:
    """Yield a live list of the modules that are running, from the outermost, after a first ""."""
    running = [""]

    # Hooks are plain functions, since a probe's copy of a module would copy what they belong to.
    def entering(name: str) -> Callable[..., None]:
        return _in_this_thread(lambda *_: running.append(name))

    leaving = _in_this_thread(lambda *_: running.__delitem__(-1))
    with contextlib.ExitStack() as stack:
        for name, module in model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                stack.enter_context(module.register_forward_pre_hook(entering(name), prepend=True))
                stack.enter_context(module.register_forward_hook(leaving, always_call=True))
        yield running


@contextlib.contextmanager
def just_around(
    module: torch.nn.Module, enter: Callable[[Any], None], leave: Callable[[Any], None]
) -> Iterator[None]:
    """Show `enter` a module's arguments and `leave` its output, inside any hooks of the user's."""
    before = _in_this_thread(lambda _, *arguments: enter(arguments))
    after = _in_this_thread(lambda _, _args, output: leave(output))
    with (
        module.register_forward_pre_hook(before, with_kwargs=True),
        module.register_forward_hook(after, prepend=True),
    ):
        yield


@contextlib.contextmanager
def emulating(
    candidates: Mapping[str, CandidateModule], emulated: LayerSettings, in_any_thread: bool
) -> Iterator[None]:
    """Give these layers the outputs that their settings would."""

    def replace(name: str, arguments: Arguments | UnrecognisedError, output: Any) -> Any:
        layer = candidates[name]
        try:
            if isinstance(arguments, UnrecognisedError):
                raise arguments
            if not arguments.x.numel():
                return output
            if not layer.knows(arguments):
                layer.recognised(arguments, output)
        except UnrecognisedError as error:
            raise InputError(f"cannot emulate {name}: {error}") from None
        values = layer.call(arguments).emulated(emulated[name])
        return torch.empty_like(output).copy_(torch.from_numpy(values))

    with contextlib.ExitStack() as stack, without_fast_path():
        for name in emulated:
            module = candidates[name].module
            stack.enter_context(_around(module, partial(replace, name), in_any_thread))
        yield


@contextlib.contextmanager
def _around(module: torch.nn.Module, after: _After, in_any_thread: bool = False) -> Iterator[None]:
    """Call `after` with what enters the module and leaves it, inside any hooks of the user's."""
    entered: dict[int, list[Arguments | UnrecognisedError]] = defaultdict(list)

    def enter(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        check_cancelled()
        try:
            entered[get_ident()].append(Arguments.of(args, kwargs))
        except UnrecognisedError as error:
            entered[get_ident()].append(error)

    def leave(_: Any, _args: Any, output: Any) -> Any:
        return after(entered[get_ident()].pop(), output)

    hooks = (enter, leave) if in_any_thread else (_in_this_thread(enter), _in_this_thread(leave))
    with (
        module.register_forward_pre_hook(hooks[0], with_kwargs=True),
        module.register_forward_hook(hooks[1], prepend=True),
    ):
        yield


def _in_this_thread(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Return a hook that leaves alone another thread which uses the model meanwhile."""
    own = get_ident()
    return lambda *arguments: hook(*arguments) if get_ident() == own else None


@contextlib.contextmanager
def without_fast_path() -> Iterator[None]:
    """Keep PyTorch's own transformer from fusing its layers away into nested tensors."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


class _BareCalls(TorchFunctionMode):
    """Reports the calls that normalize outside every candidate."""

    def __init__(self, candidates: set[str], running: list[str], recorder: Recorder) -> None:
        super().__init__()
        self._candidates = candidates
        self._running = running
        self._recorder = recorder

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "").removesuffix("_")
        if name in _NORMALIZING and self._candidates.isdisjoint(self._running[1:]):
            self._recorder.refuse(
                f"{self._running[-1]}.{name}()".removeprefix("."),
                "it is a bare call, outside any module with norm in the name of its class",
            )
        return function(*args, **kwargs or {})
