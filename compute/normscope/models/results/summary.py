"""A scan's verdicts and layers in sentences, the same in print, in the window and in JSON."""

import math
from collections import Counter

from normscope.formats.numerals import plural
from normscope.formats.prose import sentence
from normscope.models.facts.operations import Target
from normscope.models.facts.recording import InputSummary
from normscope.models.results import cause_words, choice_words, loss_words
from normscope.models.results.findings import Findings
from normscope.models.results.fix_words import listed, setting_of
from normscope.models.results.verdict import Verdict
from normscope.normalization import setting_words
from normscope.normalization.precision import STAGES

MADE_UP = "The inputs are made up. Failures depend on the data, so give real ones."


def headline(scan: Findings) -> str:
    """Return a sentence for each target or, without verdicts, for the layers alone."""
    if scan.verdicts:
        return " ".join(with_first_cause(scan, target) for target in scan.verdicts)
    return f"{sentence(about_layers(scan))} {only_layers(scan)}"


def only_layers(scan: Findings) -> str:
    return f"Only the normalization layers were checked: {scan.why_no_verdict}."


def about_inputs(inputs: InputSummary) -> str:
    """Return a few words for what a model ran on."""
    match inputs.kind:
        case "text":
            return f'the text "{inputs.excerpt}"' if inputs.excerpt else "a text"
        case "image":
            return f"the image {inputs.excerpt}" if inputs.excerpt else "an image"
        case "sound":
            return f"the sound {inputs.excerpt}" if inputs.excerpt else "a sound"
        case "arrays":
            return inputs.shapes
        case "batches":
            return f"{inputs.batches:,} inputs"


def about_verdict(scan: Findings, target: Target) -> str:
    """Return whether the model works on a target, in the terms of its task where it has any."""
    verdict = scan.verdicts[target]
    start = f"For inference {setting_of(scan, target)},"
    lost = what_is_lost(scan, verdict)
    if verdict.fails:
        return f"{start} this model fails{how_often(scan, verdict)}: {lost}."
    if scan.unchecked_on(target):
        unsure = "the scan cannot tell whether this model works, since a part went unchecked"
        return f"{start} {unsure}. As far as it was run, {lost}."
    inputs = _all_inputs(scan)
    if target == "strict" and (broken := sum(each.report.broken > 0 for each in scan.layers)):
        return f"{start} the output holds on {inputs}: {lost}. {doubt(scan, verdict, broken)}"
    return f"{start} this model works on {inputs}: {lost}.{about_room(verdict)}"


def with_first_cause(scan: Findings, target: Target) -> str:
    first = (cause_words.clause(scan, cause) for cause in scan.verdicts[target].causes[:1])
    return " ".join([about_verdict(scan, target), *map(sentence, first)])


def about_the_worst(scan: Findings, verdict: Verdict) -> list[str]:
    """Return a sentence on the worst of several inputs, and one on the worst changed choice."""
    said = []
    if verdict.fails and scan.batches > 1 and verdict.loss.batch is not None:
        said.append(f"The worst is {scan.name_of_input(verdict.loss.batch)}.")
    if verdict.choices.worst:
        said.append(choice_words.about_change(scan, verdict.choices.worst))
    return said


def _all_inputs(scan: Findings) -> str:
    if scan.batches == 1:
        return "made-up inputs" if scan.is_made_up else "these inputs"
    return f"all {scan.batches:,} inputs" if scan.batches > 2 else "both inputs"


def how_often(scan: Findings, verdict: Verdict) -> str:
    if scan.batches == 1 or not verdict.failed_batches:
        return ""
    return f" on {len(verdict.failed_batches):,} of {scan.batches:,} inputs"


def doubt(scan: Findings, verdict: Verdict, broken: int) -> str:
    """Return why a model whose output holds is not said to work."""
    layers = f"{broken:,} of {plural(len(scan.layers), 'layer')}"
    reasons = [f"{layers} {'gives' if broken == 1 else 'give'} wrong values"]
    if verdict.headroom < 1:
        reasons.append(f"values in {cause_words.place_of(verdict.tightest)} overflow already")
    return f"But {' and '.join(reasons)}, so other inputs may fail."


def what_is_lost(scan: Findings, verdict: Verdict) -> str:
    lost = loss_words.with_limit(verdict.loss, scan.tolerance)
    if scan.batches > 1 and math.isfinite(verdict.effect):
        lost = f"at worst {lost}"
    if not verdict.choices.positions or math.isinf(verdict.effect):
        return lost
    chosen = choice_words.clause(verdict.choices)
    if loss_words.fails_only_by_choices(verdict.loss, scan.tolerance):
        return chosen
    joint = "but" if verdict.fails and not verdict.choices.changed else "and"
    return f"{chosen}, {joint} {lost.removeprefix('it ')}"


def about_room(verdict: Verdict) -> str:
    if verdict.headroom < 1:
        place = cause_words.place_of(verdict.tightest)
        return f" But values in {place} overflow already, so other inputs may well fail."
    if verdict.headroom < 1e3:
        times = f"{verdict.headroom:.0f}" if verdict.headroom >= 10 else f"{verdict.headroom:.1f}"
        return f" Its tightest tensor could grow {times} times."
    return ""


def about_layers(scan: Findings) -> str:
    """Return the failures of the layers as a sentence, the gravest kind first."""
    count = len(scan.layers)
    missed = len(scan.unrecognised)
    failures = (layer.report.gravest for layer in scan.layers if layer.report.gravest)
    kinds = Counter((STAGES.index(failure.stage), str(failure)) for failure in failures)
    parts = [f"{story} in {kinds[stage, story]:,}" for stage, story in sorted(kinds)]
    if parts:
        parts[0] += f" of {plural(count, 'layer')}"
    elif count:
        parts = [f"no layer of {count:,} is broken in {setting_words.value_text(scan.precision)}"]
    else:
        parts = ["no normalization layer was recognised"]
    if missed:
        parts.append(f"{missed:,} candidate{'s were' if missed > 1 else ' was'} not checked")
    return "; ".join(parts)


def unchecked_parts(scan: Findings) -> list[str]:
    """Return a sentence on each part of the model that the scan does not cover."""
    missed = scan.unrecognised | scan.unseen
    return [f"Not checked: {name or 'the model itself'}: {why}." for name, why in missed.items()]


def caveats(scan: Findings) -> list[str]:
    """Return sentences on what a reader could wrongly take the verdicts to cover."""
    said = []
    if scan.is_quantized:
        what = "graph" if scan.framework == "onnx" else "model"
        said.append(
            f"This {what} is quantized already. Only its floating-point steps were made narrow, "
            "and what quantizing lost was not measured."
        )
    if "strict" in scan.verdicts and scan.precision.input == "fp16" and not scan.has_narrow_sums:
        said.append(
            "This recording is from before running sums were checked, so a real device may lose "
            "more. Scan the model again."
        )
    return said


def not_checked(scan: Findings) -> list[str]:
    """Return sentences on all that the scan, or its fix, does not cover."""
    lines = [*caveats(scan), *unchecked_parts(scan)]
    if scan.unguarded:
        names = listed([name or "the model itself" for name in scan.unguarded])
        lines.append(f"Judged step by step, but given no guard: {names}.")
    return [*lines, f"{scan.model} ran on {scan.inputs}. Other inputs were not checked."]
