"""A scan in words, the same in print, in the window and in JSON."""

import math
from collections import Counter

from normscope.diagnosis import wording
from normscope.formats import FLOATING
from normscope.formats.numerals import aligned, number, plural
from normscope.models.facts.fix import Fix
from normscope.models.facts.operations import Target
from normscope.models.facts.verdict import Cause, Verdict
from normscope.models.results import layer_table
from normscope.models.results.findings import Findings
from normscope.normalization.precision import STAGES

MADE_UP = "The inputs are made up. Failures depend on the data, so give real ones."
METRICS = {
    "kl": "the KL divergence of the logits, in nats",
    "rms": "the RMS change of the output, as a share of its RMS",
}
_MOST_NAMED = 3


def headline(scan: Findings) -> str:
    """Return a sentence for each target or, without verdicts, for the layers alone."""
    if scan.verdicts:
        return " ".join(about_verdict(scan, target) for target in scan.verdicts)
    return f"{wording.sentence(about_layers(scan))} {only_layers(scan)}"


def only_layers(scan: Findings) -> str:
    return f"Only the normalization layers were checked: {scan.why_no_verdict}."


def setting_of(scan: Findings, target: Target) -> str:
    """Return words for where a model runs on a target, such as "with .half()"."""
    name = scan.precision.input
    if target == "strict":
        return f"on a device with only {name}"
    if scan.framework == "onnx":
        return f"converted to {name}"
    return "with .half()" if name == "fp16" else "with .bfloat16()"


def about_verdict(scan: Findings, target: Target) -> str:
    verdict = scan.verdicts[target]
    where = setting_of(scan, target)
    start = f"{where[0].upper()}{where[1:]} this model"
    if not verdict.fails:
        room = f", and its tightest tensor could grow {number(verdict.headroom, 2)} times"
        inputs = "made-up inputs" if scan.is_made_up else "these inputs"
        lost = f"it loses {loss(scan, verdict.effect)}"
        return f"{start} works on {inputs}: {lost}{room if verdict.headroom < 1e3 else ''}."
    reasons = [verdict.breakdown, *(about_cause(scan, cause) for cause in verdict.causes[:1])]
    why = "; ".join(filter(None, reasons)) or f"it loses {loss(scan, verdict.effect)}"
    return f"{start} fails: {why}."


def about_cause(scan: Findings, cause: Cause) -> str:
    """Return words for where a cause lies, and why it fails."""
    name, narrow = scan.precision.input, FLOATING[scan.precision.input]
    place = cause.name or "the model's own code"
    ends = f"{name} ends at {_size(narrow.largest, 5)}"
    layers = (each for each in scan.layers if each.name == cause.name and cause.operation == "norm")
    if failure := next((layer.report.gravest for layer in layers), None):
        if cause.kind == "overflow" and failure.stage in ("square", "variance"):
            return f"the squares in the norm {place} add up to {_size(cause.peak)}, and {ends}"
        return f"in the norm {place}, {failure}"
    match cause.kind:
        case "overflow":
            return f"{cause.what} in {place} reach {_size(cause.peak)}, and {ends}"
        case "constant":
            return f"a constant in {place} has the size {_size(cause.peak)}, and {ends}"
        case "underflow":
            least = number(narrow.smallest_normal, 2)
            return f"{cause.what} in {place} are too small: {name} loses digits below {least}"
        case "rounding":
            step = number(float(narrow.step(cause.peak)), 2)
            sizes = f"values up to {_size(cause.peak)}, where {name} has steps of {step}"
            return f"{cause.operation} in {place} magnifies the rounding of {sizes}"


def cause_sentences(scan: Findings, cause: Cause) -> str:
    """Return a cause as a sentence, and a second if other places fail alike."""
    alike = f" This also happens in {plural(cause.alike, 'more place')}." if cause.alike else ""
    return wording.sentence(about_cause(scan, cause)) + alike


def loss(scan: Findings, effect: float) -> str:
    """Return an effect with its unit, to follow "loses"."""
    if math.isinf(effect):
        return "its whole output"
    if scan.metric == "kl":
        return f"{number(effect, 2)} nats"
    return f"{100 * effect:,.2g}% RMS" if effect < 0.995 else f"{100 * effect:,.0f}% RMS"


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


