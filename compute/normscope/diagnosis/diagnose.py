"""Where a normalization breaks, why, and what to change."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from normscope.diagnosis import margins
from normscope.diagnosis.accuracy import Accuracy
from normscope.diagnosis.failures import Failures, worst_index
from normscope.diagnosis.fix import cheapest_fix
from normscope.diagnosis.fix_in_place import fix_in_place
from normscope.diagnosis.report import Report
from normscope.diagnosis.reproducer import reproducer
from normscope.diagnosis.trials import Trials
from normscope.formats import Array
from normscope.normalization.problem import Problem
from normscope.normalization.run import solve_on
from normscope.normalization.settings import Normalization


def diagnose(
    x: ArrayLike,
    settings: Normalization | None = None,
    *,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    mean: ArrayLike | None = None,
    var: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    backend: str = "auto",
    widen: bool = True,
) -> Report:
    """Find the stage at which `normalize` first fails on this data, its cause, and a fix.

    The arguments are those of `normalize`. A set is broken when an output is not finite, or is
    further from the float64 result than both 1% of the set's peak and 4 steps of the output
    format, or a third of the peak if that is less. Without `widen`, the fix changes no format.
    """
    settings = Normalization() if settings is None else settings
    problem = Problem.of(x, settings, weight=weight, bias=bias, mean=mean, var=var, labels=labels)
    return diagnose_problem(problem, backend, widen)


def diagnose_problem(problem: Problem, backend: str, widen: bool = True) -> Report:
    """`diagnose`, for arguments that are already checked."""
    output, whole = solve_on(backend, problem).output, Trials(problem.on_host())
    return examine(whole, output, whole.reference.compare(output, problem.formats.output), widen)


@np.errstate(all="ignore")
def examine(whole: Trials, output: Array, accuracy: Accuracy, widen: bool = True) -> Report:
    """`diagnose`, for an output that has already been held against its reference."""
    input_error, arithmetic_error = margins.split_error(whole, output, accuracy)
    report = Report(
        broken=int(accuracy.broken.sum()),
        sets=accuracy.broken.size,
        worst_index=worst_index(whole, accuracy),
        input_error=input_error,
        arithmetic_error=arithmetic_error,
        eps_effect=margins.eps_effect(whole.reference),
        headroom=margins.headroom(whole, accuracy),
    )
    if not report.broken:
        return report
    failures, number = Failures(whole, accuracy), int(np.argmax(accuracy.broken))
    alone = whole.only(number)
    first = failures.of_set(number, alone)
    report = replace(report, first_failure=first, gravest=failures.gravest(first))
    return with_fix(report, whole, accuracy, widen, alone)


@np.errstate(all="ignore")
def with_fix(
    report: Report, whole: Trials, accuracy: Accuracy, widen: bool, alone: Trials | None = None
) -> Report:
    """A report of a failure, with one kind of fix and its script. `alone` is the first set."""
    first, gravest = report.first_failure, report.gravest
    assert first is not None
    assert gravest is not None
    alone = alone or whole.only(int(np.argmax(accuracy.broken)))
    fix = obstacle = None
    if (
        not widen
        and (gravest.stage, gravest.cause) == ("input", "overflow")
        and whole.problem.prescale >= 0
    ):
        obstacle = "the overflow lies before the layer, so nothing in it can mend that"
    elif not accuracy.non_finite.any():
        fix = (cheapest_fix if widen else fix_in_place)(whole, alone)
    return replace(report, fix=fix, obstacle=obstacle, reproducer=reproducer(alone, first, fix))
