"""The top choices of a model's logits, and which of them change when the model runs narrow."""

import math
from dataclasses import dataclass, replace

CLEAR_LEAD = math.log(2)
"""A top choice is clear if the original gives it twice the probability of the next."""


@dataclass(frozen=True, kw_only=True)
class ChangedChoice:
    """One row of logits whose top choice is another in the narrow model.

    Attributes:
        output: The name of the logits.
        batch: The batch's index.
        shape: The shape of the logits.
        row: The row's index among all rows of that shape.
        lead: By how many nats the original's choice led the next.
        probabilities: That of the original's choice in the original, and of the new one in the
            narrow model.
        classes: The two choices, as indices into the row. A shared recording leaves these out.
        names: The two choices as labels or tokens, if the model has any.
        token: The token of the input that the row belongs to, if there is one.
    """

    output: str = ""
    batch: int = 0
    shape: tuple[int, ...]
    row: int
    lead: float
    probabilities: tuple[float, float]
    classes: tuple[int, int] | None
    names: tuple[str, str] | None = None
    token: str = ""


@dataclass(frozen=True)
class Choices:
    """How the top choices fare. Those of several outputs or batches add up with `+`.

    Attributes:
        positions: The number of rows of logits.
        changed: How many of them have another top choice.
        clear: How many of those had a choice that was twice as likely as the next.
        worst: The change of the choice that led by most.
    """

    positions: int = 0
    changed: int = 0
    clear: int = 0
    worst: ChangedChoice | None = None

    def __add__(self, other: "Choices") -> "Choices":
        changes = (each for each in (self.worst, other.worst) if each)
        return Choices(
            self.positions + other.positions,
            self.changed + other.changed,
            self.clear + other.clear,
            max(changes, key=lambda change: change.lead, default=None),
        )

    def in_batch(self, batch: int) -> "Choices":
        return replace(self, worst=self.worst and replace(self.worst, batch=batch))

    def without_words(self) -> "Choices":
        """Return these choices without what was chosen, since predicted tokens reveal a text."""
        worst = self.worst and replace(self.worst, classes=None, names=None, token="")
        return replace(self, worst=worst)
