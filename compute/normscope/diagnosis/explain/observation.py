"""What an output shows by itself: its number format, and which of its values carry information."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from normscope.arrays import as_floats
from normscope.diagnosis.explain.inverse_curves import before_curve
from normscope.diagnosis.explain.moments import Miscount
from normscope.formats import FLOATING, FP32, HALVES, Array, Fixed, Floating, Format
from normscope.kernels.addressing import broadcast_strides
from normscope.normalization.activations import ACTIVATIONS, ActivationName
from normscope.normalization.problem import PARAMETERS, Problem

_FEWEST_FOR_RARE_FORMAT = 8
_MOST_FOR_FORMAT = 100_000
_CHUNK = 1 << 18
_OWN_NOISE = 2.0**-48
"""Fitting a line in float64 loses this much itself."""


@dataclass(frozen=True)
class Assumptions:
    """What must be undone before the outputs of a set lie on a straight line.

    Attributes:
        activation: A smooth one, or none. Clipping is found later.
        is_estimated: Whether the weight and the bias were fitted to the data.
        undetermined: The settings that such a fit has absorbed.
    """

    activation: ActivationName = "none"
    weight_offset: float = 0.0
    miscount: Miscount | None = None
    is_estimated: bool = False
    undetermined: frozenset[str] = frozenset()

    @property
    def is_far_fetched(self) -> bool:
        """Whether the assumptions are so unusual that only common recipes are tried."""
        return self.is_estimated or self.miscount is not None


class Index(NamedTuple):
    """A matrix of places in a tensor. The positions along each axis broadcast to its shape."""

    along: tuple[Array, ...]
    shape: tuple[int, int]


def compact(broadcast: Array) -> Array:
    """Return an array without the repeats that broadcasting gave it."""
    return broadcast[tuple(slice(None if stride else 1) for stride in broadcast.strides)]


def picked(array: Array, index: Index) -> Array:
    """Return the values at these places, as float64.

    What does not vary is not repeated in memory.
    """
    array = compact(array)
    strides = zip(index.along, broadcast_strides(array.shape), strict=True)
    offsets = [along * stride for along, stride in strides if stride]
    starts = sum(each for each in offsets if each.shape[1] == 1)
    within = sum(each for each in offsets if each.shape[1] > 1)
    if np.array_equal(within, [np.arange(n := index.shape[1])]):  # Whole stretches copy faster.
        values = sliding_window_view(array.reshape(-1), n)[np.ravel(starts)]
    else:
        values = array.take(starts + within)
    return np.broadcast_to(np.asarray(values, np.float64), index.shape)


@dataclass(frozen=True, eq=False)
class Observation:
    """An input, an output and parameters of one shape: whole tensors, or `rows` of float64.

    `lowest` and `highest` are the extremes of all finite outputs.
    """

    x: Array
    y: Array
    lowest: float
    highest: float
    weight: Array | None
    bias: Array | None
    mean: Array | None
    var: Array | None
    output_format: Format
    assumed: Assumptions

    def rows(self, index: Index) -> "Observation":
        """Return the values at some places."""
        arrays = {name: getattr(self, name) for name in ("x", "y", *PARAMETERS)}
        rows: Any = {name: picked(a, index) for name, a in arrays.items() if a is not None}
        return replace(self, **rows)

    @cached_property
    def usable(self) -> Array:
        """Which outputs are finite and cannot have been clipped."""
        return np.isfinite(self.x) & (self.lowest < self.y) & (self.y < self.highest)

    @property
    def is_blank(self) -> bool:
        """Whether all finite outputs are equal, as after an overflow in every set."""
        return self.lowest >= self.highest

    @property
    def halves(self) -> list[Floating]:
        """The 16-bit formats that may be at work. Nobody computes in one to store the other."""
        return [half for half in HALVES if half == self.output_format] or HALVES

    def assuming(self, **fields: Any) -> "Observation":
        return replace(self, assumed=replace(self.assumed, **fields))

    @cached_property
    def before_activation(self) -> tuple[Array, Array]:
        """The outputs before the activation, and how far rounding may have moved each."""
        step = self.output_format.step
        curve = ACTIVATIONS[self.assumed.activation].curve
        usable = self.usable & (self.y > 0) if curve else self.usable
        y = np.where(usable, self.y, 0.0)
        noise = step(np.maximum(np.abs(y), np.abs(y).mean(axis=-1, keepdims=True) / 2)) / 2
        noise = np.maximum(noise, _OWN_NOISE * np.abs(y))
        if curve:
            y, slope = before_curve(y, curve)
            noise = 1.5 * noise / slope
        return y, np.where(usable, noise, np.inf)

    @cached_property
    def before_affine(self) -> tuple[Array, Array]:
        """The outputs before weight and bias, and how far rounding may have moved each."""
        y, noise = self.before_activation
        if self.bias is not None:
            y = y - self.bias
            noise = noise + self.output_format.step(self.bias)
        if self.weight is not None:
            gain = self.weight + self.assumed.weight_offset
            y = y / gain
            noise = np.nan_to_num(1.5 * noise / np.abs(gain), nan=np.inf, posinf=np.inf)
        return np.where(np.isfinite(noise), y, 0.0), noise


def observe(problem: Problem, y: Array) -> Observation:
    """Line an output up with the input and the parameters that made it."""
    x, y = problem.values.reshape(y.shape), np.ascontiguousarray(y)
    weight, bias, mean, var = (
        None if each is None else np.broadcast_to(each, y.shape)
        for each in (problem.weight, problem.bias, problem.mean, problem.var)
    )
    low = np.inf
    high = -np.inf
    some = []
    for start in range(0, y.size, _CHUNK):
        inputs, outputs = (as_floats(each.reshape(-1)[start : start + _CHUNK]) for each in (x, y))
        finite = np.isfinite(inputs) & np.isfinite(outputs)
        outputs = outputs if finite.all() else outputs[finite]
        low = float(outputs.min(initial=low))
        high = float(outputs.max(initial=high))
        some.append(outputs[:: 1 + y.size // _MOST_FOR_FORMAT].astype(np.float64))
    output_format = _format_of(np.concatenate(some))
    return Observation(x, y, low, high, weight, bias, mean, var, output_format, Assumptions())


def _format_of(sample: Array) -> Format:
    """Return the coarsest format that holds every value."""
    sizes = np.abs(sample[sample != 0])
    if sizes.size == 0:
        return FP32
    is_varied = np.unique(sample).size > _FEWEST_FOR_RARE_FORMAT
    rows = (row for row in FLOATING.values() if is_varied or not row.is_rare)
    holding = (row for row in rows if np.array_equal(row.round(sample), sample))
    floating = min(
        holding, key=lambda row: (row.fraction_bits, -row.step(sizes.min()), row.is_rare, row.bits)
    )
    # Floating point gets finer towards zero; if the small values do not, the point is fixed.
    finest = floating.step(np.quantile(sizes, 0.1))
    for fraction_bits in range(1, 25):
        if 2.0**-fraction_bits > finest and not np.any(sample * 2.0**fraction_bits % 1):
            fitting = (Fixed(width - 1 - fraction_bits, fraction_bits) for width in (8, 16, 32))
            return next((f for f in fitting if -f.lowest >= max(1, sizes.max())), floating)
    return floating
