"""Copies of a PyTorch model that take no memory until their weights are changed."""

import copy
from typing import Any

import torch

from normscope.models.failures import failing_as


def light_copy(model: torch.nn.Module) -> torch.nn.Module:
    """Return a copy whose tensors share the original's memory.

    Change a tensor of the copy by assigning to its `.data`, and never in place.
    """
    known: dict[int, Any] = {}
    for module in model.modules():
        own = *module._parameters.values(), *module._buffers.values(), *vars(module).values()
        for tensor in filter(torch.is_tensor, own):
            shared, is_parameter = tensor.detach(), isinstance(tensor, torch.nn.Parameter)
            known[id(tensor)] = torch.nn.Parameter(shared, False) if is_parameter else shared
    with failing_as("cannot copy the model"):
        return copy.deepcopy(model, known)
