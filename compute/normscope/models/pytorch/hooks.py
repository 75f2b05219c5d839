"""Hooks that follow a model's modules, or replace their outputs. Each leaves nothing behind."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from threading import get_ident
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from normscope.errors import InputError
from normscope.models.network import LayerSettings
from normscope.models.pytorch.candidates import Formulas
from normscope.models.pytorch.copies import uncompiled
from normscope.models.pytorch.probes import ModuleArguments, UnrecognisedError
from normscope.running.cancelling import check_cancelled

_After = Callable[[ModuleArguments | UnrecognisedError, Any], Any]


@contextlib.contextmanager
def running_modules(model: torch.nn.Module) -> Iterator[list[str]]:
    """Yield a live list of the modules that are running, from the outermost, after a first ""."""
    running = [""]

    # Hooks are plain functions, since a probe's copy of a module would copy what they belong to.
    def entering(name: str) -> Callable[..., None]:
        return lambda *_: running.append(name)

    def leaving(*_: Any) -> None:
        running.pop()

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

    def before(_: Any, *arguments: Any) -> None:
        enter(arguments)

    def after(_: Any, _args: Any, output: Any) -> None:
        leave(output)

    with (
        module.register_forward_pre_hook(before, with_kwargs=True),
        module.register_forward_hook(after, prepend=True),
    ):
        yield


@contextlib.contextmanager
def emulating(
    model: torch.nn.Module, formulas: Formulas, emulated: LayerSettings
) -> Iterator[None]:
    """Give these layers the outputs that their settings would."""

    def replace(
        name: str,
        module: torch.nn.Module,
        arguments: ModuleArguments | UnrecognisedError,
        output: Any,
    ) -> Any:
        try:
            if isinstance(arguments, UnrecognisedError):
                raise arguments
            if not arguments.x.numel():
                return output
            call = formulas.call(name, module, arguments, output)
        except UnrecognisedError as error:
            raise InputError(f"cannot emulate {name}: {error}") from None
        return torch.empty_like(output).copy_(torch.from_numpy(call.emulated(emulated[name])))

    with contextlib.ExitStack() as stack:
        for name in emulated:
            module = uncompiled(uncompiled(model).get_submodule(name))
            stack.enter_context(around(module, partial(replace, name, module)))
        yield


@contextlib.contextmanager
def around(module: torch.nn.Module, after: _After) -> Iterator[None]:
    """Call `after` with what enters the module and leaves it, inside any hooks of the user's.

    What `after` computes is not among the model's operations.
    """
    entered: dict[int, list[ModuleArguments | UnrecognisedError]] = defaultdict(list)

    def enter(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        check_cancelled()
        try:
            with _disable_current_modes():
                entered[get_ident()].append(ModuleArguments.of(args, kwargs))
        except UnrecognisedError as error:
            entered[get_ident()].append(error)

    def leave(_: Any, _args: Any, output: Any) -> Any:
        with _disable_current_modes():
            return after(entered[get_ident()].pop(), output)

    with (
        module.register_forward_pre_hook(enter, with_kwargs=True),
        module.register_forward_hook(leave, prepend=True),
    ):
        yield


@contextlib.contextmanager
def without_fast_path() -> Iterator[None]:
    """Keep PyTorch's own transformer from fusing its layers away into nested tensors."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)
