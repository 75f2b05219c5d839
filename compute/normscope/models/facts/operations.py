"""One run of a model as a list of operations, in the same form for PyTorch and ONNX."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from normscope.formats import Array, Floating

Target = Literal["mixed", "strict"]
TARGETS: tuple[Target, ...] = get_args(Target)
NEVER_REACHED = "these inputs never reach it"
Keys = frozenset[Hashable]
"""Some operations, by their keys."""
Relation = dict[int, int]
"""Whole factors by value. Rescaling keeps the function if factors times exponents add up to 0."""


class NarrowDevice(NamedTuple):
    """What runs a model narrow.

    Attributes:
        flushes: Whether it turns subnormal numbers into 0.
        only_overflows: Whether it rounds nothing, and only makes too large a number infinite.
        least_sum_error: A large operation's running sums are narrow only if a sample of them then
            errs by this share, or if they could overflow. Slight errors add up, so only a search
            for causes may raise this, and never a verdict.
    """

    target: Target
    format: Floating
    flushes: bool = False
    only_overflows: bool = False
    least_sum_error: float = 0.0

    @property
    def has_narrow_sums(self) -> bool:
        """Whether running sums are rounded. Every known device for bf16 adds them up in fp32."""
        is_strict_fp16 = self.target == "strict" and self.format.name == "fp16"
        return is_strict_fp16 and not self.only_overflows and self.least_sum_error < math.inf

    @property
    def with_wide_sums(self) -> "NarrowDevice":
        return self._replace(least_sum_error=math.inf)

    @property
    def rounding(self) -> Hashable:
        """All that decides how a single number is rounded."""
        return self.format, self.flushes, self.only_overflows


SumKind = Literal["product", "convolution", "pool", "sum", "row"]
"""A "sum" or a mean leaves out the last axis. A "row" has only that axis, and is wide inside."""


class SumFacts(NamedTuple):
    """What a sample says of an operation's running sums on a strict device.

    Attributes:
        length: The number of terms in each sum.
        error: What rounding after each term loses, as a share of the results.
        peak: The largest sum in the sample, or on the way to one if any could overflow.
        terms: The terms of the worst sums, with a row for each.
    """

    kind: SumKind
    length: int
    error: float = 0.0
    peak: float = 0.0
    terms: Array | None = None


def worst_sums(steps: list[SumFacts]) -> SumFacts | None:
    """Return the facts of a fused operator's step that errs most, with the largest peak of all."""
    if not steps:
        return None
    return max(steps, key=lambda each: each.error)._replace(peak=max(each.peak for each in steps))


class Exemptions(NamedTuple):
    """The operations that a run on a device does not round.

    Attributes:
        wide: Operations that are exact, and read exact inputs and weights.
        own_wide: Operations that the model does in fp32, on inputs and weights stored narrow.
        replayed: Decisions that come out as they did in the exact run.
    """

    wide: Keys = frozenset()
    own_wide: Keys = frozenset()
    replayed: Keys = frozenset()


class Constant(NamedTuple):
    """A number that is too large for the format: in a stored tensor, or in a module's code."""

    place: str
    peak: float
    is_stored: bool


@dataclass
class Value:
    """A tensor of real numbers.

    Attributes:
        peak: The largest finite magnitude.
        rms: The typical magnitude.
        maker: The index of the operation that made the tensor; None for an input or a weight.
        weight: The name by which a fix can rescale the tensor, if it is stored and can be.
    """

    peak: float
    rms: float
    maker: int | None = None
    weight: str | None = None


@dataclass
class Operation:
    """One operation, with the magnitudes that it meets in exact arithmetic.

    Attributes:
        key: What identifies the operation in every run of the model.
        place: The module that runs it, or its node's name.
        name: The framework's name for it, such as bmm or MatMul.
        layer: The recognised normalization layer that it belongs to, if any.
        inputs: The indices of the values that it reads.
        outputs: The indices of the values that it makes.
        total: The largest sum that it holds on the way, as a mean does.
        inner_peak: The largest magnitude among the steps of a fused operator.
        sums: What is known of its running sums, if it has any and the device rounds them.
        is_decision: Whether it turns real numbers into a choice, as top-k and ceil do.
        is_hidden: Whether its steps are unknown, so that only its operands and results are rounded.
        can_scale_first: Whether it is attention whose scale a fix can move before the product.
        can_split: Whether a fix has a form of it with short running sums.
        is_guard: Whether it is a step of a guard, which no input can make larger.
        constants: Its stored operands that are too large for the format.
        error: The relative error when it alone is narrow; 0 if that was not tried.
        relations: What rescaling must keep to, so that the operation computes the same.
    """

    key: Hashable
    place: str
    name: str
    layer: str | None
    inputs: list[int]
    outputs: list[int] = field(default_factory=list)
    total: float = 0.0
    inner_peak: float = 0.0
    sums: SumFacts | None = None
    is_decision: bool = False
    is_hidden: bool = False
    can_scale_first: bool = False
    can_split: bool = False
    is_guard: bool = False
    constants: list[Constant] = field(default_factory=list)
    error: float = 0.0
    relations: list[Relation] = field(default_factory=list)


class LayerCall(NamedTuple):
    """The values around one call of a recognised layer. `parameters` are by role."""

    name: str
    inputs: list[int]
    output: int
    parameters: dict[str, int]


@dataclass
class OperationTrace:
    """The operations of all batches, in the order in which they ran.

    Attributes:
        fixed: The values that no rescaling may change, such as the model's inputs and outputs.
        unseen: The parts of the model that could not be checked, by name, with the reason.
    """

    operations: list[Operation] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    layer_calls: list[LayerCall] = field(default_factory=list)
    fixed: list[int] = field(default_factory=list)
    unseen: dict[str, str] = field(default_factory=dict)

    def add(self, value: Value) -> int:
        """Append a value, and return its index."""
        self.values.append(value)
        return len(self.values) - 1

    def peak_of(self, values: Iterable[int]) -> float:
        return max((self.values[index].peak for index in values), default=0.0)


def inner_peak(step_peaks: Iterable[float], read: float, largest: float) -> float:
    """Return the first peak among an operator's steps that overflows, or else the largest.

    `read` is the peak of the operands. A step that only passes on such a value, as the addition of
    a mask does, is not the operator's own overflow.
    """
    found = 0.0
    for peak in step_peaks:
        if peak > largest:
            return found if read > largest and peak >= read / 2 else peak
        found = max(found, peak)
    return found


def equal(values: Iterable[int]) -> list[Relation]:
    """Return the relations under which these values share one exponent, as in a sum."""
    first, *others = list(dict.fromkeys(values)) or [0]
    return [{first: 1, other: -1} for other in others]


def pinned(values: Iterable[int]) -> list[Relation]:
    """Return the relations under which these values keep their scale."""
    return [{value: 1} for value in values]


def product(result: int, factors: Iterable[tuple[int, int]]) -> list[Relation]:
    """Return the relation of a product of values, each to a whole power."""
    relation = {result: -1}
    for value, power in factors:
        relation[value] = relation.get(value, 0) + power
    return [relation]
