"""Which formula gives the divisors that the slopes imply, and with what epsilon."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, assert_never

import numpy as np

from normscope.diagnosis.explain.slopes import FittedLines
from normscope.formats import Array, Format
from normscope.normalization.operators import Operator

# Doubts are negative log probabilities. They decide only where the data does not.
USUAL_EPSILONS = {1e-5: 0.0, 1e-6: 0.5, 1e-3: 1.0, 0.0: 1.5, 1e-8: 1.5, 1e-12: 1.5}
_DOUBT_PER_DIGIT = 2.3
_DOUBT_OF_DDOF = 1.0
_DOUBT_OF_ONE_PASS = 2.5
_TAIL = 4
"""Degrees of freedom of the errors' t distribution: a few wild sets must not decide."""
PLAUSIBLE = 6.0
"""A hypothesis this much more surprising than the best is ruled out."""
MOST_MISFITS = 0.3
"""The share of the sets that a bug in the kernel may have spoilt."""


@dataclass(frozen=True)
class Formula:
    """The squared divisor from the variance and one unknown setting, and the way back."""

    fields: dict[str, Any]
    doubt: float
    unknown: str | None
    square: Callable[[Array, Any], Array]
    solve: Callable[[Array, Array], Array]


EPS_AT = (
    Formula({"eps_at": "inside"}, 0, "eps", np.add, lambda v, square: square - v),
    Formula(
        {"eps_at": "outside"},
        1,
        "eps",
        lambda v, eps: (np.sqrt(v) + eps) ** 2,
        lambda v, square: np.sqrt(square) - np.sqrt(v),
    ),
    Formula(
        {"eps_at": "floor"},
        2,
        "eps",
        lambda v, eps: np.maximum(v, eps * eps),
        lambda _, square: np.sqrt(square),
    ),
)
_UNIT = Formula({}, 0, None, lambda v, unknown: 0 * v * unknown + 1, lambda v, _: 0 * v)
_OVER_STRENGTH = Formula({}, 0, "strength", lambda v, s: 0 * v + s**-2.0, lambda _, q: q**-0.5)
_ROOT_OVER_STRENGTH = Formula({}, 8, "strength", lambda v, s: v / s**2, lambda v, q: np.sqrt(v / q))


def _formulas(operator: Operator) -> tuple[Formula, ...]:
    match operator.name:
        case "standardize" | "rms" | "running" | "l2":
            return EPS_AT
        case "min_max":
            return replace(EPS_AT[1], fields={"eps_at": "inside"}, doubt=0), EPS_AT[2]
        case "center":
            return (_UNIT,)
        case "scale":
            return (_OVER_STRENGTH,)
        case "contrast":
            return (_ROOT_OVER_STRENGTH,)
        case _:
            assert_never(operator.name)


@dataclass(frozen=True)
class Hypothesis:
    """Settings that fit the slopes, and how well they do.

    Attributes:
        surprise: The negative log likelihood, with the doubts.
        unknown: The setting that was estimated, if any.
        estimates: The plausible values of that setting, the best first.
        is_sharp: Whether the data fixes it to within 20%.
        is_close: Whether the typical set misses by nothing, or by what looks like rounding.
    """

    fields: dict[str, Any]
    surprise: float
    unknown: str | None
    estimates: tuple[float, ...]
    is_sharp: bool
    is_close: bool


def hypotheses(lines: FittedLines, operator: Operator, inner: Format) -> Iterator[Hypothesis]:
    """Yield all hypotheses that fit, if the sums and the root were taken in the format `inner`."""
    choices = (False, True) if operator.has_algorithm else (False,)
    for formula, ddof, one_pass in itertools.product(_formulas(operator), choices, choices):
        fit = _Fit(lines, formula, lines.spread * lines.n / (lines.n - ddof), inner, one_pass)
        scores = fit.scores()
        estimates = sorted(scores, key=scores.__getitem__)
        best = estimates[0]
        if not fit.holds(best):
            continue
        fields = {"operator": operator.name, **formula.fields}
        if operator.has_algorithm:
            fields |= {"ddof": int(ddof), "variance": "one_pass" if one_pass else "two_pass"}
        doubt = formula.doubt + ddof * _DOUBT_OF_DDOF + one_pass * _DOUBT_OF_ONE_PASS
        nearby = fit.surprise(np.array([0.8 * best, 1.2 * best]))
        yield Hypothesis(
            fields | ({formula.unknown: best} if formula.unknown else {}),
            lines.surprise + scores[best] + doubt,
            formula.unknown,
            tuple(value for value in estimates if scores[value] < scores[best] + 2 * PLAUSIBLE),
            bool(nearby.min() > fit.surprise(np.array([best]))[0] + PLAUSIBLE),
            fit.is_close(best),
        )


