"""Results in words, with settings under the names that flags and code give them."""

from collections import defaultdict
from typing import Any

from normscope.arrays import describe_shape
from normscope.diagnosis.explain import Explanation
from normscope.diagnosis.report import Report
from normscope.formats import hint_about
from normscope.formats.numerals import number, plural
from normscope.normalization.precision import Precision
from normscope.normalization.settings import Normalization, applies
from normscope.normalization.source_code import prescale_lines
from normscope.settings import changes

_MOST_LISTED = 12
_MOST_PRESETS = 3
NOTHING_FITS = "Nothing fits: no known recipe turns this input into that output."


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def value_text(value: Any) -> str:
    """Return the value of a setting as text."""
    if isinstance(value, Precision):
        return value.uniform or " ".join(vars(value).values())
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return number(value, 6)
    return "unset" if value is None else str(value)


def listed(words: list[str]) -> str:
    """Return words as a list in prose, such as "a, b and c"."""
    return " and ".join(part for part in (", ".join(words[:-1]), words[-1]) if part)


def changes_of_fix(
    settings: Normalization, fix: Normalization
) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """Return the stages that a fix moves into each format, and its other changes by name."""
    fields = changes(settings, fix)
    stages = defaultdict(list)
    for stage, name in changes(settings.precision, fix.precision).items():
        stages[name].append(stage)
    fields.pop("precision", None)
    return stages, fields


def fix(report: Report, settings: Normalization, widen: bool = True) -> str:
    """Return words for what to change."""
    if report.fix is None:
        means = "formats, algorithm, lanes, block" if widen else "prescale, algorithm, lanes, block"
        return report.obstacle or f"no change of {means} or epsilon mends it"
    stages, fields = changes_of_fix(settings, report.fix)
    parts = [f"{listed(each)} in {name}" for name, each in stages.items()]
    return ", ".join(parts + [f"{name} {value_text(value)}" for name, value in fields.items()])


def in_the_model(settings: Normalization) -> str:
    """Return the two lines that give a model's own layer the prescale, if there is one."""
    return "; ".join(prescale_lines(settings))


def format_hints(settings: Normalization) -> list[str]:
    """Return warnings about formats whose names are easily mistaken."""
    names = dict.fromkeys((*vars(settings.precision).values(), settings.eps_format or ""))
    return [f"Note that {hint}." for name in names if name and (hint := hint_about(name))]


def errors(report: Report) -> str:
    """Return words for where the error comes from."""
    return (
        f"input rounding {number(report.input_error, 2)}, "
        f"arithmetic {number(report.arithmetic_error, 2)}; "
        f"epsilon's own effect {number(report.eps_effect, 2)}"
    )


def recipe_fields(settings: Normalization) -> dict[str, Any]:
    """Return the settings that matter: the usual ones, and any that differ from their defaults."""
    always = ("operator", "axes", "eps", "eps_at", "ddof", "variance", "precision")
    names = dict.fromkeys((*always, *changes(Normalization(), settings)))
    return {name: getattr(settings, name) for name in names if applies(name, settings)}


def recipe(settings: Normalization) -> str:
    """Return the settings that matter, in one line."""
    words = (f"{name} {value_text(value)}" for name, value in recipe_fields(settings).items())
    return ", ".join(words).removeprefix("operator ")


def fit(explanation: Explanation) -> str:
    """Return words for how well a recipe fits, and what is left open."""
    text = f"largest residual {number(explanation.error, 2)}, "
    text += f"{explanation.equal:.1%} equal in every bit"
    names = ", ".join(explanation.undetermined)
    return f"{text}; the data cannot tell: {names}" if names else text


def findings(explanation: Explanation) -> list[str]:
    """Return words for what a recipe had to assume, and where it does not hold."""
    said = []
    if explanation.overflow:
        said.append(f"on the device {explanation.overflow}, so its output is wrong")
    if names := list(explanation.presets[:_MOST_PRESETS]):
        more = len(explanation.presets) - len(names)
        some = listed([*names, f"{more} more"] if more else names)
        subject = f"presets {some} give" if len(names) > 1 else f"preset {some} gives"
        said.append(f"with these axes and this epsilon, the {subject} every bit")
    if "variance" in explanation.undetermined:
        said.append("another way to compute the variance fits as well")
    if counted := explanation.counted:
        said.append(f"the device's moments count {counted:,} values a set: padding, or a lost tail")
    if misfits := explanation.misfits:
        cut = ", …" if len(misfits) > _MOST_LISTED else ""
        some = ", ".join(map(str, misfits[:_MOST_LISTED])) + cut
        verb = "do" if len(misfits) > 1 else "does"
        said.append(f"{plural(len(misfits), 'set')} {verb} not fit: {some}")
    if (weight := explanation.weight) is not None:
        what = "weight" if explanation.bias is None else "weight and bias"
        said.append(f"{what} estimated from the data, in the shape {describe_shape(weight.shape)}")
    return said
