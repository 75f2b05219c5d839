"""Estimating a weight and a bias that were not given, along one axis inside the set."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from normscope.diagnosis.explain.divisors import EPS_AT, PLAUSIBLE, USUAL_EPSILONS, Formula
from normscope.diagnosis.explain.least_squares import LineSums
from normscope.diagnosis.explain.moments import moments_of
from normscope.diagnosis.explain.observation import Observation, picked
from normscope.diagnosis.explain.structures import Structure, sampled_numbers
from normscope.formats import Array
from normscope.normalization.operators import OPERATORS, Operator
from normscope.running.cancelling import cancellable

_OPERATORS = [
    row for row in OPERATORS.values() if row.has_prescale and row.spread and row.spread.is_mean
]
"""A weight would absorb any other factor, and an operator without a divisor explains anything."""
_FEWEST_SETS = 3
_MOST_PLACES = 128
_MOST_REFINEMENTS = 34
"""Each narrows the range threefold, so this reaches the last bit of a float64."""
_ROUGH_FIT = 0.1
"""The share of the outputs' variance that may be left before epsilon is searched for."""
_GOOD_FIT = 4.0
"""The mean squared residual, in units of the rounding noise, up to which a line fits."""
_HOPELESS = 10 * _GOOD_FIT


class _Regression:
    """A fit of weight and bias to sets that are rows, given each value's place along an axis."""

    def __init__(self, sets: Observation, places: Array, length: int) -> None:
        y, noise = sets.before_activation
        is_written = np.ptp(y, axis=1, keepdims=True) > 0
        self._y = y if sets.bias is None else y - sets.bias
        self._trust = np.nan_to_num(is_written / noise**2)
        self._places = places
        self._length = length
        self.counts = self._total(self._trust > 0)
        """For each place, how many of its outputs have escaped the activation."""
        self.free = _free(self.counts)

    def sums(self, z: Array) -> LineSums:
        """Return the outputs of each place, over these normalized values."""
        z = np.where((self._trust > 0) & np.isfinite(z), z, 0)
        return LineSums.of(z, self._y, self._trust, self._total, lambda each: each[self._places])

    def squares(self, z: Array) -> float:
        """Return the sum of squared residuals that the best weight and bias leave."""
        return float(self.sums(z).least.sum())

    def _total(self, values: Array) -> Array:
        if len(self._places) == 1:  # All rows have the same.
            values = values.sum(axis=0)
        return np.bincount(self._places.ravel(), values.ravel(), self._length)


def _free(counts: Array) -> float:
    """Return the degrees of freedom that a line for each place leaves."""
    return float(counts.sum() - 2 * np.count_nonzero(counts))


def with_estimates(seen: Observation, structure: Structure) -> Iterator[Observation]:
    """Yield the observation with each weight and bias that may have made these sets."""
    shape = seen.x.shape
    count, n = structure.sizes(shape)
    if count < _FEWEST_SETS * structure.groups:
        return  # Too few sets share each weight.
    numbers = sampled_numbers(seen, structure)
    terms = np.random.default_rng(0).permutation(n)[:_MOST_PLACES]
    x = picked(seen.x, structure.places(shape, numbers))
    index = structure.places(shape, numbers, terms)
    few = seen.rows(index)
    for axis in structure.axes[:1] if structure.groups > 1 else structure.axes:
        regression = _Regression(few, index.along[axis], shape[axis])
        plain = _Regression(few.assuming(activation="none"), index.along[axis], shape[axis])
        is_affine = (each.squares(few.x) < _GOOD_FIT * each.free for each in (regression, plain))
        if regression.free < few.x.shape[1] or any(is_affine):
            continue  # A plain 3x + 5 is no normalization.
        for operator in _OPERATORS:
            m, v = moments_of(x, operator, None)
            if divisor := _best_divisor(regression, few.x - m, v):
                yield _estimated(seen, structure, axis, operator, divisor)


class _Divisor(NamedTuple):
    formula: Formula
    eps: float
    squares: float
    is_sharp: bool


