"""Rounding a vector to a number format."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from normscope.backends.cpu.jit import inline, kernel
from normscope.backends.cpu.memory import Floats, read, source, store_up_to
from normscope.backends.cpu.simd import (
    WIDTH,
    Vector,
    copysign,
    floor,
    power_of_two,
    through_float32,
    where,
)
from normscope.backends.rules import FLOATING, SINGLE, UNCHANGED, Rule, rule_for
from normscope.backends.threads import run_chunks
from normscope.formats import Array, Format, StageFormats


def carrier(formats: StageFormats) -> type[np.generic]:
    """The dtype that kernels compute in. In float32 the hardware does all the rounding."""
    return np.float32 if formats.plain_fp32 else np.float64


@inline
def clamped(x: Vector, low: float, high: float) -> Vector:
    """NaN passes through."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


@inline
def _to_floating(x: Vector, rule: Rule) -> Vector:
    # Adding a number whose last bit is the format's step makes the hardware round to nearest even.
    shifter = clamped(power_of_two(x), rule.low, rule.largest) * rule.scale
    magnitude = (abs(x) + shifter) - shifter
    magnitude = where(magnitude > rule.largest, rule.overflow, magnitude)
    if rule.flush_below:
        magnitude = where(magnitude < rule.flush_below, 0.0, magnitude)
    return copysign(magnitude, x)


@inline
def _to_fixed(x: Vector, rule: Rule) -> Vector:
    nearest = floor(x * rule.scale + 0.5) * (1 / rule.scale)
    return where(x != x, 0.0, clamped(nearest, rule.low, rule.largest))


def rounded(x: Vector, rule: Rule) -> Vector:
    """The nearest values of the format. Vectors of float32 occur only where that is fp32."""
    if rule.kind == UNCHANGED:
        return x
    if rule.kind == SINGLE:
        return through_float32(x)
    return _to_floating(x, rule) if rule.kind == FLOATING else _to_fixed(x, rule)


def _unchanged(x: Vector, rule: Rule) -> Vector:
    return x


@overload(rounded, strict=False, jit_options={"forceinline": True, "error_model": "numpy"})
def _rounded_by_carrier(x: Any, rule: Any) -> Any:
    return _unchanged if x.dtype == types.float32 else rounded


@kernel
def _round_range(values: Floats, rule: Rule, out: Array, first: int, last: int) -> None:
    for i in range(first, last, WIDTH):
        store_up_to(out, i, rounded(read(values, i, last - i, out), rule), last - i)


def round_values(values: Array, number_format: Format) -> Array:
    """The nearest values of the format, as float64."""
    out = np.empty(values.shape)
    arguments = source(np.ascontiguousarray(values)), rule_for(number_format), out.reshape(-1)
    run_chunks(lambda first, last: _round_range(*arguments, first, last), out.size)
    return out
