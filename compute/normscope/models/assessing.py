"""The steps of an assessment: the verdicts, their causes, and the fix, each from what is known."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from normscope.models.facts.assessment import Assessment, TargetAssessment
from normscope.models.facts.losses import decisive
from normscope.models.facts.operations import TARGETS, Target
from normscope.models.fixing.checking import CheckedFix, checked_fix
from normscope.models.judging.causes import causes_of
from normscope.models.judging.headroom import headroom
from normscope.models.judging.judge import Judge


class AssessmentStep(NamedTuple):
    """A piece of work: words for it, and the function that returns the assessment after it."""

    words: str
    take: Callable[[Judge], Assessment]


def next_step(
    known: Assessment, plans_fix: bool, only: Target | None = None
) -> AssessmentStep | None:
    """Return what an assessment lacks most; None if it is whole, or lacks only an unwanted fix.

    If `only` one target is of interest and the model works there, nothing more is needed.
    """
    if only and only in known.targets and not known.targets[only].is_failure:
        return None
    for target in (only, *TARGETS) if only else TARGETS:
        if target not in known.targets:
            return AssessmentStep("Running the model narrow", partial(measured, known, target))
    for target, found in known.targets.items():
        if found.is_failure and found.causes is None:
            return AssessmentStep("Finding the causes", partial(_explained, known, target))
    if known.fix is None and plans_fix:
        return AssessmentStep("Planning and checking a fix", partial(_fixed, known))
    return None


def measured(known: Assessment, target: Target, judge: Judge) -> Assessment:
    """Return an assessment with the verdict on a target."""
    room = headroom(judge, target)
    comparison = judge.comparison(target)
    worst = comparison.choices.worst
    found = TargetAssessment(
        losses=decisive(comparison.losses),
        choices=replace(comparison.choices, worst=worst and judge.run.network.with_words(worst)),
        failed_batches=judge.failed_batches(target),
        is_failure=judge.fails(target),
        headroom=room.times,
        tightest=room.place,
    )
    return replace(
        known.with_target(target, found),
        operations=list(judge.peaks.values()),
        unseen={**judge.trace.unseen, **judge.run.uncompared},
        hidden=_hidden(judge),
        has_narrow_sums=True,
    )


def _hidden(judge: Judge) -> dict[str, str]:
    """Return the operators, by place, whose steps are neither seen nor emulated as a layer's."""
    outside_layers = (each for each in judge.trace.operations if each.layer is None)
    return {each.place: each.name for each in outside_layers if each.is_hidden} | {
        **judge.run.hidden
    }


def _explained(known: Assessment, target: Target, judge: Judge) -> Assessment:
    found = replace(known.targets[target], causes=causes_of(judge, target))
    return known.with_target(target, found)


def _fixed(known: Assessment, judge: Judge) -> Assessment:
    return with_fix(known, checked_fix(judge, known.causes))


def with_fix(known: Assessment, checked: CheckedFix) -> Assessment:
    fix, losses, uncured = checked
    targets = {
        target: replace(found, losses_when_fixed=losses[target], uncured=uncured[target])
        for target, found in known.targets.items()
    }
    return replace(known, targets=targets, fix=fix)
