"""What one output loses on one batch, and how that stands against a tolerance."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from normscope.models.facts.outputs import WHOLE, Metric

_TOLERANCES: dict[Metric, float] = {"kl": 0.01}
_USUAL_TOLERANCE = 0.05
_ROW_TIMES_TOLERANCE = 100
"""A single row of logits may diverge this many times more than their mean may."""
_ROW_CHANGE = 0.5
"""A single row of other numbers may change by this share, or by a tolerance that is larger."""

Shape = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Loss:
    """How one output differs from the original's on one batch. No field depends on a tolerance.

    Attributes:
        output: The output's name.
        metric: What `effect` measures: "kl", "rms", "share", or the user's "own" function. Of a
            "cache" it is 0 or infinite.
        batch: The batch's index. An old recording has none, since it pooled all batches.
        effect: The loss over all rows. Infinite for new NaN or infinity, a new shape or an error.
        worst_row: The loss of the worst row, along the last axis.
        changed_choices: For logits, how many rows had a clear top choice and now have another.
        shapes: The shape before and after, if it changes. None stands for a missing output.
        error: The message with which the model stopped, if it did.
    """

    output: str = WHOLE
    metric: Metric = "rms"
    batch: int | None = None
    effect: float
    worst_row: float = 0.0
    changed_choices: int = 0
    shapes: tuple[Shape | None, Shape | None] | None = None
    error: str = ""

    def tolerance(self, given: float | None) -> float:
        """Return the effect that is allowed: the user's tolerance, or else the metric's own."""
        return _TOLERANCES.get(self.metric, _USUAL_TOLERANCE) if given is None else given

    def row_tolerance(self, given: float | None) -> float:
        """Return what a single row may lose."""
        if self.metric == "kl":
            return _ROW_TIMES_TOLERANCE * self.tolerance(given)
        return max(_ROW_CHANGE, self.tolerance(given))

    def excess(self, given: float | None) -> float:
        """Return how many times the loss is what is allowed. Above 1, the output fails."""
        of_all = _ratio(self.effect, self.tolerance(given))
        of_row = _ratio(self.worst_row, self.row_tolerance(given))
        of_choices = 1 + math.log1p(self.changed_choices) if self.changed_choices else 0
        return max(of_all, of_row, of_choices)


def worst_of(losses: Iterable[Loss], tolerance: float | None) -> Loss:
    """Return the loss that is worst against its own tolerance. A cache comes last among equals."""
    return max(losses, key=lambda loss: (loss.excess(tolerance), loss.metric != "cache"))


def excess_of(losses: Iterable[Loss], tolerance: float | None) -> float:
    return worst_of(losses, tolerance).excess(tolerance)


def decisive(losses: list[Loss]) -> list[Loss]:
    """Return the few losses that could be the worst under any tolerance."""
    kept = []
    for metric in dict.fromkeys(loss.metric for loss in losses):
        alike = [loss for loss in losses if loss.metric == metric]
        kept.append(max(alike, key=lambda loss: loss.effect))
        kept.append(max(alike, key=lambda loss: loss.worst_row))
        kept.append(max(alike, key=lambda loss: loss.changed_choices))
    return list(dict.fromkeys(kept))


def _ratio(value: float, limit: float) -> float:
    if limit == 0 or math.isinf(value):
        return math.inf if value > 0 else 0.0
    return value / limit
