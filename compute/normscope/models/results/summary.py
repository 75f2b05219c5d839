"""A scan in words, the same in print, in the window and in JSON."""

import math
from collections import Counter

from normscope.diagnosis import wording
from normscope.formats.numerals import aligned, number, plural
from normscope.models.facts.operations import Target
from normscope.models.facts.recording import InputSummary
from normscope.models.results import cause_words, layer_table, loss_words
from normscope.models.results.findings import Findings
from normscope.models.results.fix_words import about_fix, listed, setting_of
from normscope.models.results.verdict import Verdict
from normscope.normalization.precision import STAGES

MADE_UP = "The inputs are made up. Failures depend on the data, so give real ones."


def headline(scan: Findings) -> str:
    """Return a sentence for each target or, without verdicts, for the layers alone."""
    if scan.verdicts:
        return " ".join(about_verdict(scan, target) for target in scan.verdicts)
    return f"{wording.sentence(about_layers(scan))} {only_layers(scan)}"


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
            return f"{inputs.batches:,} batches"


def about_verdict(scan: Findings, target: Target) -> str:
    verdict = scan.verdicts[target]
    where = setting_of(scan, target)
    start = f"{where[0].upper()}{where[1:]}"
    lost = _lost(scan, verdict)
    if verdict.fails:
        first = [cause_words.clause(scan, cause) for cause in verdict.causes[:1]]
        reasons = [lost, *first] if verdict.breakdown or not first else first
        return f"{start} this model fails: {'; '.join(reasons)}."
    if scan.unchecked_on(target):
        unsure = "the scan cannot tell whether this model works, since a part went unchecked"
        return f"{start} {unsure}. As far as it was run, {lost}."
    inputs = "made-up inputs" if scan.is_made_up else "these inputs"
    if target == "strict" and (broken := sum(each.report.broken > 0 for each in scan.layers)):
        return f"{start} the output holds on {inputs}: {lost}. {_doubt(scan, verdict, broken)}"
    return f"{start} this model works on {inputs}: {lost}{_room(verdict)}."


def _doubt(scan: Findings, verdict: Verdict, broken: int) -> str:
    """Return why a model whose output holds is not said to work."""
    layers = f"{broken:,} of {plural(len(scan.layers), 'layer')}"
    reasons = [f"{layers} {'gives' if broken == 1 else 'give'} wrong values"]
    if verdict.headroom < 1:
        reasons.append(f"values in {cause_words.place_of(verdict.tightest)} overflow already")
    return f"But {' and '.join(reasons)}, so other inputs may fail."


def _lost(scan: Findings, verdict: Verdict) -> str:
    words = loss_words.clause(verdict.loss, scan.tolerance)
    if scan.batches == 1 or not verdict.fails or verdict.loss.batch is None:
        return words
    return f"{words} on batch {verdict.loss.batch + 1:,}"


def _room(verdict: Verdict) -> str:
    if verdict.headroom < 1:
        place = cause_words.place_of(verdict.tightest)
        return f", but values in {place} overflow already, so other inputs may well fail"
    if verdict.headroom < 1e3:
        times = f"{verdict.headroom:.0f}" if verdict.headroom >= 10 else f"{verdict.headroom:.1f}"
        return f", and its tightest tensor could grow {times} times"
    return ""


def about_layers(scan: Findings) -> str:
    """Return the failures of the layers as a sentence, the gravest kind first."""
    count, missed = len(scan.layers), len(scan.unrecognised)
    failures = filter(None, (layer.report.gravest for layer in scan.layers))
    kinds = Counter((STAGES.index(failure.stage), str(failure)) for failure in failures)
    parts = [f"{story} in {kinds[stage, story]:,}" for stage, story in sorted(kinds)]
    if parts:
        parts[0] += f" of {plural(count, 'layer')}"
    elif count:
        parts = [f"no layer of {count:,} is broken in {wording.value_text(scan.precision)}"]
    else:
        parts = ["no normalization layer was recognised"]
    if missed:
        parts.append(f"{missed:,} candidate{'s were' if missed > 1 else ' was'} not checked")
    return "; ".join(parts)


def unchecked_parts(scan: Findings) -> list[str]:
    """Return a sentence on each part of the model that the scan does not cover."""
    missed = scan.unrecognised | scan.unseen
    return [f"Not checked: {name or 'the model itself'}: {why}." for name, why in missed.items()]


def not_checked(scan: Findings) -> list[str]:
    """Return sentences on all that the scan, or its fix, does not cover."""
    lines = unchecked_parts(scan)
    if scan.unguarded:
        names = listed([name or "the model itself" for name in scan.unguarded])
        lines.append(f"Judged step by step, but given no guard: {names}.")
    return [*lines, f"{scan.model} ran on {scan.inputs}. Other inputs were not checked."]


def text(scan: Findings) -> str:
    """Return the verdicts, their causes, the fix, the table of layers, and what was not checked."""
    leading = [about_verdict(scan, target) for target in scan.verdicts] or [headline(scan)]
    on_layers = wording.sentence(f"{setting_of(scan, 'strict')}, {about_layers(scan)}")
    blocks = [
        [MADE_UP.upper() if scan.is_made_up else "", *leading],
        *(_causes(scan, target, each) for target, each in scan.verdicts.items() if each.fails),
        about_fix(scan) if scan.fails else [],
        [on_layers if scan.verdicts and scan.layers else "", _effects(scan)],
        aligned([layer_table.HEADINGS, *layer_table.rows(scan)]) if scan.layers else [],
        not_checked(scan),
    ]
    return "\n\n".join("\n".join(filter(None, lines)) for lines in blocks if any(lines))


def _causes(scan: Findings, target: Target, verdict: Verdict) -> list[str]:
    loss = verdict.loss
    lost = _lost(scan, verdict)
    if verdict.tolerance < loss.effect < math.inf:
        lost += f", and may lose {loss_words.amount(verdict.tolerance, loss.metric)}"
    start = wording.sentence(f"{setting_of(scan, target)} {lost}")
    if not verdict.has_sought_causes:
        return [f"{start} No causes were sought; scan the model itself with these settings."]
    if not verdict.causes:
        return [f"{start} The loss cannot be traced to a few places."]
    causes = (f"  {cause_words.sentences(scan, each)}" for each in verdict.causes)
    return [f"{start} The causes:", *causes]


def _effects(scan: Findings) -> str:
    if scan.effect is None:
        return ""
    effect = number(scan.effect, 3)
    return f"The layers alone have the effect {effect}, which is {loss_words.METRICS[scan.metric]}."
