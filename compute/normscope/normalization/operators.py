"""The operators, as rows of their traits. Only their arithmetic is written elsewhere."""

# ruff: noqa: RUF001 (the formulas are in Greek letters)

from dataclasses import dataclass
from typing import Literal, NamedTuple

OperatorName = Literal[
    "standardize", "center", "rms", "running", "scale", "contrast", "l2", "min_max"
]


class Spread(NamedTuple):
    """A measure of how wide a set is.

    Attributes:
        root: The symbol of its root, if that has one.
        is_squared: Whether it is made of squares, so that the divisor is its root.
        is_mean: Whether their sum is divided by their number.
    """

    name: str
    symbol: str
    root: str | None = None
    is_squared: bool = True
    is_mean: bool = True


VARIANCE = Spread("variance", "σ²", "σ")
MEAN_SQUARE = Spread("mean square", "mean x²")
SQUARED_LENGTH = Spread("sum of squares", "Σx²", is_mean=False)
RANGE = Spread("range", "max − min", "max − min", is_squared=False, is_mean=False)


@dataclass(frozen=True)
class Operator:
    """What an operator does. Code asks these questions, and does not look at the name.

    Attributes:
        effect: Completes a sentence that starts with the name.
        numerator: The formula above the bar. What is below it follows from `spread` and `has_eps`.
        centre: What it subtracts, if anything.
        spread: What its divisor is made from, if it has one.
        has_eps: Whether epsilon guards that division.
        takes_moments: Whether the mean and the spread are given, and not the set's own.
        has_strength: Whether the output is multiplied by `strength`.
        skips_sets: Whether it leaves a set as it is if that is constant or sums to nearly zero.
        is_scale_invariant: Whether, but for epsilon, a positive gain on the input changes nothing.
        is_for_weights: Whether it is meant for patches of weights rather than for activations.
        is_fused: Whether the back ends' single kernels for everyday fp32 layers compute it.
        least_peak: Errors are judged against a set's largest output, or this if that is less.
    """

    name: OperatorName
    effect: str
    numerator: str
    centre: Literal["mean", "minimum"] | None = None
    spread: Spread | None = None
    has_eps: bool = False
    takes_moments: bool = False
    has_strength: bool = False
    skips_sets: bool = False
    is_scale_invariant: bool = False
    is_for_weights: bool = False
    is_fused: bool = False
    least_peak: float = 0.0

    @property
    def has_mean(self) -> bool:
        return self.centre == "mean"

    @property
    def has_own_moments(self) -> bool:
        """Whether the operator looks at each set before it changes any value."""
        return bool(self.centre or self.spread) and not self.takes_moments

    @property
    def has_own_mean(self) -> bool:
        """Whether the operator adds up the values of each set."""
        return self.has_mean and not self.takes_moments

    @property
    def has_own_squares(self) -> bool:
        """Whether the operator adds up the squares of each set."""
        return bool(self.spread and self.spread.is_squared) and not self.takes_moments

    @property
    def has_sums(self) -> bool:
        """Whether the order of additions matters."""
        return self.has_own_mean or self.has_own_squares

    @property
    def has_prescale(self) -> bool:
        """Whether a gain on the input and on epsilon keeps the squares in range, at no cost."""
        return self.is_scale_invariant and self.has_eps and self.has_own_squares

    @property
    def has_variance(self) -> bool:
        """Whether the spread is a variance, which may come out negative or be given so."""
        return self.spread is VARIANCE

    @property
    def has_algorithm(self) -> bool:
        """Whether the operator computes a variance, for which there are several ways."""
        return self.has_variance and not self.takes_moments


# fmt: off
_TABLE = (
    Operator("standardize", "gives mean 0 and variance 1", "x − μ",
             centre="mean", spread=VARIANCE, has_eps=True, is_scale_invariant=True,
             is_fused=True, least_peak=0.01),
    Operator("center", "only subtracts the mean", "x − μ",
             centre="mean"),
    Operator("rms", "divides by the root mean square", "x",
             spread=MEAN_SQUARE, has_eps=True, is_scale_invariant=True, is_fused=True),
    Operator("running", "uses a given mean and variance", "x − μ",
             centre="mean", spread=VARIANCE, has_eps=True, takes_moments=True, is_fused=True),
    Operator("scale", "multiplies by the strength", "x",
             has_strength=True, is_for_weights=True),
    Operator("contrast", "gives mean 0 and the strength as deviation", "x − μ",
             centre="mean", spread=VARIANCE, has_strength=True, skips_sets=True,
             is_scale_invariant=True, is_for_weights=True),
    Operator("l2", "divides by the length", "x",
             spread=SQUARED_LENGTH, has_eps=True, is_scale_invariant=True),
    Operator("min_max", "stretches each set from 0 to 1", "x − min",
             centre="minimum", spread=RANGE, has_eps=True, is_scale_invariant=True),
)
# fmt: on
OPERATORS: dict[str, Operator] = {row.name: row for row in _TABLE}
