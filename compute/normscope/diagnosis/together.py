"""One diagnosis for several tensors under the same settings, such as the calls of one layer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from normscope.diagnosis.accuracy import Accuracy
from normscope.diagnosis.diagnose import compared, with_fix, without_fix
from normscope.diagnosis.report import Failure, Report
from normscope.diagnosis.trials import Trials
from normscope.normalization.precision import STAGES
from normscope.normalization.problem import Problem


class _Examined(NamedTuple):
    whole: Trials
    accuracy: Accuracy
    report: Report
    first_broken: Trials | None


def diagnose_together(problems: Sequence[Problem], widen: bool) -> Report:
    """Return one report on several problems, whose fix mends them all.

    Each index is into the tensor in which it was found.
    """
    parts = _broken_first(problems)
    report = _merged([part.report for part in parts])
    first = parts[0]
    if not report.broken:
        return report
    wholes = [part.whole for part in parts]
    report = with_fix(report, wholes, first.accuracy, widen, first.first_broken)
    own = problems[0].settings
    return replace(report, fix=report.fix and replace(report.fix, axes=own.axes))


def examine_together(problems: Sequence[Problem]) -> Report:
    """Return one report on several problems, without the search for a fix."""
    return _merged([part.report for part in _broken_first(problems)])


def _broken_first(problems: Sequence[Problem]) -> list[_Examined]:
    def examined(problem: Problem) -> _Examined:
        whole, output, accuracy = compared(problem, "auto")
        return _Examined(whole, accuracy, *without_fix(whole, output, accuracy))

    return sorted(map(examined, problems), key=lambda part: not part.report.broken)


def _merged(reports: Sequence[Report]) -> Report:
    first = reports[0]
    failures = (each.gravest for each in reports if each.gravest)
    gravest = min(failures, key=lambda failure: STAGES.index(failure.stage), default=None)
    if gravest and first.first_failure and gravest.stage == first.first_failure.stage:
        gravest = first.first_failure
    return replace(
        first,
        broken=sum(each.broken for each in reports),
        sets=sum(each.sets for each in reports),
        input_error=max(each.input_error for each in reports),
        arithmetic_error=max(each.arithmetic_error for each in reports),
        eps_effect=max(each.eps_effect for each in reports),
        headroom={stage: min(each.headroom[stage] for each in reports) for stage in first.headroom},
        first_failure=first.first_failure and _counted_in(reports, first.first_failure),
        gravest=gravest and _counted_in(reports, gravest),
    )


def _counted_in(reports: Sequence[Report], failure: Failure) -> Failure:
    named = ({each.first_failure, each.gravest} for each in reports)
    alike = (each for both in named for each in both if each and each.stage == failure.stage)
    return replace(failure, count=sum(each.count for each in alike))
