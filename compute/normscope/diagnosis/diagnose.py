"""Where a normalization breaks, why, and what to change."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays.on_gpu import on_gpu_of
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

    A set is the values that share a mean, such as a row. A set is broken when an output is not
    finite, or is further from the float64 result than both 1% of the set's peak and 4 steps of the
    output format, or a third of the peak if that is less.

    Args:
        x: The tensor.
        settings: The normalization and its formats.
        weight, bias, mean, var, labels, backend: As in `normalize`.
        widen: Whether the fix may change formats. Turn it off for hardware that has no wider one.

    Returns:
        A report with the number of `broken` sets, the `first_failure` and the cheapest `fix`.

    Raises:
        InputError: An array is empty, not real, or does not fit the tensor.
        SettingsError: A setting does not fit the tensor, or the back end cannot run here.

    Example:
        >>> print(ns.diagnose([-300.0, 300.0], ns.Normalization(precision="fp16")))
        square overflows fp16 in 1 of 1 set
    """
    with on_gpu_of(x):
        problem = Problem.of(
            x, settings, weight=weight, bias=bias, mean=mean, var=var, labels=labels
        )
        return diagnose_problem(problem, backend, widen)


def diagnose_problem(problem: Problem, backend: str, widen: bool = True) -> Report:
    """Do what `diagnose` does, for arguments that are already checked."""
    return examine(*compared(problem, backend), widen)


def compared(problem: Problem, backend: str) -> tuple[Trials, Array, Accuracy]:
    """Return a problem with its reference, its output, and the accuracy of that output."""
    output = solve_on(backend, problem).output
    whole = Trials(problem.on_host())
    return whole, output, whole.reference.compare(output, problem.formats.output)


def examine(whole: Trials, output: Array, accuracy: Accuracy, widen: bool = True) -> Report:
    """Return the report on an output that has already been held against its reference."""
    report, alone = without_fix(whole, output, accuracy)
    return with_fix(report, [whole], accuracy, widen, alone) if alone else report


@np.errstate(all="ignore")
def without_fix(whole: Trials, output: Array, accuracy: Accuracy) -> tuple[Report, Trials | None]:
    """Return a report without the fix and its script, and the first broken set if there is one."""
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
        return report, None
    failures = Failures(whole, accuracy)
    number = int(np.argmax(accuracy.broken))
    alone = whole.only(number)
    first = failures.of_set(number, alone)
    return replace(report, first_failure=first, gravest=failures.gravest(first)), alone


@np.errstate(all="ignore")
def with_fix(
    report: Report,
    wholes: Sequence[Trials],
    accuracy: Accuracy,
    widen: bool,
    alone: Trials | None = None,
) -> Report:
    """Return the report of a failure, with one kind of fix for all these tensors, and its script.

    `accuracy` is that of the first tensor, and `alone` its first broken set.
    """
    assert report.first_failure is not None
    alone = alone or wholes[0].only(int(np.argmax(accuracy.broken)))
    fix = obstacle = None
    if not widen and overflows_before(report, wholes[0].problem):
        obstacle = "the overflow lies before the layer, so nothing in it can mend that"
    elif not accuracy.non_finite.any():
        fix = (cheapest_fix if widen else fix_in_place)(wholes, alone)
    script = reproducer(alone, report.first_failure, fix)
    return replace(report, fix=fix, obstacle=obstacle, reproducer=script)


def overflows_before(report: Report, problem: Problem) -> bool:
    """Return whether the input does not fit its format as it arrives."""
    failure = report.gravest and (report.gravest.stage, report.gravest.cause)
    return failure == ("input", "overflow") and problem.prescale >= 0
