"""Changing how a module computes, by giving it a subclass. Its state and its name stay."""

import copy
import functools
import math
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map

from normscope.models.fixing.template.norms import GUARDED_FUNCTIONS
from normscope.models.fixing.template.sums import ARGUMENT_NAMES, IN_PARTS, SUMMING_FUNCTIONS
from normscope.models.fixing.template.torchscript import rewritten_script


class Patched:
    """The base of all patches. A patched module can be copied and pickled."""

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        return blank_module, (self.patch_class, self.original_class), dict(vars(self))


class GuardedNorm(Patched):
    """The base of the guarded layers, each of which has its own `forward`."""

    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        given = [each for each in (*args, *kwargs.values()) if each is not None]
        if len(given) != 1:  # The scan saw no call with a gate, a residual or the like.
            return self.original_forward(*args, **kwargs)
        return super().__call__(given[0])  # type: ignore[misc]


class CodeChanges(NamedTuple):
    """What changes while a module's code runs.

    Attributes:
        numbers: The magnitudes of the numbers that become `limit`, with their sign.
        guards_calls: Whether calls such as `functional.layer_norm` are guarded.
        narrow: If the module stays in fp32, the type in which it gives its outputs.
        sums: For each kind of sum that is kept short: its name, block and exponent.
    """

    numbers: tuple[float, ...] = ()
    limit: float = 0.0
    guards_calls: bool = False
    narrow: Any = None
    sums: tuple[tuple[str, int, int], ...] = ()


class ChangedCode(Patched):
    """A module whose own code runs with some `code_changes`."""

    def run_changed(self: Any, forward: Any, args: Any, kwargs: Any) -> Any:
        changes = self.code_changes
        if changes.narrow is not None:
            args, kwargs = cast_all((args, kwargs), torch.float32)
        if changes.numbers or changes.guards_calls or changes.sums:
            with ChangingCalls(changes):
                output = forward(self, *args, **kwargs)
        else:
            output = forward(self, *args, **kwargs)
        return output if changes.narrow is None else cast_all(output, changes.narrow)

    def __prepare_scriptable__(self: Any) -> Any:
        # TorchScript shares code between the modules of one class, so this one gets its own.
        original = copy.copy(self)
        base = self.original_class
        members = {"__module__": base.__module__, "__call__": staticmethod(self.__call__)}
        original.__class__ = type(base.__name__, (base,), members)
        del original.code_changes
        scripted = rewritten_script(original, *self.code_changes)
        # TorchScript refuses a whole model that is compiled already, but reuses its class's code.
        return original if "range_fixes" in vars(self) else scripted


class ChangingCalls(torch.overrides.TorchFunctionMode):
    """Sees each call that a module's code makes to PyTorch, and clamps, guards or splits it."""

    def __init__(self, changes: CodeChanges) -> None:
        super().__init__()
        self.changes = changes

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if in_parts := self.in_parts(function, args, kwargs or {}):
            function = in_parts
        elif self.changes.guards_calls:
            function = GUARDED_FUNCTIONS.get(function, function)
        kwargs = {name: self.clamped(value) for name, value in (kwargs or {}).items()}
        return function(*[self.clamped(value) for value in args], **kwargs)

    def in_parts(self, function: Any, args: Any, kwargs: Any) -> Any:
        """Return a function's form with short sums, if one is needed and takes these arguments."""
        name = SUMMING_FUNCTIONS.get(function, "")
        for kind, block, exponent in self.changes.sums:
            form = IN_PARTS[kind].get(name)
            if form is None:
                continue
            if name in ("mean", "sum") and is_row(args, kwargs) != (kind == "row"):
                continue
            names = ARGUMENT_NAMES[name]
            if len(args) <= len(names) and all(each in names for each in kwargs):
                return functools.partial(form, block, exponent)
        return None

    def clamped(self, value: Any) -> Any:
        if type(value) in (int, float) and abs(value) in self.changes.numbers:
            return type(value)(math.copysign(self.changes.limit, value))
        return value


def is_row(args: Any, kwargs: Any) -> bool:
    """Return whether a mean or a sum runs along the last axis alone, as those of the norms do."""
    x = args[0] if args else kwargs["input"]
    dim = args[1] if len(args) > 1 else kwargs.get("dim")
    axes = [dim] if isinstance(dim, int) else list(dim or range(x.ndim))
    return axes in ([-1], [x.ndim - 1])


def patch(module: Any, patch_class: Any) -> None:
    module.__class__ = patched_class(patch_class, module.__class__)


def change_code(module: Any, **changes: Any) -> None:
    """Add some of the fields of `CodeChanges` to a module."""
    if not hasattr(module, "code_changes"):
        patch(module, ChangedCode)
        module.code_changes = CodeChanges()
    module.code_changes = module.code_changes._replace(**changes)


@functools.cache
def patched_class(patch_class: Any, original: Any) -> Any:
    members = {"__module__": original.__module__, "__qualname__": original.__qualname__}
    members |= {"original_class": original, "patch_class": patch_class}
    if patch_class is not ChangedCode:
        members["original_forward"] = renamed(original.forward, "original_forward")
        return type(original.__name__, (patch_class, original), members)

    @functools.wraps(original.forward)  # Libraries read the names of its arguments.
    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.run_changed(original.forward, args, kwargs)

    return type(original.__name__, (patch_class, original), members | {"forward": forward})


def renamed(function: Any, name: str) -> Any:
    """Return a copy of a function. TorchScript knows a method by the name of its function."""
    parts = function.__code__, function.__globals__, name, function.__defaults__
    copied = FunctionType(*parts, function.__closure__)
    functools.update_wrapper(copied, function)
    copied.__name__ = name
    copied.__kwdefaults__ = function.__kwdefaults__
    return copied


def blank_module(patch_class: Any, original: Any) -> Any:
    return object.__new__(patched_class(patch_class, original))


def cast(value: Any, dtype: Any) -> Any:
    return value.to(dtype) if torch.is_tensor(value) and value.is_floating_point() else value


def cast_all(tree: Any, dtype: Any) -> Any:
    return tree_map(lambda value: cast(value, dtype), tree)
