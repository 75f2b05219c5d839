"""The slow twin of the smooth activations."""

from typing import assert_never

import numpy as np

from normscope.formats import Array
from normscope.kernels import curves
from normscope.kernels.protocol import Curve


@np.errstate(all="ignore")
def curved(y: Array, curve: Curve) -> Array:
    """Return a smooth activation of y in float64, before any rounding."""
    match curve:
        case Curve.NONE:
            return y
        case Curve.GELU:
            return y / 2 * erfc(-y / curves.ROOT_TWO)
        case Curve.GELU_TANH:
            u = curves.ROOT_TWO_OVER_PI * (y + curves.CUBIC * (y * y * y))
            return y / (1 + exp(-2 * u))
        case Curve.SILU:
            return y / (1 + exp(-y))
        case _:
            assert_never(curve)


def exp(x: Array) -> Array:
    """Return e to the power of x, as a power of two times a series in what is left."""
    x = np.clip(x, -curves.LARGEST_EXPONENT, curves.LARGEST_EXPONENT)
    k = np.floor(x * curves.LOG2_E + 0.5)
    rest = (x - k * curves.LN2_HIGH) - k * curves.LN2_LOW
    return np.ldexp(np.polyval(curves.EXP_SERIES, rest), np.nan_to_num(k).astype(np.int32))


def erfc(x: Array) -> Array:
    a = np.minimum(np.abs(x), curves.LARGEST_ERFC_ARGUMENT)
    square = a * a
    high = np.floor(a * 2.0**20) / 2.0**20
    lost = (high * high - square) + (a - high) * (a + high)  # What rounding took from the square.
    scaled = np.polyval(curves.ERFC_SERIES, (a - 4) / (a + 4)) / (1 + 2 * a)
    tail = scaled * (1 - lost) * exp(-square)
    return np.where(x < 0, 2 - tail, tail)
