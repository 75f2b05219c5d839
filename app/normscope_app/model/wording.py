"""Results in words, the same in the window and on the command line."""

from typing import Any

from normscope import Normalization, Precision
from normscope.diagnosis.explain import Explanation
from normscope.diagnosis.report import Report
from normscope.numerals import number
from normscope.settings import changes, settings_of

ALL_RIGHT = "No set is broken."
NOTHING_FITS = "Nothing fits: no known recipe turns this input into that output."


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def value_text(value: Any) -> str:
    """The value of a setting."""
    if isinstance(value, Precision):
        return value.uniform or " ".join(vars(value).values())
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return "on" if value else "off"
    return (
        number(value, 6) if isinstance(value, float) else "unset" if value is None else str(value)
    )


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def fix(report: Report, settings: Normalization) -> str:
    """What to change."""
    if report.fix is None:
        return "no change of formats, algorithm, lanes, block or epsilon mends it"
    fields = changes(settings, report.fix)
    stages = changes(settings.precision, fields.pop("precision", settings.precision))
    parts = [
        f"{_listed([stage for stage in stages if stages[stage] == name])} in {name}"
        for name in dict.fromkeys(stages.values())
    ]
    return ", ".join(parts + [f"{name} {value_text(value)}" for name, value in fields.items()])


def errors(report: Report) -> str:
    """Where the error comes from."""
    return (
        f"input rounding {number(report.input_error, 2)}, "
        f"arithmetic {number(report.arithmetic_error, 2)}; "
        f"epsilon's own effect {number(report.eps_effect, 2)}"
    )


def recipe(settings: Normalization) -> str:
    """The settings that matter, in one line."""
    always = ("operator", "axes", "eps", "eps_at", "ddof", "variance", "precision")
    names = dict.fromkeys((*always, *changes(Normalization(), settings)))
    shown = (name for name in names if settings_of(Normalization)[name].applies(settings))
    words = (f"{name} {value_text(getattr(settings, name))}" for name in shown)
    return ", ".join(words).removeprefix("operator ")


def fit(explanation: Explanation) -> str:
    """How well a recipe fits, and what is left open."""
    text = f"largest residual {number(explanation.error, 2)}, "
    text += f"{explanation.equal:.1%} equal in every bit"
    names = ", ".join(explanation.undetermined)
    return f"{text}; the data cannot tell: {names}" if names else text
