"""What a model's output loses when some or all of it is narrow."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from normscope.arrays import describe_shape
from normscope.files.entry import Entry
from normscope.formats import Array
from normscope.models.network import Output
from normscope.running.cancelling import cancellable

_CHUNK = 1 << 16


class ChangedShapeError(Exception):
    """Says how an output's shape differs from the original's, so that no effect can be measured."""


@np.errstate(all="ignore")
def effect(originals: Sequence[Entry], outputs: Iterable[Output | None]) -> float:
    """Return the mean divergence of logits over all batches, or else the relative RMS change."""
    change = size = 0.0
    for original, output in zip(originals, outputs, strict=True):
        if output is None:
            return math.inf
        if output.values.shape != original.shape:
            before, after = map(describe_shape, (original.shape, output.values.shape))
            raise ChangedShapeError(f"its output changes shape, from {before} to {after}")
        for right, found in _chunks(original.read(), output.values):
            if output.is_logits:
                change += _divergence(right, found)
                size += len(right)
            else:
                change += np.square(found - right).sum()
                size += np.square(right).sum()
    if not math.isfinite(change + size):
        return math.inf
    mean = float(np.divide(change, size)) if change > 0 else 0.0
    return mean if output and output.is_logits else math.sqrt(mean)


def _chunks(before: Array, after: Array) -> Iterator[tuple[Array, Array]]:
    """Yield rows of both arrays in float64, a few at a time."""
    width = max(before.shape[-1], 1) if before.ndim else 1
    before, after, step = before.reshape(-1, width), after.reshape(-1, width), _CHUNK // width + 1
    for start in cancellable(range(0, len(before), step)):
        rows = slice(start, start + step)
        yield before[rows].astype(np.float64), after[rows].astype(np.float64)


def _divergence(original: Array, emulated: Array) -> float:
    """Return KL(original ‖ emulated), summed over rows. A class ruled out before adds nothing."""
    (p, odds), (q, _) = _log_softmax(original), _log_softmax(emulated)
    return float(np.sum(odds * (p - q), where=p != -np.inf))


def _log_softmax(logits: Array) -> tuple[Array, Array]:
    """Return the logarithms of each row's probabilities, and the probabilities."""
    if logits.shape[1] == 1:  # A single logit is the odds of yes against no.
        logits = np.hstack([logits, np.zeros_like(logits)])
    shifted = logits - logits.max(1, keepdims=True)
    total = (odds := np.exp(shifted)).sum(1, keepdims=True)
    shifted -= np.log(total)
    odds /= total
    return shifted, odds
