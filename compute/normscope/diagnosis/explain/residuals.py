"""Holding a recipe against every set. What it does not give exactly, rounding must explain."""

import math
from dataclasses import dataclass, replace

import numpy as np

from normscope.diagnosis.accuracy import SHARE_OF_PEAK, exact_settings
from normscope.diagnosis.explain.divisors import MOST_MISFITS
from normscope.diagnosis.explain.moments import sum_of_squares
from normscope.diagnosis.explain.observation import Observation, compact
from normscope.diagnosis.explain.replay import differing, is_far_off, output_of
from normscope.diagnosis.explain.slopes import moments_in
from normscope.diagnosis.explain.structures import Structure
from normscope.formats import FP32, FP64, Array, Floating, Format
from normscope.kernels import cpu_backend, round_values
from normscope.kernels.protocol import MOST_STEPS, Measure, Tolerance
from normscope.normalization.operators import OPERATORS
from normscope.normalization.precision import STAGES
from normscope.normalization.resolved_formats import stage_formats
from normscope.normalization.settings import Normalization
from normscope.running.cancelling import cancellable

_SAFETY = 1.2
_MOST_NEAR_MISSES = 0.02
"""A bug spoils a set outright. Many sets that are only a little off mean a wrong recipe."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """What a recipe leaves unexplained. Each array has an entry for each set.

    Attributes:
        misfit: Whether the set is further off than rounding explains.
        missed: Whether the recipe's own output is visibly different. Cancellation can do that to a
            set that is no misfit, since it magnifies the rounding of both.
        far_off: Whether the set is not even close.
        error: The set's largest difference from the recipe's output.
        equal: The share of its outputs that are equal in every bit.
        distance: A measure of its differences that wild values cannot dominate.
    """

    misfit: Array
    missed: Array
    far_off: Array
    error: Array
    equal: Array
    distance: Array

    @property
    def is_fit(self) -> bool:
        near_misses = np.mean(self.misfit & ~self.far_off)
        return bool(self.misfit.mean() <= MOST_MISFITS and near_misses <= _MOST_NEAR_MISSES)


def usual_inner(output: Format) -> Floating:
    """Return the format that a device computes in, unless there is evidence for less."""
    return FP64 if output == FP64 else FP32


def steps_in_sum(n: int) -> float:
    """Return by how many steps of a wide format the moments of n values may be off."""
    return 4 + math.sqrt(n) / 2


def _narrow_inner(sets: Observation, settings: Normalization) -> Format | None:
    """Return a recipe's narrow inner format, but only if the output is on its grid."""
    output = sets.output_format
    is_used = any(getattr(settings.precision, stage) == output.name for stage in STAGES[1:-1])
    return output if is_used and output != usual_inner(output) else None


