"""What a scan finds."""

from dataclasses import dataclass

from normscope.diagnosis.report import Report
from normscope.models.facts.assessment import OperationPeak
from normscope.models.facts.fix import Fix
from normscope.models.facts.operations import Target
from normscope.models.facts.outputs import Metric
from normscope.models.facts.recording import Framework
from normscope.models.results.verdict import Verdict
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
        batches: The number of batches.
        layer_batches: The number of those that `layers` and `operations` are from. Of a data set
            these are a few, which between them break every layer that any input breaks.
        input_names: By batch, the line or the file of each input that a verdict speaks of.
        is_quantized: Whether the model already computes some of its steps in integers.
        has_narrow_sums: Whether `strict` rounded its running sums, as no older recording did.
        targets: The targets that were chosen.
        tolerance: The tolerance that was given, if one was.
        metric: What the effects of layers measure: "kl", the divergence of the logits in nats;
            "rms", the change over the RMS; or "share", that of the decisions which change.
        verdicts: Whether the whole model works, for each chosen target. There are none unless the
            input format is fp16 or bf16, and effects are measured.
        why_no_verdict: The reason, if there are no verdicts.
        fix: What `write_fixed` changes; None until that has been measured.
        operations: The largest magnitude that each operation makes, in the order of the run.
        effect: The effect of all layers emulated at once, and nothing else; None if not measured.
        effect_when_fixed: The worst `effect_when_fixed` of the verdicts; None if not measured.
        layers: The normalization layers, in the order of their first call.
        unrecognised: What may be a normalization but was not checked, by name, with the reason.
        unguarded: What normalizes but is no layer, by name, with the reason. The verdicts cover
            each of its steps, but the fix has no guard for it.
        unseen: The parts of the model that a chosen verdict does not cover, with the reason.
        hidden: The names among those that only `strict` needs to see into.
    """

    model: str
    framework: Framework
    inputs: str
    is_made_up: bool
    precision: Precision
    widen: bool
    batches: int
    layer_batches: int
    input_names: dict[int, str]
    is_quantized: bool
    has_narrow_sums: bool
    targets: tuple[Target, ...]
    tolerance: float | None
    metric: Metric
    verdicts: dict[Target, Verdict]
    why_no_verdict: str
    fix: Fix | None
    operations: list[OperationPeak]
    effect: float | None
    effect_when_fixed: float | None
    layers: list[ScannedLayer]
    unrecognised: dict[str, str]
    unguarded: dict[str, str]
    unseen: dict[str, str]
    hidden: list[str]

    @property
    def fails(self) -> bool:
        """Whether a chosen target fails, or a layer is broken where that counts.

        A broken layer counts unless `mixed` is the only target, whose norms have fp32 inside.
        """
        is_broken = any(layer.report.broken for layer in self.layers) and "strict" in self.targets
        return is_broken or any(verdict.fails for verdict in self.verdicts.values())

    @property
    def is_complete(self) -> bool:
        """Whether the whole model was checked, on the user's own inputs."""
        if self.is_made_up or any(map(self.unchecked_on, self.targets)):
            return False
        is_wide = all(name in ("fp32", "fp64") for name in vars(self.precision).values())
        return bool(self.verdicts) or (is_wide and bool(self.layers))

    @property
    def lacks_effects(self) -> bool:
        """Whether the effect of some broken layer has not been measured."""
        return any(layer.report.broken and layer.effect is None for layer in self.layers)

    def name_of_input(self, batch: int) -> str:
        return self.input_names.get(batch) or f"input {batch + 1:,}"

    def unchecked_on(self, target: Target) -> list[str]:
        """Return the names of the parts that keep the scan from vouching for a target."""
        if target == "strict":
            return [*self.unseen, *self.unrecognised]
        return [name for name in self.unseen if name not in self.hidden]
