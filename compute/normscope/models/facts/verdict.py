"""The answer to the question whether a whole model works in a narrow format, and why not."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from normscope.models.facts.fix import Fix
from normscope.models.facts.operations import Target
from normscope.normalization.precision import Precision
from normscope.normalization.settings import Normalization

CauseKind = Literal["overflow", "underflow", "constant", "rounding"]


@dataclass(frozen=True)
class Cause:
    """A place that explains a failure.

    Attributes:
        name: The module or the node.
        operation: The framework's name for the operation, or "norm" for a whole layer.
        peak: The largest magnitude that the operation has to hold.
        kind: overflow; underflow; constant, a stored number that does not fit; or rounding, an
            operation that magnifies the rounding of its input.
        what: What the operation computes, in words, such as "the attention scores".
        layer: The name of the layer in `scan.layers` that the cause lies in, or None.
        alike: How many other places of this kind, as in other blocks, fail in this way.
        position: The place of the operation in `scan.operations`.
        region: The modules or nodes that must be wide to cure it, and those alike.
    """

    name: str
    operation: str
    peak: float
    kind: CauseKind
    what: str
    layer: str | None = None
    alike: int = 0
    position: int = field(default=0, repr=False)
    region: list[str] = field(default_factory=list, repr=False)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Whether a model works on one target.

    Attributes:
        effect: What the output loses: nats of KL divergence for logits, else the relative RMS.
        tolerance: The effect that is allowed.
        fails: Whether the effect is above the tolerance.
        causes: The few places that explain a failure, the most harmful first.
        breakdown: Words for an error or a changed output shape, if that is the failure.
        headroom: How many times larger the tightest tensor that fits could grow.
        tightest: The module or node that makes that tensor.
        effect_when_fixed: The effect of the very fix that `write_fixed` writes, with subnormals
            flushed; None if that was not measured.
        uncured: The causes that remain if the fixed model still fails.
    """

    effect: float
    tolerance: float
    fails: bool
    causes: list[Cause] = field(default_factory=list)
    breakdown: str = ""
    headroom: float
    tightest: str
    effect_when_fixed: float | None = None
    uncured: list[Cause] = field(default_factory=list)

    @property
    def is_cured(self) -> bool:
        """Whether the fixed model was measured, and is within the tolerance."""
        return self.effect_when_fixed is not None and self.effect_when_fixed <= self.tolerance


@dataclass(frozen=True)
class OperationPeak:
    """The largest magnitude that one operation makes. `layer` is the norm that it belongs to."""

    name: str
    operation: str
    peak: float
    layer: str | None = None


class Conditions(NamedTuple):
    """All that the verdicts of one model on its inputs depend on."""

    precision: Precision
    tolerance: float | None = None
    flush_to_zero: bool = False

    def on(self, layer: Normalization) -> Normalization:
        """Return a layer's settings under these conditions."""
        return replace(layer, precision=self.precision, flush_to_zero=self.flush_to_zero)


@dataclass
class Assessment:
    """What is known so far of a whole model under some conditions.

    Attributes:
        explained: The targets whose causes have been searched for.
        unseen: The parts of the model that could not be checked, by name, with the reason.
    """

    operations: list[OperationPeak] = field(default_factory=list)
    unseen: dict[str, str] = field(default_factory=dict)
    verdicts: dict[Target, Verdict] = field(default_factory=dict)
    explained: list[Target] = field(default_factory=list)
    fix: Fix | None = None
