"""The activations in float64, and their derivatives."""

import math
from typing import assert_never

import numpy as np

from normscope.formats import FP64, Array, StageFormats
from normscope.kernels import cpu_backend
from normscope.kernels.protocol import Curve, Transform
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.pipeline import activation_bounds
from normscope.normalization.settings import Normalization

_EXACT = StageFormats(*[FP64] * 7)
_TANH_GAIN = math.sqrt(2 / math.pi)
_TANH_CUBE = 0.044715


def activated(y: Array, settings: Normalization) -> Array:
    """Return what the settings' activation makes of float64 values."""
    if curve := ACTIVATIONS[settings.activation].curve:
        return cpu_backend().transform(np.ascontiguousarray(y), Transform(_EXACT, curve=curve))
    lower, upper = activation_bounds(settings, FP64)
    return np.maximum(y, lower) if upper == math.inf else y.clip(lower, upper)


def through_activation(upstream: Array, y: Array, settings: Normalization) -> Array:
    """Return the gradient before the activation, whose input was `y`; 0 where `y` is clipped."""
    match curve := ACTIVATIONS[settings.activation].curve:
        case Curve.NONE:
            lower, upper = activation_bounds(settings, FP64)
            is_clipped = y <= lower if upper == math.inf else (y <= lower) | (y >= upper)
            # Multiplying is several times faster than `np.where`, but would keep NaN.
            is_finite = math.isfinite(upstream.sum())
            return upstream * ~is_clipped if is_finite else np.where(is_clipped, 0.0, upstream)
        case Curve.GELU:
            below = np.where(np.abs(y) < 1e-100, 0.5, activated(y, settings) / y)
            return upstream * (below + y * np.exp(-y * y / 2) / math.sqrt(2 * math.pi))
        case Curve.GELU_TANH:
            gate = _sigmoid(2 * _TANH_GAIN * (y + _TANH_CUBE * y**3))
            steepness = 2 * _TANH_GAIN * (1 + 3 * _TANH_CUBE * y * y)
            return upstream * gate * (1 + y * (1 - gate) * steepness)
        case Curve.SILU:
            gate = _sigmoid(y)
            return upstream * gate * (1 + y * (1 - gate))
        case _:
            assert_never(curve)


def _sigmoid(y: Array) -> Array:
    return 1 / (1 + np.exp(-y))
