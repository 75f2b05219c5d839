"""The live figures that lessons quote."""

import numpy as np

from normscope.diagnosis.diagnose import Report
from normscope_app.frames.normalization import NormalizationFrame
from normscope_app.frames.superpixels import SuperpixelFrame

Figures = dict[str, float | str]


@np.errstate(all="ignore")
def normalization_figures(frame: NormalizationFrame, report: Report) -> Figures:
    outcome = frame.outcome
    x, y, problem = outcome.tensor.floats, outcome.result.output, outcome.trials.problem
    finite = y[np.isfinite(y)].astype(np.float64) if np.isfinite(y).any() else np.full(1, np.nan)
    return {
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
        "eps_effect": report.eps_effect,
        "verdict": str(report),
    }


def superpixel_figures(frame: SuperpixelFrame) -> Figures:
    shown, sizes = frame.shown, frame.shown.segments.statistics.count
    return {
        "count": shown.segments.count,
        "smallest": int(sizes.min()),
        "largest": int(sizes.max()),
        "split": 0 if shown.split is None else int(shown.split.sum()),
        "merged": 0 if shown.merged is None else int(shown.merged.sum()),
        **(frame.scores or {}),
    }
