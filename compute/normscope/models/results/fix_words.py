"""Words for what a fix changes, what it was measured on, and what it does not cure."""

from normscope.formats.numerals import plural
from normscope.models.facts.fix import Fix
from normscope.models.facts.operations import Target
from normscope.models.results import cause_words, loss_words
from normscope.models.results.findings import Findings
from normscope.models.results.verdict import Verdict

_MOST_NAMED = 3
_OUTDATED = (
    "These figures are for the guard of an earlier normscope. The fix that is written now is "
    "unchecked until you scan the model again."
)


def setting_of(scan: Findings, target: Target) -> str:
    """Return words for where a model runs on a target, such as "with .half()"."""
    name = scan.precision.input
    if target == "strict":
        return f"on a device with only {name}"
    if scan.framework == "onnx":
        return f"once converted to {name} for a GPU"
    return "with .half()" if name == "fp16" else "with .bfloat16()"


def about_fix(scan: Findings) -> list[str]:
    """Return a few lines: what has no cure, what the fix changes, and what was measured of it."""
    if not (fix := scan.fix):
        return []
    verdicts = scan.verdicts.items()
    uncured = [_no_cure(scan, fix, target, each) for target, each in verdicts if not each.is_cured]
    if uncured and fix.is_reduced:
        uncured.append("A fuller fix was dropped, because it changed the output in fp32.")
    if not (changes := changes_of(fix)):
        return uncured or ["There is nothing for a fix to change."]
    sentences = []
    if cured := [_loss_when_fixed(scan, t, each) for t, each in verdicts if each.is_cured]:
        sentences.append(f"With subnormals flushed, the fixed model loses {' and '.join(cured)}.")
    if fix.fp32_effect is not None:
        sentences.append(
            f"In fp32 the fix costs {loss_words.amount(fix.fp32_effect, scan.metric)}."
        )
    sentences.append(_OUTDATED if fix.is_outdated else _tried_on(scan, fix))
    return [*uncured, f"The fix {changes}.{_cost(scan, fix)}", " ".join(sentences)]


def about_unchecked_fix(fix: Fix, unmended: list[str]) -> list[str]:
    left = [f"No guard mends {listed(unmended)}."] if unmended else []
    return [
        *left,
        f"The fix {changes_of(fix) or 'changes nothing'}.",
        "The fix is unchecked: no model ran with it.",
    ]


def about_checkpoint(scan: Findings, change: float, effect: float, suffices: bool) -> str:
    advice = "" if suffices else " Call apply or convert of the fix.py beside it."
    in_fp32 = loss_words.amount(change, scan.metric)
    narrow = f"{loss_words.amount(effect, scan.metric)} {setting_of(scan, 'mixed')}"
    lost = f"{in_fp32} in fp32 and {narrow}"
    return f"Read back without its fix.py, the checkpoint loses {lost}.{advice}"


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _cost(scan: Findings, fix: Fix) -> str:
    if not fix.operations or (before := fix.operations[0]) == (after := fix.operations[1]):
        return ""
    if scan.framework == "onnx":
        return f" The graph then has {plural(after, 'node')} in place of {before:,}."
    return f" A run then takes {plural(after, 'operation')} in place of {before:,}."


def _loss_when_fixed(scan: Findings, target: Target, verdict: Verdict) -> str:
    loss = verdict.loss_when_fixed
    assert loss is not None
    return f"{loss_words.amount(loss.effect, loss.metric)} {setting_of(scan, target)}"


def _tried_on(scan: Findings, fix: Fix) -> str:
    if fix.planned_on:
        planned = plural(fix.planned_on, "input")
        return f"The fix was planned on {planned}, and measured on all {scan.batches:,}."
    if fix.is_held_out:
        return f"The fix was planned without the last input, and measured on all {scan.batches:,}."
    if scan.batches > 1:
        return f"The fix was tried only on the {scan.batches:,} inputs that it was made from."
    return "The fix was tried only on the input that it was made from."


def _no_cure(scan: Findings, fix: Fix, target: Target, verdict: Verdict) -> str:
    start = f"No cure was found {setting_of(scan, target)}"
    loss = verdict.loss_when_fixed
    if verdict.uncured:
        cause = verdict.uncured[0]
        why = cause_words.clause(scan, cause)
        return f"{start}: {why}. The model's author could {cause_words.advice(cause)}."
    if loss and loss.excess(scan.tolerance) > 1:
        return f"{start}: even with the fix {loss_words.clause(loss, scan.tolerance)}."
    return f"{start}: it works only with {1 - fix.narrow_share:.0%} of its weights in fp32."


def changes_of(fix: Fix) -> str:
    wide = listed([name or "the whole model" for name in fix.wide])
    clamped = [*fix.clamped, *fix.clamped_in_code]
    guarded = [*fix.guards, *fix.guarded_calls]
    scaled = fix.scaled_first
    summing = {each.place for each in fix.sums}
    parts = {
        f"clamps {plural(len(clamped), 'constant')}": clamped,
        f"rescales {plural(len(fix.exponents), 'weight')} by powers of two": fix.exponents,
        f"guards {plural(len(guarded), 'norm')} against overflow": guarded,
        f"scales the queries first in {plural(len(scaled), 'attention')}": scaled,
        f"keeps the running sums short in {plural(len(summing), 'place')}": summing,
        f"keeps {wide} in fp32 when converting": fix.wide,
    }
    *others, last = [words for words, things in parts.items() if things] or [""]
    return f"{', '.join(others)} and {last}" if others else last
