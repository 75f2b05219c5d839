"""Words for an area of the output that has NaN, infinity or lost values."""

import numpy as np

from normscope.formats import Array
from normscope.formats.numerals import plural
from normscope.normalization.sets import AxisSets
from normscope.pictures.faults import Fault
from normscope_app.jobs.normalization.outcomes import NormalizationOutcome

_MOST_COUNTED = 1 << 21
"""Counting the sets of a larger tensor would hold up its frame."""
_UNCOUNTED: dict[Fault, str] = {"nan": "NaN", "inf": "Infinity", "lost": "These became 0"}


def words_for(outcome: NormalizationOutcome, noun: str, fault: Fault) -> str:
    """Return words such as "16 rows are NaN", or fewer where no set is wholly so."""
    sets = outcome.trials.problem.sets
    if not isinstance(sets, AxisSets) or outcome.result.output.size > _MOST_COUNTED:
        return _UNCOUNTED[fault]
    flags = sets.split(_flagged(outcome.result.output, fault))
    across = tuple(axis for axis, length in enumerate(sets.shape) if length == 1)
    count = np.count_nonzero(flags.all(axis=across).ravel() & outcome.accuracy.broken.ravel())
    if not count:
        return _UNCOUNTED[fault]
    verb = "is" if count == 1 else "are"
    state = {"nan": f"{verb} NaN", "inf": f"{verb} infinite", "lost": "became 0"}[fault]
    return f"{plural(int(count), noun)} {state}"


def _flagged(output: Array, fault: Fault) -> Array:
    if fault == "lost":
        return output == 0
    return np.isnan(output) if fault == "nan" else np.isinf(output)
