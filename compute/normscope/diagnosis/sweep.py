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
from normscope.formats.display import ShortRepr, html_table
from normscope.formats.numerals import number
from normscope.normalization.precision import Precision
from normscope.normalization.problem import Problem
from normscope.normalization.run import solve_on
from normscope.normalization.settings import Normalization
from normscope.settings import finite_number

VARIABLES = ("eps", "gain", "offset", "precision")


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(ShortRepr):
    """The result of `sweep`. Each array has an axis for each entry of `grid`, in that order.

    Attributes:
        grid: The values of each variable.
        error: The largest error of any set, as a share of that set's peak; inf if not finite.
        broken: The share of the sets that are broken.
    """

    grid: dict[str, tuple[float | str | Precision, ...]]
    error: Array
    broken: Array

    def _repr_html_(self) -> str:
        (down, values), *others = self.grid.items()
        across = [f"{name} {value}" for name, listed in others for value in listed] or ["error"]
        errors = self.error.reshape(len(values), -1)
        rows = ([value, *map(number, row)] for value, row in zip(values, errors, strict=True))
        return html_table("The largest error, as a share of the peak", [[down, *across], *rows])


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
    **grid: Iterable[float | str | Precision],
) -> Sweep:
    """Measure the error of `normalize` at each point of a grid, against float64.

    Args:
        x: The tensor. At each point it becomes `x * gain + offset`.
        settings: The normalization that the grid varies.
        weight, bias, mean, var, labels, backend: As in `normalize`.
        **grid: One or two of `eps`, `gain`, `offset` and `precision`, each a list of values.

    Returns:
        The largest `error` and the share of `broken` sets, with an axis for each entry of the grid.

    Raises:
        InputError: An array is empty, not real, or does not fit the tensor.
        SettingsError: A setting does not fit the tensor, or the back end cannot run here.

    Example:
        >>> ns.sweep([-1.0, 1.0], ns.Normalization(precision="fp16"), gain=[1, 300]).broken
        array([0., 1.])
    """
    problem = Problem.of(x, settings, weight=weight, bias=bias, mean=mean, var=var, labels=labels)
    problem = problem.on_host()
    axes = {name: _values(name, values) for name, values in grid.items()}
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
