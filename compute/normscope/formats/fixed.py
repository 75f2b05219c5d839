"""Fixed point."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from normscope.formats.floating import FP32, FP64, Array, Floating

MOST_FIXED_BITS = 32


@dataclass(frozen=True)
class Fixed:
    """Signed fixed point. Ties round up, the ends saturate and NaN becomes zero."""

    has_exponent: ClassVar[bool] = False
    scaled: ClassVar[None] = None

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
    def smallest(self) -> float:
        """The smallest magnitude above zero."""
        return 2.0**-self.fraction_bits

    @property
    def smallest_normal(self) -> float:
        return self.smallest

    @property
    def lowest(self) -> float:
        return -(2.0**self.integer_bits)

    @property
    def largest(self) -> float:
        return 2.0**self.integer_bits - 2.0**-self.fraction_bits

    def step(self, at: ArrayLike) -> Array:
        """Return the distance between neighbouring values, which is the same everywhere."""
        return np.full(np.shape(at), 2.0**-self.fraction_bits)

    @np.errstate(all="ignore")
    def round(self, values: ArrayLike) -> Array:
        """Return the nearest values of the format, as float64."""
        scale = 2.0**self.fraction_bits
        steps = np.floor(np.asarray(values, np.float64) * scale + 0.5)
        return np.where(np.isnan(steps), 0.0, np.clip(steps / scale, self.lowest, self.largest))

    def wider(self) -> "list[Fixed | Floating]":
        """Return the formats to try in its place, the cheapest first."""
        m = self.integer_bits
        n = self.fraction_bits
        doubled = (Fixed((m + 1) * times - 1, n * times) for times in (2, 4))
        fitting = (each for each in doubled if each.bits <= MOST_FIXED_BITS)
        return [*fitting, *(each for each in (FP32, FP64) if each.bits > self.bits)]

    def flushing(self) -> "Fixed":
        """Return this format, which has no subnormals to flush."""
        return self

    def without_overflow(self) -> "Fixed":
        """Return a format with these steps that never saturates."""
        return replace(self, integer_bits=900)

    def without_underflow(self) -> "Fixed":
        """Return this format, which has no exponent that could run out."""
        return self
