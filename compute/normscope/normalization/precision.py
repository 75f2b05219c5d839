"""The number format that each stage of a normalization is given, by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from normscope.errors import SettingsError
from normscope.formats import (
    FLOATING,
    NATIVE,
    SCALED,
    format_name,
)
from normscope.settings import CheckedSettings, listing_fields, setting, settings_of

FORMAT_NAMES = (*FLOATING, "q7.8", "q3.4", NATIVE)
"""The formats that the window offers for any stage. Any eXmY or qM.N can be typed."""


def inner_format_name(given: Any) -> str:
    if (name := format_name(given)) in SCALED:
        raise SettingsError(
            f"{name} is only for the input and the output, as in input={name},output={name}"
        )
    return name


def _inner_stage(label: str, effect: str) -> str:
    return setting("fp32", label=label, help=effect, choices=FORMAT_NAMES, parse=inner_format_name)


def _stored_stage(label: str, effect: str) -> str:
    choices = *FORMAT_NAMES, *SCALED
    return setting("fp32", label=label, help=effect, choices=choices, parse=format_name)


@listing_fields
@dataclass(frozen=True)
class Precision(CheckedSettings):
    """The name of the number format that each stage rounds to.

    Raises:
        SettingsError: A value is out of range, or of the wrong type.

    Example:
        >>> ns.Precision.of("fp16,variance=fp32").variance
        'fp32'
    """

    input: str = _stored_stage("Input", "Holds the loaded values. Narrower merges close inputs.")
    sum: str = _inner_stage("Sum", "Adds up the mean. Narrower loses small terms in long sets.")
    square: str = _inner_stage("Square", "Holds each square. fp16 overflows from 256 up.")
    variance: str = _inner_stage("Variance", "Adds up the squares. Narrower overflows or stalls.")
    scale: str = _inner_stage("Scale", "Centres, scales, and applies the weight and the bias.")
    output: str = _stored_stage("Output", "Stores the result, before the activation.")

    @classmethod
    def of(cls, value: Any) -> "Precision":
        """Read one format for all stages, "fp16,sum=fp32", or a mapping. The rest are fp32."""
        if isinstance(value, Precision):
            return value
        if isinstance(value, str):
            value = stages_in(value)
        elif isinstance(value, type | np.dtype) or type(value).__module__ == "torch":
            value = dict.fromkeys(STAGES, format_name(value))
        if not isinstance(value, Mapping):
            raise SettingsError(f"must be a format name or a mapping of stages, not {value!r}")
        if unknown := [stage for stage in value if stage not in STAGES]:
            raise SettingsError(f"{unknown[0]!r} is not a stage; they are {', '.join(STAGES)}")
        return cls(**value)

    @property
    def uniform(self) -> str | None:
        """The format of all six stages, if they share one."""
        return self.input if len(set(vars(self).values())) == 1 else None


STAGES = tuple(settings_of(Precision))


def stages_in(text: str) -> dict[str, str]:
    """Return the stages that fp16, or square=fp32, or fp16,square=fp32 names."""
    stages: dict[str, str] = {}
    for part in text.split(","):
        stage, _, name = part.rpartition("=")
        stages |= {stage.strip(): name} if stage else dict.fromkeys(STAGES, inner_format_name(name))
    return stages
