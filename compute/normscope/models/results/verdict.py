"""The answer to the question whether a whole model works on one target."""

from dataclasses import dataclass, field

from normscope.models.facts.assessment import Cause, TargetAssessment
from normscope.models.facts.choices import Choices
from normscope.models.facts.losses import Loss, worst_of
from normscope.models.results import loss_words


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Whether a model works on one target. The worst output of the worst batch decides.

    Attributes:
        fails: Whether the effect is above the tolerance, or a single row or choice is wrong.
        effect: What that output loses: nats of KL divergence for logits, the share that changes
            for integers and bools, and else the relative RMS.
        tolerance: The effect that is allowed for that output.
        loss: All that is known of that loss, such as the `output` and the `batch`.
        choices: For logits: in how many `positions` the top choice is `changed`, and the `worst`.
        failed_batches: The indices of the inputs that fail. A recording has them only for the
            tolerance that it was made with, and else has None.
        causes: The few places that explain a failure, the most harmful first.
        breakdown: Words for an error or a changed output shape, if that is the failure.
        headroom: How many times larger the tightest tensor could be. Below 1, one that matters
            overflows already.
        tightest: The module or node that makes that tensor.
        is_cured: Whether the written fix has run, holds on every batch, and is mostly narrow.
        effect_when_fixed: The effect of that fix, with subnormals flushed; None if not measured.
        loss_when_fixed: All that is known of that effect.
        uncured: The causes that remain if the fixed model still fails.
        has_sought_causes: Whether `causes` is the result of a search. A recording has none for a
            failure that only another tolerance makes.
    """

    fails: bool
    effect: float
    tolerance: float
    loss: Loss = field(repr=False)
    choices: Choices = field(repr=False)
    failed_batches: list[int] | None = field(repr=False)
    causes: list[Cause]
    breakdown: str
    headroom: float
    tightest: str
    is_cured: bool
    effect_when_fixed: float | None
    loss_when_fixed: Loss | None = field(repr=False)
    uncured: list[Cause]
    has_sought_causes: bool = field(repr=False)


def verdict_of(
    found: TargetAssessment, tolerance: float | None, largest: float, counts_as_narrow: bool
) -> Verdict:
    """Hold what was measured against a tolerance.

    `largest` is the format's limit. Without `counts_as_narrow`, the fix is never a cure.
    """
    loss = worst_of(found.losses, tolerance)
    fails = loss.excess(tolerance) > 1
    fixed = worst_of(found.losses_when_fixed, tolerance) if found.losses_when_fixed else None
    holds = fixed is not None and fixed.excess(tolerance) <= 1
    causes = (found.causes or []) if fails else []
    rooms = [(largest / each.peak, each.name) for each in causes if _overflows(each, largest)]
    headroom, tightest = min([(found.headroom, found.tightest), *rooms], key=lambda room: room[0])
    return Verdict(
        fails=fails,
        effect=loss.effect,
        tolerance=loss.tolerance(tolerance),
        loss=loss,
        choices=found.choices,
        failed_batches=found.failed_batches,
        causes=causes,
        breakdown=loss_words.breakdown(loss),
        headroom=headroom,
        tightest=tightest,
        is_cured=holds and counts_as_narrow,
        effect_when_fixed=fixed.effect if fixed else None,
        loss_when_fixed=fixed,
        uncured=[] if holds else found.uncured,
        has_sought_causes=found.causes is not None,
    )


def _overflows(cause: Cause, largest: float) -> bool:
    return cause.kind in ("overflow", "constant", "accumulation") and cause.peak > largest
