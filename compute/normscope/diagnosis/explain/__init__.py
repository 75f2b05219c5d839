"""Finding the recipe that turned an input into an output.

Sets are found as the groups of values that lie on straight lines. The lines' slopes give each
set's divisor, and those give the operator and epsilon. Replaying the recipes that are left then
settles what only the last bits can show.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays import real_array
from normscope.cancelling import check_cancelled
from normscope.diagnosis.explain.divisors import PLAUSIBLE, Hypothesis, hypotheses
from normscope.diagnosis.explain.observation import Observation, observe
from normscope.diagnosis.explain.replay import CHANCE, Replay, differing, output_of
from normscope.diagnosis.explain.slopes import Structure, fit_lines, glance, sample, structures
from normscope.errors import InputError
from normscope.formats import FP32, FP64, HALVES, Array, Format
from normscope.normalization.operators import OPERATORS
from normscope.normalization.problem import Problem
from normscope.normalization.settings import Normalization, Precision
from normscope.settings import changes, settings_of

_MOST_ANSWERS = 8
_DOUBT_OF_OTHER_FORMAT = 1.5


@dataclass(frozen=True)
class Explanation:
    """One recipe that fits.

    Attributes:
        settings: The recipe.
        error: The largest difference between its output and the given one.
        equal: The share of the outputs that it gives bit for bit.
        undetermined: The settings for which other values fit this data as well.
    """

    settings: Normalization
    error: float
    equal: float
    undetermined: tuple[str, ...]


@dataclass(frozen=True)
class _Candidate:
    """A recipe for the rows of the sampled sets. Lower `rank` is better, by `margin` at least."""

    settings: Normalization
    rank: tuple[bool, float]
    undetermined: frozenset[str]

    def ties_with(self, other: "_Candidate") -> bool:
        return self.rank[0] == other.rank[0] and abs(self.rank[1] - other.rank[1]) < PLAUSIBLE


@np.errstate(all="ignore")
def explain(
    x: ArrayLike,
    y: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    mean: ArrayLike | None = None,
    var: ArrayLike | None = None,
) -> list[Explanation]:
    """The recipes that turn `x` into `y`, best first; empty if none fits.

    Give `weight` and `bias` if the layer had them, and `mean` and `var` if it used running ones.
    """
    output = real_array(y, "the output")
    operator = "standardize" if mean is None and var is None else "running"
    settings = replace(Normalization(), operator=operator)  # type: ignore[arg-type]
    problem = Problem.of(x, settings, weight=weight, bias=bias, mean=mean, var=var)
    if output.shape != problem.sets.tensor_shape:
        raise InputError(
            f"the output has shape {output.shape}, but the input {problem.sets.tensor_shape}"
        )
    seen = observe(problem.on_host(), output)
    found = {each: _candidates(seen, each) for each in _straight_structures(seen)}
    misfits = {s: _misfit(seen, _placed(found[s][0], s)) for s in found if found[s]}
    fitting = [s for s in misfits if misfits[s] <= 1.2 * min(misfits.values()) + 0.02]
    fitting.sort(key=lambda s: (found[s][0].rank[0], round(misfits[s], 2)))
    also_open = {name for s in fitting[1:] for name in ("axes", "groups")[: 1 + (s.groups > 1)]}
    ranked = [(s, candidate) for s in fitting for candidate in found[s]][:_MOST_ANSWERS]
    return [
        _explanation(seen, _placed(candidate, s), also_open | _open(candidate, found[s]))
        for s, candidate in ranked
    ]


def _inputs(sets: Observation) -> Iterator[tuple[Format, Array]]:
    """The input as the device may have rounded it, once for each different outcome."""
    before: list[Array] = []
    for number_format in (sets.output_format, FP32, FP64, *HALVES):
        x = number_format.round(sets.x)
        if not any(np.array_equal(x, other, equal_nan=True) for other in before):
            before.append(x)
            yield number_format, x


def _straight_structures(seen: Observation) -> Iterator[Structure]:
    if seen.mean is not None and seen.var is not None:
        shared = (
            axis
            for axis in range(seen.x.ndim)
            if not seen.mean.strides[axis] + seen.var.strides[axis]
        )
        if axes := tuple(shared):
            yield Structure(axes)
        return
    for structure in structures(seen.x.shape):
        check_cancelled()
        few = glance(seen, structure)
        if any(fit_lines(few, x, True, HALVES[-1], 1e4).straight for _, x in _inputs(few)):
            yield structure


def _recipes(sets: Observation) -> Iterator[tuple[Normalization, Hypothesis, float]]:
    """Each recipe that fits the lines, with its hypothesis and its surprise."""
    output = sets.output_format
    usual = FP64 if output == FP64 else FP32
    possible = [row for row in OPERATORS.values() if row.takes_moments == (sets.mean is not None)]
    for input_format, x in _inputs(sets):
        for centred in dict.fromkeys(row.has_mean for row in possible):
            operators = [row for row in possible if row.has_mean == centred]
            for inner in dict.fromkeys((usual, output, FP32, *HALVES)):
                lines = fit_lines(sets, x, centred, inner)
                if not lines.straight:
                    continue
                precision = replace(
                    Precision.of(inner.name), input=input_format.name, output=output.name
                )
                doubt = (inner != usual) * _DOUBT_OF_OTHER_FORMAT
                for each in (h for op in operators for h in hypotheses(lines, op, inner)):
                    settings = Normalization(**each.fields, precision=precision)
                    yield settings, each, each.surprise + doubt


def _candidates(seen: Observation, structure: Structure) -> list[_Candidate]:
    """The best recipe for each formula that fits these sets, in order."""
    sets = sample(seen, structure)
    recipes = sorted(_recipes(sets), key=lambda recipe: recipe[2])
    replay, best = Replay(sets), {}
    for settings, hypothesis, surprise in recipes:
        formula = settings.operator, settings.eps_at, settings.ddof
        if formula not in best and surprise < recipes[0][2] + 3 * PLAUSIBLE:
            rivals = [r for r, _, other in recipes if abs(other - surprise) < PLAUSIBLE]
            best[formula] = _replayed(
                replay, _activated(sets, settings), hypothesis, surprise, rivals
            )
    ranked = sorted(best.values(), key=lambda candidate: candidate.rank)
    return [candidate for candidate in ranked if candidate.ties_with(ranked[0])]


def _replayed(
    replay: Replay,
    settings: Normalization,
    hypothesis: Hypothesis,
    surprise: float,
    rivals: list[Normalization],
) -> _Candidate:
    refined = replay.refined(settings, hypothesis)
    vague = set() if hypothesis.is_sharp or not hypothesis.unknown else {hypothesis.unknown}
    if replay.is_exact(refined):
        misses = replay.misses(refined)
        neighbours = replay.neighbours(refined, hypothesis)
        alike = (each for each in neighbours if replay.misses(each) <= misses + CHANCE)
        names = {name for each in alike for name in changes(refined, each)} - {hypothesis.unknown}
        return _Candidate(
            refined, (False, 3 * misses + min(surprise, 1e9) / 1e3), frozenset(names | vague)
        )
    one_pass_for_sure = all(each.variance == "one_pass" for each in rivals)
    vague |= {"lanes", "block", "precision"} | (set() if one_pass_for_sure else {"variance"})
    return _Candidate(settings, (True, surprise), frozenset(vague))


def _activated(sets: Observation, settings: Normalization) -> Normalization:
    """Add the activation that explains outputs which stop short of where they were heading."""
    free, finite = output_of(sets, settings), np.isfinite(sets.y)
    low, high = float(sets.y[finite].min()), float(sets.y[finite].max())
    misses = np.where(sets.usable, np.abs(free - sets.y), 0).max(axis=1, keepdims=True)
    margin = 3 * misses + 2 * sets.output_format.step(max(-low, high))
    beyond = np.abs(free - sets.y) > margin
    below = np.any(beyond & (sets.y == low) & (free < low))
    above = np.any(beyond & (sets.y == high) & (free > high))
    if low == 0 and below:
        return (
            replace(settings, activation="brelu", upper=high)
            if above
            else replace(settings, activation="relu")
        )
    if below or above:
        upper = high if above else max(high, settings.upper)
        return replace(settings, activation="lu_brelu", lower=low, upper=upper)
    return settings


def _placed(candidate: _Candidate, structure: Structure) -> Normalization:
    return replace(candidate.settings, axes=structure.axes, groups=structure.groups)


def _open(candidate: _Candidate, all_tied: list[_Candidate]) -> set[str]:
    differences = (changes(candidate.settings, other.settings) for other in all_tied)
    names = {name for each in differences for name in each} & {"operator", "eps_at", "ddof"}
    return names | candidate.undetermined


def _misfit(seen: Observation, settings: Normalization) -> float:
    """A measure of the residuals over the whole tensor that wild values cannot dominate."""
    output = output_of(seen, settings)
    steps = np.abs(output - seen.y) / seen.output_format.step(np.maximum(np.abs(seen.y), 0.5))
    return float(np.mean(np.log1p(np.nan_to_num(steps, nan=1e9)) * differing(output, seen.y)))


def _explanation(seen: Observation, settings: Normalization, still_open: set[str]) -> Explanation:
    output = output_of(seen, settings)
    wrong = differing(output, seen.y)
    error = np.nan_to_num(np.abs(output - seen.y), nan=np.inf, posinf=np.inf)
    declared = settings_of(Normalization).values()
    names = tuple(s.name for s in declared if s.name in still_open and s.applies(settings))
    return Explanation(
        settings, float(error.max(where=wrong, initial=0)), 1 - float(wrong.mean()), names
    )
