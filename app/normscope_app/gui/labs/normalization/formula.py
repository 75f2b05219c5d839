"""The formula of the current settings."""

from typing import assert_never

from normscope import Normalization
from normscope.diagnosis.accuracy import ExactTerms
from normscope.formats.numerals import number
from normscope.normalization.activations import ACTIVATIONS
from normscope.normalization.operators import OPERATORS, Operator, Spread
from normscope_app.gui.views.typesetting import MINUS, captioned, fraction, italic, root

GAMMA = italic("\N{GREEK SMALL LETTER GAMMA}")
X, N, MU, SIGMA, EPS = map(italic, "xnμ\N{GREEK SMALL LETTER SIGMA}ε")


def normalization_formula(settings: Normalization, weight: bool, bias: bool, ink: str) -> str:
    """Return the formula in symbols. `ink` is the colour of a fraction's bar."""
    operator = OPERATORS[settings.operator]
    gain = f"({number(settings.weight_offset)} + {GAMMA})" if settings.weight_offset else GAMMA
    affine = (f" {gain}" if weight else "") + (italic(" + β") if bias else "")
    divisor = operator.spread and _divisor(operator, settings, operator.spread)
    line = _line(settings, italic(operator.numerator), divisor, affine, ink)
    return captioned(line, _moments(operator, settings))


def worked_formula(settings: Normalization, terms: ExactTerms, output: float, ink: str) -> str:
    """Return the formula with one value's exact numbers in it, and the output if that differs."""
    operator = OPERATORS[settings.operator]
    right = number(terms.y)
    got = "" if number(output) == right else f", but the output is {number(output)}"
    result = f"= {right}{got}"
    if terms.is_skipped:
        return captioned(fraction("<i>y</i> = ", number(terms.x), None, "", ink), "a skipped set")
    top = number(terms.x) + (_signed(-(terms.centre or 0)) if operator.centre else "")
    divisor = None
    if operator.spread and terms.spread is not None:
        size = number(terms.spread)
        as_root = None if operator.spread.is_squared else size
        spread = operator.spread._replace(symbol=size, root=as_root)
        divisor = _divisor(operator, settings, spread, number(settings.eps))
    affine = "" if terms.weight is None else f" · {number(terms.weight, 3)}"
    affine += "" if terms.bias is None else _signed(terms.bias, 3)
    return captioned(_line(settings, top, divisor, affine, ink), result)


def _signed(value: float, digits: int = 4) -> str:
    return f" {'+' if value > 0 else MINUS} {number(abs(value), digits)}"


def _line(settings: Normalization, top: str, bottom: str | None, affine: str, ink: str) -> str:
    has_factor = OPERATORS[settings.operator].has_strength and settings.strength != 1
    has_weight = bool(affine) and not affine.startswith((" +", f" {MINUS}"))
    is_sum = MINUS in top or "+" in top
    if is_sum and (has_factor or (has_weight and not bottom)):
        top = f"({top})"
    if has_factor:
        top = f"{number(settings.strength)} · {top}"
    bounds = {"lower": number(settings.lower), "upper": number(settings.upper)}
    opening, closing = ACTIVATIONS[settings.activation].formula.split("{y}")
    return fraction(f"<i>y</i> = {opening}", top, bottom, affine + closing.format(**bounds), ink)


def _divisor(operator: Operator, settings: Normalization, own: Spread, eps: str = EPS) -> str:
    spread = italic(own.symbol)
    deviation = italic(own.root) if own.root else root(spread)
    if not operator.has_eps:
        return deviation
    eps = f"{eps}/{root(N)}" if settings.eps_over_root_n else eps
    match settings.eps_at:
        case "inside":
            return root(f"{spread} + {eps}") if own.is_squared else f"{spread} + {eps}"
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
