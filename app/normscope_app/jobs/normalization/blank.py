"""Why an output that is right shows nothing."""

import numpy as np

from normscope.formats import Array
from normscope_app.jobs.normalization.outcomes import NormalizationOutcome
from normscope_app.state.state import Levels

_FAINTEST = 0.02
"""Outputs that span less than this share of the colour scale look like one colour."""


def why_blank(outcome: NormalizationOutcome, sample: Array, levels: Levels, noun: str) -> str:
    """Return why a sample of the output is all one colour, as a clause; or nothing if it is not."""
    if not (sample.size > 1 and np.ptp(sample) < _FAINTEST * (levels[1] - levels[0])):
        return ""
    problem = outcome.trials.problem
    variance = outcome.trials.reference.moments.variance
    settings = problem.settings
    operator = problem.operator
    if operator.has_own_mean and problem.sets.sizes.max() == 1:
        return f"each {noun} has only one value, which is its own mean"
    if variance is not None and not variance.any():
        return f"the values in each {noun} are all equal"
    if problem.weight is not None and np.abs(problem.weight + settings.weight_offset).max() < 0.1:
        return "the weight is nearly zero"
    if operator.has_eps and variance is not None and settings.eps > variance.max():
        return "epsilon is larger than every variance, so the division shrinks all values"
    if float(sample[0]) in outcome.trials.reference.pipeline.bounds:
        return "the activation clips the values"
    return "its values are all nearly equal"
