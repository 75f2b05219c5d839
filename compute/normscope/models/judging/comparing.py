"""The one place where outputs are compared. Every leaf of every batch counts."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, assert_never

import numpy as np

from normscope.files.entry import Entry
from normscope.formats import Array
from normscope.kernels.threads import map_each
from normscope.models.facts.choices import CLEAR_LEAD, ChangedChoice, Choices
from normscope.models.facts.losses import Loss
from normscope.models.facts.outputs import Leaf, Metric, Output
from normscope.running.cancelling import cancellable

_CHUNK = 1 << 16


class StoredLeaf(NamedTuple):
    """A leaf of the original's output, which waits on disk."""

    entry: Entry
    metric: Metric


def losses_of(
    original: Mapping[str, StoredLeaf], output: Output, batch: int
) -> Iterator[tuple[Loss, Choices]]:
    """Yield what each leaf of one batch's output loses against the original's, and its choices."""
    for name in dict.fromkeys([*original, *output.leaves]):
        right = original.get(name)
        found = output.leaves.get(name)
        metric = right.metric if right else output.leaves[name].metric
        loss, choices = _compared(right, found, metric)
        worst = choices.worst and replace(choices.worst, output=name, batch=batch)
        yield replace(loss, output=name, metric=metric, batch=batch), replace(choices, worst=worst)


@np.errstate(all="ignore")
def _compared(right: StoredLeaf | None, found: Leaf | None, metric: Metric) -> tuple[Loss, Choices]:
    if right is None or found is None or right.entry.shape != found.values.shape:
        shapes = right.entry.shape if right else None, found.values.shape if found else None
        return Loss(effect=math.inf, shapes=shapes), Choices()
    before, after = right.entry.read(), found.values
    if before.size == 0:
        return Loss(effect=0.0), Choices()
    if before.dtype.kind not in "biuSU" and _is_newly_not_finite(before, after):
        return Loss(effect=math.inf), Choices()
    match metric:
        case "kl":
            return _of_logits(before, after)
        case "rms":
            return _of_reals(before, after), Choices()
        case "share":
            return Loss(effect=float(np.mean(before != after))), Choices()
        case "cache" | "own":
            return Loss(effect=0.0), Choices()
        case _:
            assert_never(metric)


def _is_newly_not_finite(before: Array, after: Array) -> bool:
    """Return whether NaN or infinity comes or goes. The original's own NaN is not compared."""
    if np.isfinite(before).all():
        return not np.isfinite(after).all()
    is_odd = ~(np.isfinite(before) & np.isfinite(after))
    return bool(np.any(is_odd & (before != after) & ~np.isnan(before)))


def _of_reals(before: Array, after: Array) -> Loss:
    """Return the RMS change over the RMS, of the whole leaf and of its worst row."""
    width = before.shape[-1] if before.ndim > 1 else 1
    changes = []
    sizes = []
    for right, found in _chunks(before, after, width):
        counts = np.isfinite(right)
        changes.append(np.square(found - right).sum(axis=1, where=counts))
        sizes.append(np.square(right).sum(axis=1, where=counts))
    change = np.concatenate(changes)
    size = np.concatenate(sizes)
    if not change.any():
        return Loss(effect=0.0)
    # A row counts as wrong only if it is so against its own size and against the usual size.
    worst_row = np.max(change / np.maximum(size, size.mean()), where=change > 0, initial=0.0)
    return Loss(effect=math.sqrt(change.sum() / size.sum()), worst_row=math.sqrt(worst_row))


def _of_logits(before: Array, after: Array) -> tuple[Loss, Choices]:
    """Return KL(original ‖ narrow) of the mean row and the worst, and the choices that change."""
    width = before.shape[-1] if before.ndim else 1
    right = before.reshape(-1, width)
    found = after.reshape(-1, width)
    step = _CHUNK // width + 1

    @np.errstate(all="ignore")
    def compare(chunk: int) -> tuple[Array, Choices]:
        rows = slice(chunk * step, (chunk + 1) * step)
        p = _log_softmax(right[rows].astype(np.float64))
        q = _log_softmax(found[rows].astype(np.float64))
        # A class that the original rules out adds nothing, and neither does a row of NaN.
        divergences = np.sum(np.exp(p) * (p - q), axis=1, where=np.isfinite(p))
        return divergences, _choices(p, q, rows.start, before.shape)

    parts = map_each(compare, -(-len(right) // step))
    choices = sum((each for _, each in parts), Choices())
    rows = np.concatenate([divergences for divergences, _ in parts]).clip(min=0)
    loss = Loss(effect=float(rows.mean()), worst_row=float(rows.max()))
    return replace(loss, changed_choices=choices.clear), choices


def _choices(p: Array, q: Array, first_row: int, shape: tuple[int, ...]) -> Choices:
    """Return how the top choices fare in some rows of log probabilities."""
    old, new = p.argmax(axis=1), q.argmax(axis=1)
    moved = np.flatnonzero((old != new) & ~np.isnan(p).any(axis=1))
    if not moved.size:
        return Choices(len(p))
    second, best = np.partition(p[moved], -2, axis=1)[:, -2:].T
    leads = best - second
    row = moved[leads.argmax()]
    worst = ChangedChoice(
        shape=shape,
        row=first_row + int(row),
        lead=float(leads.max()),
        probabilities=(math.exp(p[row].max()), math.exp(q[row].max())),
        classes=(int(old[row]), int(new[row])),
    )
    return Choices(len(p), moved.size, int(np.sum(leads >= CLEAR_LEAD)), worst)


def _log_softmax(logits: Array) -> Array:
    if logits.shape[1] == 1:  # A single logit is the odds of yes against no.
        logits = np.hstack([logits, np.zeros_like(logits)])
    shifted = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def _chunks(before: Array, after: Array, width: int) -> Iterator[tuple[Array, Array]]:
    """Yield rows of both arrays in float64, a few at a time."""
    before = before.reshape(-1, width)
    after = after.reshape(-1, width)
    step = _CHUNK // width + 1
    for start in cancellable(range(0, len(before), step)):
        rows = slice(start, start + step)
        yield before[rows].astype(np.float64), after[rows].astype(np.float64)
