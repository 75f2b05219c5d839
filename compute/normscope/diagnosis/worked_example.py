"""A normalization of a few values, worked out step by step as one would by hand."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from normscope.diagnosis.trials import Trials
from normscope.formats import Array
from normscope.formats.numerals import number
from normscope.kernels import cpu_backend, round_values
from normscope.kernels.protocol import Folding
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.operators import RANGE
from normscope.normalization.pipeline import Pipeline
from normscope.normalization.settings import prescaled_eps

MOST_VALUES = 30
LONGEST_SIDE = 12
_MOST_TERMS = 6
"""A longer sum is written with its first terms and its last."""
_MINUS = "\N{MINUS SIGN}"
_TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True, eq=False)
class WorkedStep:
    """One step, with a number for each cell of the table.

    Attributes:
        values: What the step gives in its number format.
        unrounded: What it would give from the steps before it, if it did not round.
        arithmetic: For each cell in row-major order, the numbers that go into it, such as "9 + 4".
        is_per_set: Whether all cells of a set share one number.
    """

    title: str
    values: Array
    unrounded: Array
    arithmetic: tuple[str, ...]
    is_per_set: bool = False

    @cached_property
    def is_rounded(self) -> Array:
        """The cells whose rounding shows in the digits that are written."""
        pairs = zip(self.values.flat, self.unrounded.flat, strict=True)
        return np.reshape([spelt(a) != spelt(b) for a, b in pairs], self.values.shape)

    def equation(self, cell: tuple[int, int]) -> str:
        """Return the arithmetic of one cell with its result, and with any rounding.

        A number that is only copied has none.
        """
        left = self.arithmetic[int(np.ravel_multi_index(cell, self.values.shape))]
        exact = spelt(self.unrounded[cell])
        value = spelt(self.values[cell])
        line = exact if left in ("", exact) else f"{left} = {exact}"
        if exact != value:
            return f"{line} \N{RIGHTWARDS ARROW} {value}"
        return line if left else ""


@dataclass(frozen=True, eq=False)
class WorkedExample:
    """The steps from the input to the output. `sets` has the number of each cell's set."""

    steps: tuple[WorkedStep, ...]
    sets: Array


