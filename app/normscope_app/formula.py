"""The formula of the current settings, in the subset of HTML that Qt typesets."""

from normscope import Normalization, Superpixels
from normscope_app.wording import number

MINUS = "\N{MINUS SIGN}"
X, MU, SIGMA, EPS = "<i>x</i>", "<i>μ</i>", "<i>\N{GREEK SMALL LETTER SIGMA}</i>", "<i>ε</i>"


def _root(inside: str) -> str:
    return f'√<span style="text-decoration: overline">{inside}</span>'


def _line(before: str, top: str, bottom: str | None, after: str, ink: str) -> str:
    middle = f'<td rowspan="2" valign="middle">{top}</td>'
    below = "<tr></tr>"
    if bottom:
        middle = f'<td align="center" style="border-bottom: 1px solid {ink}">{top}</td>'
        below = f'<tr><td align="center" style="padding-top: 2px">{bottom}</td></tr>'
    side = '<td rowspan="2" valign="middle" style="white-space: pre">{}</td>'.format
    return (
        '<table align="center" cellspacing="0" style="border-collapse: collapse">'
        f"<tr>{side(before)}{middle}{side(after)}</tr>{below}</table>"
    )


def _divisor(settings: Normalization) -> str:
    eps = f"{EPS}/{_root('<i>n</i>')}" if settings.eps_over_root_n else EPS
    variance = f"mean {X}²" if settings.operator == "rms" else f"{SIGMA}²"
    deviation = _root(variance) if settings.operator == "rms" else SIGMA
    return {
        "inside": _root(f"{variance} + {eps}"),
        "outside": f"{deviation} + {eps}",
        "floor": f"max({deviation}, {eps})",
    }[settings.eps_at]


def _variance(settings: Normalization) -> str:
    if settings.operator == "running":
        return f"{MU} and {SIGMA}² are given"
    if settings.operator in ("center", "scale", "rms"):
        return f"{MU} = Σ{X} / <i>n</i>" if settings.operator == "center" else ""
    count = f"(<i>n</i> {MINUS} 1)" if settings.ddof else "<i>n</i>"
    return (
        f"{SIGMA}² = "
        + {
            "two_pass": f"Σ({X} {MINUS} {MU})² / {count}",
            "one_pass": f"(Σ{X}² {MINUS} <i>n</i>{MU}²) / {count}"
            if settings.ddof
            else f"Σ{X}² / <i>n</i> {MINUS} {MU}²",
            "welford": f"Σ({X} {MINUS} {MU}<sub>old</sub>)"
            f"({X} {MINUS} {MU}<sub>new</sub>) / {count}",
        }[settings.variance]
    )


def normalization_formula(settings: Normalization, weight: bool, bias: bool, ink: str) -> str:
    """`ink` is the colour of the fraction bar."""
    centred = f"{X} {MINUS} {MU}"
    strength = "" if settings.strength == 1 else f"{number(settings.strength)} "
    top, bottom = {
        "center": (f"({centred})" if weight else centred, None),
        "scale": (f"{strength}{X}", None),
        "contrast": (f"{strength}({centred})" if strength else centred, SIGMA),
        "rms": (X, _divisor(settings)),
    }.get(settings.operator, (centred, _divisor(settings)))
    lower = number(settings.lower) if settings.activation == "lu_brelu" else "0"
    opening, closing = {"none": ("", ""), "relu": ("max(", ", 0)")}.get(
        settings.activation, ("clip(", f", {lower}, {number(settings.upper)})")
    )
    affine = " <i>\N{GREEK SMALL LETTER GAMMA}</i>" * weight + " + <i>β</i>" * bias
    line = _line(f"<i>y</i> = {opening}", top, bottom, affine + closing, ink)
    return f'{line}<div align="center"><small>{_variance(settings)}</small></div>'


def superpixel_formula(settings: Superpixels, ink: str) -> str:
    """What a border pixel pays to belong to a superpixel."""
    color = f"|<i>c</i> {MINUS} {MU}|²", f"{number(settings.color_std / 2)}²"
    position = "<i>d</i><sup>T</sup><i>C</i><sup>-1</sup><i>d</i> + ln|<i>C</i>|"
    line = _line("", *color, f" + {position} + {number(settings.beta)} <i>u</i>", ink)
    return f'{line}<div align="center"><small>colour + position + unlike neighbours</small></div>'
