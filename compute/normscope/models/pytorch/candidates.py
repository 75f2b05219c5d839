"""The modules that may be normalization layers."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from normscope.arrays import real_array
from normscope.models.facts.calls import Call
from normscope.models.facts.recording import Adjustability
from normscope.models.pytorch.probes import Arguments, UnrecognisedError, tensors_of
from normscope.models.pytorch.recognition import ModuleFormula, recognise


class Recognised(NamedTuple):
    call: Call
    access: Adjustability


class CandidateModule:
    """A module, and what it computes on inputs of each rank that it has been given."""

    def __init__(self, module: torch.nn.Module, known: dict[str, ModuleFormula]) -> None:
        """Wrap a module.

        `known` is shared between candidates, so that only the first of a kind is probed.
        """
        self.module = module
        self._known = known
        self._formulas: dict[int, ModuleFormula] = {}

    def recognised(self, arguments: Arguments, output: Any) -> Recognised:
        """Return the call that the module has just made, or raise `UnrecognisedError`."""
        if not isinstance(output, torch.Tensor):
            raise UnrecognisedError(f"it returns a {type(output).__name__}, not one tensor")
        y, rank = real_array(output, "its output"), arguments.x.ndim
        if self.knows(arguments):
            if (call := self.call(arguments)).misfit(y) <= 1:
                return Recognised(call, self._adjustability(self._formulas[rank]))
            raise UnrecognisedError("it does not compute the same in every call")
        kind = _kind(self.module, arguments)
        alike = [self._known[kind]] if kind in self._known else []
        for formula in itertools.chain(alike, recognise(self.module, arguments)):
            fits = formula.fits(arguments.x.shape)
            if fits and (call := formula.call(self.module, arguments.x)).misfit(y) <= 1:
                self._formulas[rank] = self._known[kind] = formula
                return Recognised(call, self._adjustability(formula))
        raise UnrecognisedError("no operator gives its output")

    def parameters(self) -> dict[str, torch.Tensor]:
        """Return the module's tensors by role. Only a "weight" and a "bias" scale its output."""
        formula, own = next(iter(self._formulas.values())), tensors_of(self.module)
        found = {role: own[each.name] for role, each in formula.parameters.items() if each.name}
        is_linear = formula.settings.activation in ("none", "relu")
        if is_linear and len(found) == len(formula.parameters):
            return found
        return {f"fixed {role}": tensor for role, tensor in found.items()}

    def _adjustability(self, formula: ModuleFormula) -> Adjustability:
        kinds = torch.nn.GroupNorm, torch.nn.modules.instancenorm._InstanceNorm
        can_be_written_out = isinstance(self.module, kinds) and bool(formula.access.eps_attribute)
        return replace(formula.access, can_be_written_out=can_be_written_out)

    def knows(self, arguments: Arguments) -> bool:
        return arguments.x.ndim in self._formulas

    def call(self, arguments: Arguments) -> Call:
        return self._formulas[arguments.x.ndim].call(self.module, arguments.x)


def candidates(model: torch.nn.Module) -> dict[str, CandidateModule]:
    """Return the innermost modules with "norm" in the name of their class or of a base class."""
    known: dict[str, ModuleFormula] = {}
    return {
        name: CandidateModule(module, known)
        for name, module in model.named_modules()
        if _is_named_so(module) and sum(map(_is_named_so, module.modules())) == 1
        if not is_written_out(module)
    }


def is_written_out(module: torch.nn.Module) -> bool:
    """Return whether a fix has replaced a layer by single steps, which are checked one by one."""
    return getattr(module, "is_written_out", False)


def _kind(module: torch.nn.Module, arguments: Arguments) -> str:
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


def _is_named_so(module: torch.nn.Module) -> bool:
    names = (cls.__name__.lower() for cls in type(module).__mro__)
    return any("norm" in name for name in names) or isinstance(module, torch.nn.CrossMapLRN2d)
