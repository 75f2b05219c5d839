"""Formats in which a run of values shares one scale: int8, scaled fp8, MX and NVFP4."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, assert_never

import numpy as np

from normscope.formats.floating import FLOATING, FP32, Array, Floating

Rounder = Callable[[Array, Floating], Array]


def _in_numpy(values: Array, number_format: Floating) -> Array:
    return number_format.round(values)


@dataclass(frozen=True, kw_only=True)
class Scaled(Floating):
    """A format for the input or the output. Inside the pipeline it rounds as fp32 does.

    Attributes:
        element: What each value is stored as, once it is divided by its scale.
        run: How many neighbours along the last axis share a scale.
        scale: What the scale is stored as. One in fp8 has a second, for the whole tensor.
    """

    element: Floating
    run: int | Literal["row", "tensor"]
    scale: Literal["fp32", "power of two", "fp8"]
    saturates: bool = True

    @property
    def scaled(self) -> "Scaled":
        return self

    @property
    def bits(self) -> int:
        return 1 + self.element.fraction_bits if self._is_integer else self.element.bits

    @property
    def _is_integer(self) -> bool:
        return self.element.largest < self.element.smallest_normal

    @np.errstate(all="ignore")
    def scales(self, values: Array) -> Array:
        """Return the scale of each value of a tensor, in an array that broadcasts against it."""
        sizes = np.abs(np.atleast_1d(values), dtype=np.float32)
        sizes[~np.isfinite(sizes)] = 0
        length = sizes.shape[-1]
        peak = np.float64(sizes.max())
        if self.run == "tensor":
            return self._scale_for(np.full((1,) * sizes.ndim, peak), peak)
        run = length if self.run == "row" else self.run
        peaks = np.maximum.reduceat(sizes, np.arange(0, length, run), axis=-1)
        scales = self._scale_for(peaks.astype(np.float64), peak)
        return scales if run >= length else scales.repeat(run, axis=-1)[..., :length]

    @np.errstate(all="ignore")
    def quantized(self, values: Array, scales: Array, rounded: Rounder = _in_numpy) -> Array:
        """Return the float32 values that these stand for once they are stored."""
        values = values.astype(np.float32)
        top = self.element.largest
        ratios = values / np.where(scales == 0, np.inf, scales)
        ratios = ratios.clip(-top, top) if self.saturates else ratios
        elements = rounded(ratios, self.element.without_overflow())
        return np.where(np.isfinite(values), scales * elements, np.nan).astype(np.float32)

    @np.errstate(all="ignore")
    def step_with(self, scale: Array, at: Array) -> Array:
        """Return the distance between neighbouring values, at these magnitudes and scales."""
        ratios = np.minimum(at / scale, self.element.largest)
        return np.where(scale > 0, scale * self.element.step(ratios), 0.0)

    def without_overflow(self) -> "Scaled":
        return replace(self, largest=2.0**960, saturates=False)

    def without_underflow(self) -> "Scaled":
        element = self.element.without_underflow()
        return replace(self, element=element, flush_to_zero=False)

    def _scale_for(self, peaks: Array, tensor_peak: float) -> Array:
        top = self.element.largest
        match self.scale:
            case "fp32":
                return FP32.round(peaks / top)
            case "power of two":
                exponents = np.frexp(peaks)[1] - math.frexp(top)[1]
                return np.ldexp(1.0, np.where(peaks > 0, exponents, -127).clip(-127, 127))
            case "fp8":
                common = float(FP32.round(tensor_peak / (top * _FP8.largest)))
                ratios = peaks / (top * common) if common else 0 * peaks
                return common * _FP8.round(np.minimum(ratios, _FP8.largest))
            case _:
                assert_never(self.scale)


def _integers(bits: int) -> Floating:
    """Return a format of whole numbers with ties to even, as one that has only subnormals."""
    return Floating(f"int{bits}", bits - 1, 2.0 ** (bits - 1), 2.0 ** (bits - 1) - 1)


_FP8 = FLOATING["fp8_e4m3"]
_FP6 = FLOATING["fp6_e2m3"]
_FP4 = FLOATING["fp4_e2m1"]
_AS_FP32 = FP32.fraction_bits, FP32.smallest_normal, FP32.largest
_TABLE = (
    Scaled("int8", *_AS_FP32, element=_integers(8), run="tensor", scale="fp32"),
    Scaled("int8_rows", *_AS_FP32, element=_integers(8), run="row", scale="fp32"),
    Scaled("int4", *_AS_FP32, element=_integers(4), run="tensor", scale="fp32"),
    Scaled("fp8_scaled", *_AS_FP32, element=_FP8, run="tensor", scale="fp32"),
    Scaled("mxfp8", *_AS_FP32, element=_FP8, run=32, scale="power of two"),
    Scaled("mxfp6", *_AS_FP32, element=_FP6, run=32, scale="power of two"),
    Scaled("mxfp4", *_AS_FP32, element=_FP4, run=32, scale="power of two"),
    Scaled("nvfp4", *_AS_FP32, element=_FP4, run=16, scale="fp8"),
)
SCALED = {row.name: row for row in _TABLE}
