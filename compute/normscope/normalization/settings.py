"""What a normalization computes, and in which formats."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from normscope.errors import SettingsError
from normscope.normalization.activations import ACTIVATIONS, ActivationName
from normscope.normalization.operators import OPERATORS, Operator, OperatorName
from normscope.normalization.precision import FORMAT_NAMES, Precision, inner_format_name
from normscope.settings import CheckedSettings, listing_fields, setting, settings_of, whole_number

AS_INPUT = "input"
"""Stands for the format of the input stage, so that a stored moment follows the precision."""
OPTIONAL_FORMATS = {
    "stored_mean": "stored_mean",
    "stored_variance": "stored_variance",
    "stored_factor": "stored_factor",
    "scalar_format": "scalar",
}
"""The settings that name an optional format, and their fields in `StageFormats`."""


def _optional_format(label: str, effect: str, applies: Callable[["Normalization"], bool]) -> Any:
    """Declare a format that a kernel may use in place of a stage's own."""
    return setting(
        None,
        parse=lambda given: AS_INPUT if given == AS_INPUT else inner_format_name(given),
        choices=(AS_INPUT, *FORMAT_NAMES),
        applies=applies,
        advanced=True,
        label=label,
        help=effect,
    )


def _axes(value: Any) -> tuple[int, ...]:
    listed = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    axes = tuple(map(whole_number, listed))
    if not axes:
        raise SettingsError("list at least one axis")
    if len(set(axes)) < len(axes):
        raise SettingsError(f"an axis is repeated in {axes}")
    return axes


def _for_operators(has: Callable[[Operator], bool]) -> Callable[["Normalization"], bool]:
    return lambda settings: has(OPERATORS[settings.operator])


_has_eps = _for_operators(lambda operator: operator.has_eps)
_has_algorithm = _for_operators(lambda operator: operator.has_algorithm)
_has_sums = _for_operators(lambda operator: operator.has_sums)
_has_own_mean = _for_operators(lambda operator: operator.has_own_mean)
_has_own_squares = _for_operators(lambda operator: operator.has_own_squares)


def _has_plain_sums(settings: "Normalization") -> bool:
    return _has_sums(settings) and not (_has_algorithm(settings) and settings.variance == "welford")


def _adds_squares(settings: "Normalization") -> bool:
    return _has_plain_sums(settings) and _has_own_squares(settings)


def _has_inverse_root(settings: "Normalization") -> bool:
    spread = OPERATORS[settings.operator].spread
    return _has_eps(settings) and bool(spread and spread.is_squared) and settings.eps_at == "inside"


