"""What a scan finds."""

from dataclasses import dataclass
from typing import Literal

from normscope.diagnosis.report import Report
from normscope.models.facts.fix import Fix
from normscope.models.facts.operations import Target
from normscope.models.facts.recording import Framework
from normscope.models.facts.verdict import OperationPeak, Verdict
from normscope.normalization.precision import Precision
from normscope.normalization.settings import Normalization


@dataclass(frozen=True)
class ScannedLayer:
    """One normalization layer, over all its calls.

    Attributes:
        name: The module's path, the ONNX node's name, or what the names of its nodes share.
        settings: What the layer was found to compute, in the scan's precision.
        report: The layer's diagnosis, as from `diagnose`.
        effect: The harm to the output when this layer alone is emulated; None if that was not
            measured, as for a healthy layer.
        largest_input: The largest magnitude that entered the layer.
    """

    name: str
    settings: Normalization
    report: Report
    effect: float | None
    largest_input: float


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Findings:
    """What is known of a model on some inputs, in some precision.

    Attributes:
        model: The model's name.
        framework: "pytorch" or "onnx".
        inputs: A few words for what the model ran on.
        is_made_up: Whether no inputs were given, so that real data may fail otherwise.
        precision: The formats that the layers were diagnosed in.
        widen: Whether the fix in a layer's report may change formats.
        metric: An effect is the KL divergence of the logits in nats, or else the RMS of the change
            in the first output over that output's RMS.
        verdicts: Whether the whole model works, for each chosen target. There are none unless the
            input format is fp16 or bf16, and effects are measured.
        why_no_verdict: The reason, if there are no verdicts.
        fix: What `write_fixed` changes; None until that has been measured.
        operations: The largest magnitude that each operation makes, in the order of the run.
        effect: The effect of all layers emulated at once, and nothing else; None if not measured.
        effect_when_fixed: The worst `effect_when_fixed` of the verdicts; None if not measured.
        layers: The normalization layers, in the order of their first call.
        unrecognised: What may be a normalization but was not diagnosed, by name, with the reason.
        unseen: The parts of the model that no verdict covers, by name, with the reason.
    """

    model: str
    framework: Framework
    inputs: str
    is_made_up: bool
    precision: Precision
    widen: bool
    metric: Literal["kl", "rms"]
    verdicts: dict[Target, Verdict]
    why_no_verdict: str
    fix: Fix | None
    operations: list[OperationPeak]
    effect: float | None
    effect_when_fixed: float | None
    layers: list[ScannedLayer]
    unrecognised: dict[str, str]
    unseen: dict[str, str]

    @property
    def fails(self) -> bool:
        """Whether a chosen target fails, or a layer is broken where that counts.

        A broken layer counts unless `mixed` is the only target, whose norms have fp32 inside.
        """
        is_broken = any(layer.report.broken for layer in self.layers) and self._layers_count
        return is_broken or any(verdict.fails for verdict in self.verdicts.values())

    @property
    def is_complete(self) -> bool:
        """Whether the whole model was checked, on the user's own inputs."""
        if self.is_made_up or self.unseen or (self.unrecognised and self._layers_count):
            return False
        is_wide = all(name in ("fp32", "fp64") for name in vars(self.precision).values())
        return bool(self.verdicts) or (is_wide and bool(self.layers))

    @property
    def lacks_effects(self) -> bool:
        """Whether the effect of some broken layer has not been measured."""
        return any(layer.report.broken and layer.effect is None for layer in self.layers)

    @property
    def _layers_count(self) -> bool:
        return list(self.verdicts) != ["mixed"]
