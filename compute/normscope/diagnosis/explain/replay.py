"""Running recipes on the sampled sets, in search of one that gives the very same bits."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from normscope.diagnosis.explain.divisors import MOST_MISFITS, Hypothesis
from normscope.diagnosis.explain.observation import Observation, compact
from normscope.diagnosis.explain.slopes import moments_in
from normscope.formats import FP32, FP64, Array
from normscope.kernels import cpu_backend
from normscope.normalization.operators import OPERATORS
from normscope.normalization.precision import STAGES
from normscope.normalization.problem import Problem
from normscope.normalization.resolved_formats import stage_formats
from normscope.normalization.run import solve
from normscope.normalization.settings import Normalization, applies
from normscope.settings import settings_of

EXACT_SHARE = 0.99
"""A recipe that gives this share of the outputs bit for bit is taken to be the real one."""
CHANCE = 2
"""So many outputs may round the other way by chance, without telling two recipes apart."""
CLOSE = 0.1
"""The share of its set's peak beyond which an output is far off."""

_SPOILT = 2 * CHANCE
_INNER = STAGES[1:-1]
_ORDERS = ((32, 1024), (1, 0), (8, 0), (4, 0), (16, 0), (1, 1024), (8, 1024), (64, 1024))


def output_of(sets: Observation, settings: Normalization) -> Array:
    """Return what a recipe makes of sets that are rows.

    Miscounted moments are exact, and then given.
    """
    mean, var = sets.mean, sets.var
    if sets.assumed.miscount:
        x = stage_formats(settings, "float64").input.round(sets.x)
        mean, var = moments_in(sets, x, OPERATORS[settings.operator])
        count = sets.assumed.miscount.squares_over
        var = var * count / (count - settings.ddof)
        settings = replace(settings, operator="running")
    weight, bias, mean, var = (
        a if a is None else compact(a) for a in (sets.weight, sets.bias, mean, var)
    )
    problem = Problem.of(sets.x, settings, weight=weight, bias=bias, mean=mean, var=var)
    output = solve(problem, cpu_backend()).output
    if sets.assumed.is_estimated and sets.weight is not None:
        return np.where(np.isnan(sets.weight), sets.y, output)  # There, nothing is claimed.
    return output


def is_far_off(output: Array, y: Array) -> Array:
    """Return, for each row, whether some value is not even close: unwritten, say, or not finite."""
    peak = np.where(np.isfinite(output), np.abs(output), 0).max(axis=1, keepdims=True)
    return np.any(differing(output, y) & ~(np.abs(output - y) <= CLOSE * peak), axis=1)


def differing(output: Array, y: Array) -> Array:
    """Return where two outputs differ. All NaNs count as equal."""
    return np.asarray((output != y) & ~(np.isnan(output) & np.isnan(y)))


class Replay:
    """Runs recipes on sets that are the rows of a matrix, and counts the outputs that they miss."""

    def __init__(self, sets: Observation, first_guess: Normalization) -> None:
        """Set aside the few sets that the first guess misses by far, lest they dominate."""
        self._sets = sets
        self._misses: dict[Normalization, int] = {}
        far_off = is_far_off(output_of(sets, first_guess), sets.y)
        self._spoilt = far_off & (far_off.mean() <= MOST_MISFITS)

    def misses(self, settings: Normalization) -> int:
        """Return how many outputs differ from the observed ones.

        A spoilt set counts for just a few.
        """
        if settings not in self._misses:
            wrong = differing(output_of(self._sets, settings), self._sets.y).sum(axis=1)
            counted = np.where(self._spoilt, wrong.clip(max=_SPOILT), wrong)
            self._misses[settings] = int(counted.sum())
        return self._misses[settings]

    def is_exact(self, settings: Normalization) -> bool:
        """Return whether a recipe gives the observed bits, but for ties and spoilt sets."""
        allowed = (1 - EXACT_SHARE) * np.sum(self._sets.usable) + _SPOILT * self._spoilt.sum()
        return self.misses(settings) <= allowed

    def refined(self, settings: Normalization, hypothesis: Hypothesis) -> Normalization:
        """Change one thing at a time, for as long as clearly more bits come out right."""
        while self.misses(settings) > 0:
            best = min(self.neighbours(settings, hypothesis), key=self.misses)
            fewer = self.misses(settings) - self.misses(best)
            if fewer <= max(CHANCE, self.misses(settings) // 10):
                break
            settings = best
        return settings

    def neighbours(self, settings: Normalization, hypothesis: Hypothesis) -> list[Normalization]:
        """Return the recipes that the slopes cannot tell from this one, the likelier ones first."""
        return [replace(settings, **change) for change in self._changes(settings, hypothesis)]

    def _changes(self, settings: Normalization, hypothesis: Hypothesis) -> Iterator[dict[str, Any]]:
        precision = settings.precision
        has_sums = self._sets.assumed.miscount is None
        halves = (half.name for half in self._sets.halves)
        formats = dict.fromkeys((FP32.name, precision.output, FP64.name, *halves))
        algorithms = settings_of(Normalization)["variance"].choices
        if not (has_sums and applies("variance", settings)):
            algorithms = (settings.variance,)
        for name, variance in itertools.product(list(formats)[:3], algorithms):
            inner = dict.fromkeys(_INNER, name)
            yield {"precision": replace(precision, **inner), "variance": variance}
        if self._sets.weight is not None and precision.output != precision.scale:
            yield {"round_before_weight": not settings.round_before_weight}
        if hypothesis.unknown:
            yield from ({hypothesis.unknown: value} for value in hypothesis.estimates[:8])
        if has_sums and applies("lanes", settings):
            for (lanes, block), variance in itertools.product(_ORDERS, algorithms):
                yield {"lanes": lanes, "block": block, "variance": variance}
        for stage, name in itertools.product(_INNER, formats):
            yield {"precision": replace(precision, **{stage: name})}
        if precision.scale not in (FP32.name, precision.output):  # Perhaps one stage is narrow.
            wide = dict.fromkeys(_INNER, FP32.name)
            for stage, variance in itertools.product(_INNER, algorithms):
                stages = wide | {stage: precision.scale}
                yield {"precision": replace(precision, **stages), "variance": variance}
