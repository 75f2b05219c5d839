"""Normalization layers as files describe them: by the names of tensors, or as ONNX nodes."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from normscope.normalization.settings import Normalization
from normscope.preset_table import preset

_ALIASES = {
    "weight": ("weight", "gamma", "scale"),
    "bias": ("bias", "beta"),
    "mean": ("mean", "running_mean", "moving_mean"),
    "var": ("var", "variance", "running_var", "moving_variance"),
}

_DOUBLE = 11
ONNX_PRESETS = {
    "LayerNormalization": "onnx-layer-norm",
    "RMSNormalization": "onnx-rms-norm",
    "SimplifiedLayerNormalization": "onnx-rms-norm",
    "InstanceNormalization": "onnx-instance-norm",
    "GroupNormalization": "onnx-group-norm",
    "BatchNormalization": "onnx-batch-norm",
    "MeanVarianceNormalization": "onnx-mvn",
}


def parameters_by_name(names: Collection[str], input_name: str) -> dict[str, str]:
    """Return the tensors that are clearly an input's weight, bias, mean or variance.

    Arrays with the input's own prefix come first. A parameter has no parameters of its own.
    """

    def parts(name: str) -> tuple[str, str]:
        last = re.split(r"[./]", name)[-1]
        return name.removesuffix(last), last.lower()

    prefix, own = parts(input_name)
    roles = {alias: role for role, aliases in _ALIASES.items() for alias in aliases}
    found = {name: roles[parts(name)[1]] for name in names if parts(name)[1] in roles}
    found = {name: role for name, role in found.items() if parts(name)[0] == prefix} or found
    if own in roles or len({parts(name)[0] for name in found}) > 1:
        return {}
    return {role: name for name, role in found.items() if list(found.values()).count(role) == 1}


@dataclass(frozen=True)
class OnnxLayer:
    """A normalization node of an ONNX model.

    Attributes:
        inputs: The names of the tensors that serve as weight, bias, mean and var.
        input_shape: As far as the model tells; an unknown length is 0, an unknown rank None.
    """

    name: str
    kind: str
    attributes: dict[str, Any]
    inputs: dict[str, str]
    input_shape: tuple[int, ...] | None
    opset: int

    @property
    def parameter_axis(self) -> int:
        """The axis along which parameters that are vectors lie."""
        return -1 if "Layer" in self.kind or "RMS" in self.kind else 1

    @property
    def _preset(self) -> Normalization:
        return cast(Normalization, preset(ONNX_PRESETS[self.kind]))

    @property
    def eps(self) -> float:
        """The node's epsilon, as the shortest decimal that gives ONNX's float32."""
        default = self._preset.eps
        return float(str(np.float32(self.attributes.get("epsilon", default))))

    def settings(self, rank: int) -> Normalization:
        """Return the settings that the node computes with, on an input with this many axes."""
        settings = replace(self._preset, eps=self.eps)
        match self.kind:
            case "InstanceNormalization":
                return replace(settings, axes=tuple(range(2, rank)))
            case "GroupNormalization":
                groups = self.attributes["num_groups"]
                # From opset 21 on, it computes in fp32 unless `stash_type` says float64.
                follows = self.opset < 21 or self.attributes.get("stash_type") == _DOUBLE
                axes = tuple(range(1, rank))
                return replace(settings, axes=axes, groups=groups, follow_float64=follows)
            case "BatchNormalization":
                settings = replace(settings, axes=(0, *range(2, rank)))
                training = self.attributes.get("training_mode")
                return replace(settings, operator="standardize") if training else settings
            case "MeanVarianceNormalization":
                return replace(settings, axes=self.attributes.get("axes", settings.axes))
            case _:
                first = self.attributes.get("axis", -1) % rank
                return replace(settings, axes=tuple(range(first - rank, 0)))
