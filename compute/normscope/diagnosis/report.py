"""What `diagnose` finds."""

from dataclasses import dataclass

from normscope.formats import hint_about
from normscope.formats.display import ShortRepr
from normscope.formats.numerals import plural
from normscope.normalization.settings import Normalization

_STORIES = {
    "overflow": "{stage} overflows {format}",
    "underflow": "{stage} underflows {format}",
    "input_rounding": "rounding the input to {format} loses its spread",
    "cancellation": "one-pass variance cancels ({stage} in {format})",
    "stagnation": "{stage} stagnates in {format}",
    "rounding": "{stage} is too coarse in {format}",
    "zero_variance": "the divisor is zero",
    "non_finite": "the data holds NaN or infinity",
}


@dataclass(frozen=True)
class Failure:
    """What went wrong in a broken set.

    Attributes:
        stage: input, sum, square, variance, scale or output.
        cause: overflow, underflow, input_rounding, cancellation, stagnation, rounding,
            zero_variance or non_finite.
        format: The number format of that stage, or of epsilon.
        index: The set's first wrong output, as an index into the tensor.
        count: How many sets break at this stage.
        at_epsilon: Whether it is the format of epsilon that fails, which counts as variance.
    """

    stage: str
    cause: str
    format: str
    index: tuple[int, ...]
    count: int
    at_epsilon: bool = False

    def __str__(self) -> str:
        subject = self.stage
        if self.at_epsilon:
            subject = "epsilon" if self.cause == "underflow" else "variance with epsilon"
        hint = hint_about(self.format) if self.cause == "overflow" else ""
        story = _STORIES[self.cause].format(stage=subject, format=self.format)
        return f"{story} ({hint})" if hint else story


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(ShortRepr):
    """The result of `diagnose`. The three errors are the largest over all finite sets.

    Attributes:
        first_failure: The failure of the first broken set; None if no set is broken.
        fix: The cheapest settings under which no set is broken; None if none is, or none exist.
        broken: How many sets are broken.
        sets: How many sets there are.
        worst_index: The output that is furthest beyond its limit, or nearest to it.
        input_error: What rounding the input alone does to the output.
        arithmetic_error: What the other five stages add to that.
        eps_effect: How far epsilon moves the exact output. That is intended, and no failure.
        headroom: For each stage in use, how many times larger its values could be and still fit.
        reproducer: A short script that shows the first failure, or None.
        gravest: A failure at the earliest stage at which any set fails; None if none does.
        obstacle: Why there is no fix without widening, where that was asked for and is known.
    """

    first_failure: Failure | None = None
    fix: Normalization | None = None
    broken: int
    sets: int
    worst_index: tuple[int, ...]
    input_error: float
    arithmetic_error: float
    eps_effect: float
    headroom: dict[str, float]
    reproducer: str | None = None
    gravest: Failure | None = None
    obstacle: str | None = None

    @property
    def tight_stage(self) -> str | None:
        """The stage with the least headroom, if its values fit but could not grow 1,000 times."""
        stage = min(self.headroom, key=self.headroom.__getitem__)
        return stage if 1 <= self.headroom[stage] < 1e3 else None

    def __str__(self) -> str:
        if failure := self.first_failure:
            parts = [f"{failure} in {failure.count:,} of {plural(self.sets, 'set')}"]
            others = self.broken - failure.count
            if self.gravest and self.gravest != failure:
                parts.append(f"{self.gravest} in {self.gravest.count:,}")
                others -= self.gravest.count
            parts += [f"{others:,} more at other stages"] if others > 0 else []
            return "; ".join(part for part in [*parts, self.obstacle] if part)
        if not (stage := self.tight_stage):
            return "no set is broken"
        room = self.headroom[stage]
        return f"no set is broken; the least headroom is {room:,.3g} times, in {stage}"
