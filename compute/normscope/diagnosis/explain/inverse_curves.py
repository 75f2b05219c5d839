"""Undoing a smooth activation. Above zero each of them rises, so there it can be done."""

import functools

import numpy as np

from normscope.formats import Array
from normscope.kernels.protocol import Curve
from normscope.normalization.reference_curves import curved

_NEWTON_STEPS = 3


@functools.cache
def _table(curve: Curve) -> tuple[Array, Array, Array]:
    """Return a curve's outputs, the inputs that give them, and its slopes.

    Beyond the table it is y = x.
    """
    inputs = np.linspace(0, 45, 20_001)
    outputs = curved(inputs, curve)
    return outputs, inputs, np.gradient(outputs, inputs, edge_order=2)


def before_curve(y: Array, curve: Curve) -> tuple[Array, Array]:
    """Return the inputs that give these non-negative outputs, and the curve's slope there."""
    outputs, inputs, slopes = _table(curve)
    x = np.interp(y, outputs, inputs)
    slope = np.interp(y, outputs, slopes)
    for _ in range(_NEWTON_STEPS):
        x -= (curved(x, curve) - y) / slope
    return x, slope


def could_come_from(lowest: float, curve: Curve) -> bool:
    """Return whether the lowest output dips below zero, as the curve does, but no deeper."""
    return bool(1.3 * curved(np.linspace(-3, 0, 100), curve).min() <= lowest < 0)
