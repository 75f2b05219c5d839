"""The formula of the current settings."""

from typing import assert_never

from normscope import Normalization
from normscope.formats.numerals import number
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.operators import OPERATORS, Operator
from normscope_app.gui.views.typesetting import MINUS, captioned, fraction, italic, root

GAMMA = italic("\N{GREEK SMALL LETTER GAMMA}")
X, N, MU, SIGMA, EPS = map(italic, "xnμ\N{GREEK SMALL LETTER SIGMA}ε")


def normalization_formula(settings: Normalization, weight: bool, bias: bool, ink: str) -> str:
    operator = OPERATORS[settings.operator]
    has_factor = operator.has_strength and settings.strength != 1
    top, bottom = italic(operator.numerator), _divisor(operator, settings)
    if MINUS in top and (has_factor or (weight and not bottom)):
        top = f"({top})"
    if has_factor:
        top = f"{number(settings.strength)} {top}"
    bounds = {"lower": number(settings.lower), "upper": number(settings.upper)}
    opening, closing = ACTIVATIONS[settings.activation].formula.split("{y}")
    gain = f"({number(settings.weight_offset)} + {GAMMA})" if settings.weight_offset else GAMMA
    affine = (f" {gain}" if weight else "") + (italic(" + β") if bias else "")
    line = fraction(f"<i>y</i> = {opening}", top, bottom, affine + closing.format(**bounds), ink)
    return captioned(line, _moments(operator, settings))


def _divisor(operator: Operator, settings: Normalization) -> str | None:
    if operator.spread is None:
        return None
    spread = italic(operator.spread.symbol)
    deviation = italic(operator.spread.root) if operator.spread.root else root(spread)
    if not operator.has_eps:
        return deviation
    eps = f"{EPS}/{root(N)}" if settings.eps_over_root_n else EPS
    match settings.eps_at:
        case "inside":
            return root(f"{spread} + {eps}") if operator.spread.is_squared else f"{spread} + {eps}"
        case "outside":
            return f"{deviation} + {eps}"
        case "floor":
            return f"max({deviation}, {eps})"
        case _:
            assert_never(settings.eps_at)


def _moments(operator: Operator, settings: Normalization) -> str:
    if operator.takes_moments:
        return f"{MU} and {SIGMA}² are given"
    if operator.has_algorithm:
        return f"{SIGMA}² = {_variance(settings)}"
    return f"{MU} = Σ{X} / {N}" if operator.has_mean else ""


def _variance(settings: Normalization) -> str:
    count = f"({N} {MINUS} 1)" if settings.ddof else N
    match settings.variance:
        case "two_pass":
            return f"Σ({X} {MINUS} {MU})² / {count}"
        case "one_pass" if settings.ddof:
            return f"(Σ{X}² {MINUS} {N}{MU}²) / {count}"
        case "one_pass":
            return f"Σ{X}² / {N} {MINUS} {MU}²"
        case "welford":
            return f"Σ({X} {MINUS} {MU}<sub>old</sub>)({X} {MINUS} {MU}<sub>new</sub>) / {count}"
        case _:
            assert_never(settings.variance)
