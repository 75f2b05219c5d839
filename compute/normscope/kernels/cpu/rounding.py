"""Rounding a vector to a number format."""

import functools
from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import overload

from normscope.formats import FP32, Array, Floating, Format
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.cpu.memory import Floats, read, source, store_up_to
from normscope.kernels.cpu.simd import (
    WIDTH,
    Vector,
    copysign,
    floor,
    has_tiny,
    low_halves,
    narrowed,
    power_of_two,
    where,
    widened,
)
from normscope.kernels.rules import FLOATING, SINGLE, UNCHANGED, Rule, Rules, rule_for
from normscope.kernels.threads import run_chunks

_INLINED = {"forceinline": True, "error_model": "numpy"}
_LEAST_NORMAL = FP32.smallest_normal


@functools.cache
def record_type(carrier: Floating) -> np.dtype[np.void]:
    rule = [(name, np.int32 if name == "kind" else carrier.dtype) for name in Rule._fields]
    return np.dtype([(stage, rule) for stage in Rules._fields], align=True)


@functools.lru_cache(256)
@np.errstate(over="ignore")  # The rules of stages that a float32 kernel does not touch.
def as_record(rules: Rules, carrier: Floating) -> Rules:
    """Return the rules as one record, which kernels pass on as a pointer and not as 42 numbers."""
    return cast(Rules, np.array(rules, record_type(carrier))[()])


@inline
def clamped(x: Vector, low: float, high: float) -> Vector:
    """Limit values to a range, and let NaN pass through."""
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
    """Return the nearest values of the format."""
    if rule.kind == UNCHANGED:
        return x
    if rule.kind == SINGLE:
        return widened(narrowed(x))
    return _to_floating(x, rule) if rule.kind == FLOATING else _to_fixed(x, rule)


def _rounded_in_float32(x: Vector, rule: Rule) -> Vector:
    return _to_floating(x, rule) if rule.kind == FLOATING else x


@overload(rounded, strict=False, jit_options=_INLINED)
def _rounded_by_carrier(x: Any, rule: Any) -> Any:
    return _rounded_in_float32 if x.dtype == types.float32 else rounded


def product(a: Vector, b: Vector) -> Vector:
    """Return `a * b`.

    A plain float32 product takes x86 40 times as long if a subnormal is involved.
    """
    if not has_tiny(a):
        return a * b
    exact = abs(widened(a) * b)
    is_subnormal = exact < _LEAST_NORMAL
    # This sum's last bit is the step of float32's subnormals, so its low half is one of them.
    subnormal = low_halves(exact + 2.0**-97)
    size = where(is_subnormal, subnormal, narrowed(where(is_subnormal, 1.0, exact)))
    return copysign(size, copysign(narrowed(1.0), a) * copysign(narrowed(1.0), b))


def _plain_product(a: Vector, b: Vector) -> Vector:
    return a * b


@overload(product, strict=False, jit_options=_INLINED)
def _product_by_carrier(a: Any, b: Any) -> Any:
    return product if a.dtype == types.float32 else _plain_product


@kernel
def _round_range(values: Floats, rule: Rule, out: Array, first: int, last: int) -> None:
    for i in range(first, last, WIDTH):
        store_up_to(out, i, rounded(read(values, i, last - i, out), rule), last - i)


def round_values(values: Array, number_format: Format) -> Array:
    """Implement `HostBackend.round_values`."""
    out = np.empty(values.shape)
    arguments = source(np.ascontiguousarray(values)), rule_for(number_format), out.reshape(-1)
    run_chunks(lambda first, last: _round_range(*arguments, first, last), out.size)
    return out
