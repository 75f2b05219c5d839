"""Settings in words."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

from normscope.formats import hint_about
from normscope.formats.numerals import number
from normscope.formats.prose import listed, spoken
from normscope.normalization.precision import Precision
from normscope.normalization.settings import Normalization, applies
from normscope.normalization.source_code import prescale_lines
from normscope.settings import Setting, changes, settings_of

Naming = Literal["code", "window"]
"""Whether a setting is called as in code and on the command line, or as its control is labelled."""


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


def value_of(declared: Setting, value: Any) -> str:
    """Return a setting's value as its control shows it."""
    is_choice = value in declared.choices and not isinstance(value, bool)
    return declared.title_of(value) if is_choice else spoken(value_text(value))


def name_of(setting: str, naming: Naming) -> str:
    return settings_of(Normalization)[setting].label if naming == "window" else setting


def recipe(settings: Normalization, naming: Naming) -> str:
    """Return the usual settings, and any that differ from their defaults, in one line."""
    usual = ("operator", "axes", "eps", "eps_at", "ddof", "variance", "precision")
    names = dict.fromkeys((*usual, *changes(Normalization(), settings)))
    fields = {name: getattr(settings, name) for name in names if applies(name, settings)}
    if naming == "window":
        return " · ".join(_each(fields, "{}: {}", naming))
    return ", ".join(_each(fields, "{} {}", naming)).removeprefix("operator ")


def what_to_change(before: Normalization, after: Normalization, naming: Naming) -> str:
    """Return the way from some settings to others, as a clause."""
    stages_by_format = defaultdict(list)
    for stage, name in changes(before.precision, after.precision).items():
        stages_by_format[name].append(stage)
    moves = [f"{listed(stages)} in {name}" for name, stages in stages_by_format.items()]
    fields = changes(before, after)
    fields.pop("precision", None)
    if naming == "window":
        kept = [f"keep the {spoken(move)}" for move in moves]
        return "; ".join(kept + _each(fields, "set {} to {}", naming))
    return ", ".join(moves + _each(fields, "{} {}", naming))


def in_the_model(settings: Normalization) -> str:
    """Return the two lines that give a model's own layer the prescale, if there is one."""
    return "; ".join(prescale_lines(settings))


def format_hints(settings: Normalization) -> list[str]:
    """Return warnings about formats whose names are easily mistaken."""
    names = dict.fromkeys((*vars(settings.precision).values(), settings.eps_format or ""))
    return [f"Note that {hint}." for name in names if name and (hint := hint_about(name))]


def _each(fields: Mapping[str, Any], form: str, naming: Naming) -> list[str]:
    declared = settings_of(Normalization)
    texts = []
    for name, value in fields.items():
        text = value_of(declared[name], value) if naming == "window" else value_text(value)
        texts.append(form.format(name_of(name, naming), text))
    return texts
