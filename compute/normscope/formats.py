"""Number formats as data. Values are carried in float64 and rounded to a format after each step."""

import math
import re
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from normscope.errors import SettingsError

Array = NDArray[Any]

NATIVE = "native"
"""Stands for the format of the array's own dtype."""


@dataclass(frozen=True)
class Floating:
    """A binary floating-point format with subnormals, rounding to nearest with ties to even.

    Attributes:
        stored_as: The dtype of NumPy or ml_dtypes that holds it, if there is one.
        overflow: What a magnitude beyond the largest becomes.
    """

    has_exponent: ClassVar[bool] = True

    name: str
    fraction_bits: int
    smallest_normal: float
    largest: float
    stored_as: str | None = None
    overflow: float = math.inf
    flush_to_zero: bool = False

    @property
    def dtype(self) -> type[np.floating[Any]]:
        """The narrower of float32 and float64 that holds every value of the format."""
        within = self.smallest_normal >= 2.0**-126 and self.largest < 2.0**128
        return np.float32 if within and self.fraction_bits <= 23 else np.float64

    @property
    def bits(self) -> int:
        """The width, with the sign and the exponent."""
        return 1 + round(math.log2(4 - 2 * math.log2(self.smallest_normal))) + self.fraction_bits

    @property
    def is_built_in(self) -> bool:
        """Whether NumPy has a dtype for it without ml_dtypes."""
        return hasattr(np, self.stored_as or "")

    def step(self, at: ArrayLike) -> Array:
        """The distance between neighbouring values of the format at these magnitudes."""
        _, exponent = np.frexp(np.maximum(np.abs(at), self.smallest_normal, dtype=np.float64))
        return np.ldexp(1.0, exponent - 1 - self.fraction_bits)

    @np.errstate(all="ignore")
    def round(self, values: ArrayLike) -> Array:
        """The nearest values of the format, as float64."""
        values = np.asarray(values, np.float64)
        step = self.step(values)
        magnitude = np.rint(np.abs(values) / step) * step
        magnitude = np.where(magnitude > self.largest, self.overflow, magnitude)
        if self.flush_to_zero:
            magnitude = np.where(magnitude < self.smallest_normal, 0.0, magnitude)
        return np.copysign(magnitude, values)

    def wider(self) -> "list[Format]":
        """The formats to try in its place, the cheapest first."""
        return [each for each in (FP16, FP32, FP64) if each.bits > self.bits]

    def flushing(self) -> "Floating":
        """The same, with subnormal results turned into zero."""
        return replace(self, flush_to_zero=True)

    def without_top(self) -> "Floating":
        """The same steps, with no overflow."""
        return replace(self, largest=max(self.largest, 2.0**960))

    def without_bottom(self) -> "Floating":
        """The same fraction bits, with no smallest exponent."""
        return replace(self, smallest_normal=FP64.smallest_normal, flush_to_zero=False)


