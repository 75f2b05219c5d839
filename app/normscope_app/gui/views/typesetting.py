"""Formulas in the subset of HTML that Qt typesets."""

import re

from PySide6.QtGui import QFont

MINUS = "\N{MINUS SIGN}"


def serif(font: QFont) -> QFont:
    font.setFamilies(["STIX Two Text", "Cambria", "DejaVu Serif", "serif"])
    font.setPointSizeF(font.pointSizeF() * 1.1)
    return font


def italic(formula: str) -> str:
    """Slant the letters that stand alone."""
    return re.sub(r"(?<![a-zA-Z\d])[a-zα-ω](?![a-z])", r"<i>\g<0></i>", formula)  # noqa: RUF001


def root(inside: str) -> str:
    return f'√<span style="text-decoration: overline">{inside}</span>'


def captioned(formula: str, caption: str) -> str:
    return f'{formula}<div align="center"><small>{caption}</small></div>'


def fraction(before: str, top: str, bottom: str | None, after: str, ink: str) -> str:
    """Return a line with a fraction in it, or with `top` alone. `ink` is the colour of the bar."""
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
