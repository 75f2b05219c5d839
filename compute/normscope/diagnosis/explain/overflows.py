"""Words for an overflow that a recipe shares with the device."""

import numpy as np

from normscope.diagnosis.causes import stage_and_cause
from normscope.diagnosis.diagnose import compared
from normscope.diagnosis.trials import narrowest_format
from normscope.formats import FP32
from normscope.normalization.problem import Problem

_WHAT = {
    "sum": "the sum of the values",
    "square": "the squares",
    "variance": "the sum of the squares",
    "scale": "the scaled values",
}


def overflow_in(problem: Problem, misfits: tuple[int, ...]) -> str | None:
    """Return what overflows inside a recipe, in the first broken set that the device shares."""
    formats = problem.formats
    if all(narrowest_format(formats, stage).largest >= FP32.largest for stage in _WHAT):
        return None
    whole, _, accuracy = compared(problem, "cpu")
    shared = np.setdiff1d(np.flatnonzero(accuracy.broken & ~accuracy.non_finite), misfits)
    if not shared.size:
        return None
    stage, cause = stage_and_cause(whole.only(int(shared[0])))
    if cause != "overflow" or stage not in _WHAT:
        return None
    held_in = narrowest_format(formats, stage)
    what = "the variance" if stage == "variance" and held_in != formats.variance else _WHAT[stage]
    return f"{what} overflowed {held_in.name}"
