"""What an output shows by itself: its number format, and which of its values carry information."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from normscope.formats import FLOATING, Array, Fixed, Format
from normscope.normalization.problem import Problem

_COARSEST_FIRST = sorted(FLOATING.values(), key=lambda each: (each.fraction_bits, each.bits))


@dataclass(frozen=True, eq=False)
class Observation:
    """Float64 arrays of one shape. `usable` outputs are finite and cannot have been clipped."""

    x: Array
    y: Array
    usable: Array
    weight: Array | None
    bias: Array | None
    mean: Array | None
    var: Array | None
    output_format: Format

    def rows(self, positions: Array) -> "Observation":
        """The values at a matrix of flat positions."""
        index = np.unravel_index(positions, self.x.shape)
        arrays = {name: a for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        picked: dict[str, Any] = {name: array[index] for name, array in arrays.items()}
        return replace(self, **picked)

    def without_affine(self) -> tuple[Array, Array]:
        """The outputs before weight and bias, and how far rounding may have moved each."""
        step = self.output_format.step
        y = np.where(self.usable, self.y, 0.0)
        noise = step(np.maximum(np.abs(y), np.abs(y).mean(axis=-1, keepdims=True) / 2)) / 2
        if self.bias is not None:
            y, noise = y - self.bias, noise + step(self.bias)
        if self.weight is not None:
            y, noise = y / self.weight, 1.5 * noise / np.abs(self.weight)
        return np.where(self.usable, y, 0.0), np.where(self.usable, noise, np.inf)


def observe(problem: Problem, y: Array) -> Observation:
    """Line an output up with the input and the parameters that made it."""
    x, y = problem.values.reshape(y.shape).astype(np.float64), y.astype(np.float64)
    weight, bias, mean, var = (
        None if each is None else np.broadcast_to(each.astype(np.float64), y.shape)
        for each in (problem.weight, problem.bias, problem.mean, problem.var)
    )
    finite = np.isfinite(y) & np.isfinite(x) & (True if weight is None else weight != 0)
    low, high = y.min(where=finite, initial=np.inf), y.max(where=finite, initial=-np.inf)
    inside = finite & (low < y) & (y < high)
    return Observation(x, y, inside, weight, bias, mean, var, _format_of(y[finite]))


def _format_of(values: Array) -> Format:
    """The coarsest format that holds every value."""
    sample = values[:: 1 + values.size // 100_000]
    floating = next(each for each in _COARSEST_FIRST if np.array_equal(each.round(sample), sample))
    sizes = np.abs(sample[sample != 0])
    if sizes.size == 0:
        return floating
    # Floating point gets finer towards zero; if the small values do not, the point is fixed.
    finest = floating.step(np.quantile(sizes, 0.1))
    for fraction_bits in range(1, 25):
        if 2.0**-fraction_bits > finest and not np.any(sample * 2.0**fraction_bits % 1):
            fitting = (Fixed(width - 1 - fraction_bits, fraction_bits) for width in (8, 16, 32))
            return next((f for f in fitting if -f.lowest >= max(1, sizes.max())), floating)
    return floating
