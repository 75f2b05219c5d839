"""What has been measured of a whole model in a narrow format, and the causes of its failures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from normscope.models.facts.choices import Choices
from normscope.models.facts.fix import Fix
from normscope.models.facts.losses import Loss
from normscope.models.facts.operations import Target
from normscope.normalization.precision import Precision
from normscope.normalization.settings import Normalization

CauseKind = Literal["overflow", "underflow", "constant", "rounding", "accumulation", "error"]


@dataclass(frozen=True)
class Cause:
    """A place that explains a failure.

    Attributes:
        name: The module or the node.
        operation: The framework's name for the operation, or "norm" for a whole layer.
        peak: The largest magnitude that the operation has to hold.
        kind: overflow; underflow; constant, a stored number that does not fit; rounding, an
            operation that magnifies the rounding of its input; accumulation, a running sum that
            loses digits or overflows on the way; or error, code that stops.
        what: What the operation computes, in words, such as "the attention scores".
        layer: The name of the layer in `scan.layers` that the cause lies in, or None.
        alike: How many other places of this kind, as in other blocks, fail in this way.
        position: The place of the operation in `scan.operations`.
        region: The modules or nodes that must be wide to cure it, and those alike.
        is_decision: Whether the operation is a choice, such as top-k, that rounding tips over.
        fp32_source: For an error, the module that made an fp32 tensor which the operation met.
        terms: For an accumulation, the number of terms in each sum.
        avoided_by: The known runtimes whose own kernels do not fail in this way.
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
    is_decision: bool = field(default=False, repr=False)
    fp32_source: str | None = field(default=None, repr=False)
    terms: int = field(default=0, repr=False)
    avoided_by: tuple[str, ...] = field(default=(), repr=False)

    @property
    def shows_operand(self) -> bool:
        """Whether the values that go wrong are those that enter the operation, not its result."""
        return self.kind in ("rounding", "error")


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


@dataclass(frozen=True, kw_only=True)
class TargetAssessment:
    """What has been measured on one target. None stands for what has not been looked for yet.

    Attributes:
        losses: The few losses that could decide, under any tolerance.
        choices: How the top choices of all logits fare.
        is_failure: Whether a loss is too large for the tolerance under which it was measured.
        failed_batches: The batches that fail under that tolerance; None in an old recording.
        headroom: How many times larger the tightest tensor that matters could be.
        tightest: The module or node that makes that tensor.
        uncured: The causes that remain in the fixed model.
    """

    losses: list[Loss]
    is_failure: bool
    headroom: float
    tightest: str
    causes: list[Cause] | None = None
    losses_when_fixed: list[Loss] | None = None
    uncured: list[Cause] = field(default_factory=list)
    choices: Choices = field(default_factory=Choices)
    failed_batches: list[int] | None = None


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """What is known so far of a whole model under some conditions.

    Attributes:
        unseen: What no verdict covers, by name, with the reason.
        hidden: The operators whose steps are unknown, by place. Only `strict` needs those steps.
        has_narrow_sums: Whether `strict` rounded its running sums, as no older scan did.
        input_names: By batch, the user's words for each input that a loss or a choice names.
    """

    operations: list[OperationPeak] = field(default_factory=list)
    unseen: Mapping[str, str] = field(default_factory=dict)
    hidden: Mapping[str, str] = field(default_factory=dict)
    targets: Mapping[Target, TargetAssessment] = field(default_factory=dict)
    fix: Fix | None = None
    has_narrow_sums: bool = False
    input_names: Mapping[int, str] = field(default_factory=dict)

    @property
    def causes(self) -> list[Cause]:
        return [cause for each in self.targets.values() for cause in each.causes or ()]

    def with_target(self, target: Target, found: TargetAssessment) -> "Assessment":
        return replace(self, targets={**self.targets, target: found})

    def with_names(self, names: Sequence[str]) -> "Assessment":
        """Return this assessment with the names, out of all, of the inputs that it speaks of."""
        batches = set()
        for found in self.targets.values():
            batches |= {loss.batch for loss in (*found.losses, *(found.losses_when_fixed or ()))}
            batches |= {found.choices.worst.batch} if found.choices.worst else set()
        named = {batch: names[batch] for batch in batches if batch is not None and names[batch]}
        return replace(self, input_names=dict(sorted(named.items())))

    def without_words(self) -> "Assessment":
        """Return this assessment with no word of the inputs, and no name of their files."""
        targets = {
            target: replace(found, choices=found.choices.without_words())
            for target, found in self.targets.items()
        }
        return replace(self, targets=targets, input_names={})