def _best_divisor(regression: _Regression, d: Array, v: Array) -> _Divisor | None:
    def squares(formula: Formula, eps: float) -> float:
        return regression.squares(d / np.sqrt(formula.square(v, eps)))

    widest = float(np.nanmax(v, where=np.isfinite(v), initial=0))
    rough = min(squares(EPS_AT[0], widest * share) for share in (0, *np.geomspace(1e-7, 1, 11)))
    if not rough < _ROUGH_FIT * regression.squares(0 * d):
        return None
    found = []
    for formula in EPS_AT:
        largest = 10 * float(formula.solve(np.zeros(1), np.full(1, widest))[0])
        found.append(_best_eps(formula, partial(squares, formula), largest, regression.free))
    least = min(each.squares for each in found)
    enough = least + 2 * PLAUSIBLE * max(least / regression.free, 0.1)
    best, *rivals = (each for each in found if each.squares <= enough)
    best = best._replace(is_sharp=best.is_sharp and not rivals)
    return best if least < _HOPELESS * regression.free else None


def _best_eps(
    formula: Formula, squares: Callable[[float], float], largest: float, free: float
) -> _Divisor:
    """Return the plainest epsilon that does as well as the best."""
    values = largest * np.geomspace(1e-12, 1, 25)
    for _ in range(_MOST_REFINEMENTS):
        left = [squares(value) for value in values]
        best = int(np.argmin(left))
        estimate = float(values[best])
        least = left[best]
        # Between its neighbours, a convex curve falls by no more than it rises towards them.
        rise = max(left[max(best - 1, 0) : best + 2]) - least
        if least - 2 * rise > _HOPELESS * free:
            return _Divisor(formula, estimate, least, False)
        if max(left) - least < max(least / free, 0.1):
            break
        values = np.geomspace(values[max(best - 1, 0)], values[min(best + 1, len(values) - 1)], 7)
    enough = least + 2 * PLAUSIBLE * max(least / free, 0.1)
    plain = *USUAL_EPSILONS, *(float(f"{estimate:.{digits}e}") for digits in range(4)), estimate
    eps = next((value for value in plain if squares(value) <= enough), estimate)
    return _Divisor(formula, eps, least, min(squares(0.8 * eps), squares(1.2 * eps)) > enough)


def _estimated(
    seen: Observation, structure: Structure, axis: int, operator: Operator, divisor: _Divisor
) -> Observation:
    """Return the observation with a weight fitted to all values, and a bias if that helps."""
    shape = seen.x.shape
    sums = None
    counts = np.zeros(seen.x.shape[axis])
    for numbers in cancellable(structure.chunks(shape)):
        sets = seen.rows(index := structure.places(shape, numbers))
        regression = _Regression(sets, index.along[axis], shape[axis])
        m, v = moments_of(sets.x, operator, None)
        part = regression.sums((sets.x - m) / np.sqrt(divisor.formula.square(v, divisor.eps)))
        sums = sums.joined(part) if sums else part
        counts = counts + regression.counts
    assert sums is not None
    weight, bias, _ = sums.line()
    alone, zero, _ = sums.line(leeway=0)
    least = sums.least.sum()
    # Roundings are not independent, so an offset within their noise is no bias.
    by_chance = (3 * shape[axis] + 2 * PLAUSIBLE) * max(least / _free(counts), 1.0)
    has_bias = seen.bias is None and sums.squares(alone, zero).sum() - least > by_chance

    def laid_out(vector: Array) -> Array:
        vector = np.where(counts >= _FEWEST_SETS, vector, np.nan)
        return np.broadcast_to(vector.reshape(-1, *[1] * (len(shape) - 1 - axis)), shape)

    absorbed = {"ddof"} if divisor.is_sharp else {"ddof", "eps", "eps_at"}
    return replace(
        seen.assuming(is_estimated=True, undetermined=frozenset(absorbed)),
        weight=laid_out(weight if has_bias else alone),
        bias=laid_out(bias) if has_bias else seen.bias,
    )
