"""Estimating a weight and a bias that were not given, along one axis inside the set."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from normscope.diagnosis.explain.divisors import EPS_AT, PLAUSIBLE, USUAL_EPSILONS, Formula
from normscope.diagnosis.explain.moments import moments_of
from normscope.diagnosis.explain.observation import Observation
from normscope.diagnosis.explain.slopes import Structure, sample
from normscope.formats import Array
from normscope.normalization.operators import OPERATORS, Operator

_OPERATORS = [
    row for row in OPERATORS.values() if row.has_prescale and row.spread and row.spread.is_mean
]
"""A weight would absorb any other factor, and an operator without a divisor explains anything."""
_FEWEST_SETS, _MOST_PLACES = 3, 128
_MOST_REFINEMENTS = 34
"""Each narrows the range threefold, so this reaches the last bit of a float64."""
_ROUGH_FIT = 0.1
"""The share of the outputs' variance that may be left before epsilon is searched for."""
_GOOD_FIT = 4.0
"""The mean squared residual, in units of the rounding noise, up to which a line fits."""


class _Line(NamedTuple):
    """A slope and an offset for each place along the axis, and the weighted squares left over."""

    weight: Array
    bias: Array
    squares: float


class _Regression:
    """Sets as rows, and the place along the axis of each of their values."""

    def __init__(self, sets: Observation, places: Array, length: int) -> None:
        y, noise = sets.before_activation
        is_written = np.ptp(y, axis=1, keepdims=True) > 0
        self._y = y if sets.bias is None else y - sets.bias
        self._trust = np.nan_to_num(is_written / noise**2)
        self._places = places
        self._length = length
        self._size = self._sum(1.0)
        self.free = float(np.count_nonzero(self._trust) - 2 * np.count_nonzero(self._size))

    @property
    def is_known(self) -> Array:
        """For each place, whether enough of its outputs have escaped the activation."""
        return np.bincount(self._places[self._trust > 0], minlength=self._length) >= _FEWEST_SETS

    def fit(self, z: Array, with_bias: bool = True) -> _Line:
        z = np.where((self._trust > 0) & np.isfinite(z), z, 0)
        z_mean, y_mean = (
            with_bias * np.nan_to_num(self._sum(a) / self._size) for a in (z, self._y)
        )
        dz, dy = z - z_mean[self._places], self._y - y_mean[self._places]
        weight = np.nan_to_num(self._sum(dz * dy) / self._sum(dz * dz), posinf=0, neginf=0)
        squares = np.sum(self._trust * (dy - weight[self._places] * dz) ** 2)
        return _Line(weight, y_mean - weight * z_mean, float(squares))

    def _sum(self, values: Array | float) -> Array:
        return np.bincount(self._places.ravel(), (self._trust * values).ravel(), self._length)


def with_estimates(seen: Observation, structure: Structure) -> Iterator[Observation]:
    """The observation with each weight and bias under which these sets may have been normalized."""
    positions = sample(seen, structure)
    if seen.x.size < _FEWEST_SETS * structure.groups * positions.shape[1]:
        return  # Too few sets share each weight.
    sets = seen.rows(positions)
    kept = np.random.default_rng(0).permutation(positions.shape[1])[:_MOST_PLACES]
    few, index = seen.rows(positions[:, kept]), np.unravel_index(positions[:, kept], seen.x.shape)
    for axis in structure.axes[:1] if structure.groups > 1 else structure.axes:
        regression = _Regression(few, index[axis], seen.x.shape[axis])
        plain = _Regression(few.assuming(activation="none"), index[axis], seen.x.shape[axis])
        is_affine = (
            each.fit(few.x).squares < _GOOD_FIT * each.free for each in (regression, plain)
        )
        if regression.free < few.x.shape[1] or any(is_affine):
            continue  # A plain 3x + 5 is no normalization.
        for operator in _OPERATORS:
            m, v = moments_of(sets.x, operator, None)
            if divisor := _best_divisor(regression, few.x - m, v):
                yield _estimated(seen, structure, axis, operator, divisor)


class _Divisor(NamedTuple):
    formula: Formula
    eps: float
    squares: float
    is_sharp: bool


def _best_divisor(regression: _Regression, d: Array, v: Array) -> _Divisor | None:
    def squares(formula: Formula, eps: float) -> float:
        return regression.fit(d / np.sqrt(formula.square(v, eps))).squares

    widest = float(np.nanmax(v, where=np.isfinite(v), initial=0))
    rough = min(squares(EPS_AT[0], widest * share) for share in (0, *np.geomspace(1e-7, 1, 11)))
    if not rough < _ROUGH_FIT * regression.fit(0 * d).squares:
        return None
    found = []
    for formula in EPS_AT:
        largest = 10 * float(formula.solve(np.zeros(1), np.full(1, widest))[0])
        found.append(_best_eps(formula, partial(squares, formula), largest, regression.free))
    least = min(each.squares for each in found)
    enough = least + 2 * PLAUSIBLE * max(least / regression.free, 0.1)
    best, *rivals = (each for each in found if each.squares <= enough)
    return (
        best._replace(is_sharp=best.is_sharp and not rivals)
        if least < 10 * _GOOD_FIT * regression.free
        else None
    )


def _best_eps(
    formula: Formula, squares: Callable[[float], float], largest: float, free: float
) -> _Divisor:
    """The plainest epsilon that does as well as the best."""
    values = largest * np.geomspace(1e-12, 1, 25)
    for _ in range(_MOST_REFINEMENTS):
        left = [squares(value) for value in values]
        best = int(np.argmin(left))
        estimate, least = float(values[best]), left[best]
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
    """The fit is repeated on every value, and the bias is left out if it adds nothing."""
    shape, positions = seen.x.shape, np.add.outer(*structure.positions(seen.x.shape))
    sets = seen.rows(positions)
    regression = _Regression(sets, np.unravel_index(positions, shape)[axis], shape[axis])
    m, v = moments_of(sets.x, operator, None)
    z = (sets.x - m) / np.sqrt(divisor.formula.square(v, divisor.eps))
    line, through_zero = regression.fit(z), regression.fit(z, with_bias=False)
    # Roundings are not independent, so an offset within their noise is no bias.
    by_chance = (3 * shape[axis] + 2 * PLAUSIBLE) * max(line.squares / regression.free, 1.0)
    has_bias = seen.bias is None and through_zero.squares - line.squares > by_chance

    def laid_out(vector: Array) -> Array:
        vector = np.where(regression.is_known, vector, np.nan)
        return np.broadcast_to(vector.reshape(-1, *[1] * (len(shape) - 1 - axis)), shape)

    absorbed = {"ddof"} if divisor.is_sharp else {"ddof", "eps", "eps_at"}
    return replace(
        seen.assuming(is_estimated=True, undetermined=frozenset(absorbed)),
        weight=laid_out((line if has_bias else through_zero).weight),
        bias=laid_out(line.bias) if has_bias else seen.bias,
    )
