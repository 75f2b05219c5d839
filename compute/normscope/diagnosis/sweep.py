"""A map of the error over a grid of epsilons, gains, offsets or formats."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normscope.arrays import shifted
from normscope.diagnosis.accuracy import Reference
from normscope.errors import SettingsError
from normscope.formats import Array
from normscope.normalization.problem import Problem
from normscope.normalization.run import solve_on
from normscope.normalization.settings import Normalization
from normscope.settings import finite_number

VARIABLES = ("eps", "gain", "offset", "precision")


@dataclass(frozen=True, eq=False)
class Sweep:
    """The result of `sweep`. Each array has an axis for each entry of `grid`, in that order.

    Attributes:
        grid: The values of each variable.
        error: The largest error of any set, as a share of that set's peak; inf if not finite.
        broken: The share of the sets that are broken.
    """

    grid: dict[str, tuple[Any, ...]]
    error: Array
    broken: Array


def sweep(
    x: ArrayLike,
    settings: Normalization | None = None,
    *,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    mean: ArrayLike | None = None,
    var: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    backend: str = "auto",
    **grid: Iterable[Any],
) -> Sweep:
    """Measure the error of `normalize` at each point of a grid.

    The grid is one or two of `eps`, `gain`, `offset` and `precision`, each a list of values. The
    input becomes `x * gain + offset`. Each point is held against its own float64 result.
    """
    settings = Normalization() if settings is None else settings
    problem = Problem.of(x, settings, weight=weight, bias=bias, mean=mean, var=var, labels=labels)
    axes, problem = (
        {name: _values(name, values) for name, values in grid.items()},
        problem.on_host(),
    )
    if len(axes) not in (1, 2):
        raise SettingsError(f"a sweep takes one or two of {', '.join(VARIABLES)}")
    points = (dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values()))
    measured = np.array([measure(_at(problem, **point), backend) for point in points])
    return Sweep(axes, *measured.T.reshape(2, *map(len, axes.values())))


@np.errstate(invalid="ignore")
def measure(problem: Problem, backend: str) -> tuple[float, float]:
    """Return the error and the share of broken sets, for one point of a sweep."""
    output = solve_on(backend, problem).output
    accuracy = Reference(problem).compare(output, problem.formats.output, keep_error=False)
    shares = np.where(accuracy.non_finite, np.inf, accuracy.worst / accuracy.peak)
    return float(shares.max()), float(accuracy.broken.mean())


def _values(name: str, values: Iterable[Any]) -> tuple[Any, ...]:
    if name not in VARIABLES:
        raise SettingsError(f"{name}: a sweep can vary only {', '.join(VARIABLES)}")
    if isinstance(values, str) or not isinstance(values, Iterable) or not (listed := (*values,)):
        raise SettingsError(f"{name}: give a list of values to sweep over")
    try:
        return listed if name == "precision" else tuple(map(finite_number, listed))
    except SettingsError as error:
        raise SettingsError(f"{name}: {error}") from None


def _at(problem: Problem, gain: float = 1.0, offset: float = 0.0, **fields: Any) -> Problem:
    problem = problem.with_settings(replace(problem.settings, **fields))
    return replace(problem, values=shifted(problem.values, gain, offset))
