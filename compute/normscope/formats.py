"""Number formats as data. Values are carried in float64 and rounded to a format after each step."""

import math
import re
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from normscope.errors import SettingsError

Array = NDArray[Any]

NATIVE = "native"
"""Stands for the format of the array's own dtype."""


@dataclass(frozen=True)
class Floating:
    """A binary floating-point format with subnormals, rounding to nearest with ties to even."""

    name: str
    fraction_bits: int
    smallest_normal: float
    largest: float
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


@dataclass(frozen=True)
class Fixed:
    """Signed fixed point. Ties round up, the ends saturate and NaN becomes zero."""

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


Format = Floating | Fixed

FLOATING = {
    row.name: row
    for row in (
        Floating("fp64", 52, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023),
        Floating("fp32", 23, 2.0**-126, (2 - 2.0**-23) * 2.0**127),
        Floating("tf32", 10, 2.0**-126, (2 - 2.0**-10) * 2.0**127),
        Floating("bf16", 7, 2.0**-126, (2 - 2.0**-7) * 2.0**127),
        Floating("fp16", 10, 2.0**-14, 65504.0),
        Floating("fp8_e5m2", 2, 2.0**-14, 57344.0),
        Floating("fp8_e4m3", 3, 2.0**-6, 448.0, overflow=math.nan),
    )
}
FP64, FP32 = FLOATING["fp64"], FLOATING["fp32"]

DTYPE_OF_FORMAT = {
    "fp64": "float64",
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp8_e5m2": "float8_e5m2",
    "fp8_e4m3": "float8_e4m3fn",
}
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
