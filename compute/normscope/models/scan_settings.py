"""The settings of a scan."""

from dataclasses import dataclass
from typing import Literal

from normscope.models.facts.assessment import Conditions
from normscope.models.facts.operations import TARGETS, Target
from normscope.models.facts.recording import LayerConditions
from normscope.normalization.precision import Precision
from normscope.normalization.settings import Normalization
from normscope.settings import CheckedSettings, setting, settings_of

_PRECISION = settings_of(Normalization)["precision"]


def _has_verdicts(settings: "ScanSettings") -> bool:
    return settings.has_verdicts


@dataclass(frozen=True, kw_only=True)
class ScanSettings(CheckedSettings):
    """The format that a model is tried in, and what it must achieve there."""

    precision: Precision = setting(
        Precision.of("fp16"),
        parse=Precision.of,
        choices=_PRECISION.choices,
        label=_PRECISION.label,
        help="The whole model is judged in fp16 or bf16. In any other format, only its "
        "normalization layers are checked.",
    )
    target: Literal["both", "mixed", "strict"] = setting(
        "both",
        applies=_has_verdicts,
        label="Target",
        titles={"mixed": "A GPU, with .half()", "strict": "A device with no fp32"},
        help="mixed is .half() on a GPU, where sums and fused operators have fp32 inside. strict "
        "is the worst of the known devices with no fp32, such as ONNX Runtime or OpenVINO on Arm.",
    )
    tolerance: float | None = setting(
        None,
        low=0.0,
        applies=_has_verdicts,
        advanced=True,
        label="Tolerance",
        help="What each output may lose. Unset, it is 0.01 nats for logits, 0.05 of the entries of "
        "integers and bools, and otherwise 0.05 of the output's RMS.",
    )
    flush_to_zero: bool = setting(
        False,
        advanced=True,
        label="Flush to zero",
        help="Turns subnormal numbers into 0, as many accelerators do.",
    )
    widen: bool = setting(
        True,
        advanced=True,
        label="A layer's fix may widen formats",
        help="Off, the fix that a layer's report suggests keeps every format.",
    )

    @property
    def has_verdicts(self) -> bool:
        """Whether the whole model can be judged in this precision."""
        return self.precision.input in ("fp16", "bf16")

    @property
    def targets(self) -> tuple[Target, ...]:
        return TARGETS if self.target == "both" else (self.target,)

    @property
    def conditions(self) -> Conditions:
        return Conditions(self.precision, self.tolerance, self.flush_to_zero)

    @property
    def of_layers(self) -> LayerConditions:
        return LayerConditions(self.precision, self.flush_to_zero, self.widen)