@dataclass(frozen=True)
class Fixed:
    """Signed fixed point. Ties round up, the ends saturate and NaN becomes zero."""

    has_exponent: ClassVar[bool] = False

    integer_bits: int
    fraction_bits: int

    @property
    def name(self) -> str:
        return f"q{self.integer_bits}.{self.fraction_bits}"

    @property
    def dtype(self) -> type[np.floating[Any]]:
        """The narrower of float32 and float64 that holds every value of the format."""
        return np.float32 if self.integer_bits + self.fraction_bits <= 24 else np.float64

    @property
    def bits(self) -> int:
        """The width, with the sign."""
        return 1 + self.integer_bits + self.fraction_bits

    @property
    def smallest_normal(self) -> float:
        """The smallest magnitude above zero."""
        return 2.0**-self.fraction_bits

    @property
    def lowest(self) -> float:
        return -(2.0**self.integer_bits)

    @property
    def largest(self) -> float:
        return 2.0**self.integer_bits - 2.0**-self.fraction_bits

    def step(self, at: ArrayLike) -> Array:
        """The distance between neighbouring values, which is the same everywhere."""
        return np.full(np.shape(at), 2.0**-self.fraction_bits)

    @np.errstate(all="ignore")
    def round(self, values: ArrayLike) -> Array:
        """The nearest values of the format, as float64."""
        scale = 2.0**self.fraction_bits
        steps = np.floor(np.asarray(values, np.float64) * scale + 0.5)
        return np.where(np.isnan(steps), 0.0, np.clip(steps / scale, self.lowest, self.largest))

    def wider(self) -> "list[Format]":
        """The formats to try in its place, the cheapest first."""
        m, n = self.integer_bits, self.fraction_bits
        doubled = (Fixed((m + 1) * times - 1, n * times) for times in (2, 4))
        ladder: list[Format] = [*(f for f in doubled if f.bits <= _MOST_FIXED_BITS), FP32, FP64]
        return [each for each in ladder if each.bits > self.bits]

    def flushing(self) -> "Fixed":
        """Itself: it has no subnormals."""
        return self

    def without_top(self) -> "Fixed":
        """The same steps, with no saturation."""
        return replace(self, integer_bits=900)

    def without_bottom(self) -> "Fixed":
        """Itself: it has no exponent that could run out."""
        return self


Format = Floating | Fixed

FLOATING = {
    row.name: row
    for row in (
        Floating("fp64", 52, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023, "float64"),
        Floating("fp32", 23, 2.0**-126, (2 - 2.0**-23) * 2.0**127, "float32"),
        Floating("tf32", 10, 2.0**-126, (2 - 2.0**-10) * 2.0**127),
        Floating("bf16", 7, 2.0**-126, (2 - 2.0**-7) * 2.0**127, "bfloat16"),
        Floating("fp16", 10, 2.0**-14, 65504.0, "float16"),
        Floating("fp8_e5m2", 2, 2.0**-14, 57344.0, "float8_e5m2"),
        Floating("fp8_e4m3", 3, 2.0**-6, 448.0, "float8_e4m3fn", overflow=math.nan),
    )
}
FP64, FP32, FP16 = FLOATING["fp64"], FLOATING["fp32"], FLOATING["fp16"]
HALVES = sorted((f for f in FLOATING.values() if f.bits == 16), key=lambda f: -f.fraction_bits)
"""The formats of 16 bits, the finest first."""

DTYPE_OF_FORMAT = {row.name: row.stored_as for row in FLOATING.values() if row.stored_as}
_FORMAT_OF_DTYPE = {dtype: name for name, dtype in DTYPE_OF_FORMAT.items()}
_MOST_FIXED_BITS = 32


def native_name(dtype_name: str) -> str:
    """The format that `native` means for a dtype."""
    return _FORMAT_OF_DTYPE.get(dtype_name, "fp32")


def parse_format(name: str) -> Format:
    """Look up a floating-point format, or build the fixed-point one called qM.N."""
    if name in FLOATING:
        return FLOATING[name]
    if match := re.fullmatch(r"q([0-9]{1,3})\.([0-9]{1,3})", name):
        integer_bits, fraction_bits = map(int, match.groups())
        if 1 + integer_bits + fraction_bits > _MOST_FIXED_BITS:
            raise SettingsError(f"{name} needs more than {_MOST_FIXED_BITS} bits with its sign")
        return Fixed(integer_bits, fraction_bits)
    raise SettingsError(
        f"{name!r} is not a number format; use {', '.join(FLOATING)}, {NATIVE}, "
        "or fixed point such as q7.8"
    )


@dataclass(frozen=True, eq=False)
class StageFormats:
    """The format that each stage of a normalization rounds to. Caches know it by identity."""

    input: Format
    sum: Format
    square: Format
    variance: Format
    eps: Format
    scale: Format
    output: Format

    @cached_property
    def plain_fp32(self) -> bool:
        """Whether the hardware's own float32 arithmetic gives the right bits throughout."""
        return all(getattr(self, stage.name) is FP32 for stage in fields(self))
