"""The slower work of the normalization lab, which starts once the controls rest."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from normscope import explain
from normscope.diagnosis.diagnose import examine, with_fix
from normscope.diagnosis.explain import Explanation
from normscope.diagnosis.report import Report
from normscope.diagnosis.sweep import measure
from normscope.diagnosis.trace import Trace, trace
from normscope.formats import Array
from normscope.loading.sources import Source
from normscope.loading.spec import Parameters, ProblemSpec
from normscope.normalization.run import solve_on
from normscope.pictures.scales import Scale
from normscope.warmup import ALL
from normscope_app.jobs.context import JobContext, Progress
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.normalization.outcomes import NormalizationOutcome, Outcomes, kernels_for
from normscope_app.state.state import State

ESTIMATED = "estimated-"
"""How the name of a file starts that holds an estimated parameter."""
_SWEEP_DECADES = 8


class SweepCell(NamedTuple):
    """The error as a share of the peak, its colour, and the share of the sets that are broken."""

    place: tuple[int, int]
    error: float
    rgba: Array
    broken: float


def _for_trials(outcome: NormalizationOutcome) -> list[str]:
    return [*kernels_for(outcome.trials.problem.settings), "small"]


@job(Channel.REPORT)
def make_report(context: JobContext, outcome: NormalizationOutcome) -> Iterator[Progress | Report]:
    yield from context.kernels(*_for_trials(outcome))
    yield examine(outcome.trials, outcome.result.output, outcome.accuracy)


@job(Channel.REPORT)
def find_fix_in_place(
    _: JobContext, outcome: NormalizationOutcome, report: Report
) -> Iterator[Report]:
    yield with_fix(report, [outcome.trials], outcome.accuracy, widen=False)


@job(Channel.TRACE)
def trace_set(
    context: JobContext, outcome: NormalizationOutcome, number: int
) -> Iterator[Progress | Trace]:
    yield from context.kernels(*_for_trials(outcome))
    yield trace(outcome.trials, number)


@job(Channel.EXPLAIN)
def find_recipes(
    context: JobContext, spec: ProblemSpec, output: Source
) -> Iterator[Progress | list[Explanation]]:
    yield from context.kernels(*ALL)
    inputs = context.inputs
    given = {role: keyword.array for role, keyword in inputs.problems.parameters(spec).items()}
    yield explain(
        inputs.problems.preprocessed(spec).floats,
        inputs.problems.device_output(output, spec),
        **given,
    )


@job(Channel.FILES)
def keep_estimates(context: JobContext, explanation: Explanation) -> Iterator[Parameters]:
    """Give an estimated weight and bias files, so that a state can refer to them."""
    sources: dict[str, Any] = {}
    for role, array in ("weight", explanation.weight), ("bias", explanation.bias):
        if array is not None:
            sources[role] = context.scratch.keep_array(f"{ESTIMATED}{role}.npy", array)
    yield Parameters(**sources)


@job(Channel.GRID)
def sweep_states(
    context: JobContext, states: Mapping[tuple[int, int], State]
) -> Iterator[Progress | SweepCell]:
    outcomes = context.cache(Outcomes)
    maps = context.color_maps
    for place, state in states.items():
        yield from outcomes.prepare(state)
        yield from context.kernels("small")
        problem = context.inputs.problems.problem(state.spec, outcomes.labels(state))
        error, broken = measure(problem, state.backend)
        has_nan = error == np.inf and bool(np.isnan(solve_on(state.backend, problem).output).any())
        shown = np.nan if has_nan else error
        scale = Scale(-_SWEEP_DECADES, 0, maps.wrong if broken else maps.rounding, log=True)
        yield SweepCell(place, shown, scale.paint(np.full((1, 1, 1), shown))[0, 0], broken)


@job(Channel.SAVING)
def exact_array(
    context: JobContext, what: Literal["output", "error"], state: State
) -> Iterator[Progress | Array]:
    """Yield the array of this very state, never that of a stale frame."""
    outcomes = context.cache(Outcomes)
    yield from outcomes.prepare(state)
    outcome = outcomes.current(state)
    yield outcome.result.output if what == "output" else outcome.accuracy.error
