"""The recipes that fit one way of cutting a tensor into sets, under one set of assumptions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from normscope.diagnosis.explain.divisors import PLAUSIBLE, Hypothesis, hypotheses
from normscope.diagnosis.explain.observation import Observation
from normscope.diagnosis.explain.replay import CHANCE, Replay, output_of
from normscope.diagnosis.explain.residuals import residuals, steps_in_sum, usual_inner
from normscope.diagnosis.explain.slopes import ScatterPoints
from normscope.formats import FP32, FP64, HALVES, Array, Format
from normscope.kernels import round_values
from normscope.normalization.operators import OPERATORS, Operator
from normscope.normalization.precision import Precision
from normscope.normalization.settings import Normalization
from normscope.running.cancelling import cancellable
from normscope.settings import changes

_DOUBT_OF_OTHER_FORMAT = 1.5
_MOST_TRIES = 3
"""How many recipes with one formula are replayed before that formula is given up."""


@dataclass(frozen=True)
class Candidate:
    """A recipe for sets that are rows.

    Attributes:
        is_exact: Whether it gives the observed bits.
        is_loose: Whether the output is in a narrow format, and yet its bits are not matched.
        surprise: Among those that agree in `is_exact`, lower is better.
    """

    settings: Normalization
    is_exact: bool
    is_loose: bool
    surprise: float
    undetermined: frozenset[str]

    @property
    def rank(self) -> tuple[bool, bool, float]:
        return not self.is_exact, self.is_loose, self.surprise

    def ties_with(self, other: "Candidate") -> bool:
        return self.rank[:2] == other.rank[:2] and abs(self.surprise - other.surprise) < PLAUSIBLE


class Guess(NamedTuple):
    """A recipe that fits the slopes of the lines."""

    settings: Normalization
    hypothesis: Hypothesis
    surprise: float


def candidates(sets: Observation) -> list[Candidate]:
    """Return the best recipe of each formula that ties for the best fit, in order."""
    guesses = sorted(guesses_for(sets), key=lambda guess: guess.surprise)
    tries: dict[object, list[Candidate | None]] = {}
    least = np.inf
    for guess in cancellable(guesses):
        settings = guess.settings
        tried = tries.setdefault((settings.operator, settings.eps_at, settings.ddof), [])
        if guess.surprise < least + 3 * PLAUSIBLE and not any(tried) and len(tried) < _MOST_TRIES:
            rivals = [each for each in guesses if abs(each.surprise - guess.surprise) < PLAUSIBLE]
            tried.append(_checked(sets, guess, rivals))
            least = min(least, guess.surprise) if tried[-1] else least
    ranked = sorted((c for tried in tries.values() for c in tried if c), key=lambda c: c.rank)
    return [candidate for candidate in ranked if candidate.ties_with(ranked[0])]


def inputs_of(sets: Observation) -> Iterator[tuple[Format, Array]]:
    """Yield the input as the device may have rounded it, once for each different result."""
    output = sets.output_format
    before: list[Array] = []
    held = [half for half in HALVES[::-1] if _holds(half, sets.x)]
    # All but the smallest bf16 values are fp16 values too, and whole numbers are anything.
    own = held[:1] if output in HALVES and np.any(sets.x % 1) else []
    for number_format in (*own, output, FP32, FP64, *([] if held else sets.halves)):
        x = round_values(sets.x, number_format)
        if not any(np.array_equal(x, other, equal_nan=True) for other in before):
            before.append(x)
            yield number_format, x


def _operators(sets: Observation) -> list[Operator]:
    """Return the operators that go with the given moments and the assumptions."""
    rows = [row for row in OPERATORS.values() if row.takes_moments == (sets.mean is not None)]
    return [row for row in rows if row.has_prescale] if sets.assumed.is_far_fetched else rows


def _holds(number_format: Format, values: Array) -> bool:
    return np.array_equal(round_values(values, number_format), values, equal_nan=True)


def guesses_for(sets: Observation) -> Iterator[Guess]:
    """Yield every recipe that fits the slopes of the lines."""
    output = sets.output_format
    assumed = sets.assumed
    fields: Any = {"activation": assumed.activation, "weight_offset": assumed.weight_offset}
    for rank, (input_format, x) in enumerate(inputs_of(sets)):
        for operator in cancellable(_operators(sets)):
            points = ScatterPoints(sets, x, operator)
            for inner, noise, doubt in cancellable(_inners(sets)):
                lines = points.lines(noise)
                stored = {"input": input_format.name, "output": output.name}
                fields["precision"] = replace(Precision.of(inner.name), **stored)
                for each in hypotheses(lines, operator, noise) if lines.straight else ():
                    surprise = each.surprise + doubt + (_DOUBT_OF_OTHER_FORMAT if rank else 0)
                    yield Guess(Normalization(**each.fields, **fields), each, surprise)


def _inners(sets: Observation) -> Iterator[tuple[Format, Format, float]]:
    """Yield each format that the device may compute in, one as noisy, and a penalty."""
    output = sets.output_format
    usual = usual_inner(output)
    yield usual, usual, 0
    if output == usual:  # Only such an output shows how a long chain of additions drifts.
        lost = math.ceil(math.log2(steps_in_sum(sets.x.shape[1])))
        as_noisy = replace(usual, fraction_bits=usual.fraction_bits - lost)
        yield usual, as_noisy, _DOUBT_OF_OTHER_FORMAT
    others = [output] if sets.assumed.is_far_fetched else [output, FP32, *sets.halves]
    yield from ((f, f, _DOUBT_OF_OTHER_FORMAT) for f in dict.fromkeys(others) if f != usual)


def _checked(sets: Observation, guess: Guess, rivals: list[Guess]) -> Candidate | None:
    """Refine a guess as far as the bits allow. Return None unless rounding explains the rest."""
    settings = guess.settings
    hypothesis = guess.hypothesis
    if settings.activation == "none":
        settings = _with_clipping(sets, settings)
    vague = {"variance", "lanes", "block"} if sets.assumed.miscount else set()
    vague |= sets.assumed.undetermined
    if hypothesis.unknown and not (hypothesis.is_sharp and _all_agree(guess, rivals)):
        vague.add(hypothesis.unknown)
    replay = Replay(sets, settings)
    refined = replay.refined(settings, hypothesis)
    if replay.is_exact(refined) and residuals(sets, refined).is_fit:
        misses = replay.misses(refined)
        neighbours = replay.neighbours(refined, hypothesis)
        alike = (each for each in neighbours if replay.misses(each) <= misses + CHANCE)
        vague |= {name for each in alike for name in changes(refined, each)} - {hypothesis.unknown}
        surprise = 3 * misses + min(guess.surprise, 1e9) / 1e3
        return Candidate(refined, True, False, surprise, frozenset(vague))
    is_loose = sets.output_format != usual_inner(sets.output_format)
    if not _is_earned(sets, settings) or (is_loose and not hypothesis.is_close):
        return None
    is_one_pass = all(each.settings.variance == "one_pass" for each in rivals)
    vague |= {"lanes", "block", "precision"} | (set() if is_one_pass else {"variance"})
    if 1 / sets.x.shape[1] < 4 * sets.output_format.step(1.0):
        vague.add("ddof")
    if sets.weight is not None and is_loose:
        vague.add("round_before_weight")
    # A narrow sum of squares overflows where the device's wide one does not.
    wide_sums = replace(settings.precision, square=FP32.name, variance=FP32.name)
    for each in (
        settings,
        replace(settings, round_before_weight=sets.weight is not None),
        *([replace(settings, precision=wide_sums)] if is_loose else []),
    ):
        if residuals(sets, each).is_fit:
            return Candidate(each, False, is_loose, guess.surprise, frozenset(vague))
    return None


def _is_earned(sets: Observation, settings: Normalization) -> bool:
    """Return whether the output is on the grid of a recipe's narrow format, as it must be."""
    output = sets.output_format
    return settings.precision.scale in (output.name, usual_inner(output).name)


