"""How well the rows of an observed output agree with a recipe's, in one pass."""

import math

import numpy as np

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline, kernel, read_only
from normscope.kernels.protocol import MOST_STEPS, Agreement, Measure, Tolerance
from normscope.kernels.threads import run_chunks

_EXPONENT_BITS = 0x7FF << 52


@inline
def _step(at: float, steps: Measure) -> float:
    power = np.int64(np.float64(at).view(np.int64) & _EXPONENT_BITS).view(np.float64)
    return min(max(power, steps.low), steps.high) * steps.scale


@inline
def _tally_row(y: Array, output: Array, steps: Measure, result: Agreement, row: int) -> None:
    worst = 0.0
    peak = 0.0
    equal = 0
    logarithm = 0.0
    product = 1.0
    for j in range(len(y)):
        error = abs(output[j] - y[j])
        worst = max(worst, error)
        peak = max(peak, abs(output[j]))
        equal = equal + (error == 0)
        product *= 1 + min(error / _step(max(abs(y[j]), 0.5), steps), MOST_STEPS)
        if product > 1e290:  # One logarithm serves for many factors.
            logarithm = logarithm + math.log(product)
            product = 1.0
    result.worst[row] = worst
    result.peak[row] = peak
    result.equal[row] = equal / len(y)
    result.distance[row] = (logarithm + math.log(product)) / len(y)


@inline
def _is_within(y: Array, output: Array, allowed: Tolerance, row: int) -> bool:
    right = allowed.right[row]
    z = allowed.z[row]
    gain = allowed.gain[row % len(allowed.gain)]
    base = allowed.base[row]
    growth = allowed.growth[row]
    within = True
    for j in range(len(y)):
        most = gain[j] * (base + growth * abs(z[j])) + _step(right[j], allowed.steps)
        error = abs(output[j] - y[j])
        within &= (error == 0) | ((error < math.inf) & (abs(y[j] - right[j]) <= most))
    return within


@kernel
def _agree_rows(
    y: Array, output: Array, allowed: Tolerance, result: Agreement, first: int, last: int
) -> None:
    for row in range(first, last):
        _tally_row(y[row], output[row], allowed.steps, result, row)
        result.is_within[row] = _is_within(y[row], output[row], allowed, row)


def _dense(array: Array) -> Array:
    return read_only(np.ascontiguousarray(array, np.float64))


def agreement(y: Array, output: Array, allowed: Tolerance) -> Agreement:
    """Implement `HostBackend.agreement`."""
    result = Agreement(np.empty(len(y), bool), *np.empty((4, len(y))))
    dense = Tolerance._make([*map(_dense, allowed[:-1]), allowed.steps])
    arguments = _dense(y), _dense(output), dense, result
    run_chunks(lambda first, last: _agree_rows(*arguments, first, last), *y.shape)
    return result
