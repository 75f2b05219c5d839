"""One set's way through the stages, each beside its exact value."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from normscope.diagnosis.accuracy import Reference
from normscope.diagnosis.causes import stage_and_cause
from normscope.diagnosis.margins import headroom
from normscope.diagnosis.trials import Trials
from normscope.formats import Array, Format
from normscope.kernels import cpu_backend, round_values
from normscope.normalization.kernel_options import summation_of
from normscope.normalization.pipeline import Moments, Pipeline
from normscope.normalization.problem import Problem

_TOTALS = "sum", "variance"
"""The stages that hold a total, which may overflow before the division makes it small."""
_MOST_POINTS = 64
_MOST_TERMS = 1 << 24
"""Each point of the running sum is summed afresh, so long sets get fewer points."""


@dataclass(frozen=True)
class StageValue:
    """The most telling number of one stage, and the largest that it has to hold."""

    stage: str
    meaning: str
    value: float
    exact: float
    format: Format
    need: float


@dataclass(frozen=True, eq=False)
class RunningSum:
    """The running total of the first `terms` values, or of their squares, in a format."""

    meaning: str
    terms: Array
    value: Array
    exact: Array
    format: Format


@dataclass(frozen=True, eq=False)
class Trace:
    """The stages in use for one set; `failure` is its stage and cause if it is broken."""

    number: int
    size: int
    stages: tuple[StageValue, ...]
    running_sum: RunningSum | None
    failure: tuple[str, str] | None


@np.errstate(all="ignore")
def trace(whole: Trials, number: int) -> Trace:
    """Follow one set. Input and output are of its worst value; if it overflows, of its largest."""
    alone = whole.only(number)
    problem = alone.problem
    exact = alone.reference
    real = Pipeline(problem, cpu_backend())
    moments = real.moments()
    output = real.finish(moments).output
    scales = problem.kept_scales.get("output")
    accuracy = exact.compare(output, problem.formats.output, scales=scales)
    failure = stage_and_cause(alone) if accuracy.broken.any() else None
    overflows = failure is not None and failure[1] == "overflow" and failure[0] != "output"
    term = int(np.argmax(np.abs(problem.values if overflows else accuracy.error)))
    if failure and failure[1] == "cancellation":  # The mean's error shows only in the difference.
        failure = "variance", failure[1]
    ours = _numbers(alone, real, moments, term, output[term])
    ideal, ideal_moments = _prescaled_like(problem, exact)
    right = _numbers(alone, ideal, ideal_moments, term, exact.at(np.array([term]))[0])
    rooms = headroom(alone, accuracy)
    stages = []
    for stage, (meaning, value) in ours.items():
        form = getattr(problem.formats, stage)
        ideal_value = right[stage][1]
        need = form.largest / rooms[stage] if rooms.get(stage) else abs(ideal_value)
        if stage in _TOTALS and need > form.largest >= abs(ideal_value):
            stages.append(StageValue(stage, "total", float(form.round(need)), need, form, need))
        else:
            said = "largest" if overflows and stage in ("input", "output") else meaning
            stages.append(StageValue(stage, said, value, ideal_value, form, need))
    squares = not problem.operator.has_mean or (failure or "-")[0] in ("square", "variance")
    both = (real, moments), (ideal, ideal_moments)
    running_sum = _running_sum(alone, both, squares) if problem.operator.has_sums else None
    return Trace(number, problem.values.size, tuple(stages), running_sum, failure)


def _prescaled_like(problem: Problem, exact: Reference) -> tuple[Pipeline, Moments]:
    """Return an exact pipeline and its moments, with the problem's prescale."""
    if not problem.prescale:
        return exact.pipeline, exact.moments
    settings = replace(exact.problem.settings, prescale=problem.prescale)
    pipeline = Pipeline(exact.problem.with_settings(settings), cpu_backend())
    return pipeline, pipeline.moments()


def _centre(alone: Trials, moments: Moments) -> Array | None:
    """Return what the chosen algorithm subtracts before it squares."""
    return None if alone.problem.settings.variance == "one_pass" else moments.mean


def _numbers(
    alone: Trials, pipeline: Pipeline, moments: Moments, term: int, output: float
) -> dict[str, tuple[str, float]]:
    def at(values: Array) -> float:
        return float(values.flat[term if values.size > 1 else 0])

    operator = pipeline.problem.operator
    formats = pipeline.formats
    x = round_values(pipeline.values, formats.input)
    steps = pipeline.transform(moments)
    numbers = {"input": ("worst", at(x))}
    if moments.mean is not None and operator.centre:
        numbers["sum"] = operator.centre, at(moments.mean)
    if moments.variance is not None and operator.spread:
        if operator.has_own_squares:
            centre = _centre(alone, moments)
            furthest = formats.square.round(np.abs(x if centre is None else x - centre).max())
            numbers["square"] = "largest", at(formats.square.round(furthest * furthest))
        numbers["variance"] = operator.spread.name, at(moments.variance)
    if steps.factor is not None:
        numbers["scale"] = "divisor" if steps.divides else "factor", at(steps.factor)
    elif steps.centre is not None:
        numbers["scale"] = "centre", at(steps.centre)
    return numbers | {"output": ("worst", float(output))}


def _running_sum(
    alone: Trials, both: Iterable[tuple[Pipeline, Moments]], squares: bool
) -> RunningSum:
    n = alone.problem.values.size
    points = max(8, min(_MOST_POINTS, _MOST_TERMS // n))
    terms = np.unique(np.linspace(1, n, points).round().astype(np.int64))

    def totals(pipeline: Pipeline, moments: Moments) -> Array:
        settings = pipeline.settings
        backend = pipeline.backend
        summation = summation_of(settings, pipeline.formats)
        prefixes = (pipeline.values[:, :count] for count in terms)
        if squares:
            centre = _centre(alone, moments)
            return np.ravel([backend.total_squares(x, (1,), summation, centre) for x in prefixes])
        return np.ravel([backend.total(x, (1,), summation) for x in prefixes])

    formats = alone.problem.formats
    value, exact = (totals(*each) for each in both)
    if squares:
        return RunningSum("sum of squares", terms, value, exact, formats.variance)
    return RunningSum("sum", terms, value, exact, formats.sum)
