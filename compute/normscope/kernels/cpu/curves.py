"""The smooth activations. A pass of their own spares the other activations their cost."""

import numpy as np
from numba import int32

from normscope.formats import Array, Format
from normscope.kernels.cpu.jit import inline, kernel
from normscope.kernels.cpu.rounding import round_values
from normscope.kernels.curves import (
    CUBIC,
    ERFC_SERIES,
    EXP_SERIES,
    LARGEST_ERFC_ARGUMENT,
    LARGEST_EXPONENT,
    LN2_HIGH,
    LN2_LOW,
    LOG2_E,
    ROOT_TWO,
    ROOT_TWO_OVER_PI,
)
from normscope.kernels.protocol import Curve
from normscope.kernels.threads import run_chunks

_PIECE = 1 << 15
_GELU = int(Curve.GELU)
_GELU_TANH = int(Curve.GELU_TANH)


@inline
def _polynomial(series: Array, x: float) -> float:
    total = 0.0
    for index in range(len(series)):
        total = total * x + series[index]
    return total


@inline
def _power_of_two(k: int) -> float:
    return np.int64(k + 1023 << 52).view(np.float64)


@inline
def _exp(x: float) -> float:
    """Return e to the power of x.

    NaN gives a number here, but every curve multiplies that by the NaN again.
    """
    x = (
        (x if x < LARGEST_EXPONENT else LARGEST_EXPONENT)
        if x > -LARGEST_EXPONENT
        else -LARGEST_EXPONENT
    )
    k = np.floor(x * LOG2_E + 0.5)
    series = _polynomial(EXP_SERIES, (x - k * LN2_HIGH) - k * LN2_LOW)
    whole = int32(k)
    return series * _power_of_two(whole >> 1) * _power_of_two(whole - (whole >> 1))


@inline
def _erfc(x: float) -> float:
    a = abs(x) if abs(x) < LARGEST_ERFC_ARGUMENT else LARGEST_ERFC_ARGUMENT
    square = a * a
    high = np.floor(a * 2.0**20) / 2.0**20
    lost = (high * high - square) + (a - high) * (a + high)
    tail = _polynomial(ERFC_SERIES, (a - 4) / (a + 4)) / (1 + 2 * a) * (1 - lost) * _exp(-square)
    return 2 - tail if x < 0 else tail


@kernel
def _bend(values: Array, curve: int) -> None:
    if curve == _GELU:
        for i in range(len(values)):
            values[i] = values[i] / 2 * _erfc(-values[i] / ROOT_TWO)
        return
    for i in range(len(values)):
        y = values[i]
        u = 2 * (ROOT_TWO_OVER_PI * (y + CUBIC * (y * y * y))) if curve == _GELU_TANH else y
        values[i] = y / (1 + _exp(-u))


def apply_curve(stored: Array, curve: Curve, number_format: Format) -> None:
    """Replace each value by the rounded curve's."""
    flat = stored.reshape(-1)

    def task(first: int, last: int) -> None:
        for start in range(first, last, _PIECE):
            piece = flat[start : min(start + _PIECE, last)]
            _bend(wide := piece.astype(np.float64), int(curve))
            piece[:] = round_values(wide, number_format)

    run_chunks(task, flat.size, 4)
