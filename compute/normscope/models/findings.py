"""What a scan finds."""

from dataclasses import dataclass
from typing import Literal

from normscope.diagnosis.report import Report
from normscope.normalization.settings import Normalization, Precision


@dataclass(frozen=True)
class ScannedLayer:
    """One normalization layer, over all its calls.

    Attributes:
        name: The module's path, the ONNX node's name, or what the names of its nodes share.
        settings: What it was found to compute, in the scan's precision.
        report: That of `diagnose`.
        effect: The harm to the output when it alone is emulated; None if that was not measured,
            as for a healthy layer.
        largest_input: The largest magnitude that entered it.
    """

    name: str
    settings: Normalization
    report: Report
    effect: float | None
    largest_input: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    """The layers of a model on some inputs, in some precision.

    Attributes:
        inputs: What the model ran on, in a few words.
        is_made_up: Whether none were given, so that real data may fail otherwise.
        metric: An effect is the KL divergence of the logits in nats, or else the RMS of the change
            in the first output over that output's RMS.
        effect: That of all layers emulated at once; None if it was not measured.
        effect_when_fixed: The same with each layer's fix applied.
        layers: In the order of their first call.
        unrecognised: What may be a normalization but was not diagnosed, by name, with the reason.
    """

    model: str
    inputs: str
    is_made_up: bool
    precision: Precision
    widen: bool
    metric: Literal["kl", "rms"]
    effect: float | None
    effect_when_fixed: float | None
    layers: list[ScannedLayer]
    unrecognised: dict[str, str]

    @property
    def is_complete(self) -> bool:
        """Whether every normalization was checked on the user's own inputs, and there was one."""
        return bool(self.layers) and not (self.unrecognised or self.is_made_up)

    @property
    def lacks_effects(self) -> bool:
        """Whether some effect that a whole scan gives has not been measured."""
        alone = (layer.effect for layer in self.layers if layer.report.broken)
        return bool(self.layers) and None in (self.effect, self.effect_when_fixed, *alone)
