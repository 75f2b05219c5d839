"""The modules that may be normalization layers."""

from typing import Any, NamedTuple

import torch

from normscope.arrays import real_array
from normscope.models.calls import Call
from normscope.models.pytorch.probes import Arguments, UnrecognisedError
from normscope.models.pytorch.recognition import Recipe, recognise
from normscope.models.recording import Access


class Recognised(NamedTuple):
    call: Call
    access: Access


class Candidate:
    """A module, and what it computes on inputs of each rank that it has been given."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module
        self._recipes: dict[int, Recipe] = {}

    def recognised(self, arguments: Arguments, output: Any) -> Recognised:
        """What it has just done, if that gives this output. Raises `UnrecognisedError` if not."""
        if not isinstance(output, torch.Tensor):
            raise UnrecognisedError(f"it returns a {type(output).__name__}, not one tensor")
        y, rank = real_array(output, "its output"), arguments.x.ndim
        if rank in self._recipes and (call := self.call(arguments)).misfit(y) <= 1:
            return Recognised(call, self._recipes[rank].access)
        if rank in self._recipes:
            raise UnrecognisedError("it does not compute the same in every call")
        for recipe in recognise(self.module, arguments):
            if (
                recipe.fits(arguments.x.shape)
                and (call := recipe.call(self.module, arguments.x)).misfit(y) <= 1
            ):
                self._recipes[rank] = recipe
                return Recognised(call, recipe.access)
        raise UnrecognisedError("no operator gives its output")

    def knows(self, arguments: Arguments) -> bool:
        return arguments.x.ndim in self._recipes

    def call(self, arguments: Arguments) -> Call:
        return self._recipes[arguments.x.ndim].call(self.module, arguments.x)


def candidates(model: torch.nn.Module) -> dict[str, Candidate]:
    """The innermost modules with "norm" in the name of their class, or of one that it extends."""
    return {
        name: Candidate(module)
        for name, module in model.named_modules()
        if _is_named_so(module) and sum(map(_is_named_so, module.modules())) == 1
    }


def _is_named_so(module: torch.nn.Module) -> bool:
    names = (cls.__name__.lower() for cls in type(module).__mro__)
    return any("norm" in name for name in names) or isinstance(module, torch.nn.CrossMapLRN2d)
