"""Holding a recipe against every set. What it does not give exactly, rounding must explain."""

import math
from dataclasses import dataclass, replace

import numpy as np

from normscope.cancelling import cancellable
from normscope.diagnosis.accuracy import exact_settings
from normscope.diagnosis.explain.divisors import MOST_MISFITS
from normscope.diagnosis.explain.observation import Observation
from normscope.diagnosis.explain.replay import differing, is_far_off, output_of
from normscope.diagnosis.explain.slopes import Structure, moments_in
from normscope.formats import FP32, FP64, Array, Floating, Format
from normscope.normalization.operators import OPERATORS
from normscope.normalization.settings import STAGES, Normalization, stage_formats

_CHUNK = 1 << 18
_MOST_NEAR_MISSES = 0.02
"""A bug spoils a set outright. Many sets that are only a little off mean a wrong recipe."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """Each array has an entry for each set.

    Attributes:
        misfit: Whether the set is further off than rounding explains.
        far_off: Whether it is not even close.
        error: Its largest difference from the recipe's output.
        equal: The share of its outputs that are equal in every bit.
        distance: A measure of its differences that wild values cannot dominate.
    """

    misfit: Array
    far_off: Array
    error: Array
    equal: Array
    distance: Array

    @property
    def is_fit(self) -> bool:
        near_misses = np.mean(self.misfit & ~self.far_off)
        return bool(self.misfit.mean() <= MOST_MISFITS and near_misses <= _MOST_NEAR_MISSES)


def usual_inner(output: Format) -> Floating:
    """What a device computes in, unless there is evidence for less."""
    return FP64 if output == FP64 else FP32


def steps_in_sum(n: int) -> float:
    """By how many steps of a wide format the moments of n values may be off, in any order."""
    return 4 + math.sqrt(n) / 2


def _narrow_inner(sets: Observation, settings: Normalization) -> Format | None:
    """The narrow format whose rounding a recipe may plead: only one whose grid the output is on."""
    output = sets.output_format
    is_used = any(getattr(settings.precision, stage) == output.name for stage in STAGES[1:-1])
    return output if is_used and output != usual_inner(output) else None


def residuals_of_all(seen: Observation, structure: Structure, settings: Normalization) -> Residuals:
    """Those of the whole tensor, a few sets at a time."""
    starts, within = structure.positions(seen.x.shape)
    chunks = np.array_split(starts, min(starts.size, math.ceil(seen.x.size / _CHUNK)))
    parts = [
        vars(residuals(seen.rows(np.add.outer(chunk, within)), settings))
        for chunk in cancellable(chunks)
    ]
    return Residuals(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def residuals(sets: Observation, settings: Normalization) -> Residuals:
    """Those of sets that are rows."""
    output, y = output_of(sets, settings), sets.y
    wrong = differing(output, y)
    errors = np.where(wrong, np.nan_to_num(np.abs(output - y), nan=np.inf, posinf=np.inf), 0)
    steps = errors / sets.output_format.step(np.maximum(np.abs(np.nan_to_num(y)), 0.5))
    unexplained = wrong & ~_is_rounding(sets, settings) if wrong.any() else wrong
    return Residuals(
        misfit=np.asarray(unexplained.any(axis=1) & np.isfinite(sets.x).all(axis=1)),
        far_off=is_far_off(output, y),
        error=errors.max(axis=1),
        equal=1 - wrong.mean(axis=1),
        distance=np.log1p(np.minimum(steps, 1e9)).mean(axis=1),
    )


def _is_rounding(sets: Observation, settings: Normalization) -> Array:
    """Where the output is as near to the exact one as any order of these operations would be."""
    output, narrow = sets.output_format, _narrow_inner(sets, settings)
    inner, exact = narrow or usual_inner(output), exact_settings(settings)
    sets = replace(sets, x=stage_formats(settings, "float64").input.round(sets.x))
    z = output_of(replace(sets, weight=None, bias=None), replace(exact, activation="none"))
    drift = _drift(sets, settings, z, inner, 3 if narrow else steps_in_sum(z.shape[1]))
    drift += output.step(z) if settings.round_before_weight else 0
    gain = 1 if sets.weight is None else np.abs(sets.weight + settings.weight_offset)
    size = gain * np.abs(z) + (0 if sets.bias is None else np.abs(sets.bias))
    right = output_of(sets, exact)
    stored = output.step(right if sets.assumed.activation == "none" else size)
    unseen = output.step(size) / 16  # What an epsilon does that is too small to be estimated.
    allowed = 1.2 * gain * drift + 2 * inner.step(size) + stored + unseen
    if sets.assumed.is_estimated:
        allowed += 2 * output.step(size.mean(axis=0))
    return (np.abs(sets.y - right) <= allowed) | np.isinf(allowed)


def _drift(
    sets: Observation, settings: Normalization, z: Array, inner: Format, steps: float
) -> Array:
    """How far the normalized values move if the moments are off by so many steps."""
    operator = OPERATORS[settings.operator]
    m, v = moments_in(sets, sets.x, operator)
    width = np.sqrt(np.mean((sets.x - m) ** 2, axis=1, keepdims=True))
    slope = np.nan_to_num(np.sqrt(np.mean(z**2, axis=1, keepdims=True)) / width)
    of_centre = inner.step(np.abs(m) + width) * slope if operator.centre else 0
    of_divisor = inner.step(slope) / np.where(slope > 0, slope, np.inf)
    if operator.has_own_squares and not operator.has_strength:
        is_one_pass = operator.has_algorithm and settings.variance == "one_pass"
        of_divisor = np.maximum(of_divisor, inner.step(v + is_one_pass * m**2) * slope**2 / 2)
        # Such a variance may have cancelled to anything, or to less than nothing.
        of_centre = np.where(is_one_pass & (steps * of_divisor > 0.5), np.inf, of_centre)
    return np.asarray(steps * (of_centre + np.abs(z) * of_divisor))
