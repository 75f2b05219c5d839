"""The figures that a lesson may quote in the normalization lab."""

from collections.abc import Iterator

import numpy as np

from normscope.diagnosis import report_words
from normscope.diagnosis.report import Report
from normscope_app.jobs.context import JobContext
from normscope_app.jobs.job import Channel, job
from normscope_app.jobs.normalization.analyses import make_report
from normscope_app.jobs.normalization.outcomes import NormalizationOutcome, Outcomes
from normscope_app.state.figures import Figures
from normscope_app.state.state import State


@job(Channel.LESSON)
def lesson_figures(
    _: JobContext, outcome: NormalizationOutcome, report: Report
) -> Iterator[Figures]:
    yield _figures(outcome, report)


@np.errstate(all="ignore")
def _figures(outcome: NormalizationOutcome, report: Report) -> Figures:
    x = outcome.tensor.floats
    y = outcome.result.output
    problem = outcome.trials.problem
    finite = y[np.isfinite(y)].astype(np.float64) if np.isfinite(y).any() else np.full(1, np.nan)
    first = outcome.trials.reference.terms_at(0)
    return {
        "first_mean": "unknown" if first.centre is None else first.centre,
        "first_variance": "unknown" if first.spread is None else first.spread,
        "first_output": float(y.flat[0]),
        "least_row_std": float(y.astype(np.float64).std(-1).min()),
        "sets": report.sets,
        "broken": report.broken,
        "size": y.size // report.sets,
        "error": float(outcome.accuracy.worst.max()),
        "input_low": float(x.min()),
        "input_high": float(x.max()),
        "output_mean": round(float(finite.mean()), 3),
        "output_std": float(finite.std()),
        "output_peak": float(np.abs(finite).max()),
        "nan": int(np.isnan(y).sum()),
        "zeros": int(np.sum(y == 0)),
        "levels": np.unique(finite).size,
        "skipped": int(outcome.result.skipped.sum()),
        "eps": problem.settings.eps,
        "eps_root": problem.settings.eps**0.5,
        "eps_effect": report.eps_effect,
        "verdict": str(report),
        "cause": report_words.cause(report.gravest) if report.gravest else "nothing is wrong",
    }


def figures_at(context: JobContext, state: State) -> Figures:
    """Compute a state's figures without a window."""
    outcomes = context.cache(Outcomes)
    list(outcomes.prepare(state))
    outcome = outcomes.current(state)
    *_, report = make_report(outcome).steps(context)
    return _figures(outcome, report)