@listing_fields
@dataclass(frozen=True, kw_only=True)
class Normalization(CheckedSettings):
    """Settings for `normalize`. The defaults are an fp32 layer norm over the last axis.

    Raises:
        SettingsError: A value is out of range, or of the wrong type.

    Example:
        >>> ns.Normalization(operator="rms", eps=1e-6, precision="fp16").precision.square
        'fp16'
    """

    operator: OperatorName = setting(
        "standardize",
        label="Operator",
        titles={
            "rms": "Divide by the RMS",
            "center": "Subtract the mean",
            "running": "Use given statistics",
            "l2": "Divide by the length",
            "min_max": "Stretch from 0 to 1",
        },
        help="; ".join(f"{row.name} {row.effect}" for row in OPERATORS.values()) + ".",
    )
    axes: tuple[int, ...] = setting(
        (-1,),
        parse=_axes,
        label="Axes",
        help="The values along these axes share one mean and variance. More make larger sets.",
    )
    eps: float = setting(
        1e-5,
        low=0.0,
        slider=(1e-12, 1e5),
        ends=("exact", "calms flat sets"),
        scale="log",
        applies=_has_eps,
        label="Epsilon",
        help="Keeps the divisor away from zero. Higher calms flat sets and shrinks faint signals.",
    )
    eps_at: Literal["inside", "outside", "floor"] = setting(
        "inside",
        applies=_has_eps,
        label="Epsilon goes",
        titles={"inside": "Inside the root", "outside": "Outside the root", "floor": "As a floor"},
        help="inside adds it to the variance, outside adds it to the deviation, and floor makes "
        "it the smallest divisor.",
    )
    variance: Literal["two_pass", "one_pass", "welford"] = setting(
        "two_pass",
        applies=_has_algorithm,
        label="Variance",
        titles={"two_pass": "Two passes", "one_pass": "One pass", "welford": "Welford's method"},
        help="two_pass centres and then squares; one_pass subtracts the squared mean from the "
        "mean square, which cancels far from zero; welford updates both value by value.",
    )
    precision: Precision = setting(
        Precision(),
        parse=Precision.of,
        choices=FORMAT_NAMES,
        label="Precision",
        help="The number format of every stage. eXmY has X exponent and Y fraction bits; qM.N is "
        "fixed point with M integer and N fraction bits; native is the format of the input.",
    )
    activation: ActivationName = setting(
        "none",
        label="Activation",
        titles={row.name: row.title for row in ACTIVATIONS.values()},
        help=", ".join(f"{a.name} {a.effect}" for a in ACTIVATIONS.values() if a.effect) + ".",
    )
    upper: float = setting(
        6.0,
        slider=(0.0, 8.0),
        ends=("clips most", "clips little"),
        applies=lambda settings: ACTIVATIONS[settings.activation].has_upper,
        label="Upper bound",
        help="The largest output. Higher clips fewer values.",
    )
    lower: float = setting(
        0.0,
        slider=(-4.0, 4.0),
        ends=("clips little", "clips most"),
        applies=lambda settings: ACTIVATIONS[settings.activation].has_lower,
        label="Lower bound",
        help="The smallest output. Higher clips more values.",
    )
    strength: float = setting(
        1.0,
        slider=(0.01, 100.0),
        ends=("faint", "strong"),
        scale="log",
        applies=_for_operators(lambda operator: operator.has_strength),
        label="Strength",
        help="The factor of scale, or the deviation after contrast. Higher gives larger outputs.",
    )
    min_sum: float = setting(
        0.0,
        low=0.0,
        slider=(1e-6, 1e3),
        ends=("skips no set", "skips many"),
        scale="log",
        applies=_for_operators(lambda operator: operator.skips_sets),
        label="Minimum sum",
        help="A set whose sum is this close to zero is left as it is. Higher skips more sets.",
    )
    cutoff: float = setting(
        0.0,
        low=0.0,
        slider=(0.0, 1.0),
        advanced=True,
        label="Cutoff",
        help="Inputs below this share of the largest magnitude become 0. Higher clears more.",
    )
    groups: int = setting(
        1,
        low=1,
        advanced=True,
        label="Groups",
        help="Cuts the first listed axis into equal blocks, as group norm does. Higher makes "
        "smaller sets.",
    )
    ddof: Literal[0, 1] = setting(
        0,
        applies=_has_algorithm,
        advanced=True,
        label="Divide by",
        titles={0: "n", 1: "n \N{MINUS SIGN} 1"},
        help="The variance divides by n - ddof. 1 gives the sample variance and smaller outputs.",
    )
    lanes: int = setting(
        32,
        choices=tuple(2**power for power in range(11)),
        applies=_has_sums,
        advanced=True,
        label="Lanes",
        help="Partial sums kept side by side, as in a SIMD register. Higher keeps each smaller, "
        "so that it loses less.",
    )
    block: int = setting(
        1024,
        low=0,
        choices=(0, *(2**power for power in range(41))),
        applies=_has_sums,
        advanced=True,
        label="Block",
        help="Long sets are summed in pieces of this length, which are then added in pairs. "
        "Higher lets sums grow larger and lose more; 0 never cuts.",
    )
    eps_format: str | None = setting(
        None,
        parse=inner_format_name,
        choices=FORMAT_NAMES,
        applies=_has_eps,
        advanced=True,
        label="Epsilon format",
        help="The format in which epsilon meets the variance. Unset, it is that of the variance.",
    )
    eps_over_root_n: bool = setting(
        False,
        applies=_has_eps,
        advanced=True,
        label="Epsilon over √n",
        help="Divides epsilon by the root of the size of a set, as TensorFlow does for images.",
    )
    clamp_variance: bool = setting(
        False,
        applies=_for_operators(lambda operator: operator.has_variance),
        advanced=True,
        label="Clamp variance",
        help="Turns a negative variance into 0, where it would otherwise give NaN.",
    )
    flush_to_zero: bool = setting(
        False,
        advanced=True,
        label="Flush to zero",
        help="Turns subnormal results into 0, as many accelerators do.",
    )
    follow_float64: bool = setting(
        False,
        advanced=True,
        label="Follow float64",
        help="Runs the fp32 stages in fp64 if the input is float64, as PyTorch does.",
    )
    prescale: int = setting(
        0,
        low=-64,
        high=64,
        slider=(-16, 16),
        applies=_for_operators(lambda operator: operator.has_prescale),
        advanced=True,
        label="Prescale",
        help="First divides the input by 2 to this power, and epsilon to match, which changes no "
        "exact result. Higher keeps larger inputs from overflowing, but lets small ones underflow.",
    )
    weight_offset: float = setting(
        0.0,
        advanced=True,
        label="Weight offset",
        help="Is added to the weight. Gemma stores its weight less 1.",
    )
    round_before_weight: bool = setting(
        False,
        advanced=True,
        label="Round before weight",
        help="Rounds to the output's format before the weight as well, as Llama and T5 do.",
    )
    stored_mean: str | None = _optional_format(
        "Stored mean", "The format in which the finished mean is kept.", _has_own_mean
    )
    stored_variance: str | None = _optional_format(
        "Stored variance", "The format in which the finished variance is kept.", _has_own_squares
    )
    stored_factor: str | None = _optional_format(
        "Stored factor",
        "The format in which one over the standard deviation is kept.",
        lambda settings: _has_own_squares(settings) and _has_inverse_root(settings),
    )
    scalar_format: str | None = _optional_format(
        "Scalar steps",
        "The format of the work outside the lanes: turning sums into moments, and the values at "
        "the end of a set that do not fill the lanes.",
        _has_plain_sums,
    )
    square_lanes: int = setting(
        0,
        choices=(0, *(2**power for power in range(11))),
        applies=_adds_squares,
        advanced=True,
        label="Lanes of squares",
        help="Fewer lanes for the squares, as when they are wider than the values. 0 uses all.",
    )
    lane_order: Literal["in_pairs", "left_to_right"] = setting(
        "in_pairs",
        applies=_has_sums,
        advanced=True,
        label="Combine lanes",
        help="The order in which the lanes' partial sums are added up.",
    )
    fuse_square: bool = setting(
        False,
        applies=_adds_squares,
        advanced=True,
        label="Fuse square and add",
        help="Adds each square before it is rounded, as a fused multiply-add does.",
    )
    round_root: bool = setting(
        False,
        applies=_has_inverse_root,
        advanced=True,
        label="Round the root",
        help="Rounds the root, and then its inverse, to the format of epsilon.",
    )
    folding: Literal["none", "mean_if_narrow", "all"] = setting(
        "none",
        applies=_has_inverse_root,
        advanced=True,
        label="Folding",
        titles={"mean_if_narrow": "The mean, in 16 bits", "all": "Mean, weight and bias"},
        help="Scales first and shifts in the same step, which leaves noise in a constant set. "
        "mean_if_narrow folds the mean, for an input of at most 16 bits; all folds the weight "
        "and the bias too.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.block < self.lanes:
            raise SettingsError(f"block: must be 0 or at least the {self.lanes} lanes")
        activation = ACTIVATIONS[self.activation]
        if activation.has_upper and self.upper < activation.floor:
            raise SettingsError(
                f"upper: must be at least {activation.floor:g} for {activation.name}, "
                f"not {self.upper:g}"
            )
        if activation.has_lower and self.lower > self.upper:
            raise SettingsError(f"lower: {self.lower:g} is above upper, {self.upper:g}")


PLAIN_ARITHMETIC: dict[str, Any] = {
    name: settings_of(Normalization)[name].default
    for name in (
        *OPTIONAL_FORMATS,
        "square_lanes",
        "lane_order",
        "fuse_square",
        "round_root",
        "folding",
    )
}
"""The settings that describe one kernel's last bits, with the values that turn them off."""


def applies(name: str, settings: Normalization) -> bool:
    """Return whether a setting plays any part beside these others."""
    return settings_of(Normalization)[name].applies(settings)


def in_effect(name: str, settings: Normalization) -> Any:
    """Return a setting's value, or its default where it plays no part."""
    declared = settings_of(Normalization)[name]
    return getattr(settings, name) if declared.applies(settings) else declared.default


def has_kernel_details(settings: Normalization) -> bool:
    """Return whether settings ask for arithmetic that only the general pipeline has."""
    return not PLAIN_ARITHMETIC.items() <= vars(settings).items()


def prescaled_eps(settings: Normalization) -> float:
    """Return epsilon as the prescaled values meet it."""
    k = settings.prescale if OPERATORS[settings.operator].has_prescale else 0
    return settings.eps * 2.0 ** (-2 * k if settings.eps_at == "inside" else -k)