class _Fit:
    """One formula held against the squared divisors that were observed."""

    def __init__(
        self, lines: FittedLines, formula: Formula, v: Array, inner: Format, one_pass: bool
    ) -> None:
        self._lines = lines
        self._formula = formula
        self._v = v
        self._inner = inner
        self._seen = seen = lines.slope**-2.0
        relative = np.hypot(lines.slope_error, 0.4 * inner.step(lines.slope) / lines.slope)
        # The signature of one pass: the variance is off by about a step of the format at m².
        m = lines.mean
        lost = inner.step(m**2 + v) if one_pass else inner.step(m) * np.sqrt(v) / 4
        self._noise = np.sqrt((2 * seen * relative) ** 2 + (inner.step(seen) / 2) ** 2 + lost**2)

    def surprise(self, values: Array) -> Array:
        terms = (_TAIL + 1) / 2 * np.log1p(self._misses(values[:, None]) ** 2 / _TAIL)
        return np.nan_to_num(np.sum(terms + np.log(self._noise), axis=1), nan=np.inf)

    def holds(self, value: float) -> bool:
        fits = (np.abs(self._misses(value)) < 6) & (self._lines.slope > 0)
        return bool(fits.mean() >= 1 - MOST_MISFITS)

    def is_close(self, value: float) -> bool:
        """Return whether each slope is near this value's, and on the format's grid."""
        misses = np.abs(self._misses(value))
        slope = self._lines.slope
        error = self._lines.slope_error
        if np.median(misses * self._noise / (2 * self._seen * error)) < 3:
            return True
        rounded = (slope, 1), (1 / slope, 1), (self._seen, 2), (self._seen - value, 2)
        on_grid = (self._is_on_grid(values, times * error) for values, times in rounded)
        return bool(np.median(misses) < 1.5) and any(on_grid)

    def _is_on_grid(self, values: Array, relative_error: Array) -> bool:
        steps = self._inner.step(values)
        distances = np.abs(self._inner.round(values) - values) / steps
        return bool(np.median(distances) < max(0.1, np.median(relative_error * values / steps)))

    def scores(self) -> dict[float, float]:
        """Score the best estimate, its shorter spellings and the usual values by surprise."""
        estimate = self._estimate()
        doubts = {float(f"{estimate:.{d}e}"): (d + 1) * _DOUBT_PER_DIGIT for d in range(8, -1, -1)}
        doubts = {estimate: 12 * _DOUBT_PER_DIGIT} | doubts
        for times in (0.5, 0.7, 0.85, 1.2, 1.5, 2):
            doubts[float(f"{estimate * times:.0e}")] = _DOUBT_PER_DIGIT
        if self._formula.unknown != "strength":
            doubts |= USUAL_EPSILONS
        surprises = self.surprise(np.array(list(doubts))) + list(doubts.values())
        return dict(zip(doubts, map(float, surprises), strict=True))

    def _misses(self, value: Any) -> Array:
        return np.asarray((self._seen - self._formula.square(self._v, value)) / self._noise)

    def _estimate(self) -> float:
        """Return the best of the values that single sets imply, refined between its neighbours."""
        implied = np.nan_to_num(self._formula.solve(self._v, self._seen), posinf=0)
        values = np.unique(np.append(implied.clip(0), 0))
        for _ in range(6):
            best = int(np.argmin(self.surprise(values)))
            estimate = values[best]
            low = values[max(best - 1, 0)]
            high = values[min(best + 1, len(values) - 1)]
            values = np.unique(np.append(np.linspace(low, high, 12), estimate))
        return float(estimate)