def about_fix(scan: Findings) -> list[str]:
    """Return sentences on what has no cure, what the fix changes, and what it was measured on."""
    if not (fix := scan.fix):
        return []
    uncured = [_no_cure(scan, t, each) for t, each in scan.verdicts.items() if not each.is_cured]
    effects = (
        f"{loss(scan, each.effect_when_fixed or 0)} {setting_of(scan, target)}"
        for target, each in scan.verdicts.items()
    )
    tried = (
        "The fix was planned without the last batch, and measured on that."
        if fix.is_held_out
        else "The fix was tried only on the input that it was made from."
    )
    if not (changes := _changes(fix)):
        return uncured or ["There is nothing for a fix to change."]
    in_fp32 = f"In fp32 the fix costs {loss(scan, fix.fp32_effect or 0)}."
    measured = f"With subnormals flushed, the fixed model loses {' and '.join(effects)}."
    return [*uncured, f"The fix {changes}.", measured, in_fp32, tried]


def about_unchecked_fix(fix: Fix, unmended: list[str]) -> list[str]:
    left = [f"No guard mends {_listed(unmended)}."] if unmended else []
    return [
        *left,
        f"The fix {_changes(fix) or 'changes nothing'}.",
        "The fix is unchecked: no model ran with it.",
    ]


def about_checkpoint(scan: Findings, change: float, effect: float, suffices: bool) -> str:
    advice = "" if suffices else " Call apply or convert of the fix.py beside it."
    lost = f"{loss(scan, change)} in fp32 and {loss(scan, effect)} {setting_of(scan, 'mixed')}"
    return f"Read back without its fix.py, the checkpoint loses {lost}.{advice}"


def not_checked(scan: Findings) -> list[str]:
    """Return sentences on all that the scan does not cover."""
    missed = scan.unrecognised | scan.unseen
    lines = [f"Not checked: {name or 'the model itself'}: {why}." for name, why in missed.items()]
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
    lost = f"it loses {loss(scan, verdict.effect)}, and may lose {loss(scan, verdict.tolerance)}"
    start = wording.sentence(f"{setting_of(scan, target)} {lost}")
    if not verdict.causes:
        return [f"{start} The loss cannot be traced to a few places."]
    causes = (f"  {cause_sentences(scan, each)}" for each in verdict.causes)
    return [f"{start} The causes:", *causes]


def _effects(scan: Findings) -> str:
    if scan.effect is None:
        return ""
    effect = number(scan.effect, 3)
    return f"The layers alone have the effect {effect}, which is {METRICS[scan.metric]}."


def _no_cure(scan: Findings, target: Target, verdict: Verdict) -> str:
    start = f"No cure was found {setting_of(scan, target).replace('converted', 'once converted')}"
    if not verdict.uncured:
        return f"{start}."
    cause = verdict.uncured[0]
    if cause.what == "the attention scores":
        advice = "scale the queries before the product, or normalize queries and keys"
    elif cause.what == "the angles":
        advice = "look the results up in a table that is computed in fp32"
    elif cause.kind == "rounding":
        advice = "keep these values small"
    else:
        advice = "bring these values into range before this operation"
    return f"{start}: {about_cause(scan, cause)}. The model's author could {advice}."


def _changes(fix: Fix) -> str:
    wide = _listed([name or "the whole model" for name in fix.wide])
    clamped = fix.clamped + fix.clamped_in_code
    parts = {
        f"clamps {plural(len(clamped), 'constant')}": clamped,
        f"rescales {plural(len(fix.exponents), 'weight')} by powers of two": fix.exponents,
        f"guards {plural(len(fix.guards), 'norm')} against overflow": fix.guards,
        f"keeps {wide} in fp32 when converting": fix.wide,
    }
    *others, last = [words for words, things in parts.items() if things] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _size(value: float, digits: int = 3) -> str:
    """Return a magnitude in a few digits, written out while that is short: 90,000 or 3.4e38."""
    return f"{float(f'{value:.{digits}g}'):,.0f}" if 1e3 <= value < 1e7 else number(value, digits)
