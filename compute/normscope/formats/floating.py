"""Binary floating point, and the table of the formats that have a name."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
_EXPONENT_BITS = 0x7FF << 52


@dataclass(frozen=True)
class Floating:
    """A binary floating-point format with subnormals, rounding to nearest with ties to even.

    Attributes:
        stored_as: The dtype of NumPy or ml_dtypes that holds it, if there is one.
        overflow: What a magnitude beyond the largest becomes.
        is_rare: Whether overviews leave it out, and guesses come to it last.
    """

    has_exponent: ClassVar[bool] = True

    name: str
    fraction_bits: int
    smallest_normal: float
    largest: float
    stored_as: str | None = None
    overflow: float = math.inf
    flush_to_zero: bool = False
    is_rare: bool = False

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
    def smallest(self) -> float:
        """The smallest magnitude above zero."""
        return self.smallest_normal * (1 if self.flush_to_zero else 2.0**-self.fraction_bits)

    @property
    def is_built_in(self) -> bool:
        """Whether NumPy has a dtype for this format without ml_dtypes."""
        return hasattr(np, self.stored_as or "")

    def step(self, at: ArrayLike) -> Array:
        """Return the distance between neighbouring values of the format at these magnitudes."""
        magnitude = np.maximum(np.abs(at), self.smallest_normal, dtype=np.float64)
        power = (magnitude.view(np.int64) & _EXPONENT_BITS).view(np.float64)
        # Any finite step lets NaN and infinity pass through `round`.
        return np.where(power == np.inf, 0.5, power) * 2.0**-self.fraction_bits

    @np.errstate(all="ignore")
    def round(self, values: ArrayLike) -> Array:
        """Return the nearest values of the format, as float64."""
        values = np.asarray(values, np.float64)
        if self is FP32 or self is FP64:
            return values.astype(self.dtype).astype(np.float64, copy=False)
        step = self.step(values)
        magnitude = np.rint(np.abs(values) / step) * step
        magnitude = np.where(magnitude > self.largest, self.overflow, magnitude)
        if self.flush_to_zero:
            magnitude = np.where(magnitude < self.smallest_normal, 0.0, magnitude)
        return np.copysign(magnitude, values)

    @property
    def scaled(self) -> Any:
        """This format if it is `Scaled`, and so needs more than `round`; otherwise None."""
        return None

    def wider(self) -> "list[Floating]":
        """Return the formats to try in its place, the cheapest first."""
        return [each for each in (FP16, FP32, FP64) if each.bits > self.bits]

    def flushing(self) -> "Floating":
        """Return this format with subnormal results turned into zero."""
        return replace(self, flush_to_zero=True)

    def without_overflow(self) -> "Floating":
        """Return a format with these steps that never overflows."""
        return replace(self, largest=max(self.largest, 2.0**960))

    def without_underflow(self) -> "Floating":
        """Return a format with these fraction bits that never underflows."""
        return replace(self, smallest_normal=FP64.smallest_normal, flush_to_zero=False)


_TABLE = (
    Floating("fp64", 52, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023, "float64"),
    Floating("fp32", 23, 2.0**-126, (2 - 2.0**-23) * 2.0**127, "float32"),
    Floating("tf32", 10, 2.0**-126, (2 - 2.0**-10) * 2.0**127),
    Floating("bf16", 7, 2.0**-126, (2 - 2.0**-7) * 2.0**127, "bfloat16"),
    Floating("fp16", 10, 2.0**-14, 65504.0, "float16"),
    Floating("fp8_e5m2", 2, 2.0**-14, 57344.0, "float8_e5m2"),
    Floating("fp8_e4m3", 3, 2.0**-6, 448.0, "float8_e4m3fn", math.nan),
    Floating("fp8_e4m3_sat", 3, 2.0**-6, 448.0, overflow=448.0, is_rare=True),
    Floating("fp8_e5m2fnuz", 2, 2.0**-15, 57344.0, "float8_e5m2fnuz", math.nan, is_rare=True),
    Floating("fp8_e4m3fnuz", 3, 2.0**-7, 240.0, "float8_e4m3fnuz", math.nan, is_rare=True),
    Floating("fp6_e3m2", 2, 2.0**-2, 28.0, "float6_e3m2fn", 28.0, is_rare=True),
    Floating("fp6_e2m3", 3, 1.0, 7.5, "float6_e2m3fn", 7.5, is_rare=True),
    Floating("fp4_e2m1", 1, 1.0, 6.0, "float4_e2m1fn", 6.0, is_rare=True),
)
FLOATING = {row.name: row for row in _TABLE}
FP64 = FLOATING["fp64"]
FP32 = FLOATING["fp32"]
FP16 = FLOATING["fp16"]
HALVES = sorted((f for f in FLOATING.values() if f.bits == 16), key=lambda f: -f.fraction_bits)
"""The formats of 16 bits, the finest first."""


def with_bits(exponent_bits: int, fraction_bits: int) -> Floating:
    """Return the format eXmY, with infinities as in IEEE 754; the named one, if it is equal."""
    bias = 2 ** (exponent_bits - 1) - 1
    numbers = fraction_bits, 2.0 ** (1 - bias), (2 - 2.0**-fraction_bits) * 2.0**bias
    same = (f for f in _TABLE if (f.fraction_bits, f.smallest_normal, f.largest) == numbers)
    return next(same, Floating(f"e{exponent_bits}m{fraction_bits}", *numbers))
