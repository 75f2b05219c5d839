"""The modules that may be normalization layers, and what each has been found to compute."""

import itertools
from typing import Any, NamedTuple

import torch

from normscope.arrays import real_array
from normscope.models.facts.calls import Call
from normscope.models.facts.fix import ModuleLayout
from normscope.models.facts.recording import Adjustability
from normscope.models.pytorch.probes import ModuleArguments, UnrecognisedError, tensors_of
from normscope.models.pytorch.recognition import ModuleFormula, recognise


class Recognised(NamedTuple):
    call: Call
    access: Adjustability


class Formulas:
    """What the layers of one model compute, by name and rank, for all of its copies."""

    def __init__(self) -> None:
        self._of_layer: dict[str, dict[int, ModuleFormula]] = {}
        self._of_kind: dict[str, ModuleFormula] = {}

    def recognised(
        self, name: str, module: torch.nn.Module, arguments: ModuleArguments, output: Any
    ) -> Recognised:
        """Return the call that a module has just made, or raise `UnrecognisedError`."""
        if not isinstance(output, torch.Tensor):
            raise UnrecognisedError(f"it returns a {type(output).__name__}, not one tensor")
        x, y = arguments.x, real_array(output, "its output")
        if known := self._of_layer.get(name, {}).get(x.ndim):
            if (call := known.call(module, x)).misfit(y) <= 1:
                return Recognised(call, _adjustability(known, module, arguments, output))
            raise UnrecognisedError("it does not compute the same in every call")
        kind = _kind(module, arguments)  # Only the first module of a kind is probed.
        alike = [self._of_kind[kind]] if kind in self._of_kind else []
        for formula in itertools.chain(alike, recognise(module, arguments)):
            if formula.fits(x.shape) and (call := formula.call(module, x)).misfit(y) <= 1:
                self._of_kind[kind] = formula
                self._of_layer.setdefault(name, {})[x.ndim] = formula
                return Recognised(call, _adjustability(formula, module, arguments, output))
        raise UnrecognisedError("no operator gives its output")

    def call(
        self, name: str, module: torch.nn.Module, arguments: ModuleArguments, output: Any
    ) -> Call:
        """Return a layer's call. Only an input of a new rank is held against the output."""
        if formula := self._of_layer.get(name, {}).get(arguments.x.ndim):
            return formula.call(module, arguments.x)
        return self.recognised(name, module, arguments, output).call

    def parameters(self, name: str, module: torch.nn.Module) -> dict[str, torch.Tensor]:
        """Return a layer's tensors by role. Only a "weight" and a "bias" scale its output."""
        formula = next(iter(self._of_layer[name].values()))
        own = tensors_of(module)
        found = {role: own[each.name] for role, each in formula.parameters.items() if each.name}
        is_linear = formula.settings.activation in ("none", "relu")
        if is_linear and len(found) == len(formula.parameters):
            return found
        return {f"fixed {role}": tensor for role, tensor in found.items()}


def candidates(model: torch.nn.Module) -> dict[str, torch.nn.Module]:
    """Return the innermost modules that are named as norms, and others that look like one."""
    return {
        name: module
        for name, module in model.named_modules()
        if (_is_innermost_norm(module) or _may_be_unnamed_norm(module)) and not is_guarded(module)
    }


def is_named_as_norm(module: torch.nn.Module) -> bool:
    """Return whether a module has "norm" in the name of its class or of a base class."""
    names = (cls.__name__.lower() for cls in type(module).__mro__)
    return any("norm" in name for name in names) or isinstance(module, torch.nn.CrossMapLRN2d)


def is_guarded(module: torch.nn.Module) -> bool:
    """Return whether a fix has guarded a module or its calls. Its steps are judged one by one."""
    changes = getattr(module, "code_changes", None)
    return is_guard(module) or bool(changes and changes.guards_calls)


def is_guard(module: torch.nn.Module) -> bool:
    """Return whether a fix has replaced all that a module computes by a guard."""
    return any(cls.__name__ == "GuardedNorm" for cls in type(module).__mro__)


def _is_innermost_norm(module: torch.nn.Module) -> bool:
    return is_named_as_norm(module) and sum(map(is_named_as_norm, module.modules())) == 1


def _may_be_unnamed_norm(module: torch.nn.Module) -> bool:
    """Return whether a module of the user's has no parts, and no weights but vectors."""
    is_users = not type(module).__module__.startswith("torch.")
    if not is_users or any(True for _ in module.children()):
        return False
    return all(each.numel() == max(each.shape, default=1) for each in tensors_of(module).values())


def _adjustability(
    formula: ModuleFormula,
    module: torch.nn.Module,
    arguments: ModuleArguments,
    output: torch.Tensor,
) -> Adjustability:
    given = [each for each in (*arguments.args, *arguments.kwargs.values()) if each is not None]
    layout = ModuleLayout(
        parameters=dict(formula.parameters),
        example_shape=formula.example_shape,
        eps_attribute=formula.eps_attribute,
        is_contiguous=output.is_contiguous(),
    )
    return Adjustability(
        can_be_guarded=formula.is_pure and len(given) == 1 and "forward" not in vars(module),
        has_fixed_size=hasattr(module, "normalized_shape") and max(formula.settings.axes) < 0,
        module=layout,
    )


def _kind(module: torch.nn.Module, arguments: ModuleArguments) -> str:
    """Return a key that is equal for calls that differ only in their tensors' values."""

    def told(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.item() if value.numel() == 1 else (value.shape, value.dtype)
        if isinstance(value, torch.nn.Module):
            return id(type(value)), told(vars(value))
        if isinstance(value, dict):
            return {name: told(each) for name, each in value.items() if "hook" not in str(name)}
        if isinstance(value, tuple | list):
            return list(map(told, value))
        return value if isinstance(value, int | float | str | set | None) else id(value)

    return repr(told([module, arguments.args, arguments.kwargs]))
