"""From all that a recording holds to what it says under some settings."""

from dataclasses import replace

from normscope.formats import FLOATING
from normscope.models.facts.assessment import Assessment, Conditions
from normscope.models.facts.losses import worst_of
from normscope.models.facts.operations import Target
from normscope.models.facts.recording import Emulation, Recording
from normscope.models.results.findings import Findings, ScannedLayer
from normscope.models.results.summary import about_inputs
from normscope.models.results.verdict import Verdict, verdict_of
from normscope.models.scan_settings import ScanSettings


def findings_of(
    recording: Recording, settings: ScanSettings, layers: list[ScannedLayer], why_no_verdict: str
) -> Findings:
    """Return the findings, with the layers that have been diagnosed so far."""

    def effect_of(layer: str | None) -> float | None:
        key = Emulation(settings.precision, layer, flushes=settings.flush_to_zero)
        return recording.effects.get(key)

    found = _assessment(recording, settings.conditions)
    verdicts = _verdicts(found, settings)
    hidden = {
        place: f"the steps inside {operator} cannot be seen"
        for place, operator in found.hidden.items()
        if "strict" in settings.targets and place not in found.unseen
    }
    # A verdict covers each step of whatever has run in plain sight, recognised or not.
    candidates = recording.unrecognised.items()
    judged = {name for name, each in candidates if verdicts and each.has_run}
    return Findings(
        model=recording.model,
        framework=recording.framework,
        inputs=about_inputs(recording.inputs),
        is_made_up=recording.is_made_up,
        batches=recording.inputs.batches,
        layer_batches=recording.layer_batches or recording.inputs.batches,
        input_names=dict(found.input_names),
        is_quantized=recording.is_quantized,
        has_narrow_sums=found.has_narrow_sums,
        precision=settings.precision,
        widen=settings.widen,
        targets=settings.targets,
        tolerance=settings.tolerance,
        metric=recording.metric,
        verdicts=verdicts,
        why_no_verdict="" if verdicts else why_no_verdict,
        fix=found.fix,
        operations=found.operations,
        effect=effect_of(None),
        effect_when_fixed=_effect_when_fixed(recording, settings, verdicts),
        layers=[replace(layer, effect=effect_of(layer.name)) for layer in layers],
        unrecognised={name: each.reason for name, each in candidates if name not in judged},
        unguarded={n: each.reason for n, each in candidates if n in judged and each.caller is None},
        unseen={**found.unseen, **hidden},
        hidden=list(hidden),
    )


def _assessment(recording: Recording, conditions: Conditions) -> Assessment:
    """Return the assessment under some conditions, or else one that differs only in tolerance."""
    if conditions in recording.assessments:
        return recording.assessments[conditions]
    alike = (
        found
        for own, found in recording.assessments.items()
        if own._replace(tolerance=conditions.tolerance) == conditions
    )
    found = next(alike, Assessment())
    uncounted = {name: replace(each, failed_batches=None) for name, each in found.targets.items()}
    return replace(found, targets=uncounted)


def _verdicts(found: Assessment, settings: ScanSettings) -> dict[Target, Verdict]:
    is_mostly_narrow = found.fix is None or found.fix.is_mostly_narrow
    return {
        target: verdict_of(
            each,
            settings.tolerance,
            FLOATING[settings.precision.input].largest,
            counts_as_narrow=target == "strict" or is_mostly_narrow,
        )
        for target, each in found.targets.items()
        if target in settings.targets
    }


def _effect_when_fixed(
    recording: Recording, settings: ScanSettings, verdicts: dict[Target, Verdict]
) -> float | None:
    losses = [each.loss_when_fixed for each in verdicts.values() if each.loss_when_fixed]
    if losses:
        return worst_of(losses, settings.tolerance).effect
    of_version_1 = Emulation(settings.precision, fix="widen" if settings.widen else "in_place")
    return recording.effects.get(of_version_1)
