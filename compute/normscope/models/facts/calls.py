"""One use of a normalization layer, and the check that it is what it is taken for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from normscope.arrays import as_floats
from normscope.diagnosis.accuracy import Accuracy, Reference
from normscope.formats import FLOATING, Array, native_name
from normscope.normalization.precision import Precision
from normscope.normalization.problem import Problem
from normscope.normalization.run import solve_on
from normscope.normalization.settings import Normalization

_TOLERANCE = 1e-3
"""A framework may miss by this share of a set's peak."""
_STEPS = 8
"""A framework may also miss by so many steps of its own format."""


@dataclass(frozen=True, eq=False)
class Call:
    """What a layer computes, and on what. The parameters broadcast against `x`."""

    settings: Normalization
    x: Array
    parameters: Mapping[str, Array]

    def problem(self, settings: Normalization | None = None) -> Problem:
        """Return this call as a problem: with its own axes, but other settings if given."""
        own = self.settings
        settings = replace(settings, axes=own.axes, groups=own.groups) if settings else own
        return Problem.of(self.x, settings, **self.parameters, dtype_name=None)

    def emulated(self, settings: Normalization) -> Array:
        """Return the output with every rounding of these settings."""
        return solve_on("auto", self.problem(settings)).output

    @np.errstate(all="ignore")
    def misfit(self, output: Array) -> float:
        """Return how far an output is off: up to 1 if the framework's rounding explains it."""
        if output.shape != self.x.shape:
            return math.inf
        own_format = FLOATING[native_name(self.x.dtype.name)]
        reference = Reference(self.problem())
        found = reference.distance(as_floats(output).reshape(reference.problem.values.shape))
        step = 2.0**-own_format.fraction_bits
        allowed = found.peak * np.maximum(_TOLERANCE, _STEPS * step)
        if _worst_share(found, allowed) <= 1:
            return _worst_share(found, allowed)
        # A set far from zero, or one that overflows, is wrong in the model as it is.
        natively = self.emulated(replace(self.settings, precision=Precision.of(own_format.name)))
        allowed += 2 * reference.distance(natively).worst
        return _worst_share(found, allowed + found.peak * step * _conditioning(reference))


def _worst_share(found: Accuracy, allowed: Array) -> float:
    return float((found.worst / allowed).max(where=np.isfinite(allowed), initial=0.0))


def _conditioning(reference: Reference) -> Array | float:
    """Return how much a one-pass variance magnifies each rounding."""
    steps = reference.steps
    if steps.centre is None or steps.factor is None:
        return 0.0
    offset = steps.centre / steps.factor if steps.divides else steps.centre * steps.factor
    return _STEPS * offset**2
