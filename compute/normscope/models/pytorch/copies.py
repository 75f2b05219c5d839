"""Fresh copies of a model and of its inputs, so that no run sees what another has left behind."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from normscope.models.facts.nesting import parts_of
from normscope.models.inputs.batches import Batch


def fresh_copy(model: torch.nn.Module) -> torch.nn.Module:
    """Return a copy with state of its own, and without the wrappers of `torch.compile`.

    The copy's weights share the original's memory. Change one by assigning to its `.data`.
    """
    known: dict[int, Any] = {}
    modules = list(model.modules())
    plain = [each for each in modules if each is uncompiled(each) and not _is_script(each)]
    for module in plain:
        known[id(module)] = object.__new__(type(module))
        for weight in module.parameters(recurse=False):
            known[id(weight)] = torch.nn.Parameter(weight.detach(), requires_grad=False)
    for module in modules:
        if (inner := uncompiled(module)) is not module:
            known[id(module)] = known[id(inner)]
    for module in plain:
        state = {name: _copied(uncompiled(value), known) for name, value in vars(module).items()}
        vars(known[id(module)]).update(state, _compiled_call_impl=None)
    return known[id(model)]


def uncompiled(value: Any) -> Any:
    """Return the module or the function that `torch.compile` has wrapped, or else the value."""
    if isinstance(value, torch.nn.Module):
        return value._modules.get("_orig_mod", value) if not _is_script(value) else value
    return getattr(value, "_torchdynamo_orig_callable", value) if callable(value) else value


def changed_batch(batch: Batch, change: Callable[[torch.Tensor], torch.Tensor]) -> Batch:
    """Return a deep copy of a batch with each tensor changed, also within a cache or the like."""
    tensors = (part.value for part in parts_of(batch) if torch.is_tensor(part.value))
    known = {id(each): change(each.detach()) for each in tensors}
    return Batch(_copied(batch.positional, known), _copied(batch.named, known))


def _copied(value: Any, known: dict[int, Any]) -> Any:
    """Return a deep copy. What cannot be copied, such as a lock or an open file, is shared."""
    if id(value) in known:
        return known[id(value)]
    if torch.is_tensor(value):
        return known.setdefault(id(value), value.detach().clone())
    if type(value) is dict:
        return known.setdefault(id(value), {k: _copied(each, known) for k, each in value.items()})
    if type(value) in (list, tuple):
        return known.setdefault(id(value), type(value)(_copied(each, known) for each in value))
    try:
        return copy.deepcopy(value, known)
    except Exception:
        return value


def _is_script(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.jit.ScriptModule)
