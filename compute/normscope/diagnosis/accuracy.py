"""What a normalization should give, and which sets of a real output are broken."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from normscope.formats import FP64, Array, Format
from normscope.kernels import cpu_backend
from normscope.kernels.protocol import Difference, LazyOutput, Transform
from normscope.normalization.pipeline import Moments, Pipeline
from normscope.normalization.precision import Precision
from normscope.normalization.problem import Problem
from normscope.normalization.sets import AxisSets
from normscope.normalization.settings import PLAIN_ARITHMETIC, Normalization
from normscope.normalization.small import small_plan

SHARE_OF_PEAK = 0.01
"""An output may always miss by this share of its set's peak."""
OUTPUT_STEPS = 4
"""An output may miss by so many steps of its format."""
LARGEST_SHARE = 1 / 3
"""No output may miss by more than this share of its set's peak."""
_NOT_KEPT = np.empty(0)


@dataclass(frozen=True, eq=False)
class Accuracy:
    """An output held against the reference. All but `error` have an entry for each set.

    Attributes:
        error: The output minus the reference, in the tensor's shape; empty if it was not kept.
        peak: The largest reference magnitude before the activation; inf if one is not finite.
        worst: The largest error; inf if one is not finite.
        limit: The largest error that still counts as right.
    """

    error: Array
    peak: Array
    worst: Array
    limit: Array

    @property
    def non_finite(self) -> Array:
        """The sets that have NaN or infinity before any rounding."""
        return np.isinf(self.peak)

    @cached_property
    def broken(self) -> Array:
        """The sets that came out wrong."""
        return self.non_finite | (self.worst > self.limit)


class ExactTerms(NamedTuple):
    """The exact numbers that make one output `y` of its input `x`. None is a step left out."""

    x: float
    centre: float | None
    spread: float | None
    weight: float | None
    bias: float | None
    y: float
    is_skipped: bool


@lru_cache(64)
def exact_settings(settings: Normalization) -> Normalization:
    """Return these settings in fp64 throughout, with two passes, no prescale and no flushing."""
    return replace(
        settings,
        precision=Precision.of("fp64"),
        eps_format=None,
        variance="two_pass",
        flush_to_zero=False,
        prescale=0,
        **PLAIN_ARITHMETIC,
    )


