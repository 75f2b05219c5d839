"""The activations that can be fused into a normalization, as rows of their traits."""

import math
from dataclasses import dataclass
from typing import Literal

from normscope.kernels.protocol import Curve

ActivationName = Literal["none", "relu", "brelu", "lu_brelu", "gelu", "gelu_tanh", "silu"]


@dataclass(frozen=True)
class Activation:
    """What happens to a value once it is stored.

    Attributes:
        title: The name as people read it.
        effect: Completes a sentence that starts with the name.
        formula: In terms of {y}, {lower} and {upper}.
        floor: The smallest output, unless `has_lower`.
        has_lower: Whether it clips at the setting `lower`.
        has_upper: Whether it clips at the setting `upper`.
        curve: The smooth function that it applies, if any.
    """

    name: ActivationName
    title: str
    effect: str
    formula: str
    floor: float = -math.inf
    has_lower: bool = False
    has_upper: bool = False
    curve: Curve = Curve.NONE


# fmt: off
_TABLE = (
    Activation("none", "None", "", "{y}"),
    Activation("relu", "ReLU", "clips below 0", "max({y}, 0)", floor=0.0),
    Activation("brelu", "Bounded ReLU", "also above the upper bound", "clip({y}, 0, {upper})",
               floor=0.0, has_upper=True),
    Activation("lu_brelu", "Clip both ends", "at both bounds", "clip({y}, {lower}, {upper})",
               has_lower=True, has_upper=True),
    Activation("gelu", "GELU", "is a smooth relu", "gelu({y})", curve=Curve.GELU),
    Activation("gelu_tanh", "GELU by tanh", "its usual approximation", "gelu({y})",
               curve=Curve.GELU_TANH),
    Activation("silu", "SiLU", "a softer one", "silu({y})", curve=Curve.SILU),
)
# fmt: on
ACTIVATIONS: dict[str, Activation] = {row.name: row for row in _TABLE}