def _all_agree(guess: Guess, rivals: list[Guess]) -> bool:
    """Return whether the guesses that are as good estimate much the same value."""
    name = guess.hypothesis.unknown or ""
    own = getattr(guess.settings, name)
    return all(abs(getattr(each.settings, name) - own) <= 0.2 * abs(own) for each in rivals)


def _with_clipping(sets: Observation, settings: Normalization) -> Normalization:
    """Add the activation that explains outputs which stop short of where they were heading."""
    free = output_of(sets, settings)
    finite = np.isfinite(sets.y)
    low = float(sets.y[finite].min())
    high = float(sets.y[finite].max())
    misses = np.where(sets.usable, np.abs(free - sets.y), 0).max(axis=1, keepdims=True)
    margin = 3 * misses + 2 * sets.output_format.step(max(-low, high))
    beyond = np.abs(free - sets.y) > margin
    below = np.any(beyond & (sets.y == low) & (free < low))
    above = np.any(beyond & (sets.y == high) & (free > high))
    if low == 0 and below:
        relu = replace(settings, activation="relu")
        return replace(relu, activation="brelu", upper=high) if above else relu
    if below or above:
        upper = high if above else max(high, settings.upper)
        return replace(settings, activation="lu_brelu", lower=low, upper=upper)
    return settings