def residuals_of_all(seen: Observation, structure: Structure, settings: Normalization) -> Residuals:
    """Return the residuals of the whole tensor, computed a few sets at a time."""
    shape = seen.x.shape
    parts = [
        vars(_screened(seen.rows(structure.places(shape, numbers)), settings))
        for numbers in cancellable(structure.chunks(shape))
    ]
    return Residuals(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _screened(sets: Observation, settings: Normalization) -> Residuals:
    """Return what `residuals` would, calling it only for sets that a fast kernel doubts."""
    found = cpu_backend().agreement(sets.y, output_of(sets, settings), _tolerance(sets, settings))
    misfit, missed, far_off = np.zeros((3, len(sets.y)), bool)
    result = Residuals(misfit, missed, far_off, found.worst, found.equal, found.distance)
    is_doubted = ~found.is_within | (found.worst > SHARE_OF_PEAK / 2 * found.peak)
    if (doubted := np.flatnonzero(is_doubted)).size:
        few = sets.rows(Structure((1,)).places(sets.y.shape, doubted))
        for name, entries in vars(residuals(few, settings)).items():
            getattr(result, name)[doubted] = entries
    return result


def residuals(sets: Observation, settings: Normalization) -> Residuals:
    """Return the residuals of a recipe on sets that are rows."""
    output = output_of(sets, settings)
    y = sets.y
    wrong = differing(output, y)
    errors = np.abs(output - y)
    sizes = np.abs(y)
    if not np.isfinite(errors).all():
        errors = np.where(wrong, np.fmin(errors, np.inf), 0)
        sizes = np.nan_to_num(sizes)
    steps = errors / sets.output_format.step(np.maximum(sizes, 0.5))
    peak = np.where(np.isfinite(y), sizes, 0).max(axis=1)
    peak = np.maximum(peak, OPERATORS[settings.operator].least_peak)
    worst = errors.max(axis=1)
    missed = worst > np.maximum(SHARE_OF_PEAK * peak, 2 * sets.output_format.step(peak))
    unexplained = wrong
    if wrong.any():
        right, allowed = _rounding_bounds(sets, settings)
        theirs, ours = (~(np.abs(each - right) <= allowed) for each in (y, output))
        unexplained = wrong & ~np.isinf(allowed) & (theirs | (ours & missed[:, None]))
    return Residuals(
        misfit=np.asarray(unexplained.any(axis=1) & np.isfinite(sets.x).all(axis=1)),
        missed=missed,
        far_off=is_far_off(output, y),
        error=worst,
        equal=1 - np.count_nonzero(wrong, axis=1) / y.shape[1],
        distance=np.log1p(np.minimum(steps, MOST_STEPS)).mean(axis=1),
    )


def _rounding_bounds(sets: Observation, settings: Normalization) -> tuple[Array, Array]:
    """Return the exact output, and how far from it rounding could leave each value."""
    output = sets.output_format
    inner = _narrow_inner(sets, settings) or usual_inner(output)
    right, z, gain, base, growth, _ = _tolerance(sets, settings)
    drift = base[:, None] + growth[:, None] * np.abs(z)
    drift += _SAFETY * output.step(z) if settings.round_before_weight else 0
    size = gain * np.abs(z) + (0 if sets.bias is None else np.abs(sets.bias))
    stored = output.step(right if sets.assumed.activation == "none" else size)
    unseen = output.step(size) / 16  # What an epsilon does that is too small to be estimated.
    allowed = gain * drift + 2 * inner.step(size) + stored + unseen
    if sets.assumed.is_estimated:
        allowed += 2 * output.step(size.mean(axis=0))
    return right, np.asarray(allowed)


def _tolerance(sets: Observation, settings: Normalization) -> Tolerance:
    """Return the exact output, and the largest of the things that rounding does to it."""
    output = sets.output_format
    narrow = _narrow_inner(sets, settings)
    exact = exact_settings(settings)
    sets = replace(sets, x=round_values(sets.x, stage_formats(settings, "float64").input))
    z = output_of(replace(sets, weight=None, bias=None), replace(exact, activation="none"))
    is_bare = sets.weight is sets.bias is None and settings.activation == "none"
    gain = 1 if sets.weight is None else np.abs(compact(sets.weight) + settings.weight_offset)
    steps = 3 if narrow else steps_in_sum(z.shape[1])
    of_centre, of_divisor = _drift(sets, settings, z, narrow or usual_inner(output), steps)
    return Tolerance(
        right=z if is_bare else output_of(sets, exact),
        z=z,
        gain=gain * np.ones((1, z.shape[1])),
        base=_SAFETY * steps * of_centre.ravel(),
        growth=_SAFETY * steps * of_divisor.ravel(),
        steps=Measure.steps_of(output),
    )


def _drift(
    sets: Observation, settings: Normalization, z: Array, inner: Format, steps: float
) -> tuple[Array, Array]:
    """Return how far one step in the centre, and one in the divisor, move each set's values."""
    operator = OPERATORS[settings.operator]
    n = z.shape[1]
    m, v = moments_in(sets, sets.x, operator)
    width = np.sqrt(sum_of_squares(sets.x - m) / n)
    slope = np.nan_to_num(np.sqrt(sum_of_squares(z) / n) / width)
    of_centre = inner.step(np.abs(m) + width) * slope if operator.centre else np.zeros_like(slope)
    of_divisor = inner.step(slope) / np.where(slope > 0, slope, np.inf)
    if operator.has_own_squares and not operator.has_strength:
        is_one_pass = operator.has_algorithm and settings.variance == "one_pass"
        of_divisor = np.maximum(of_divisor, inner.step(v + is_one_pass * m**2) * slope**2 / 2)
        # Such a variance may have cancelled to anything, or to less than nothing.
        of_centre = np.where(is_one_pass & (steps * of_divisor > 0.5), np.inf, of_centre)
    return of_centre, of_divisor
