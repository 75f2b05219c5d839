"""Finding the recipe that turned an input into an output.

Sets are found as the groups of values that lie on straight lines. The lines' slopes give each
set's divisor, and those give the operator and epsilon. Replaying the recipes that are left settles
what only the last bits can show, and each must then explain the residual of every set.
The presets are replayed too, since a kernel that overflows leaves no lines.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays import real_array
from normscope.diagnosis.explain.known_kernels import Match, matching_presets
from normscope.diagnosis.explain.moments import Miscount
from normscope.diagnosis.explain.observation import Observation, compact, observe
from normscope.diagnosis.explain.overflows import overflow_in
from normscope.diagnosis.explain.recipes import Candidate, candidates
from normscope.diagnosis.explain.replay import CHANCE
from normscope.diagnosis.explain.residuals import Residuals, residuals, residuals_of_all
from normscope.diagnosis.explain.search import Case, estimated_cases, exact_cases
from normscope.diagnosis.explain.structures import few_sets, sample
from normscope.errors import InputError
from normscope.formats import Array
from normscope.formats.display import ShortRepr
from normscope.normalization.problem import Problem
from normscope.normalization.settings import Normalization, applies
from normscope.settings import changes, settings_of

_MOST_ANSWERS = 8
_OF_THE_FORMULA = {"operator", "axes", "groups", "eps_at", "ddof", "activation", "weight_offset"}


@dataclass(frozen=True, repr=False)
class Explanation(ShortRepr):
    """One recipe that turns the input into the output.

    Attributes:
        settings: The recipe.
        error: The largest difference between its output and the given one, outside the misfits.
        equal: The share of all outputs that it gives bit for bit.
        undetermined: The settings for which other values fit this data as well.
        weight: None, or an estimate because none was given and nothing fits without one.
        bias: None, or the estimate that goes with it. Both broadcast against the input, and
            are NaN where an activation has hidden nearly every output.
        misfits: The flat indices of the sets that the recipe does not reproduce. In every other
            set, its output is within 1% of the set's peak, or two steps of the output format.
        counted: None, or how many values the device's moments counted, if that is not all of a
            set: more if it took in padding, fewer if it missed a tail.
        presets: The presets that give every bit, with these axes, epsilon and activation.
        overflow: None, or words for what overflowed on the device, as it does in the recipe.
    """

    settings: Normalization
    error: float
    equal: float
    undetermined: tuple[str, ...]
    weight: Array | None = field(default=None, compare=False)
    bias: Array | None = field(default=None, compare=False)
    misfits: tuple[int, ...] = ()
    counted: int | None = None
    presets: tuple[str, ...] = ()
    overflow: str | None = None


class _Fit(NamedTuple):
    """The candidates of a case, and the residuals that the best of them leaves in all sets."""

    case: Case
    candidates: list[Candidate]
    residuals: Residuals

    @property
    def standing(self) -> tuple[bool, int]:
        """The rank of this fit among others; lower is better."""
        return self.candidates[0].is_loose, int(self.residuals.misfit.sum())

    @property
    def is_sure(self) -> bool:
        """Whether no other case could do better: a set that is far off stays so under any."""
        near_misses = self.residuals.misfit & ~self.residuals.far_off
        return not (self.candidates[0].is_loose or near_misses.any())

    @property
    def distance(self) -> float:
        return float(self.residuals.distance[~self.residuals.misfit].mean())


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
    """Find the normalization settings, or recipes, that turn `x` into `y`.

    Args:
        x: The input of a layer.
        y: What a device or a framework made of it.
        weight, bias: The layer's parameters, if it had any. Unknown ones are estimated.
        mean, var: The layer's running moments, if it used any.

    Returns:
        The recipes that fit, the best first; an empty list if none does.

    Raises:
        InputError: An array is empty, not real, or does not fit the input.

    Example:
        >>> x = np.random.default_rng(0).standard_normal((8, 64), np.float32)
        >>> best = ns.explain(x, x / np.sqrt(np.mean(x**2, -1, keepdims=True) + 0.01))[0]
        >>> best.settings.operator, best.settings.eps
        ('rms', 0.01)
    """
    output = real_array(y, "the output")
    settings = Normalization(operator="standardize" if mean is None and var is None else "running")
    problem = Problem.of(x, settings, weight=weight, bias=bias, mean=mean, var=var)
    if output.shape != problem.sets.tensor_shape:
        raise InputError(
            f"the output has shape {output.shape}, but the input {problem.sets.tensor_shape}"
        )
    seen = observe(problem.on_host(), output)
    recipes = [(fit, candidate) for fit in _best_fits(seen) for candidate in fit.candidates]
    found = (_explanation(*recipe, recipes, seen) for recipe in recipes)
    best = list(itertools.islice((each for each in found if each), _MOST_ANSWERS))
    if best and (best[0].weight is not None or best[0].counted):
        return best
    given = problem.parameters
    return [
        replace(each, overflow=overflow_in(Problem.of(x, each.settings, **given), each.misfits))
        for each in _with_presets(best, seen)
    ]


def _with_presets(found: list[Explanation], seen: Observation) -> list[Explanation]:
    """Return the recipes with their presets named, or a preset alone if it gives more bits."""
    matches = matching_presets(seen, found[0].settings if found else None)
    if matches and (not found or matches[0].residuals.equal.mean() > found[0].equal):
        found = [_from_preset(matches, seen, found[0].undetermined if found else ())]
    exact = [each for each in matches if each.residuals.equal.min() == 1]

    def named(recipe: Explanation) -> Explanation:
        alike = (each.name for each in exact if each.settings.eps == recipe.settings.eps)
        return replace(recipe, presets=tuple(dict.fromkeys(alike)))

    return [*map(named, found[:1]), *found[1:]]


def _from_preset(matches: list[Match], seen: Observation, vague: tuple[str, ...]) -> Explanation:
    """Return the best match as a recipe. `vague` is what the slopes left open."""
    _, settings, structure, left = matches[0]
    ties = (each for each in matches if each.residuals.equal.mean() == left.equal.mean())
    names = {name for each in ties for name in changes(settings, each.settings)}
    names |= {"eps"} if "eps" in vague or not vague else set()
    names |= _other_methods(Case(seen, structure), settings)
    if seen.is_blank:  # A blank output says nothing about its sets.
        names |= {"operator", "axes"}
    return _described(structure.applied_to(settings), left, _in_order(names, settings))


def _described(settings: Normalization, left: Residuals, vague: tuple[str, ...]) -> Explanation:
    misfits = left.misfit | left.missed
    error = float(left.error.max(where=~misfits, initial=0))
    equal = float(left.equal.mean())
    numbers = tuple(np.flatnonzero(misfits).tolist())
    return Explanation(settings, error, equal, vague, misfits=numbers)


def _other_methods(case: Case, settings: Normalization) -> set[str]:
    """Return {"variance"} if another way to compute the variance comes as near, else nothing."""
    if not applies("variance", settings):
        return set()
    sets = sample(*case)
    methods = settings_of(Normalization)["variance"].choices
    left = {method: residuals(sets, replace(settings, variance=method)) for method in methods}
    enough = 1.1 * left.pop(settings.variance).distance.sum() + CHANCE / sets.x.shape[1]
    ties = (each.is_fit and each.distance.sum() <= enough for each in left.values())
    return {"variance"} if any(ties) else set()


def _in_order(names: set[str], settings: Normalization) -> tuple[str, ...]:
    declared = settings_of(Normalization)
    return tuple(name for name in declared if name in names and applies(name, settings))


def _best_fits(seen: Observation) -> list[_Fit]:
    """Return the fits of the likeliest cases.

    Less likely cases are tried only while no likelier one leaves nothing to explain.
    """
    best: list[_Fit] = []
    for cases in exact_cases(seen):
        fits = _fits(cases)
        if fits and (not best or fits[0].standing < best[0].standing):
            best = fits
        if best and best[0].is_sure:
            break
    return best or _fits(estimated_cases(seen))


def _fits(cases: Iterable[Case]) -> list[_Fit]:
    """Return the fits of these cases that are about as good as the best, in order."""
    fits = list(_all_fits(cases))
    if not fits:
        return []
    standing = min(fit.standing for fit in fits)
    fits = [fit for fit in fits if fit.standing == standing]
    enough = 1.2 * min(fit.distance for fit in fits) + 0.02
    fits = [fit for fit in fits if fit.distance <= enough]
    return sorted(fits, key=lambda fit: (not fit.candidates[0].is_exact, round(fit.distance, 3)))


def _all_fits(cases: Iterable[Case]) -> Iterator[_Fit]:
    """Yield a fit for each case that has one.

    Parts of a set lie on lines too, so once a recipe is sure, other ways to cut the tensor are
    tried only with that recipe.
    """
    sure: _Fit | None = None
    for case in cases:
        if sure and case.structure != sure.case.structure and not _holds_too(sure, case):
            continue
        sets = sample(*case)
        if (found := candidates(sets)) and _needs_its_miscount(sets, found[0].settings):
            fit = _Fit(case, found, residuals_of_all(*case, found[0].settings))
            if fit.residuals.is_fit:
                sure = sure or (fit if fit.standing == (False, 0) else None)
                yield fit


def _holds_too(sure: _Fit, other: Case) -> bool:
    """Return whether a sure recipe fits the sets of another case. Most fail on the first few."""
    settings = sure.candidates[0].settings
    few = residuals(few_sets(*other), settings).misfit
    return (few.size < 8 or not few.all()) and residuals(sample(*other), settings).is_fit


def _needs_its_miscount(sets: Observation, settings: Normalization) -> bool:
    """Return whether a recipe does clearly worse without its miscount.

    Only then is a bug claimed.
    """
    if sets.assumed.miscount is None:
        return True
    sound = sets.assuming(miscount=Miscount.none(sets.x.shape[1]))
    with_bug, without = (residuals(each, settings).distance for each in (sets, sound))
    return bool(np.median(without) > 2 * np.median(with_bug) + 0.02)


def _placed(fit: _Fit, candidate: Candidate) -> Normalization:
    return fit.case.structure.applied_to(candidate.settings)


def _undetermined(
    fit: _Fit, candidate: Candidate, recipes: list[tuple[_Fit, Candidate]]
) -> tuple[str, ...]:
    settings = _placed(fit, candidate)
    names = set(candidate.undetermined)
    for other in itertools.starmap(_placed, recipes):
        names |= changes(settings, other).keys() & _OF_THE_FORMULA
        names |= {"eps"} if abs(other.eps - settings.eps) > 0.2 * settings.eps else set()
    if "variance" not in names:
        names |= _other_methods(fit.case, candidate.settings)
    return _in_order(names, settings)


def _explanation(
    fit: _Fit, candidate: Candidate, recipes: list[tuple[_Fit, Candidate]], given: Observation
) -> Explanation | None:
    seen, structure = fit.case
    residuals = fit.residuals
    if candidate is not fit.candidates[0]:
        residuals = residuals_of_all(seen, structure, candidate.settings)
    if not residuals.is_fit:
        return None
    return replace(
        _described(_placed(fit, candidate), residuals, _undetermined(fit, candidate, recipes)),
        weight=None if seen.weight is given.weight else _as_vector(seen.weight),
        bias=None if seen.bias is given.bias else _as_vector(seen.bias),
        counted=seen.assumed.miscount.counted if seen.assumed.miscount else None,
    )


def _as_vector(broadcast: Array | None) -> Array:
    """Return a broadcast vector in the smallest shape that still broadcasts."""
    assert broadcast is not None
    vector = compact(broadcast)
    return vector.reshape(vector.shape[int(np.argmax(vector.shape)) :]).copy()
