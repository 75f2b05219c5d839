"""What a fix changes in a model, as data. Each framework writes it in its own way."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from normscope.formats import FLOATING
from normscope.normalization.settings import Normalization

_LARGEST_SMALL_SET = 1 << 15
_MARGIN = 4
"""A fix leaves each tensor room to grow this many times."""


@dataclass(frozen=True, kw_only=True)
class Guard:
    """A division of each set before a normalization, so that its squares stay in range.

    A faint set is divided by `floor`, which `eps` makes up for exactly. A loud set is divided by
    more, and is then so far above `eps` that the difference does not show.

    Attributes:
        axes: The axes of a set.
        groups: The parts into which the first of those axes is cut.
        centres: Whether the layer subtracts the mean.
        size: The number of values in a set, as scanned.
        floor: The smallest divisor, a power of two.
        eps: The epsilon that the fixed layer holds.
        old_eps: The epsilon of the original layer.
        eps_attribute: The attribute of a PyTorch module that holds epsilon, if one does.
        is_written_out: Whether the layer is replaced by single steps, which suit sets of any size.
    """

    axes: tuple[int, ...]
    groups: int
    centres: bool
    size: int
    floor: float
    eps: float
    old_eps: float
    eps_attribute: str | None = None
    is_written_out: bool = False


@dataclass(frozen=True, kw_only=True)
class Fix:
    """The changes that make a model work in a narrow format.

    Attributes:
        format: The name of that format.
        clamped: The stored tensors whose numbers are limited to `Limits.constant`.
        clamped_in_code: The modules in whose code numbers are limited likewise.
        exponents: By name, the power of two that a weight is multiplied by.
        offsets: By name, what a layer adds to such a weight, where that is not 0.
        layer_exponents: By layer, the power of two that its input is then multiplied by.
        guards: The guard of each normalization layer.
        wide: The modules or nodes that a converted model keeps in fp32.
        fp32_effect: What the output loses in fp32 by the fix; None if the fix was never run.
        is_held_out: Whether the fix was measured on a batch that it was not planned on.
    """

    format: str
    clamped: list[str] = field(default_factory=list)
    clamped_in_code: list[str] = field(default_factory=list)
    exponents: dict[str, int] = field(default_factory=dict)
    offsets: dict[str, float] = field(default_factory=dict)
    layer_exponents: dict[str, int] = field(default_factory=dict)
    guards: dict[str, Guard] = field(default_factory=dict)
    wide: list[str] = field(default_factory=list)
    fp32_effect: float | None = None
    is_held_out: bool = False


class Limits(NamedTuple):
    """The magnitudes that a fix keeps to in one format.

    Attributes:
        largest: The format's largest finite number.
        smallest: Its smallest normal number.
        constant: What a number that does not fit is clamped to, with room for what is added.
        length: The Euclidean length that a guard leaves a loud set.
    """

    largest: float
    smallest: float
    constant: float
    length: float

    @classmethod
    def of(cls, name: str) -> "Limits":
        own = FLOATING[name]
        roomy = 2.0 ** round(math.log2(own.largest / _MARGIN))
        return cls(own.largest, own.smallest_normal, roomy, 2.0 ** (math.log2(roomy) // 2))


def guard_for(
    settings: Normalization,
    size: int,
    name: str,
    *,
    exponent: int = 0,
    can_change_eps: bool = True,
    is_written_out: bool = False,
) -> Guard:
    """Return the guard of a layer for the format `name`, if its input grows by 2 ** `exponent`."""
    power, narrow = (2 if settings.eps_at == "inside" else 1), FLOATING[name]
    floor, eps = 1.0, settings.eps * 2.0 ** (power * exponent)
    if can_change_eps and not is_written_out:
        # A normal epsilon outlasts flushing, but would show in the small variance of a huge set.
        least = narrow.smallest_normal if size <= _LARGEST_SMALL_SET else narrow.smallest
        wanted = 2.0 ** math.floor(math.log2(eps / least) / power) if eps else 0.0
        floor = max(wanted, narrow.smallest_normal)
        eps = max(eps / floor**power, least)
    return Guard(
        axes=settings.axes,
        groups=settings.groups,
        centres=settings.operator == "standardize",
        size=size,
        floor=floor,
        eps=eps,
        old_eps=settings.eps,
        is_written_out=is_written_out,
    )
