"""What a fix changes in a model, as data. Each framework writes it in its own way."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from normscope.formats import FLOATING
from normscope.normalization.activations import ActivationName
from normscope.normalization.operators import OperatorName

_LARGEST_SMALL_SET = 2048
_MARGIN = 4
"""A fix leaves each tensor room to grow this many times."""


@dataclass(frozen=True)
class Parameter:
    """One of a module's tensors, laid out against the input, times a constant of its code.

    A weight that is only such a constant has no name.
    """

    name: str | None
    shape: tuple[int, ...]
    gain: float = 1.0


@dataclass(frozen=True, kw_only=True)
class ModuleLayout:
    """Where a PyTorch layer keeps what its guard needs.

    Attributes:
        parameters: The weight and the bias, by role.
        example_shape: The shape of an input that the layer takes.
        eps_attribute: The attribute that holds epsilon, unless the layer's code does.
        is_contiguous: Whether the layer's output is, so that later code may rely on it.
    """

    parameters: dict[str, Parameter]
    example_shape: tuple[int, ...]
    eps_attribute: str | None = None
    is_contiguous: bool = True


@dataclass(frozen=True, kw_only=True)
class Guard:
    """Steps in place of a normalization, which compute the same and stay within fp16's range.

    The fields that are not listed here are those of `Normalization`.

    Attributes:
        eps: The layer's epsilon, scaled with its input if the fix rescales that.
        old_eps: The epsilon of the original layer.
        size: The number of values in a set, if no input can change that.
        module: The layout of a PyTorch layer.
    """

    operator: OperatorName
    axes: tuple[int, ...]
    groups: int
    ddof: int
    eps: float
    old_eps: float
    eps_at: Literal["inside", "outside", "floor"]
    weight_offset: float
    activation: ActivationName
    size: int | None
    module: ModuleLayout | None = None

    @property
    def is_small(self) -> bool:
        """Whether a set is always small enough for one sum. A larger one is summed in blocks."""
        return self.size is not None and self.size <= _LARGEST_SMALL_SET


class SumInParts(NamedTuple):
    """The running sums of one kind in a module or a node, which a fix keeps short.

    Attributes:
        kind: A "product" or a convolution; a "mean", a sum or a pool; or the mean of a "row".
        block: The most terms in one part of a product; 0 leaves it whole.
        exponent: The power of two by which the terms are divided until they have been added up.
    """

    place: str
    kind: Literal["product", "mean", "row"]
    block: int = 0
    exponent: int = 0


@dataclass(frozen=True, kw_only=True)
class Fix:
    """The changes that make a model work in a narrow format.

    Attributes:
        format: The name of that format.
        clamped: The stored tensors whose numbers are limited to `Limits.constant`.
        clamped_in_code: By module, the magnitudes of the numbers in its code that are limited so.
        exponents: By name, the power of two that a weight is multiplied by.
        offsets: By name, what a layer adds to such a weight, where that is not 0.
        layer_exponents: By layer, the power of two that its input is then multiplied by.
        guards: The guard of each normalization layer.
        guarded_calls: The modules whose code calls a normalizing function, which is guarded too.
        scaled_first: The modules whose attention scales its queries before the product.
        sums: The running sums that are taken in parts, or scaled down.
        wide: The modules or nodes that a converted model keeps in fp32.
        narrow_share: The share of the weights that a converted model holds in the narrow format.
        operations: How many operations or nodes one run has, before and after; None if not run.
        fp32_effect: What the output loses in fp32 by the fix; None if this fix was never run.
        is_held_out: Whether the last batch was kept out of the planning.
        planned_on: For a data set, the number of its inputs that the fix was planned on.
        is_reduced: Whether a fuller fix was dropped for moving the fp32 output.
        is_outdated: Whether the fix was measured with an earlier guard than is written now.
    """

    format: str
    clamped: list[str] = field(default_factory=list)
    clamped_in_code: dict[str, tuple[float, ...]] = field(default_factory=dict)
    exponents: dict[str, int] = field(default_factory=dict)
    offsets: dict[str, float] = field(default_factory=dict)
    layer_exponents: dict[str, int] = field(default_factory=dict)
    guards: dict[str, Guard] = field(default_factory=dict)
    guarded_calls: list[str] = field(default_factory=list)
    scaled_first: list[str] = field(default_factory=list)
    sums: list[SumInParts] = field(default_factory=list)
    wide: list[str] = field(default_factory=list)
    narrow_share: float = 1.0
    operations: tuple[int, int] | None = None
    fp32_effect: float | None = None
    is_held_out: bool = False
    planned_on: int | None = None
    is_reduced: bool = False
    is_outdated: bool = False

    @property
    def is_checked(self) -> bool:
        """Whether what is written of this fix has been run."""
        return self.fp32_effect is not None and not self.is_outdated

    @property
    def is_mostly_narrow(self) -> bool:
        """Whether converting is worth it. A fix that leaves most weights in fp32 is no cure."""
        return self.narrow_share > 0.5


class Limits(NamedTuple):
    """The magnitudes that a fix keeps to in one format.

    Attributes:
        largest: The format's largest finite number.
        smallest: Its smallest normal number.
        constant: What a number that does not fit is clamped to, with room for what is added.
    """

    largest: float
    smallest: float
    constant: float

    @classmethod
    def of(cls, name: str) -> "Limits":
        own = FLOATING[name]
        return cls(own.largest, own.smallest_normal, 2.0 ** round(math.log2(own.largest / _MARGIN)))