class Reference:
    """The right answer to a problem. Unless the problem is small, its values are made on demand."""

    def __init__(self, problem: Problem, moments: Moments | None = None) -> None:
        """Prepare the answer.

        `moments` may come from an earlier reference with equal sets and operator.
        """
        self.problem = problem.with_settings(exact_settings(problem.settings))
        self._backend = cpu_backend()
        self.pipeline = Pipeline(self.problem, self._backend)
        self._given_moments = moments
        self._limits: dict[Format, Array] = {}

    @cached_property
    def moments(self) -> Moments:
        return self._given_moments or self._moments()

    @property
    def steps(self) -> Transform:
        return self._steps[0]

    @property
    def is_non_finite(self) -> bool:
        """Whether any set has NaN or infinity before any rounding."""
        return self._kept is None and bool(self.distance(self.pipeline.values).non_finite.any())

    @property
    def zero_divisor(self) -> bool:
        return self._kept is None and self._steps[1]

    @np.errstate(all="ignore")
    def compare(
        self,
        output: Array,
        output_format: Format,
        keep_error: bool = True,
        scales: Array | None = None,
    ) -> Accuracy:
        """Hold an output against the reference. `scales`, if not its own, set a scaled limit."""
        sets = self.problem.sets
        if not (keep_error or output_format.scaled) and self._kept:
            return self._against_kept(output, output_format, *self._kept)
        error, peak, worst = self._difference(output, keep_error)
        if scaled := output_format.scaled:
            if scales is None:
                scales = sets.split(scaled.scales(output.reshape(sets.tensor_shape)))
            _, largest_scale = self._extremes(np.broadcast_to(scales, sets.split_shape))
            step = scaled.step_with(largest_scale, peak)
        else:
            step = output_format.step(peak)
        error = error.reshape(sets.tensor_shape) if keep_error else error
        return Accuracy(error, peak, worst, _limit(step, peak))

    @np.errstate(all="ignore")
    def distance(self, output: "Array | Reference") -> Accuracy:
        """Return the largest errors of an output that is meant to be exact."""
        if not isinstance(output, Reference):
            return self.compare(output, FP64, keep_error=False)
        if output._kept:
            return self.distance(output._kept[0])
        error, peak, worst = self._difference(output._lazy_output)
        return Accuracy(error, peak, worst, _limit(FP64.step(peak), peak))

    def at(self, positions: Array) -> Array:
        """Return the values at some flat positions."""
        values = self.pipeline.values.take(positions)
        return self._backend.transform(values, self._steps_at(positions))

    def terms_at(self, position: int) -> ExactTerms:
        """Return the numbers from which the value at one flat position is made."""
        positions = np.array([position])
        steps = self._steps_at(positions)
        spread = self._picked(self.moments.variance, positions, self.steps.lookup)
        operands = steps.centre, spread, steps.weight, steps.bias
        centre, size, weight, bias = (None if x is None else float(x.item()) for x in operands)
        x = self.pipeline.values.take(position)
        y = self.at(positions).item()
        is_skipped = steps.skip is not None and bool(steps.skip.item())
        return ExactTerms(float(x), centre, size, weight, bias, y, is_skipped)

    def _steps_at(self, positions: Array) -> Transform:
        steps = self.steps
        return replace(
            steps,
            centre=self._picked(steps.centre, positions, steps.lookup),
            factor=self._picked(steps.factor, positions, steps.lookup),
            skip=self._picked(steps.skip, positions, steps.lookup),
            weight=self._picked(steps.weight, positions),
            bias=self._picked(steps.bias, positions),
            lookup=None,
        )

    def _picked(
        self, operand: Array | None, positions: Array, lookup: Array | None = None
    ) -> Array | None:
        if operand is None or operand.size == 1:
            return operand
        if lookup is not None:
            return operand.take(lookup.take(positions))
        shape = self.pipeline.values.shape
        return np.asarray(np.broadcast_to(operand, shape)[np.unravel_index(positions, shape)])

    @property
    def _lazy_output(self) -> LazyOutput:
        return LazyOutput(self.pipeline.values, self.steps)

    def _difference(self, output: Array | LazyOutput, keep_error: bool = False) -> Difference:
        sets = self.problem.sets
        found = cpu_backend().compare(
            self._lazy_output, output, sets.shape, sets.lookup, keep_error
        )
        found.peak[found.peak == 0] = 1
        return found._replace(peak=np.maximum(found.peak, self.problem.operator.least_peak))

    @cached_property
    def _kept(self) -> tuple[Array, Array] | None:
        """The values and peaks of a small problem with no activation and nothing unusual in it."""
        problem = self.problem
        is_plain = problem.settings.activation == "none" and problem.values.dtype == np.float32
        if not (plan := small_plan(problem) if is_plain else None):
            return None
        result = plan.run(problem.values, problem.weight, problem.bias)
        right = result.output.reshape(problem.values.shape)
        peak = np.abs(right).max(plan.sets.axes, keepdims=True)
        has_spread = result.variance is not None and result.variance.all()
        if not (has_spread and np.isfinite(peak).all() and peak.all()):
            return None
        return right, np.maximum(peak, problem.operator.least_peak)

    def _against_kept(
        self, output: Array, number_format: Format, right: Array, peak: Array
    ) -> Accuracy:
        if (limit := self._limits.get(number_format)) is None:
            limit = self._limits[number_format] = _limit(number_format.step(peak), peak)
        sets = self.problem.sets
        assert isinstance(sets, AxisSets)
        worst = np.abs(output.reshape(right.shape) - right).max(sets.axes, keepdims=True)
        return Accuracy(_NOT_KEPT, peak, np.fmin(worst, np.inf), limit)

    def _moments(self) -> Moments:
        """Return the exact moments.

        Float64 sums of equal values can round, so constant sets are corrected.
        """
        moments = self.pipeline.moments()
        values = self.pipeline.values
        own_mean = self.problem.operator.has_own_mean
        if moments.mean is None or not own_mean or values.dtype == np.float32:
            return moments
        low, high = self._extremes(values)
        constant = low == high
        return Moments(
            np.where(constant, low, moments.mean),
            None if moments.variance is None else np.where(constant, 0.0, moments.variance),
            None if moments.skipped is None else moments.skipped | constant,
        )

    def _extremes(self, values: Array) -> tuple[Array, Array]:
        sets = self.problem.sets
        low, high = np.empty(sets.shape), np.empty(sets.shape)
        for batch in sets.batches(values):
            shape = (-1, *sets.shape[1:])
            low[batch.place] = batch.values.min(batch.axes).reshape(shape)
            high[batch.place] = batch.values.max(batch.axes).reshape(shape)
        return low, high

    @cached_property
    def _steps(self) -> tuple[Transform, bool]:
        """The steps to the exact output.

        A zero divisor gives zero; an infinite given variance is not finite.
        """
        steps = self.pipeline.transform(self.moments)
        if steps.factor is None or self.problem.operator.spread is None:
            return steps, False
        by_zero, to_zero = (0.0, np.inf) if steps.divides else (np.inf, 0.0)
        zero_divisor = steps.factor == by_zero
        if steps.skip is not None:
            zero_divisor &= steps.skip == 0
        factor = np.where(zero_divisor, to_zero, steps.factor)
        if self.problem.var is not None:
            factor = np.where(np.isinf(self.problem.sets.split(self.problem.var)), np.nan, factor)
        return replace(steps, factor=factor), bool(zero_divisor.any())


def _limit(step: Array, peak: Array) -> Array:
    return np.clip(OUTPUT_STEPS * step, SHARE_OF_PEAK * peak, LARGEST_SHARE * peak)