def is_small(shape: tuple[int, ...]) -> bool:
    """Return whether a tensor fits a table, with its last axis across and all others down."""
    size = int(np.prod(shape))
    return size <= MOST_VALUES and max(shape[-1], size // shape[-1]) <= LONGEST_SIDE


def spelt(value: float) -> str:
    """Return a number as the table writes it. Whole numbers below a million keep all digits."""
    digits = 6 if abs(value) < 1e6 and float(value).is_integer() else 4
    text = number(value, digits)
    return _MINUS + text[1:] if text.startswith("-") else text


@np.errstate(all="ignore")
def worked_example(trials: Trials, typed: Array, output: Array) -> WorkedExample:
    """Work out a small problem. `typed` is its input before any gain, and `output` its result."""
    calculation = _Calculation(trials)
    return WorkedExample(tuple(calculation.steps(typed, output)), calculation.set_numbers)


def _term(value: float) -> str:
    return f"({spelt(value)})" if value < 0 else spelt(value)


def _sum(values: Array) -> str:
    terms = [spelt(values[0]), *map(_term, values[1:])]
    return " + ".join(terms if len(terms) <= _MOST_TERMS else [*terms[:3], "…", terms[-1]])


class _Calculation:
    """Takes each number from the real pipeline, and lays it out as a table."""

    def __init__(self, trials: Trials) -> None:
        self._problem = problem = trials.problem
        self._operator = problem.operator
        self._settings = problem.settings
        self._exact_formats = trials.reference.pipeline.formats
        pipeline = Pipeline(problem, cpu_backend())
        self._moments = pipeline.moments()
        self._transform = pipeline.transform(self._moments)
        self._shape = -1, problem.sets.tensor_shape[-1]
        numbers = [problem.sets.number_at(position) for position in range(problem.values.size)]
        self.set_numbers = np.reshape(numbers, self._shape)
        self._x = self._table(round_values(pipeline.values, problem.formats.input))

    def steps(self, typed: Array, output: Array) -> Iterator[WorkedStep]:
        typed = np.asarray(typed, np.float64).reshape(self._shape)
        yield WorkedStep("Input", typed, typed, ("",) * typed.size)
        yield from self._stored(typed)
        numerator = self._x
        if self._operator.centre:
            centre = self._centre()
            differences = self._differences(centre)
            numerator = differences.values
            yield from (centre, differences)
        divisor = None
        if self._operator.spread:
            *earlier, divisor = self._towards_divisor()
            yield from (*earlier, divisor)
        yield from self._ending(numerator, divisor, output.astype(np.float64).reshape(self._shape))

    def _table(self, array: Array) -> Array:
        """Give each cell its entry of an array that broadcasts against the split tensor."""
        whole = np.broadcast_to(array, self._problem.sets.split_shape)
        return np.asarray(whole, np.float64).reshape(self._shape)

    def _of_sets(self, table: Array) -> list[Array]:
        """Return, for each cell, the values of its whole set."""
        return [table[self.set_numbers == own] for own in self.set_numbers.flat]

    def _per_set(self, title: str, values: Array, worked: list[tuple[float, str]]) -> WorkedStep:
        unrounded, arithmetic = zip(*worked, strict=True)
        return WorkedStep(title, values, np.reshape(unrounded, self._shape), arithmetic, True)

    def _given(self, title: str, values: Array, given: Array) -> WorkedStep:
        unrounded = self._table(self._problem.sets.split(given))
        return WorkedStep(f"{title}, as given", values, unrounded, ("",) * values.size)

    def _stored(self, typed: Array) -> Iterator[WorkedStep]:
        """Yield the input as the sums see it, if that differs from what was typed."""
        scaled = self._table(self._problem.values) * 2.0**-self._problem.prescale
        is_scaled = not np.array_equal(scaled, typed, equal_nan=True)
        title = "Scaled input" if is_scaled else "Input as stored"
        step = WorkedStep(title, self._x, scaled, ("",) * typed.size)
        if is_scaled or step.is_rounded.any():
            yield step

    def _centre(self) -> WorkedStep:
        assert self._transform.centre is not None
        values = self._table(self._transform.centre)
        if self._problem.mean is not None:
            return self._given("Mean", values, self._problem.mean)
        sets = self._of_sets(self._x)
        if not self._operator.has_mean:
            return self._per_set("Smallest", values, [(each.min(), "") for each in sets])
        worked = [(each.mean(), f"({_sum(each)}) / {each.size}") for each in sets]
        return self._per_set("Mean", values, worked)

    def _differences(self, centre: WorkedStep) -> WorkedStep:
        unrounded = self._x - centre.values
        pairs = zip(self._x.flat, centre.values.flat, strict=True)
        arithmetic = tuple(f"{spelt(x)} {_MINUS} {_term(m)}" for x, m in pairs)
        values = self._problem.formats.scale.round(unrounded)
        return WorkedStep("Differences", values, unrounded, arithmetic)

    def _towards_divisor(self) -> Iterator[WorkedStep]:
        assert self._moments.variance is not None
        assert self._operator.spread is not None
        title = self._operator.spread.name.capitalize()
        variance = self._moments.variance
        if self._problem.var is not None:
            values = self._table(self._problem.sets.split(variance))
            spread = self._given(title, values, self._problem.var)
        elif self._operator.spread is RANGE:
            sets = self._of_sets(self._x)
            worked = [(np.ptp(s), f"{spelt(s.max())} {_MINUS} {_term(s.min())}") for s in sets]
            spread = self._per_set(title, self._table(variance), worked)
        else:
            yield (squares := self._squares())
            spread = self._per_set(title, self._table(variance), self._summed(squares.values))
        yield spread
        yield self._divisor(spread)

    @property
    def _subtracts_last(self) -> bool:
        """Whether the values themselves are squared, and the squared mean is taken off later."""
        return self._operator.has_algorithm and self._settings.variance == "one_pass"

    def _mean(self) -> Array:
        assert self._moments.mean is not None
        return self._table(self._moments.mean)

    def _squares(self) -> WorkedStep:
        rounded = self._problem.formats.square.round
        bases = rounded(self._x if self._subtracts_last else self._x - self._mean())
        arithmetic = tuple(f"{_term(base)}²" for base in bases.flat)
        return WorkedStep("Squares", rounded(bases**2), bases**2, arithmetic)

    def _summed(self, squares: Array) -> list[tuple[float, str]]:
        """Return each cell's spread and its arithmetic, from the squares."""
        assert self._operator.spread is not None
        worked = []
        for terms, mean in zip(self._of_sets(squares), self._mean().flat, strict=True):
            n = terms.size
            total = terms.sum()
            text = _sum(terms)
            count = n - (self._settings.ddof if self._operator.has_algorithm and n > 1 else 0)
            if not self._operator.spread.is_mean:
                worked.append((total, text))
            elif self._subtracts_last:
                text = f"({text}) / {n} {_MINUS} {_term(mean)}²"
                text = text if count == n else f"({text}) {_TIMES} {n} / {count}"
                worked.append(((total / n - mean**2) * n / count, text))
            else:
                worked.append((total / count, f"({text}) / {count}"))
        return worked

    def _divisor(self, spread: WorkedStep) -> WorkedStep:
        unrounded, arithmetic = zip(*map(self._divisor_of, spread.values.flat), strict=True)
        values = exact = np.reshape(unrounded, self._shape)
        if self._transform.divides and self._transform.factor is not None:
            values = self._table(self._transform.factor)
        is_root = self._operator.spread is not RANGE and not self._operator.has_strength
        title = "Root" if is_root else "Divisor"
        return WorkedStep(title, values, exact, arithmetic, spread.is_per_set)

    def _divisor_of(self, spread: float) -> tuple[float, str]:
        settings = self._settings
        is_squared = self._operator.spread is not RANGE
        eps = prescaled_eps(settings) if self._operator.has_eps else 0
        eps /= np.sqrt(self._problem.sets.sizes[0]) if settings.eps_over_root_n else 1
        if eps and is_squared and settings.eps_at == "inside":
            return np.sqrt(spread + eps), f"√({spelt(spread)} + {spelt(eps)})"
        size, text = (
            (np.sqrt(spread), f"√{_term(spread)}") if is_squared else (spread, spelt(spread))
        )
        if self._operator.has_strength:
            return np.divide(size, settings.strength), f"{text} / {_term(settings.strength)}"
        if eps and settings.eps_at == "floor":
            return np.maximum(size, eps), f"max({text}, {spelt(eps)})"
        return size + eps, f"{text} + {spelt(eps)}" if eps else text

    def _ending(
        self, numerator: Array, divisor: WorkedStep | None, output: Array
    ) -> Iterator[WorkedStep]:
        """Yield the output, after the root's reciprocal if the rounding of that shows."""
        sign, operand = ("/", divisor.values) if divisor else ("", None)
        if self._transform.factor is not None and not self._transform.divides:
            factor = self._table(self._transform.factor)
            inverse = divisor and _reciprocal(divisor, factor)
            if inverse is None or inverse.is_rounded.any():
                yield from [inverse] if inverse else []
                sign = _TIMES
                operand = factor
        texts = [spelt(value) for value in numerator.flat]
        if operand is not None:
            texts = [f"{a} {sign} {_term(b)}" for a, b in zip(texts, operand.flat, strict=True)]
        unrounded = self._unrounded_output(numerator)
        yield WorkedStep("Output", output, unrounded, tuple(self._finished(texts)))

    def _skipped(self) -> Array:
        return (
            self._table(np.zeros(1) if self._transform.skip is None else self._transform.skip) > 0
        )

    def _unrounded_output(self, numerator: Array) -> Array:
        steps = replace(
            self._transform, formats=self._exact_formats, centre=None, folding=Folding.NONE
        )
        start = np.where(self._skipped(), self._x, numerator)
        return self._table(
            cpu_backend().transform(start.reshape(self._problem.values.shape), steps)
        )

    def _finished(self, texts: list[str]) -> Iterator[str]:
        """Yield each cell's arithmetic with the weight, the bias and the activation."""
        given = (_TIMES, self._transform.weight), ("+", self._transform.bias)
        affine = [(sign, self._table(each)) for sign, each in given if each is not None]
        formula = ACTIVATIONS[self._settings.activation].formula
        bounds = {"lower": spelt(self._settings.lower), "upper": spelt(self._settings.upper)}
        for cell, text in enumerate(texts):
            start = spelt(self._x.flat[cell]) if self._skipped().flat[cell] else text
            rest = "".join(f" {sign} {_term(table.flat[cell])}" for sign, table in affine)
            yield formula.format(y=start + rest, **bounds)


def _reciprocal(root: WorkedStep, factor: Array) -> WorkedStep:
    arithmetic = tuple(f"1 / {spelt(value)}" for value in root.values.flat)
    return WorkedStep("1 / root", factor, 1 / root.values, arithmetic, root.is_per_set)
