"""Where a normalization breaks, why, and what to change."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from normscope.backends import cpu_backend
from normscope.backends.protocol import Transform
from normscope.diagnosis.accuracy import Accuracy, Reference
from normscope.diagnosis.causes import stage_and_cause
from normscope.diagnosis.fix import cheapest_fix
from normscope.diagnosis.reproducer import reproducer
from normscope.diagnosis.trials import Trials
from normscope.formats import Array
from normscope.normalization.problem import Problem
from normscope.normalization.run import solve_on
from normscope.normalization.sets import AxisSets
from normscope.normalization.settings import STAGES, Normalization

_STORIES = {
    "overflow": "{stage} overflows {format}",
    "underflow": "{stage} underflows {format}",
    "input_rounding": "rounding the input to {format} loses its spread",
    "cancellation": "one-pass variance cancels ({stage} in {format})",
    "stagnation": "{stage} stagnates in {format}",
    "rounding": "{stage} is too coarse in {format}",
    "zero_variance": "the divisor is zero",
    "non_finite": "the data holds NaN or infinity",
}


@dataclass(frozen=True)
class Failure:
    """What went wrong in the first broken set.

    Attributes:
        stage: input, sum, square, variance, scale or output.
        cause: overflow, underflow, input_rounding, cancellation, stagnation, rounding,
            zero_variance or non_finite.
        format: The number format of that stage.
        index: The set's first wrong output, as an index into the tensor.
        count: How many sets break at this stage.
    """

    stage: str
    cause: str
    format: str
    index: tuple[int, ...]
    count: int

    def __str__(self) -> str:
        return _STORIES[self.cause].format(stage=self.stage, format=self.format)


@dataclass(frozen=True, kw_only=True)
class Report:
    """The result of `diagnose`. The three errors are the largest over all finite sets.

    Attributes:
        first_failure: None if no set is broken.
        fix: The cheapest settings under which no set is broken; None if none is, or none exist.
        broken: How many sets are broken.
        sets: How many there are.
        worst_index: The output that is furthest beyond its limit, or nearest to it.
        input_error: What rounding the input alone does to the output.
        arithmetic_error: What the other five stages add to that.
        eps_effect: How far epsilon moves the exact output. It is intended, so it raises no alarm.
        headroom: For each stage in use, how many times larger its values could be and still fit.
        reproducer: A short script that shows the first failure, or None.
    """

    first_failure: Failure | None = None
    fix: Normalization | None = None
    broken: int
    sets: int
    worst_index: tuple[int, ...]
    input_error: float
    arithmetic_error: float
    eps_effect: float
    headroom: dict[str, float]
    reproducer: str | None = None

    def __str__(self) -> str:
        of_sets = f"of {self.sets:,} set{'s' * (self.sets > 1)}"
        if failure := self.first_failure:
            others = self.broken - failure.count
            return f"{failure} in {failure.count:,} {of_sets}" + (
                f"; {others:,} more at other stages" if others else ""
            )
        stage = min(self.headroom, key=self.headroom.__getitem__)
        room = self.headroom[stage]
        tightest = f"; the least headroom is {room:,.3g} times, in {stage}"
        return "no set is broken" + (tightest if 1 <= room < 1e3 else "")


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
) -> Report:
    """Find the stage at which `normalize` first fails on this data, its cause, and a fix.

    The arguments are those of `normalize`. A set is broken when an output is not finite, or is
    further from the float64 result than both 1% of the set's peak and 4 steps of the output format.
    """
    settings = Normalization() if settings is None else settings
    problem = Problem.of(x, settings, weight=weight, bias=bias, mean=mean, var=var, labels=labels)
    return diagnose_problem(problem, backend)


def diagnose_problem(problem: Problem, backend: str) -> Report:
    """`diagnose`, for arguments that are already checked."""
    output, whole = solve_on(backend, problem).output, Trials(problem.on_host())
    return examine(whole, output, whole.reference.compare(output, problem.formats.output))


@np.errstate(all="ignore")
def examine(whole: Trials, output: Array, accuracy: Accuracy) -> Report:
    """`diagnose`, for an output that has already been held against its reference."""
    input_error, arithmetic_error = _split_error(whole, output, accuracy)
    worst_set = int(np.argmax(np.nan_to_num(accuracy.worst / accuracy.limit, nan=np.inf)))
    report = Report(
        broken=int(accuracy.broken.sum()),
        sets=accuracy.broken.size,
        worst_index=_index(whole, worst_set, int(np.argmax(_misses(whole, accuracy, worst_set)))),
        input_error=input_error,
        arithmetic_error=arithmetic_error,
        eps_effect=_eps_effect(whole.reference),
        headroom=_headroom(whole, accuracy),
    )
    if not report.broken:
        return report
    number = int(np.argmax(accuracy.broken))
    alone = whole.only(number)
    stage, cause = stage_and_cause(alone)
    term = int(np.argmax(_misses(whole, accuracy, number) > accuracy.limit.flat[number]))
    failure = Failure(
        stage,
        cause,
        getattr(whole.problem.formats, stage).name,
        _index(whole, number, term),
        _count_alike(whole, accuracy, stage, cause),
    )
    fix = None if accuracy.non_finite.any() else cheapest_fix(whole, alone)
    script = reproducer(alone, (stage, cause), str(failure), fix)
    return replace(report, first_failure=failure, fix=fix, reproducer=script)


def _misses(whole: Trials, accuracy: Accuracy, number: int) -> Array:
    """The size of each error in one set; infinite where it is not finite."""
    sets = whole.problem.sets
    errors = accuracy.error.reshape(sets.split_shape)[sets.members(number)]
    return np.where(np.isnan(errors), np.inf, np.abs(errors)).ravel()


def _index(whole: Trials, number: int, term: int) -> tuple[int, ...]:
    sets = whole.problem.sets
    return tuple(map(int, np.unravel_index(sets.position(number, term), sets.tensor_shape)))


def _count_alike(whole: Trials, accuracy: Accuracy, stage: str, cause: str) -> int:
    if cause == "non_finite":
        return int(accuracy.non_finite.sum())
    suspects = np.flatnonzero(accuracy.broken & ~accuracy.non_finite)
    if suspects.size <= 1:
        return 1
    if isinstance(whole.problem.sets, AxisSets) and 2 * suspects.size < accuracy.broken.size:
        whole, suspects = whole.only(suspects), np.arange(suspects.size)
    kept = 0 if cause == "zero_variance" else STAGES.index(stage) + 1
    alike = whole.judge(*whole.keeping(kept)).broken.flat[suspects]
    if kept > 1:
        alike &= ~whole.judge(*whole.keeping(kept - 1)).broken.flat[suspects]
    return max(1, int(alike.sum()))


def _largest(per_set: Array, accuracy: Accuracy) -> float:
    finite = ~accuracy.non_finite
    return float(np.broadcast_to(per_set, finite.shape).max(where=finite, initial=0.0))


def _split_error(whole: Trials, output: Array, accuracy: Accuracy) -> tuple[float, float]:
    problem = whole.problem
    stored = problem.formats.input
    only_rounding = Transform(replace(problem.formats, scale=stored, output=stored))
    rounded = cpu_backend().transform(problem.values, only_rounding)
    if np.array_equal(rounded, problem.values):
        return 0.0, _largest(accuracy.worst, accuracy)
    from_rounded = Reference(replace(problem, values=rounded))
    return (
        _largest(whole.reference.distance(from_rounded.output()).worst, accuracy),
        _largest(from_rounded.distance(output).worst, accuracy),
    )


def _eps_effect(reference: Reference) -> float:
    problem = reference.problem
    without = Reference(
        problem.with_settings(replace(problem.settings, eps=0.0)), reference.moments
    )
    difference = reference.distance(without.output())
    return _largest(difference.worst, difference)


def _headroom(whole: Trials, accuracy: Accuracy) -> dict[str, float]:
    formats = whole.problem.formats
    needs = {stage: _largest(need, accuracy) for stage, need in _needs(whole, accuracy).items()}
    return {
        stage: getattr(formats, stage).largest / need if need else math.inf
        for stage, need in needs.items()
    }


def _needs(whole: Trials, accuracy: Accuracy) -> dict[str, Array]:
    """For each stage in use, the largest magnitude that it must hold, from exact values."""
    settings, sets, reference = whole.problem.settings, whole.problem.sets, whole.reference
    m, v, values = reference.moments.mean, reference.moments.variance, reference.pipeline.values
    # One pass finds both: with the output bounded to zero, the error is the value itself.
    centre, lookup = reference.steps.centre, reference.steps.lookup
    centred = Transform(reference.problem.formats, centre, lower=0.0, upper=0.0, lookup=lookup)
    _, d, x = cpu_backend().compare(values, values, centred, sets.shape, sets.lookup)
    needs = {"input": x}
    if m is not None and whole.problem.operator.has_sums:
        if whole.problem.operator.has_mean:
            welford = settings.variance == "welford" and v is not None
            needs["sum"] = np.abs(m) * (1 if welford else sets.sizes)
        if v is not None:
            one_pass = settings.variance == "one_pass"
            needs["square"] = (x if one_pass else d) ** 2
            needs["variance"] = sets.sizes * (v + one_pass * m**2)
    return needs | {"scale": np.maximum(d, accuracy.peak), "output": accuracy.peak}
