"""A verdict, or what the fix achieves, as one word with a short reason."""

from typing import Literal, NamedTuple

from normscope.formats.prose import sentence
from normscope.models.facts.operations import Target
from normscope.models.results import fix_words, loss_words, summary
from normscope.models.results.findings import Findings


class OutcomeWords(NamedTuple):
    """`where` heads the word, and `more` has all else that there is to say."""

    where: str
    word: str
    tone: Literal["good", "bad", "doubt", "info"]
    why: str
    more: str


def outcome_on(scan: Findings, target: Target) -> OutcomeWords:
    """Return a target's verdict. Only a scan that checked everything on real inputs says Works."""
    verdict = scan.verdicts[target]
    where = f"For inference {fix_words.setting_of(scan, target)}"
    lost = sentence(summary.what_is_lost(scan, verdict))
    more = " ".join([summary.about_verdict(scan, target), *summary.about_the_worst(scan, verdict)])
    if verdict.fails:
        return OutcomeWords(where, f"Fails{summary.how_often(scan, verdict)}", "bad", lost, more)
    if scan.unchecked_on(target):
        return OutcomeWords(where, "Cannot tell", "info", f"A part went unchecked. {lost}", more)
    if scan.is_made_up:
        return OutcomeWords(where, "Cannot tell", "info", f"The inputs are made up. {lost}", more)
    if target == "strict" and (broken := sum(each.report.broken > 0 for each in scan.layers)):
        why = f"The output holds. {summary.doubt(scan, verdict, broken)}"
        return OutcomeWords(where, "At risk", "doubt", why, more)
    if verdict.headroom < 1:
        return OutcomeWords(
            where, "At risk", "doubt", f"The output holds.{summary.about_room(verdict)}", more
        )
    return OutcomeWords(where, "Works", "good", lost, more)


def outcome_of_fix(scan: Findings) -> OutcomeWords | None:
    """Return what the fix achieves; None if none is needed, or none has been measured yet."""
    if not (scan.fix and scan.fails and scan.verdicts):
        return None
    where = "With the fix"
    lines = fix_words.about_fix(scan)
    more = " ".join(lines)
    if not all(each.is_cured for each in scan.verdicts.values()):
        is_some_cured = any(each.fails and each.is_cured for each in scan.verdicts.values())
        if is_some_cured:
            return OutcomeWords(where, "Partly fixed", "doubt", lines[0], more)
        return OutcomeWords(where, "No cure", "bad", lines[0], more)
    if not scan.fix.is_checked:
        return OutcomeWords(where, "Cannot tell", "info", "Scan the model again to check it.", more)
    losses = (each.loss_when_fixed for each in scan.verdicts.values() if each.loss_when_fixed)
    worst = max(losses, key=lambda loss: loss.excess(scan.tolerance))
    lost = loss_words.amount(worst.effect, worst.metric)
    changes = fix_words.changes_of(scan.fix) or "changes nothing"
    return OutcomeWords(
        where, "Fixed", "good", f"The fix {changes}, and loses {lost} at worst.", more
    )
